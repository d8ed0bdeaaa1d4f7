"""Side effects and control flow."""

import collections
import contextlib
import dataclasses
import inspect
import io
import types

import numpy as np

from tests.differential.observe import data, outcome


def case_side_effects_before_exception(jit):
    """List, dict, attribute and array updates stop exactly at the failure."""

    @jit
    def f(a, log, table, state, bad):
        for i in range(len(a)):
            log.append(i)
            table[i % 7] = a[i]
            state.step = i
            a[i] = 100 // (i - bad)
            state.done = i

    obs = []
    for bad in (-1, 1777, 0):
        a, log, table, state = np.ones(2500), [], {}, types.SimpleNamespace()
        obs.append((outcome(f, a, log, table, state, bad), a, log, list(table.items()), vars(state)))
    return obs


def case_print_sees_current_values(jit):
    """Output is ordered with array updates and goes to the current sys.stdout."""

    @jit
    def f(a):
        for i in range(len(a)):
            a[i % 3] += 0.1
            if i % 700 == 0:
                print(i, a[:3], repr(a[0]), f"{a[1]:.3f}", i / 3, sep="|")

    obs = []
    for t in (np.float64, np.float32, np.float64):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            f(np.zeros(3000, t))
        obs.append(out.getvalue())
    return obs


def case_evaluation_order_within_statement(jit):
    """The right side runs before the target, and targets bind left to right."""

    @jit
    def f(a, note):
        j = 0
        for i in range(1500):
            a[note(0)] = note(1) + note(2)
            a[note(3)] += note(4)
            j, a[j] = (j + 1) % 5, i
        return a

    log = []

    def note(x):
        log.append(x)
        return x

    return [f(np.zeros(5), note), f(np.zeros(5, int), note), log]


def case_try_except_finally_in_loop(jit):
    """Handlers resume the loop with current locals and finally always runs."""

    @jit
    def f(a, idx):
        s, missed, rounds, last = 0.0, 0, 0, None
        for i in range(len(idx)):
            try:
                s += 1
                s += a[idx[i]] + 1 / (i % 1100)
            except IndexError as e:
                missed += 1
                last = str(e)
                continue
            except ZeroDivisionError:
                if i > 2000:
                    break
            else:
                s -= 0.5
            finally:
                rounds += 1
        return s, missed, rounds, last

    return [f(data(n), np.arange(3000) % 1000) for n in (1000, 990, 0)]


def case_context_manager_sees_exception(jit):
    """__exit__ observes partial work and may suppress the error."""
    log = []

    class Watch:
        def __init__(self, a, swallow):
            self.a, self.swallow = a, swallow

        def __enter__(self):
            log.append(int(self.a.sum()))

        def __exit__(self, kind, e, tb):
            log.append((kind and kind.__name__, int(self.a.sum())))
            return self.swallow

    @jit
    def f(a, n, swallow):
        with Watch(a, swallow):
            for i in range(n):
                a[i] += 1
        return i

    a = np.zeros(2000, int)
    return [outcome(f, a, n, s) for n, s in [(2000, False), (2500, True), (2500, False)]], log


def case_generator_is_lazy(jit):
    """A generator runs on demand, accepts send and cleans up on close."""
    log = []

    @jit
    def gen(a):
        s = 0.0
        try:
            for i in range(len(a)):
                s += a[i]
                if i % 500 == 499:
                    s += (yield s) or 0
        finally:
            log.append(i)

    a = np.ones(3000)
    g = gen(a)
    a[:] = 2
    obs = [next(g), g.send(0.5)]
    a[:] = 3
    obs.append(next(g))
    g.close()
    return obs, list(gen(a)), log, inspect.isgenerator(g)


def case_comprehension_scopes(jit):
    """Comprehension variables do not leak, walrus targets do, and lambdas bind late."""

    @jit
    def f(a):
        i = "outer"
        squares = [(last := a[i] * a[i]) for i in range(len(a)) if i % 2]
        by_key = {i % 5: a[i] for i in range(len(a))}
        late = [lambda: i for i in range(3)]
        return i, last, squares, by_key, [g() for g in late], sum(float(x) for x in a)

    return [outcome(f, a) for a in (data(2000), np.arange(2000), np.arange(1))]


def case_nested_function_with_nonlocal(jit):
    """An inner function shares live cells with the loop, also after return."""

    @jit
    def f(n):
        total = 0

        def add(x):
            nonlocal total
            total += x
            return total

        for i in range(n):
            total = total + add(i) % 7
        return total, add

    (t1, add1), (t2, add2) = f(3000), f(2000)
    return [t1, t2, add1(1), add1(0.5), add2(1)]


def case_recursion_and_its_limit(jit):
    """Recursion works, and runaway recursion raises RecursionError."""

    @jit
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    @jit
    def depth(n):
        return 0 if n == 0 else depth(n - 1) + 1

    return [fib(16), fib(10.0), depth(150), outcome(depth, -1)[0], depth(150)]


def case_argument_binding(jit):
    """Every parameter kind binds as usual and bad calls raise the usual TypeError."""

    @jit
    def f(a, /, k=2, *rest, shift=0, **extra):
        r = a * k + shift
        for x in rest:
            r = r - x
        return r, list(extra)

    a = np.arange(2000)
    return [
        f(a),
        f(a, 3, 1, 0.5),
        f(a, shift=1.5, k=4),
        f(a, z=1, a=2),
        outcome(f),
        outcome(f, a, 1, k=2),
        outcome(f, a=a),
    ]


def case_methods_and_properties(jit):
    """Decorated methods bind, dispatch through super and run properties each time."""

    class Base:
        unit, reads = 2, 0

        @property
        @jit
        def gain(self):
            self.reads += 1
            return self.reads

        @jit
        def run(self, n):
            s = 0
            for i in range(n):
                s += self.gain
            return s

        @classmethod
        @jit
        def ramp(cls, n):
            return np.arange(n) * cls.unit

    class Child(Base):
        unit = 0.5

        @jit
        def run(self, n):
            return -super().run(n)

    b, c = Base(), Child()
    return [b.run(1500), Base.run(b, 1500), c.run(1500), b.reads, Base.ramp(2000), c.ramp(2000)]


def case_dataclass_and_namedtuple(jit):
    """Record fields may alias, change type or be frozen."""

    @dataclasses.dataclass
    class Body:
        x: float
        v: float

    Frozen = dataclasses.make_dataclass("Frozen", ["x", "v"], frozen=True)
    Step = collections.namedtuple("Step", "dt n")

    @jit
    def f(p, q, step):
        for i in range(step.n):
            p.x += q.v * step.dt
            p.v -= q.x * step.dt
        return step._replace(n=i)

    p, q = Body(1, 0), Body(2, 3)
    r = f(p, q, Step(1, 2000))
    return [
        type(r).__name__,
        tuple(r),
        dataclasses.astuple(p),
        tuple(f(q, q, Step(0.01, 2000))),
        dataclasses.astuple(q),
        outcome(f, Frozen(1, 2), q, Step(1, 5)),
    ]
