"""Functions that call each other, or themselves from within `sum` and the like."""

import heapq
import math

import pytest

from tests.library.compiled import check_native, check_same


class Number:
    def __init__(self, value):
        self.value = value

    def at(self, x):
        return self.value * x


class Sine:
    def __init__(self, inner):
        self.inner = inner

    def at(self, x):
        return math.sin(self.inner.at(x))


class Sum:
    def __init__(self, left, right):
        self.left, self.right = left, right

    def at(self, x):
        return self.left.at(x) + self.right.at(x)


class Product(Sum):
    def at(self, x):
        return self.left.at(x) * self.right.at(x)


def grow(depth, seed):
    if depth == 0:
        return Number(seed % 5 / 3)
    if seed % 4 == 0:
        return Sine(grow(depth - 1, seed // 3 + 1))
    return (Sum, Product)[seed % 2](grow(depth - 1, seed + 1), grow(depth - 1, seed * 7 % 31))


def test_methods_of_several_classes_call_each_other():
    check_native(lambda tree: [tree.at(x / 4) for x in range(9)], (grow(6, 3),))


def test_a_class_is_picked_and_called():
    check_native(lambda: [grow(4, seed) for seed in range(9)])


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return None if n == 0 else (is_even(n - 1) and n)


def test_results_come_round_a_cycle():
    check_native(lambda: [is_even(n) for n in range(30)])


class Vector:
    def __init__(self, x):
        self.x = x

    def __add__(self, other):
        return Vector(self.x + other.x)


def leaves(tree):
    return sum(leaves(branch) for branch in tree) if tree else 1


def depth(tree):
    return 1 + max((depth(branch) for branch in tree), default=0)


def moment(tree):
    return sum((moment(branch) for branch in tree), Vector(len(tree)))


def bush(height):
    return [bush(height - 1 - branch % 2) for branch in range(height)] if height > 0 else []


@pytest.mark.parametrize("function", [leaves, depth, moment])
def test_a_recursion_goes_through_a_generator_expression(function):
    check_native(function, (bush(5),))


@pytest.mark.parametrize("keyword", [False, True])
def test_a_sum_of_objects_is_left_midway(keyword, capsys):
    def part(log, number):
        log.append(number)
        if number == 25:
            print(number)
        return Vector(number / 3)

    def positional(log):
        return sum((part(log, number) for number in range(40)), Vector(1.5))

    def named(log):
        return sum((part(log, number) for number in range(40)), start=Vector(1.5))

    assert any(region.entries for region in check_same(named if keyword else positional, ([],)).regions)
    assert capsys.readouterr().out == "25\n" * 3


def test_a_loop_nests_tuples():
    def fold(words):
        tree = 0.0
        for word in words:
            tree = (word, tree, len(word)) if len(word) % 2 else (word, 1.5, tree)
        return repr(tree)

    report = check_same(fold, (["a", "bc", "def"] * 9,))
    assert any(region.entries for region in report.regions)
    assert not any("different types" in each.reason for each in report.breaks)


class Event:
    def __init__(self, time):
        self.time = time

    def __lt__(self, other):
        return self.time < other.time


class Arrival(Event):
    pass


def test_a_heap_holds_objects_of_several_classes():
    def order(n):
        heap = []
        for index in range(n):
            heapq.heappush(heap, (Event, Arrival)[index % 2](index * 7.0 % 11))
        return [heapq.heappop(heap) for _ in range(n)]

    check_native(order, (30,))
