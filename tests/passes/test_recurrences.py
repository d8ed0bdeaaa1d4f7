"""Stored values that the next iteration loads."""

import numpy as np

from tests.passes.inspecting import innermost_nodes, regions_of


def smooth(y, other, first):
    for i in range(first, len(other)):
        y[i] += 1 / y[i - 1]
        other[i] = i


def accumulate(y, other, place):
    for i in range(len(other)):
        y[place] += other[i]


def loads_in_loop(function, *calls):
    nodes = innermost_nodes(regions_of(function, *calls)[0])
    return sum(node.op == "load" and node.attr == "array data" and node.type.lanes == 1 for node in nodes)


def calls(first):
    def overlapping():
        y = np.arange(1.0, 50)
        return y, y, first

    y = np.arange(1.0, 50)
    return (y, y * 2, first), overlapping, (y - 1, y * 2, first), (y[:9], y, first), (y[:0], y[:0], 10**15)


def test_an_accumulator_in_memory_is_not_loaded_again():
    assert loads_in_loop(accumulate, *calls(3)) == 1


def test_another_store_may_overlap():
    nodes = innermost_nodes(regions_of(smooth, *calls(1))[0])
    assert any(node.op == "select" and node.type.is_float and node.args[1].op == "param" for node in nodes)
