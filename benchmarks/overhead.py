"""What it costs to call a compiled function, to leave and re-enter a loop, and to compile nothing."""

import argparse
import importlib.util
import statistics
import sys
import timeit
import types
from unittest import mock

import numpy as np

import bytelift
import bytelift.settings

ROUNDS = 15
CALLS = 50_000


def add_floats(x, y):
    return x + y


def polynomial(x, y):
    return (x * x + y * y) * (x - y) + 0.5 * x - y * y * y * x + 1.5 * x - 2.5 * y + 0.25 * x * y


def add_arrays(a, b):
    return a + b


def dot_arrays(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def loop_with_break(steps, period, unknown):
    """Ten variables stay live and change across a call that is made every `period` steps."""
    a, b, c, d, e = 0.1, 0.2, 0.3, 0.4, 0.5
    p, q, r, s, t = 1, 2, 3, 4, 5
    for step in range(steps):
        a, b, c, d, e = b + 0.5, c - 0.5, d + 0.25, e - 0.25, a
        p, q, r, s, t = q + 1, r - 1, s + 2, t - 2, p
        if step & (period - 1) == 0:
            unknown()
    return a + b + c + d + e + p + q + r + s + t


def uncompilable_loop(steps, unknown):
    for _ in range(steps):
        unknown()
        unknown()
        unknown()


def median_nanoseconds(timers, number):
    """Per execution, for timers that take turns."""
    rounds = [[timer.timeit(number) for timer in timers] for _ in range(ROUNDS + 1)]
    return [statistics.median(samples) / number * 1e9 for samples in zip(*rounds[1:], strict=True)]


def call_timer(function, x, y):
    return timeit.Timer("f(x, y)", globals={"f": function, "x": x, "y": y})


def report_calls():
    decorators = {"plain": lambda function: function, "bytelift": bytelift.jit}
    if importlib.util.find_spec("numba"):
        import numba

        decorators["numba"] = numba.njit
    small = np.arange(8.0), np.ones(8)
    print(f"{'ns per call':30}", *(f"{name:>9}" for name in decorators))
    for label, function, arguments in [
        ("two floats", add_floats, (1.5, 2.5)),
        ("two floats, a polynomial", polynomial, (1.5, 2.5)),
        ("two small arrays, new array", add_arrays, small),
        ("two small arrays, scalar loop", dot_arrays, small),
    ]:
        versions = [decorate(function) for decorate in decorators.values()]
        times = median_nanoseconds([call_timer(version, *arguments) for version in versions], CALLS)
        for version in versions:
            np.testing.assert_array_equal(version(*arguments), function(*arguments))
        print(f"{label:30}", *(f"{nanoseconds:9.0f}" for nanoseconds in times))


@mock.patch.object(bytelift.settings.current, "debug", True)  # which keeps a region that only breaks even
def report_break():
    unknown = sys.getswitchinterval  # a cheap C function that the compiler has no rule for
    compiled = bytelift.jit(loop_with_break)
    assert compiled(CALLS, 1, unknown) == loop_with_break(CALLS, 1, unknown)
    timers = [
        timeit.Timer(lambda: loop_with_break(CALLS, 1, unknown)),
        timeit.Timer(lambda: compiled(CALLS, 1, unknown)),
        timeit.Timer(lambda: compiled(CALLS, 2**30, unknown)),
    ]
    plain, always, never = (nanoseconds / CALLS for nanoseconds in median_nanoseconds(timers, 1))
    (bare_call,) = median_nanoseconds([timeit.Timer(unknown)], CALLS)
    entries = sum(region.entries for region in bytelift.explain(compiled).regions)
    print("\nns per step of a loop with ten live variables")
    for label, nanoseconds in [
        ("plain, a call at every step", plain),
        ("bytelift, a call at every step", always),
        ("bytelift, call not taken", never),
        ("the call alone", bare_call),
        ("added by a break", always - never - bare_call),
    ]:
        print(f"{label:30} {nanoseconds:9.1f}")
    print(f"({entries:,} entries into native code for {(ROUNDS + 2) * CALLS:,} calls)")


def report_nothing_to_compile():
    print("\ntime with nothing to compile, relative to the plain function")
    for label, steps, number in [("many short calls", 1, CALLS), ("one long call", 10 * CALLS, 1)]:
        # A code object of its own, so that nothing has been learnt about it.
        plain = types.FunctionType(uncompilable_loop.__code__.replace(), globals())
        timers = [call_timer(each, steps, sys.getswitchinterval) for each in (plain, bytelift.jit(plain))]
        before, after = median_nanoseconds(timers, number)
        print(f"{label:30} {after / before:9.2f}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    report_calls()
    report_break()
    report_nothing_to_compile()
