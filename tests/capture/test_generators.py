"""Generators that are inlined into their consumers, and the builtins that consume them."""

import math

import numpy as np
import pytest

import bytelift
from tests.capture.comparing import assert_same, assert_same_at_every_exit
from tests.oracle import fresh_compiler

FLOATS = [0.1 * k for k in range(30)] + [1e16, 1.0, -1e16]


def total(items, start):
    return sum(item for item in items), sum(items, start)


@pytest.mark.parametrize(
    ("items", "start"),
    [
        (FLOATS, 0.5),
        (FLOATS, True),
        ([], -0.0),
        ([-0.0], -0.0),
        ([1, 2, True], 3),
        ([3, 1e16, 1, 1, -1e16, 0.1, 0.1], 0),
        ([0.1, 0.2, 0.3, np.float64(1e16), 1.0, -1e16], 0),
        ([1e308, 1e308, 1.0], 0),
    ],
)
def test_sum(items, start):
    assert_same(total, lambda: (items, start), calls=14)


@pytest.mark.parametrize(
    ("items", "start"), [([2**62, 2**62, 1], 0), ([1.0, "a"], 0), ([0.1, 1e16j, 1j, -1e16j], 0), ([1], "")]
)
def test_sums_that_need_the_interpreter(items, start):
    def twice(items, start):
        return [sum(items, start) for _ in range(2)]

    assert_same(twice, lambda: (items, start), breaks=True)


def consumers(xs, limit):
    return (
        min(x * x for x in xs if x > limit),
        max(xs, key=lambda x: -abs(x - 1)),
        max((x for x in xs if x < -1e20), default=None),
        min(limit, 3.0, -7.0, key=abs),
        any(x > limit for x in xs),
        all(x > limit for x in xs),
        list(x + 1 for x in xs),  # noqa: C400
        tuple(i * j for i in range(4) for j in range(i)),
        sum((0.1, 0.2, limit)),
        max(sum(i * j for j in range(i)) for i in range(5)),
    )


def test_consumers():
    assert_same(consumers, lambda: (FLOATS, 0.5))


def test_map_filter_and_next():
    def run(xs):
        result = sum(map(math.sin, filter(lambda x: x < 2, xs))) + next(x for x in xs if x > 1)
        for x in map(abs, filter(None, (x - 1 for x in xs))):
            result += x
        return result, next((x for x in xs if x > 1e20), None), list(map(int, xs))

    assert_same(run, lambda: (FLOATS,))
    assert_same(run, lambda: ([0.5, 1.0],), breaks=True)
    assert_same(run, lambda: ([0.5, 1.5, math.inf],), breaks=True)


def test_zip_keeps_an_item_that_a_generator_overwrites():
    def overwriting(xs):
        for i in range(len(xs)):
            xs[i] = -1.0
            yield len(repr(xs))

    def run(xs):
        return [x + y for x, y in zip(xs, overwriting(xs), strict=True)]

    assert_same(run, lambda: ([1.0, 2.0, 3.0],), breaks=True)


def test_the_first_of_equals_wins_and_nothing_is_an_error():
    def extremes(xs):
        return min(xs), max(xs), min(x for x in xs if x > 5)

    for xs in ([0.0, -0.0, 7.0, 7.0], [math.nan, 1.0, 6.0], [1.0]):
        assert_same(extremes, lambda xs=xs: (xs,), breaks=len(xs) == 1)


def inverses(xs, log):
    yield 0.5
    for x in xs:
        log.append(x)
        try:
            yield 1 / x
        except ZeroDivisionError:
            continue


def smoothed(values, weight):
    level = 0.0
    for value in values:
        level += weight * (value - level)
        yield level


def pipeline(xs, log):
    result = 0.0
    for index, value in enumerate(smoothed(inverses(xs, log), weight=0.25)):
        log.append(value)
        result += index * value
    return result


def test_a_chain_of_generators_with_side_effects():
    assert_same(pipeline, lambda: (FLOATS[1:], []), state=lambda xs, log: log)


@pytest.mark.parametrize("odd", [0.0, "a"])
def test_an_exception_inside_a_generator(odd):
    assert_same(pipeline, lambda: ([1.0, 2.0, odd, 4.0], []), state=lambda xs, log: log, breaks=True)


def test_exits_inside_generators():
    class Tally:
        def __init__(self):
            self.digest = np.zeros(1)

        def append(self, number):
            self.digest[0] = self.digest[0] / 2 + number

    assert_same_at_every_exit(
        pipeline, lambda: (FLOATS[1:6], Tally()), state=lambda xs, log: log.digest, stride=23
    )


def test_a_generator_is_inlined_again_after_an_exit():
    xs = [float(k % 500) for k in range(1, 2001)]
    assert_same(pipeline, lambda: (xs, []), state=lambda xs, log: log, breaks=True)
    with fresh_compiler():
        jitted = bytelift.jit(pipeline)
        jitted(xs, [])
        assert sum(region.entries for region in bytelift.explain(jitted).regions) < 50


def test_side_effects_are_not_repeated():
    def zipped(xs, log):
        result = sum(inverses(xs, log))
        for x, y in zip(inverses(xs, log), inverses(xs[::-1], log), strict=True):
            result += x * y
        return result

    assert_same(zipped, lambda: ([1.0, 2.0, 0.0, 4.0], []), state=lambda xs, log: log, breaks=True, calls=2)


def test_an_abandoned_generator_cleans_up():
    def guarded(log):
        try:
            yield from range(5)
        finally:
            log.append("closed")

    def careful(log):
        for i in range(5):
            try:
                yield i
            finally:
                log.append(i)

    def first(log):
        for source in (guarded, careful):
            for i in source(log):
                if i == 2:
                    break
        return any(careful(log))

    assert_same(first, lambda: ([],), state=lambda log: log, breaks=True, calls=2)
