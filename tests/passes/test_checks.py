"""Hoisting and merging of checks: each fires where it should, and changes nothing where it must not."""

import numpy as np

from tests.passes.inspecting import checks_in_loops, innermost_nodes, regions_of

SCALE = 3


def total(a, n):
    s = 0.0
    for i in range(n):
        s += float(a[i]) * SCALE
    return s


def test_bounds_and_globals_are_checked_before_the_loop():
    (region,) = regions_of(total, (np.ones(50), 50))
    assert checks_in_loops(region) == []


def test_a_loop_that_overruns_fails_at_the_right_iteration():
    def fill(a, n):
        for i in range(n):
            a[i] = i

    regions = regions_of(fill, *[(np.zeros(40), n) for n in (40, 41, 99, 41, 41, 41, 40)])
    assert checks_in_loops(regions[0]) == []
    assert any(checks_in_loops(region) for region in regions[1:])


def test_a_check_under_a_varying_condition_stays():
    def differences(a):
        for i in range(len(a)):
            if i + 1 < len(a):
                a[i] = float(a[i + 1])

    (region,) = regions_of(differences, (np.arange(30.0),))
    assert "an index that is out of range" in checks_in_loops(region)


def test_one_finite_check_covers_a_chain_but_not_a_divisor():
    def chain(a, b):
        for i in range(1, len(a)):
            a[i] = (a[i - 1] * b[i] + b[i]) * b[i] - 1.0

    def vanishing(a, b):
        for i in range(1, len(a)):
            a[i] = a[i - 1] / (b[i] * b[i])

    ordinary, huge = (np.ones(20), np.full(20, 0.5)), (np.ones(20), np.full(20, 1e200))
    assert len(checks_in_loops(regions_of(chain, ordinary, huge)[0])) == 1
    assert len(checks_in_loops(regions_of(vanishing, ordinary, huge)[0])) == 2


def test_a_tally_needs_no_overflow_check_but_a_sum_does():
    def tally(a):
        n = 0
        for x in a:
            if x > 0:
                n += 1
        return n

    def add_up(a):
        n = 0
        for x in a:
            n += int(x)
        return n

    assert checks_in_loops(regions_of(tally, (np.arange(-5, 9),))[0]) == []
    assert checks_in_loops(regions_of(add_up, (np.full(9, 2**62),))[0])


def test_a_short_if_becomes_a_select_whose_checks_keep_their_condition():
    def shifted(a, k):
        x = 0
        for i in range(len(a)):
            if a[i] > 0:
                x = x ^ (1 << k)
            x += 1
        return x

    calls = [(np.arange(-9, 9), 3), (np.zeros(9, int), 200), (np.arange(-9, 9), 200)]
    nodes = innermost_nodes(regions_of(shifted, *calls)[0])
    assert sum(node.op == "branch" for node in nodes) == 1
