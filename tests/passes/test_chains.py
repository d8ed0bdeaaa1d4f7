"""Chains of stencils, band by band."""

import tracemalloc

import numpy as np
import pytest

import bytelift
from tests.passes.inspecting import callees, regions_of


def numbers(*shape):
    return 1 + np.random.default_rng(0).random(shape)


def edges(a):
    smooth, slope = a[:, :-2] + 2 / a[:, 1:-1] + a[:, 2:], np.exp(a[:, 2:] - a[:, :-2])
    down = smooth[2:] - smooth[:-2]
    return down * down + (slope[:-2] + slope[2:])


def diffuse(u):
    across, down = (u[1:-1, 1:] - u[1:-1, :-1]) / 2, 1 / u[1:, 1:-1] - u[:-1, 1:-1]
    u[1:-1, 1:-1] += across[:, 1:] - across[:, :-1] + down[1:] - down[:-1]


def second_differences(a):
    first = a[1:] - 1 / a[:-1]
    return first[1:] - first[:-1]


@pytest.mark.parametrize(
    ("function", "shape"), [(edges, (403, 350)), (diffuse, (150, 31, 33)), (second_differences, (403, 350))]
)
def test_a_chain_gives_the_same(function, shape):
    a = numbers(*shape)
    # Only the first stage meets this zero, in an element that no other reads.
    broken = a.copy()
    broken[-1, 1] = 0
    calls = [(a,), (broken,), (a[:3],), (a[:2],), (a[:, :2].copy(),), (a[:40],)]
    assert "run_chain" in callees(regions_of(function, *calls)[0])


def test_a_stage_that_is_used_later_is_whole():
    def both(a):
        first = a[1:] - a[:-1]
        return first[1:] - first[:-1], first

    assert "run_chain" not in callees(regions_of(both, (numbers(200_000),))[0])


def test_a_chain_needs_little_memory():
    jitted, a = bytelift.jit(edges), numbers(1000, 500)
    jitted(a)
    tracemalloc.start()
    try:
        jitted(a)
        assert tracemalloc.get_traced_memory()[1] < 1.1 * a.nbytes
    finally:
        tracemalloc.stop()
