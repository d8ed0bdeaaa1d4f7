"""Kernels on rows of every length and stride, in place or not, with and without an error on the way."""

import warnings

import numpy as np
import pytest

import bytelift
from tests.oracle import differences, ran_native_code

LENGTHS = (21, 1, 9, 1031, 20_011)


def outcome(function, arrays, action):
    arrays = [array.copy() for array in arrays]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action)
        try:
            result = function(*arrays)
        except RuntimeWarning as error:
            result = str(error)
    return result, arrays, [(str(each.message), each.lineno) for each in caught]


def agree(function, jitted, *arrays, action="always"):
    assert list(differences(outcome(function, arrays, action), outcome(jitted, arrays, action))) == []


def update(a, b):
    a[:] += 2 / b


def strided_update(a, b):
    a[::-2] += 2 / b[::2]


def strided_store(a, b):
    a[::3] = 2 / b[::3]


def shifted(a, b):
    a[1:] = a[:-1] + 2 / b[1:]


@pytest.mark.parametrize("function", [update, strided_update, strided_store, shifted])
@pytest.mark.parametrize("action", ["always", "error"])
def test_an_error_anywhere_in_a_store_ends_as_in_numpy(function, action):
    rng = np.random.default_rng(0)
    for length in LENGTHS:
        for place in (None, 0, length // 12 * 6, (length - 1) // 6 * 6):
            jitted, (a, b) = bytelift.jit(function), 1 + rng.random((2, length))
            agree(function, jitted, a, b, action=action)
            if place is not None:
                b[place] = 0
                a[length // 3] = np.nan
            agree(function, jitted, a, b, action=action)
            assert ran_native_code(jitted)


def relax(a, b):
    a[2:-1, 1:-1] = a[:-3, 1:-1] + a[3:, 2:] + 2 / a[2:-1, :-2] + b[2:-1, 1:-1]


@pytest.mark.parametrize("shape", [(700, 203), (90, 41, 40)])
def test_a_large_stencil_on_its_own_operand(shape):
    jitted, rng = bytelift.jit(relax), np.random.default_rng(0)
    a, b = 1 + rng.random((2, *shape))
    agree(relax, jitted, a, b)
    for row in (2, len(a) // 2, len(a) // 3, -2):
        broken = a.copy()
        broken[row, 5] = 0
        agree(relax, jitted, broken, b)
    agree(relax, jitted, broken, b, action="error")
    agree(relax, jitted, a[:9], b[:9])
    agree(lambda a: relax(a, a[::-1]), lambda a: jitted(a, a[::-1]), a)
    assert ran_native_code(jitted)


def short_rows(x, m):
    return np.exp(x - m[..., :1]) / m[0], np.tanh(x[..., 1:]) + 1


def crosswise(x, m):
    x[...] = m.T.copy().T * 2
    return np.ascontiguousarray(m.T)


def eliminate(x, m):
    x[1:, 1:] -= x[1:, :1] * x[:1, 1:]
    m /= m[:, :1]


@pytest.mark.parametrize("function", [short_rows, crosswise, eliminate])
@pytest.mark.parametrize("shapes", [[(700, 10), (3, 2), (90, 1100), (5, 16)], [(9, 70, 6), (70, 3, 33)]])
def test_blocks_of_rows(function, shapes):
    jitted, rng = bytelift.jit(function), np.random.default_rng(0)
    for shape in shapes:
        agree(function, jitted, *(1 + rng.random((2, *shape), np.float32)))
    assert ran_native_code(jitted)
