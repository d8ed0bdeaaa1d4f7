"""Recursive functions, which call themselves natively."""

import math
import sys

import pytest

import bytelift
from tests.capture.comparing import assert_same, assert_same_at_every_exit


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def queens(columns, row, found):
    if row == len(columns):
        found.append(columns[0])
        return
    for column in range(len(columns)):
        for other in range(row):
            if abs(columns[other] - column) in (0, row - other):
                break
        else:
            columns[row] = column
            queens(columns, row + 1, found)


def tree(depth):
    return None if depth == 0 else (tree(depth - 1), depth, tree(depth - 2 if depth > 1 else 0))


def measure(node):
    if node is None:
        return 0, 0.0
    left, value, right = node
    (count, weight), (more, heavier) = measure(left), measure(right)
    return count + more + 1, weight + heavier + value / 3


def bisect(f, low, high, steps):
    middle = (low + high) / 2
    if steps == 0:
        return middle
    return bisect(f, low, middle, steps - 1) if f(middle) > 0 else bisect(f, middle, high, steps - 1)


def root(target):
    return bisect(lambda x: math.exp(x) - target, 0, 10, 40)


@pytest.mark.parametrize(
    ("function", "argument"),
    [(fibonacci, 15), (factorial, 20), (is_even, 101), (tree, 8), (measure, tree(8)), (root, 3.0)],
)
def test_recursion(function, argument):
    assert_same(function, lambda: (argument,), calls=25)


def test_backtracking():
    assert_same(queens, lambda: ([0] * 6, 0, []), state=lambda *arguments: arguments)


def test_exits_unwind_the_native_stack():
    assert_same(factorial, lambda: (40,), breaks=True)
    assert_same_at_every_exit(queens, lambda: ([0] * 4, 0, []), state=lambda *arguments: arguments, stride=29)


def test_the_recursion_limit_holds():
    def descend(n, reached):
        reached[0] = n
        return descend(n + 1, reached) + 1 if n >= 0 else 0

    assert_same(descend, lambda: (0, [0]), state=lambda n, reached: reached[0] > 500, breaks=True)


def test_a_deep_recursion_leaves_the_native_stack_alone():
    @bytelift.jit
    def count(n):
        return 0 if n == 0 else 1 + count(n - 1)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(300_000)
    try:
        assert count(200_000) == 200_000
    finally:
        sys.setrecursionlimit(limit)


def test_a_traceback_has_every_level():
    def fall(n):
        return 1 // n + fall(n - 1) if n >= 0 else 0

    with pytest.raises(ZeroDivisionError) as caught:
        bytelift.jit(fall)(6)
    assert [entry.locals["n"] for entry in caught.traceback[1:]] == [6, 5, 4, 3, 2, 1, 0]
