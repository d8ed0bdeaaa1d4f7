"""The reductions of one ufunc: `sum`, `max`, `any`, `argmin`, `ufunc.reduce` and the like."""

from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Value
from bytelift.library.numpy.attributes import axis_number
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import requested_kind
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.indexing import store_all
from bytelift.library.numpy.reductions.planning import Axes, Reduced, reduce
from bytelift.library.numpy.reductions.reducers import Reducer, reducer_for
from bytelift.library.numpy.ufuncs import ARRAYS

FALSE, ZERO = Known(False), Known(0)


def requested_axes(c: Capture, a: ArrayLike, axis: Value) -> Axes:
    if not a.shape:
        raise Unsupported("a reduction of an array of no dimensions")
    if axis is NONE:
        return tuple(range(len(a.shape)))
    listed = unpack(c, axis) if axis.python_type is tuple else (axis,)
    axes = tuple(axis_number(c, each, len(a.shape)) for each in listed)
    if not axes or len(set(axes)) < len(axes):
        raise Unsupported("a reduction over no axis, or over one twice")
    return axes


def requested_flag(c: Capture, flag: Value) -> bool:
    if flag.python_type not in (bool, int):
        raise Unsupported(f"{flag.describe()} in place of a bool")
    return bool(c.known(flag))


def requested_reducer(c: Capture, ufunc: np.ufunc, a: ArrayLike, dtype: Value) -> Reducer:
    return reducer_for(ufunc, a.kind, None if dtype is NONE else requested_kind(c, dtype, a.kind))


def delivered(c: Capture, result: Any, out: Value) -> Value:
    """The result, or `out` once it holds it. Another type or order there would change how NumPy computes."""
    if out is NONE:
        return result  # type: ignore[no-any-return]
    target, shape = in_memory(c, out), () if isinstance(result, Scalar) else result.shape
    if target.kind is not result.kind or len(target.shape) != len(shape):
        raise Unsupported(f"storing {result.describe()} in {target.describe()}")
    if len(shape) > 1 and (
        target.order is None or tuple(a for a in target.order if shape[a] != 1) != result.order
    ):
        raise Unsupported("an output in another memory order")
    for length, wanted in zip(target.shape, shape, strict=True):
        c.guard(c.b.op("eq", length, wanted), "shapes that do not match")
    store_all(c, target, result)
    return target


def reduce_by(
    c: Capture, ufunc: np.ufunc, a: ArrayLike, axis: Value, dtype: Value = NONE, keepdims: Value = FALSE
) -> Reduced:
    reducer = requested_reducer(c, ufunc, a, dtype)
    axes = requested_axes(c, a, axis)
    if reducer.kind is np.bool_ and ufunc in (np.minimum, np.maximum):
        for number in axes:
            c.guard(c.b.op("ne", a.shape[number], 0), "an extreme of no elements")
    return reduce(c, reducer, a, axes, keepdims=requested_flag(c, keepdims))


def _define_total(functions: tuple[Any, ...], ufunc: np.ufunc) -> None:
    @rule(functions, ARRAYS)
    def total(
        c: Capture,
        a: ArrayLike,
        axis: Value = NONE,
        dtype: Value = NONE,
        out: Value = NONE,
        keepdims: Value = FALSE,
    ) -> Value:
        return delivered(c, reduce_by(c, ufunc, a, axis, dtype, keepdims), out)


def _define_choice(functions: tuple[Any, ...], ufunc: np.ufunc) -> None:
    @rule(functions, ARRAYS)
    def choice(
        c: Capture, a: ArrayLike, axis: Value = NONE, out: Value = NONE, keepdims: Value = FALSE
    ) -> Value:
        return delivered(c, reduce_by(c, ufunc, a, axis, NONE, keepdims), out)


def _define_test(functions: tuple[Any, ...], ufunc: np.ufunc) -> None:
    # Which positions `out` and `keepdims` have in the methods depends on NumPy's version.
    @rule(functions, ARRAYS)
    def test(
        c: Capture, a: ArrayLike, axis: Value = NONE, *, out: Value = NONE, keepdims: Value = FALSE
    ) -> Value:
        return delivered(c, reduce_by(c, ufunc, a, axis, NONE, keepdims), out)


def _define_search(functions: tuple[Any, ...], ufunc: np.ufunc) -> None:
    @rule(functions, ARRAYS)
    def search(
        c: Capture, a: ArrayLike, axis: Value = NONE, out: Value = NONE, *, keepdims: Value = FALSE
    ) -> Value | None:
        # NumPy stops at the first true bool, and is faster for it.
        if axis.python_type is tuple or (a.kind is np.bool_ and a not in c.path.pending):
            return None
        reducer = reducer_for(ufunc, a.kind, None)._replace(finds_index=True)
        return delivered(
            c, reduce(c, reducer, a, requested_axes(c, a, axis), keepdims=requested_flag(c, keepdims)), out
        )


_define_total((np.sum, np.ndarray.sum), np.add)
_define_total((np.prod, np.ndarray.prod), np.multiply)
_define_choice((np.min, np.amin, np.ndarray.min), np.minimum)
_define_choice((np.max, np.amax, np.ndarray.max), np.maximum)
_define_test((np.any, np.ndarray.any), np.logical_or)
_define_test((np.all, np.ndarray.all), np.logical_and)
_define_search((np.argmin, np.ndarray.argmin), np.minimum)
_define_search((np.argmax, np.ndarray.argmax), np.maximum)


@rule(np.ufunc.reduce, np.ufunc, ARRAYS)
def _reduce(
    c: Capture,
    ufunc: Known,
    array: ArrayLike,
    /,
    axis: Value = ZERO,
    dtype: Value = NONE,
    out: Value = NONE,
    keepdims: Value = FALSE,
) -> Value:
    return delivered(c, reduce_by(c, ufunc.value, array, axis, dtype, keepdims), out)


@rule(np.count_nonzero, ARRAYS)
def _count_nonzero(c: Capture, a: ArrayLike, axis: Value = NONE, *, keepdims: Value = FALSE) -> Result:
    return reduce_by(c, np.add, a if a.kind is np.bool_ else converted(c, a, np.bool_), axis, NONE, keepdims)
