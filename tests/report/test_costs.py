"""Breaks are ranked by the time that they really took. The clock is the test's own, so nothing is timed."""

import logging
import sys
import time
from unittest import mock

import pytest

import bytelift
from bytelift.report import legs
from bytelift.runtime import stopwatch
from tests.oracle import fresh_compiler, ran_native_code
from tests.report.programs import called

MILLISECOND = 1_000_000
now = [1 << 61]


def spend(nanoseconds):
    """It mentions `locals`, so it is never inlined."""
    now[0] += nanoseconds
    return locals


@pytest.fixture(autouse=True)
def own_clock():
    with (
        fresh_compiler(debug=False),
        mock.patch.object(stopwatch, "perf_counter_ns", lambda: now[0]),
        mock.patch.object(legs, "_cost_of_timing", lambda: 0),
    ):
        yield


def ranking(jitted):
    """By line, counted from the `def`, in the report's order: the milliseconds."""
    first = jitted.__code__.co_firstlineno
    costs = bytelift.explain(jitted).costs
    return {each.line - first: each.seconds * 1e3 for each in costs if each.seconds > 1e-4}


def assert_ranked(jitted, expected):
    found = ranking(jitted)
    assert list(found) == list(expected) and found == pytest.approx(expected, rel=0.25)


def three_breaks(before, each, after):
    spend(before)
    total = 0
    for i in range(10_000):
        for j in range(20):
            total += i ^ j
        spend(each)
    return total, spend(after)


@pytest.mark.parametrize(
    ("costs", "expected"),
    [
        ((90 * MILLISECOND, 1000, 30 * MILLISECOND), {1: 90, 7: 30, 6: 10}),
        ((2 * MILLISECOND, 1000, 5 * MILLISECOND), {6: 10, 7: 5, 1: 2}),
        ((2 * MILLISECOND, 1000, 50 * MILLISECOND), {7: 50, 6: 10, 1: 2}),
    ],
)
def test_a_slow_call_taken_once_is_weighed_against_a_quick_one_taken_often(costs, expected):
    jitted = called(three_breaks, *costs)
    assert ran_native_code(jitted)
    assert_ranked(jitted, expected)
    assert max(each.taken for each in bytelift.explain(jitted).breaks) == 10_000


@pytest.mark.parametrize(
    "slow", [{3}, range(0, 10_000, 10), range(5000, 10_000)], ids=["once", "often", "late"]
)
def test_a_call_that_is_slow_only_at_times(slow):
    def function(durations):
        total = 0
        for i, duration in enumerate(durations):
            for j in range(20):
                total += i ^ j
            spend(duration)

    durations = [5 * MILLISECOND if i in slow else 1000 for i in range(10_000)]
    assert_ranked(called(function, durations), {5: sum(durations) / MILLISECOND})


def test_the_time_between_calls_is_not_counted():
    def returns(n):
        return sum(range(n)), spend(MILLISECOND)

    def yields(n):
        yield sum(range(n)), spend(MILLISECOND)
        yield 0

    returning, yielding = bytelift.jit(returns), bytelift.jit(yields)
    for _ in range(5):
        returning(10)
        for _ in yielding(10):
            spend(100 * MILLISECOND)
    assert_ranked(returning, {1: 5})
    assert_ranked(yielding, {1: 5})


def test_a_loop_that_is_no_longer_watched_keeps_its_share():
    def function():
        spend(4 * MILLISECOND)
        for _ in range(10_000):
            spend(300)
            spend(900)

    jitted = called(function)
    jitted()
    assert_ranked(jitted, {4: 18, 1: 8, 3: 6})
    assert bytelift.explain(jitted).breaks[0].is_undercounted


def test_a_call_in_code_that_never_got_hot_is_named():
    def function():
        sys.getrecursionlimit()
        time.sleep(0)

    reasons = [each.reason for each in bytelift.explain(called(function)).breaks]
    assert any(reason.startswith("a call of time.sleep") for reason in reasons)


def test_a_break_within_a_library_is_put_down_to_the_users_call():
    logger = logging.Logger("own", logging.DEBUG)
    logger.addHandler(logging.NullHandler())

    def function():
        for i in range(100):
            logger.debug("%d", i)

    breaks = bytelift.explain(called(function)).breaks
    assert {(each.filename, each.expression) for each in breaks} == {(__file__, 'logger.debug("%d", i)')}
    assert "write them after the loop" in breaks[0].advice or "logging" not in breaks[0].reason
