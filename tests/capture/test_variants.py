"""Objects whose class varies, numbers that are ints or floats, and callees that are compiled only once."""

from itertools import pairwise

import pytest

from bytelift.capture import recursion, variants
from tests.library.compiled import check_native, check_same


class Leaf:
    def __init__(self, size, link=None):
        self.size, self.link = size, link

    def weight(self):
        return self.size


class Twig(Leaf):
    def weight(self):
        return 2 * self.size + (self.link.size if self.link else 0)


class Knot:
    __slots__ = ("link", "size")

    def __init__(self, size, link):
        self.size, self.link = size, link

    def weight(self):
        return -self.size


def chain():
    node = None
    for index in range(12):
        node = (Leaf, Twig, Knot)[index % 3](index * (0.5 if index % 2 else 1), node)
    return (node,)


def total_weight(node):
    total, heaviest = 0, None
    while node is not None:
        total += node.weight()
        if heaviest is None or node.weight() > heaviest.weight():
            heaviest = node
        node = node.link
    return total, heaviest.size


def test_several_classes_need_one_compile():
    check_native(total_weight, chain)
    assert len(check_same(total_weight, chain, debug=False).regions) == 1


def test_a_table_of_functions():
    table = {"+": lambda x: x + 1, "*": lambda x: x * 3, "|": abs}

    def run(program):
        value = -5
        for symbol in program:
            value = table[symbol](value)
        return value

    check_native(run, ("+*|*++",))


@pytest.mark.parametrize("last", [3, 2**40, float("nan"), 0, "text"])
def test_either_kind_of_number(monkeypatch, last):
    def combine(numbers):
        return [(x + y, x - 1, 2.5 * y, x * y, x < y, x / y) for x, y in pairwise(numbers)]

    monkeypatch.setattr(variants, "_SMALL_REGION", 0)
    report = check_same(combine, ([1, 2.5, -3, 4, -0.5] * 8 + [last, 1],))
    assert any(region.entries for region in report.regions)


def test_a_large_callee_is_compiled_once(monkeypatch):
    def visit(log, node, scale):
        log.append(node.size)
        return node if node.weight() * scale * scale > 9 else None

    def run(log, node, scale):
        return [bool(visit(log, node, 1)), bool(visit(log, node.link, scale)), bool(visit(log, node.link, 2))]

    calls = []
    original = recursion.call_procedure
    monkeypatch.setattr(recursion, "call_procedure", lambda *a, **k: calls.append(1) or original(*a, **k))
    monkeypatch.setattr(recursion, "_LARGE_REGION", 0)
    monkeypatch.setattr(recursion, "_LARGE_CALLEE", 5)
    for scale in (3, 2**40):
        check_same(run, lambda scale=scale: ([], *chain(), scale))
    assert calls
