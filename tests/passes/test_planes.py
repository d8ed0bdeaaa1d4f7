"""Loops of array statements, tile by tile."""

import numpy as np
import pytest

import bytelift
from tests.passes.inspecting import callees, regions_of


def numbers(*shape):
    return 1 + np.random.default_rng(0).random(shape)


def is_tiled(function, *calls):
    return "run_planes" in callees(regions_of(function, *calls)[0])


def recurrence(x, y, weights):
    for j in range(1, len(weights)):
        ratio = x[..., j] / (y[..., j - 1] + weights[j])
        y[..., j] = np.tanh(ratio)
        x[..., j] += ratio * j


def backwards(x, y, weights):
    last = np.zeros(x.shape[:-1])
    for j in range(len(weights) - 1, -1, -1):
        last[...] = last * 0.5 + 1 / x[..., j]
        y[..., j] = last
    return last


@pytest.mark.parametrize(("function", "plane"), [(recurrence, (23, 9)), (backwards, (301,))])
def test_a_recurrence_along_an_axis(function, plane):
    x, y, weights = numbers(*plane, 300), numbers(*plane, 300) / 2, numbers(300)
    broken = x.copy()
    broken[-1, ..., 150], broken[0, ..., 20] = 0, np.inf
    calls = [(x, y, weights[:length]) for length in (300, 9, 10, 130)]
    assert is_tiled(
        function, *calls, (broken, y * (x < 1.99), weights * 0), (x, y, numbers(305)), (x, x, weights)
    )


def steps(x, v, count):
    for step in range(count):
        v += np.sin(x) * (step * 0.01)
        x *= v


def test_independent_systems():
    x, v = numbers(5000), numbers(5000) / 100
    assert is_tiled(steps, (x, v, 12), (x, v * 1e30, 30), (x, x, 10))


def test_several_large_states():
    assert is_tiled(steps, (numbers(140_000), numbers(140_000) / 100, 10))


def test_a_traceback_finds_no_stale_variable():
    def divide(x, y):
        half = None
        for j in range(1, 200):
            y[:, j] = y[:, j - 1] / x[:, j]
            half, last = x[:, j] / 2, j  # noqa: F841

    def variables(function, failing):
        x = numbers(300, 200)
        x[0, failing] = 0
        with np.errstate(all="raise"), pytest.raises(FloatingPointError) as caught:
            function(x, numbers(300, 200))
        return x, caught.traceback[-1].locals

    assert is_tiled(divide, (numbers(300, 200), numbers(300, 200)))
    jitted = bytelift.jit(divide)
    for failing in (128, 129, 130):
        x, found = variables(jitted, failing)
        assert found["last"] == failing - 1
        assert "half" not in found or np.array_equal(found["half"], x[:, failing - 1] / 2)


def neighbours(a, b, count, shift):
    for j in range(1, count):
        a[1:-1, j] = a[1 + shift : len(a) - 1 + shift, j - 1] + b[1:-1, j]


def test_elements_that_depend_on_others_stay_in_order():
    def overlapping():
        a = numbers(301, 100)
        return a[1:], a[:-1], 100, 0

    calls = [(numbers(300, 100), numbers(300, 100), 100, shift) for shift in (0, 1, -1)]
    assert is_tiled(neighbours, *calls, overlapping)
