"""Constructors, special methods and sums that have side effects, and exits from inside them."""

import functools

import pytest

from tests.library.compiled import check_native, check_same


class Countdown:
    def __init__(self, log, n):
        log.append("made")
        self.log, self.n = log, n
        log.append(n * n)

    def __iter__(self):
        return self

    def __next__(self):
        self.log.append("asked")
        if self.n * self.n <= 0 or len(self.log) > 30:
            raise StopIteration
        self.n -= 1
        return self.n

    def __getitem__(self, key):
        self.log.append("read")
        return key * self.n

    def __setitem__(self, key, value):
        self.log.append("written")
        self.log.append(key * value)

    @property
    def square(self):
        self.log.append("got")
        return self.n * self.n

    @square.setter
    def square(self, value):
        self.log.append("set")
        self.log.append(value * self.n)


def forwarded(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@forwarded
def noted(log, x):
    log.append("noted")
    return x * x


def special_methods(log, n):
    counter = Countdown(log, n)
    counter[n] = counter[n] and n
    counter.square = counter.square and n
    total = noted(log, x=n)
    for _ in counter:
        log.append(total)
    return total


def sums(log, values):
    waiting = (noted(log, x) * 0.1 for x in values)
    return sum(waiting), max(noted(log, x) for x in values), any(noted(log, x) < 0 for x in values)


def collections(log, values):
    return sorted(-noted(log, x) for x in values), len(set(noted(log, x) for x in values))  # noqa: C401


def test_they_are_compiled():
    check_native(special_methods, ([], 4))
    check_native(sums, ([], [3, 10**8, 1, 7]))
    check_native(collections, ([], [3, 1, 3]))


@pytest.mark.parametrize(
    ("function", "argument"),
    [(special_methods, 2**40), (sums, [3, 10**8, 1, 2**40, 7, None]), (collections, [3, 2**40, 1, 3])],
)
def test_an_overflow_after_a_side_effect_resumes(function, argument):
    assert any(region.entries for region in check_same(function, ([], argument)).regions)


def test_a_sum_that_is_resumed_keeps_what_rounding_has_lost():
    def total(log, values):
        return sum(log.append(k * k) or x for x, k in values)

    values = [(1e16, 1), (1.0, 1), (1.0, 2**40), (-1e16, 1)]
    assert any(region.entries for region in check_same(total, ([], values)).regions)
