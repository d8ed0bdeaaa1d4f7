"""An object with `__del__` dies between the same two statements as it does under CPython."""

import pytest

import bytelift
from tests.oracle import ran_native_code


class Noisy:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log.append("died")


def overwritten(log):
    for i in range(5):
        held = Noisy(log)
        log.append(i * i)
        held = None  # noqa: F841
        log.append("after")


def discarded(log):
    for i in range(5):
        Noisy(log)
        log.append(i * i)


def popped(log):
    waiting = [Noisy(log), Noisy(log), Noisy(log), Noisy(log)]
    waiting[0] = Noisy(log)
    while waiting:
        log.append(len(waiting))
        last = waiting.pop()
        log.append(last.log is log)


@pytest.mark.parametrize("function", [overwritten, discarded, popped])
def test_it_dies_in_order(function):
    expected, actual, compiled = [], [], bytelift.jit(function)
    function(expected)
    compiled(actual)
    assert actual == expected
    assert ran_native_code(compiled)
