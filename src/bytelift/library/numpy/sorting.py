"""Sorting, which NumPy's own C code does, and what is built on it: quantiles, `unique` and `digitize`."""

import operator
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Scalar, Tuple, Value
from bytelift.library.numbers import as_float, real
from bytelift.library.numpy.attributes import axis_number
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.lookups import call_numpy, sample
from bytelift.library.numpy.pieces import C_GAIN
from bytelift.library.numpy.reshaping import flattened
from bytelift.library.numpy.steps import composite, expect, step
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")
_MOST_QUANTILES = 5


def _how(c: Capture, a: ArrayLike, axis: Value | None, kind: Value) -> tuple[Value, ...] | None:
    """The arguments of the method."""
    number = axis_number(c, axis or c.integer(-1), len(a.shape))
    if axis is None and kind is NONE:
        return ()
    return (c.integer(number), kind) if c.known(kind) in _KINDS else None


def _copy(c: Capture, a: ArrayLike) -> Array:
    return in_memory(c, c.single(c.apply(np.copy, a)))


@rule((np.argsort, np.ndarray.argsort), ARRAYS)
def _arg_sort(c: Capture, a: ArrayLike, axis: Value | None = None, kind: Value = NONE) -> Value | None:
    how = None if axis is NONE else _how(c, a, axis, kind)
    if how is None:
        return None
    return call_numpy(c, np.ndarray.argsort, (a, *how), sample(c, np.intp, a.shape))


@rule(np.sort, ARRAYS)
def _sort(c: Capture, a: ArrayLike, axis: Value | None = None, kind: Value = NONE) -> Value | None:
    c.gain(C_GAIN)
    result = flattened(c, a) if axis is NONE else _copy(c, a)
    how = _how(c, result, None if axis is NONE else axis, kind)
    if how is None:
        return None
    call_numpy(c, np.ndarray.sort, (result, *how), None)
    return result


@rule(np.ndarray.sort, ARRAYS)
def _sort_in_place(c: Capture, a: ArrayLike, axis: Value | None = None, kind: Value = NONE) -> Value | None:
    how, array = _how(c, a, axis, kind), in_memory(c, a)
    if how is None:
        return None
    c.guard(array.writeable, "writing to a read-only array")
    with c.effect():
        return call_numpy(c, np.ndarray.sort, (array, *how), None)


@rule(np.partition, ARRAYS, int)
def _partition(c: Capture, a: ArrayLike, kth: Value, axis: Value | None = None) -> Value | None:
    if axis is NONE:
        return None
    result = _copy(c, a)
    call_numpy(c, np.ndarray.partition, (result, kth, *(_how(c, a, axis, NONE) or ())[:1]), None)
    return result


@composite(np.median, ARRAYS)
def _median(a: Any) -> Any:
    """NumPy partitions at several places, which is slower. The mean of zeros is +0.0 whatever their signs."""
    expect(a.size > 0 and not np.iscomplexobj(a))
    half = a.size // 2
    items = np.partition(a.ravel(), half)
    upper = items[half:]
    expect(np.all(upper == upper))
    return upper[:1].mean() if a.size % 2 else np.array((items[:half].max(), upper[0])).mean()


@composite(None, ARRAYS, Value)
def _quantile(a: Any, fraction: Any) -> Any:
    """Interpolates from the nearer of two neighbours. If that is a zero, only NumPy knows its sign."""
    expect(a.size > 1 and 0 <= fraction <= 1)
    place = (a.size - 1) * fraction
    index = min(int(place), a.size - 2)
    items = np.partition(a.ravel(), index)
    low, high, share = items[index], items[index + 1 :].min(), place - index
    gap = high - low
    expect(np.isfinite(gap) and (high != 0 or share < 0.5))
    forward, backward = low + gap * share, high - gap * (1 - share)
    return forward if share < 0.5 else backward


def _quantiles(scale: int, c: Capture, a: ArrayLike, q: Value) -> Any:
    shares = (q,) if isinstance(q, Scalar) else unpack(c, q) if q.python_type in (tuple, list) else ()
    kinds = (float, np.float64, int) if scale > 1 else (float, np.float64)
    if a.kind is not np.float64 or not 0 < len(shares) <= _MOST_QUANTILES:
        return None
    if any(share.python_type not in kinds for share in shares):
        return None
    array = in_memory(c, a)
    fractions = (step(c, operator.truediv, real(as_float(c, share)), c.integer(scale)) for share in shares)
    results = [step(c, _quantile, array, fraction) for fraction in fractions]
    return results[0] if isinstance(q, Scalar) else step(c, np.array, Tuple(tuple(results)))


rule(np.quantile, ARRAYS)(lambda c, a, q: _quantiles(1, c, a, q))
rule(np.percentile, ARRAYS)(lambda c, a, q: _quantiles(100, c, a, q))


@composite(None, ARRAYS)
def _starts_of_runs(items: Any) -> Any:
    expect(items.size > 0 and not np.iscomplexobj(items))
    expect(items[-1] == items[-1])
    return np.concatenate(((True,), items[1:] != items[:-1]))


@composite(None, ARRAYS)
def _lengths_of_runs(starts: Any) -> Any:
    return np.diff(np.concatenate((np.flatnonzero(starts), (starts.size,))))


@rule(np.unique, ARRAYS)
def _unique(c: Capture, ar: ArrayLike, *, return_counts: Value = NONE) -> Value:
    items = in_memory(c, step(c, np.sort, ar, NONE))
    starts = in_memory(c, step(c, _starts_of_runs, items))
    distinct: Value = step(c, operator.getitem, items, starts)
    if not c.known(return_counts):
        return distinct
    return Tuple((in_memory(c, distinct), step(c, _lengths_of_runs, starts)))


@composite(np.digitize, OPERANDS, ARRAYS)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    expect(bins.ndim == 1 and len(bins) > 0)
    expect(np.all(bins[:-1] <= bins[1:]) and bins[0] == bins[0])
    return np.searchsorted(bins, x, "left") if right else np.searchsorted(bins, x, "right")
