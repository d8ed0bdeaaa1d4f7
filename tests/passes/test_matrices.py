"""Products that share their matrix. The numbers are whole, so they are exact in any order."""

import numpy as np
import pytest

from tests.passes.inspecting import callees, regions_of


def whole(*shape):
    return np.random.default_rng(0).integers(1, 5, shape).astype(float)


def both_sides(a, x, y):
    x[:] = a @ x
    return y @ a


@pytest.mark.parametrize(
    ("function", "is_shared"),
    [(both_sides, True), (lambda a, x, y: (a @ x) @ a, True), (lambda a, x, y: a @ (y @ a), False)],
)
def test_one_vector_from_each_side(function, is_shared):
    def overlapping():
        a = whole(400, 400)
        return a, a[7], whole(400)

    arguments = whole(400, 400), whole(400), whole(400)
    region = regions_of(function, arguments, overlapping, (*arguments[:2], whole(9)))[0]
    assert ("multiply_both" in callees(region)) == is_shared


def shrinking(a, out, order):
    for i in order:
        out[i, i:] = a[:, i] @ a[:, i:]


def growing(a, out, order):
    for i in range(120, len(out)):
        out[i, : i + 1] = a[: i + 1] @ a[i]


@pytest.mark.parametrize("function", [shrinking, growing])
def test_the_vectors_of_a_loop(function):
    a, out = whole(200, 200), np.zeros((200, 200))
    overflowing = a.copy()
    overflowing[170, 170] = 1e200
    orders = range(200), [*range(9), *range(50, 90, 2), 3], range(199, -1, -1)
    calls = [(a, out, list(order)) for order in orders] + [(overflowing, out, list(range(200)))]
    assert "look_ahead" in callees(regions_of(function, *calls)[0])


def test_a_matrix_that_the_loop_changes_is_read_afresh():
    def change(a, target, out):
        for i in range(len(out)):
            out[i] = a @ a[i]
            target[i + 1, 0] = i

    def changing():
        a = whole(200, 200)
        return a, a[:], np.zeros((150, 200))

    calls = (whole(200, 200), whole(200, 200), np.zeros((150, 200))), changing
    assert "look_ahead" in callees(regions_of(change, *calls)[0])
