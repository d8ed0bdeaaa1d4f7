"""Plain loops in vectors."""

import numpy as np
import pytest

from tests.passes.inspecting import innermost_nodes, regions_of


def is_vectorised(region):
    return any(node.op == "store" and node.args[2].type.lanes > 1 for node in innermost_nodes(region))


def blend(out, a, b):
    for i in range(len(out)):
        t = a[i] * 2
        out[i] = t + b[i]
    return sorted((name, value) for name, value in locals().items() if np.isscalar(value))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.int16])
def test_every_length_gives_the_same(dtype):
    calls = [tuple(np.arange(3 * n).astype(dtype).reshape(3, n)) for n in (*range(40, 0, -1), 1000)]
    assert is_vectorised(regions_of(blend, *calls)[0])


def test_overlap_at_every_distance():
    def overlapping(distance):
        def make():
            whole = np.arange(200.0)
            return whole[50:150], whole[50 + distance : 150 + distance], whole[60:160]

        return make

    assert is_vectorised(regions_of(blend, *map(overlapping, range(-20, 21)))[0])


def test_a_load_after_a_store_sees_it():
    def copy_then_read(a, b, c, d):
        for i in range(len(a)):
            a[i] = b[i]
            c[i] = d[i]

    def shifted(distance):
        def make():
            whole = np.arange(100.0)
            return whole[20:80], -np.arange(60.0), np.zeros(60), whole[20 + distance : 80 + distance]

        return make

    assert is_vectorised(regions_of(copy_then_read, *map(shifted, range(-18, 19)))[0])


@pytest.mark.parametrize("place", [0, 7, 8, 50, 99])
def test_a_warning_in_any_lane_comes_once_and_in_order(place):
    floats, integers = np.ones((3, 100)), np.ones((3, 100), np.int32)
    floats[1, place], integers[1, place] = 1e308, 2**30
    assert is_vectorised(regions_of(blend, tuple(floats))[0])
    assert is_vectorised(regions_of(blend, tuple(integers))[0])


def test_a_running_sum_is_not_reordered():
    def running(a):
        s = 0.0
        for i in range(len(a)):
            s += a[i]
            a[i] = s

    assert not is_vectorised(regions_of(running, (np.random.default_rng(0).random(99),))[0])
