"""Introspection and runtime."""

import functools
import inspect
import sys
import threading
import traceback
import weakref

import numpy as np

from tests.differential.observe import data, outcome


def case_traceback_names_and_lines(jit):
    """Tracebacks list the function and its callee at the failing lines."""

    def pick(a, i):
        j = i + 1
        return a[j]

    @jit
    def f(a, n):
        s = 0.0
        for i in range(n):
            s += pick(a, i)
        return s

    here, obs = sys._getframe().f_code, []
    for n in (1999, 2000, 2000):
        try:
            obs.append(f(np.ones(2000), n))
        except IndexError as e:
            frames = traceback.extract_tb(e.__traceback__)
            obs.append(
                [(x.name, x.lineno - here.co_firstlineno) for x in frames if x.filename == here.co_filename]
            )
    return obs


def case_locals_and_eval(jit):
    """locals() and eval see exactly the function's variables, including dead ones."""

    @jit
    def f(a):
        t = a * 2
        s = 0
        for i in range(len(a)):
            dead = i * 3
            s += i
        del a
        return sorted(locals().items()), eval("s + dead")

    return [f(np.arange(2000)), f(np.arange(2000.0)), outcome(f, np.arange(0))]


def case_function_metadata(jit):
    """Name, docstring, signature and attributes are preserved through wrappers."""

    def plain(a: np.ndarray, k: int = 2, *, flag=False) -> np.ndarray:
        """Scale an array."""
        return a * k

    plain.tag = "kept"

    @functools.wraps(plain)
    def shifted(*args, **kwargs):
        return plain(*args, **kwargs) + 1

    a = np.arange(2000)
    return [
        (
            f.__name__,
            f.__qualname__,
            f.__doc__,
            f.__module__ == __name__,
            f.tag,
            str(inspect.signature(f)),
            f(a),
            f(a, k=3),
        )
        for f in (jit(plain), jit(shifted))
    ]


def case_temporaries_are_released_promptly(jit):
    """An array dies when its last name goes, and calls retain nothing."""

    @jit
    def f(a, log):
        for i in range(100):
            t = a + i
            ref = weakref.ref(t, lambda _: log.append("freed"))
            log.append(t[0])
            t = None
            log.append(ref() is None)
        return a * 2

    obs = []
    for _ in range(3):
        a, log = np.zeros(1000), []
        refs = [weakref.ref(f(a, log)), weakref.ref(a)]
        del a
        obs.append((log, [r() is None for r in refs]))
    return obs


def case_threads_share_one_function(jit):
    """Concurrent first calls with different dtypes do not interfere."""

    @jit
    def f(a, k):
        t = a * k
        for i in range(1, len(t)):
            t[i] += t[i - 1]
        return t

    results, gate = [None] * 4, threading.Barrier(4)

    def work(slot, dtype):
        gate.wait(30)
        results[slot] = [outcome(f, np.ones(2000, dtype), slot + k) for k in range(3)]

    threads = [threading.Thread(target=work, args=p) for p in enumerate(["f8", "i8", "f8", "f4"])]
    for t in threads:
        t.start()
    for t in threads:
        t.join()
    return results


def case_function_without_source(jit):
    """Functions built by exec or eval run against their own globals."""
    code = compile("def f(n):\n s = 0\n for i in range(n):\n  s += i * K\n return s", "<generated>", "exec")
    fs = []
    for k in (2, 0.5):
        space = {"K": k}
        exec(code, space)
        fs.append(jit(space["f"]))
    g = jit(eval("lambda a: a * a - 1"))
    return [f(3000) for f in fs + fs] + [g(np.arange(2000)), g(data(2000))]
