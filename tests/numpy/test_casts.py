"""Casts that are computed by hand, and copies between overlapping vectors."""

import numpy as np
import pytest

import bytelift
from tests.oracle import differences
from tests.passes.inspecting import regions_of


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.bool_, np.complex64])
def test_every_half_widens_exactly(dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = np.append(halves[~np.isnan(halves)], np.float16("nan"))
    compiled = bytelift.jit(lambda a, dtype: (a.astype(dtype), float(a[77])), strict=True)
    assert not list(differences((halves.astype(dtype), float(halves[77])), compiled(halves, dtype)))


@pytest.mark.parametrize("target", [np.uint8, np.int8, np.uint16, np.uint32, np.uint64, np.int32])
@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_floats_out_of_range_become_what_numpy_makes_them(source, target):
    def truncate(a, out):
        out[:] = a * 1
        return a.astype(out.dtype)

    odd = [0.5, -0.5, -1, 127.9, 128, 255.9, 256, -129, 65536, 2.0**32, 2.0**63, 1e30, np.nan]
    calls = [
        (np.append(np.linspace(0, 127, n), x).astype(source), np.zeros(n + 1, target))
        for n in (3, 9999)
        for x in odd
    ]
    regions_of(truncate, *calls)
    with np.errstate(invalid="ignore"):
        plain, compiled = truncate, bytelift.jit(truncate)
        assert not list(differences([plain(*call) for call in calls], [compiled(*call) for call in calls]))


@pytest.mark.parametrize("size", [24, 24_000])
def test_vectors_that_cross_are_copied_as_numpy_does(size):
    def shuffle(a, n):
        a[:] = a[::-1]
        a[::2] = a[:n]
        a[: n // 2] = a[::4]
        a[1::2] += a[:n]

    regions_of(shuffle, (np.arange(float(size)), size // 2))
