"""Changing environment."""

import builtins
import types

import numpy as np

from tests.differential.observe import outcome

SCALE = 2.0
COUNTER = 0
TABLE = np.zeros(8)


def case_global_rebound_between_calls(jit):
    """Globals are looked up on every call."""
    global SCALE

    @jit
    def f(a):
        return a * SCALE

    a, obs = np.arange(2000), []
    try:
        for SCALE in (2.0, 2.0, 3.0, 3, np.arange(2000)):
            obs.append(f(a))
        del SCALE
        obs.append(outcome(f, a))
    finally:
        SCALE = 2.0
    return obs


def case_globals_written_by_the_function(jit):
    """Global stores are visible to callees and survive an exception."""
    global COUNTER

    def peek():
        return COUNTER

    @jit
    def f(n, stop):
        global COUNTER
        for i in range(n):
            COUNTER += 1
            TABLE[i % 8] += 1
            if i == 1000:
                seen = peek()
            1 // (stop - i)
        return seen

    try:
        return [(outcome(f, 3000, s), COUNTER, TABLE.copy()) for s in (-1, 2000, -1)]
    finally:
        COUNTER = 0
        TABLE[:] = 0


def case_closure_cell_changes_during_call(jit):
    """A callee rebinds a closure variable in the middle of the loop."""
    k = 1

    def bump():
        nonlocal k
        k = k * 2.5

    @jit
    def f(a, at):
        for i in range(len(a)):
            a[i] = i * k
            if i == at:
                bump()
        return a

    return [f(np.zeros(3000), at) for at in (-1, 1500, -1, 10)], k


def case_closures_sharing_one_code_object(jit):
    """Functions made by one factory keep their own cells."""

    def make(k):
        @jit
        def f(a):
            return a * k + k

        return f

    a = np.arange(2000)
    fs = [make(k) for k in (2, 3, 2.0, a)]
    return [f(a) for f in fs + fs]


def case_default_arguments(jit):
    """Mutable defaults persist and a callee's defaults can be replaced."""

    def shift(x, by=1):
        return x + by

    @jit
    def f(n, acc=np.zeros(4)):
        for i in range(n):
            acc[i % 4] += shift(i)
        return acc.copy()

    obs = [f(2000), f(2000), f(2000, np.zeros(4))]
    shift.__defaults__ = (0.25,)
    return obs + [f(2000)]


def case_module_and_object_attributes_change(jit):
    """Attributes of modules, classes and instances are read afresh."""
    cfg = types.ModuleType("cfg")
    cfg.gain = 2

    class P:
        offset = 1

    p = P()

    @jit
    def f(a):
        for i in range(len(a)):
            a[i] = i * cfg.gain + p.offset
        return a

    obs = [f(np.zeros(2000))]
    for target, name, value in [
        (cfg, "gain", 0.5),
        (P, "offset", 7),
        (p, "offset", -3),
        (P, "offset", property(lambda self: 100)),
    ]:
        setattr(target, name, value)
        obs.append(f(np.zeros(2000)))
    return obs


def case_callee_replaced_between_calls(jit):
    """Methods, functions and function code can be swapped after the first call."""

    class Op:
        def apply(self, x):
            return x + 1

    def post(x):
        return x * 2

    @jit
    def f(op, n):
        s = 0
        for i in range(n):
            s += post(op.apply(i))
        return s

    op = Op()
    obs = [f(op, 2000), f(op, 2000)]
    Op.apply = lambda self, x: x - 1
    obs.append(f(op, 2000))
    op.apply = lambda x: x / 2
    obs.append(f(op, 2000))
    post.__code__ = (lambda x: x * 3).__code__
    obs.append(f(op, 2000))
    post = abs
    return obs + [f(op, 2000)]


def case_patched_numpy_function(jit):
    """Replacing an attribute of the numpy module takes effect."""

    @jit
    def f(a):
        return np.hypot(a, 0.0) + np.pi

    a = np.arange(2000.0)
    obs = [f(a), f(a)]
    saved = np.hypot, np.pi
    try:
        np.hypot, np.pi = (lambda x, y: x - 1), 3
        obs.append(f(a))
    finally:
        np.hypot, np.pi = saved
    return obs + [f(a)]


def case_shadowed_builtins(jit):
    """A new global hides the builtin of the same name."""

    @jit
    def f(n):
        s = 0
        for i in range(n):
            s += abs(i - 1000)
        return s

    obs = [f(3000), f(3000)]
    try:
        globals()["abs"] = lambda x: x * x
        obs.append(f(3000))
        globals()["range"] = lambda n: builtins.range(0, n, 2)
        obs.append(f(3000))
    finally:
        globals().pop("abs", None)
        globals().pop("range", None)
    return obs + [f(3000)]
