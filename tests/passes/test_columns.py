"""Loops over columns, many at a time. The numbers are whole, so products are exact in any order."""

import numpy as np
import pytest

from tests.passes.inspecting import callees, regions_of


def whole(*shape, dtype=np.float64):
    return np.random.default_rng(0).integers(1, 5, shape).astype(dtype)


def project(a, q, r):
    for j in range(a.shape[1]):
        r[j] = np.dot(q, a[:, j])
        weight = 64 / r[j].real
        a[:, j] -= q * r[j]
        r[j] = weight


def scale(a, q, r):
    for j in range(a.shape[1]):
        a[:, j] = q / r[j]


def row_products(a, q, r):
    for i in range(len(r)):
        r[i] += a[i] @ q


def in_turn(a, q, r):
    for j in range(1, a.shape[1]):
        a[:, j] = a[:, j - 1] * 2 - q


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex64])
def test_every_width_gives_the_same(dtype):
    calls = [tuple(whole(*s, dtype=dtype) for s in ((9, n), (9,), (n,))) for n in (40, 3, 4, 128, 131, 300)]
    assert "product" in callees(regions_of(project, *calls)[0])


@pytest.mark.parametrize("function", [project, scale])
def test_an_error_in_one_column_ends_as_in_numpy(function):
    a, q, r = whole(9, 300), whole(9), whole(300)
    a[:, [140, 150]], r[[140, 150]] = 0, 0
    regions = regions_of(function, (whole(9, 40), q, whole(40)), (a, q, r), (a, q, r[:200]))
    assert sum(node.op == "call_words" and node.attr.name == "run_job" for node in regions[0].nodes()) == 2


def test_iterations_that_depend_on_each_other_stay_in_order():
    def sharing(vector, results):
        def make():
            a = whole(20, 20)
            return a, vector(a), results(a)

        return make

    plain = sharing(lambda a: whole(20), lambda a: whole(20))
    regions_of(in_turn, plain)
    regions_of(scale, plain, sharing(lambda a: whole(20), lambda a: a[3]))
    regions_of(scale, sharing(lambda a: a[:, 5], lambda a: whole(20)))
    among_the_rows = sharing(lambda a: np.ones(20), lambda a: a[9])
    assert "product" in callees(regions_of(row_products, plain, among_the_rows)[0])
