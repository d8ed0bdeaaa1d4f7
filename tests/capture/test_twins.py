"""Loops in functions that the interpreter has to call: kept generators, and callbacks."""

import functools
import gc
import itertools
import math
import pickle
import traceback
import weakref
from collections import OrderedDict

import numpy as np
import pytest
from scipy import integrate, optimize

import bytelift
from bytelift.runtime.jit import lifted_state
from tests.library.compiled import check_same
from tests.oracle import fresh_compiler


def check_compiled(function, arguments, callee):
    """The callee's own loop must have run natively, though the callee is as it was."""
    code = callee.__code__
    report = check_same(function, arguments)
    lines = {line for _, _, line in code.co_lines()}
    assert any(region.entries and region.line in lines for region in report.regions), str(report)
    assert callee.__code__ is code


def pendulum(steps, log, *, angle=1.0):
    speed = 0.0
    try:
        while True:
            for _ in range(steps):
                speed -= 0.01 * math.sin(angle)
                angle += 0.01 * speed
            speed += (yield angle) or 0.0
    finally:
        log.append(angle)


def series(x, terms=200):
    total = 0.0
    for k in range(terms):
        total += math.sin(x * k) / (1 + k * k)
    return total


def test_a_kept_generator_is_compiled_and_can_be_sent_to_and_closed():
    def swing(log):
        swings = pendulum(100, log)
        found = [next(swings), swings.send(0.5), *itertools.islice(swings, 5)]
        swings.close()
        return found, swings.__name__, swings.__qualname__

    check_compiled(swing, ([],), pendulum)


def test_a_generator_that_delegates_is_compiled():
    def sums(count):
        for each in range(count):
            total = 0
            for k in range(100):
                total += k * each
            yield from (total, -total)

    check_compiled(lambda count: [x + 1 for x in sums(count)], (5,), sums)


def test_a_key_with_side_effects_is_compiled():
    def noted(x):
        for k in range(100):
            seen[k % 3] += k * x % 7
        return seen[0] % 5

    def order(items):
        seen[:] = 0, 0, 0
        return sorted(items, key=noted)

    seen = []
    check_compiled(order, ([5, 3, 8, 1],), noted)


@pytest.mark.parametrize(
    "solve",
    [
        lambda: integrate.quad(series, 0, 1),
        lambda: optimize.minimize_scalar(series, bounds=(3, 6), method="bounded", options={"maxiter": 9}).x,
        lambda: optimize.brentq(series, 2, 4, args=(300,)),
    ],
)
def test_the_callback_of_a_solver_is_compiled(solve):
    check_compiled(solve, (), series)


def test_a_callback_keeps_its_signature_and_attributes():
    def line(x, slope, offset):
        for _ in range(100):
            offset = offset * 0.999
        return slope * x + offset

    @functools.wraps(line)
    def wrapper(*args):
        return line(*args)

    x = np.arange(5.0)
    report = check_same(lambda: optimize.curve_fit(wrapper, x, 2 * x + x % 2)[0].tolist())
    assert any(region.entries and region.function.endswith(("wrapper", "line")) for region in report.regions)


def pickling(function, items):
    return map(pickle.loads(pickle.dumps(function)), items)


def comparing(function, start, **options):
    return optimize.OptimizeResult(x=start, fun=float(function is first_of), success=True, nfev=0)


@pytest.mark.parametrize(
    "solve",
    [
        lambda: (
            optimize.differential_evolution(
                first_of, [(3, 6)], rng=1, maxiter=1, updating="deferred", workers=pickling
            ).fun
        ),
        lambda: optimize.minimize(first_of, [4.0], method=comparing).fun,
        lambda: (
            optimize.minimize(first_of, [4.0], method="L-BFGS-B", options=OrderedDict(workers=pickling)).fun
        ),
        lambda: optimize.basinhopping(first_of, [4.0], 1, minimizer_kwargs={"method": comparing}).fun,
    ],
)
def test_a_callback_that_may_be_pickled_or_seen_is_not_swapped(solve):
    check_same(lambda: float(solve()))


def test_a_key_that_rebinds_its_defaults_sees_them():
    def key(x, sign=1):
        for _ in range(100):
            x += 1
        key.__defaults__ = (-sign,)
        return x * sign

    check_same(lambda items: sorted(items, key=key), ([1, 2, 3, 4, 5, 6],))


def first_of(values):
    return series(values[0])


def test_an_error_in_a_twin_has_the_same_traceback():
    def solve():
        return integrate.quad(series, 0, 1, args=("many",))

    def frames(function):
        with pytest.raises(TypeError) as caught:
            function()
        return [(frame.name, frame.lineno) for frame in traceback.extract_tb(caught.tb)]

    with fresh_compiler():
        jitted = bytelift.jit(solve)
        assert frames(jitted) == frames(solve)
        assert lifted_state(jitted).resumed


def test_a_twin_is_freed_with_its_function():
    names = {"__name__": "program"}
    exec(
        "def sums(total=0):\n while True:\n  for k in range(99): total += k\n  yield total\n"
        "def main():\n kept = sums()\n return next(kept), next(kept)",
        names,
    )
    with fresh_compiler():
        jitted = bytelift.jit(names["main"])
        assert jitted() == (4851, 9702)
        (callee,) = map(weakref.ref, lifted_state(jitted).resumed)
    del jitted, names
    for _ in range(3):
        gc.collect()
    assert callee() is None
