"""Points and small matrices in registers, and the reuse of arrays' objects and memory."""

import tracemalloc

import numpy as np
import pytest

import bytelift
from tests.numpy.trials import check
from tests.oracle import differences, ran_native_code


@pytest.mark.parametrize(
    "case",
    [
        ("d = a - b; e = d / 3; d * e + 1, e, d > 1", "*[3] *[3]", "f8[2,3] f4[3]", "f8[9] f8[9]"),
        ("a[1:] += a[:-1] * b; a[::-1] = a; a", "*[4] 2", "f8[3,3] 1e308", "i1[3] 100"),
        ("c = a * 2; a[0] = 7; 1 / (c - c[0]); c", "f8[3]", "f4[2,2]"),
        ("a.T * 2, a.astype(np.int32), np.exp(a * 2) + a", "f8[2,3]", "f4[4,4]"),
        ("(a + 1) @ b, b @ a, b @ b, a @ a.T", "i8[3,3] i8[3]", "i1[2,2] u1[2]", "i8[5,5] i8[5]"),
    ],
    ids=lambda case: case[0],
)
def test_small_arrays_agree_with_numpy(case):
    check(*case)


def orbit(x, v, steps):
    path = []
    for step in range(steps):
        force = np.zeros(2)
        force -= x / (x[0] ** 2 + x[1] ** 2) ** 1.5
        v = v + force * 0.01
        x = x + v * 0.01
        if step % 3 == 0:
            path.append(x)
    return path, v


def ragged(a, ends):
    kept = []
    for end in ends:
        part = a[:end] * 2 + np.zeros(end)
        if end % 5 == 0:
            kept.append(part)
        a[0] += part.sum()
    return kept


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (orbit, lambda: (np.array([1.0, 0.0]), np.array([0.0, 1.0]), 50)),
        (ragged, lambda: (np.arange(60.0) / 1e3, np.random.default_rng(0).integers(0, 60, 80))),
    ],
)
def test_a_loop_reuses_only_arrays_that_are_dead(function, arguments):
    jitted = bytelift.jit(function)
    assert list(differences(function(*arguments()), jitted(*arguments()))) == []
    assert ran_native_code(jitted) and not bytelift.explain(jitted).breaks


def test_the_memory_of_a_dead_array_serves_the_next():
    double, zeros = bytelift.jit(lambda a: a * 2), bytelift.jit(lambda a: (np.zeros(a.shape), a + 1)[0])
    a = np.arange(123_457.0)
    first = double(a)
    address, second = first.ctypes.data, double(a)
    del first
    tracemalloc.start()
    try:
        third = zeros(a)
        assert tracemalloc.get_traced_memory()[0] >= a.nbytes
    finally:
        tracemalloc.stop()
    assert third.ctypes.data == address and third.flags.owndata and third.flags.writeable
    assert not third.any() and np.array_equal(second, a * 2)
    third.resize(7, refcheck=False)
    assert third.tolist() == [0] * 7
