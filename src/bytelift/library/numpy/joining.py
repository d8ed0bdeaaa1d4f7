"""Arrays that are put together from several: `concatenate` and the stacks."""

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import recognizes, rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Tuple, Value
from bytelift.library.identities import by_identity
from bytelift.library.numbers import as_index
from bytelift.library.numpy.attributes import axis_number
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import requested_kind
from bytelift.library.numpy.displays import SEQUENCES, as_array, first_of_many
from bytelift.library.numpy.dtypes import kind_of
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.lookups import call_numpy, sample
from bytelift.library.numpy.orders import order_by_trial
from bytelift.library.numpy.pieces import (
    C_GAIN,
    PYTHON_GAIN,
    blank,
    fill,
    guard_same_shape,
    layer,
    replaced,
    require_c_order,
    section,
    with_axis,
)
from bytelift.library.numpy.reshaping import at_least, flat
from bytelift.library.numpy.steps import composite, expect
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array
from bytelift.library.positions import position


def _arrays(c: Capture, sequence: Value) -> list[ArrayLike]:
    items = [as_array(c, item) for item in unpack(c, sequence)]
    if not items:
        raise Unsupported("joining no arrays")
    return items


def _common_kind(arrays: Sequence[ArrayLike]) -> type:
    return kind_of(np.result_type(*(array.kind for array in arrays)))


def _kind_asked(c: Capture, arrays: Sequence[ArrayLike], dtype: Value) -> type:
    kind = requested_kind(c, dtype, _common_kind(arrays))
    if not all(np.can_cast(array.kind, kind, "same_kind") for array in arrays):
        raise Unsupported(f"joining arrays into one of {kind.__name__}")
    return kind


def concatenated(c: Capture, arrays: Sequence[ArrayLike], axis: Value, dtype: Value = NONE) -> Array:
    shape = arrays[0].shape
    number, ends = axis_number(c, axis, len(shape)), [c.b.const(0)]
    for array in arrays:
        if len(array.shape) != len(shape):
            raise Unsupported("joining arrays of different ranks")
        guard_same_shape(c, replaced(shape, number), replaced(array.shape, number))
        ends.append(c.b.add(ends[-1], array.shape[number]))
    order = order_by_trial(c, lambda samples: np.concatenate(samples, number), arrays)
    result = blank(c, _kind_asked(c, arrays, dtype), replaced(shape, number, ends[-1]), order)
    for array, start in zip(arrays, ends, strict=False):
        fill(c, section(c, result, number, start, array.shape[number]), array)
    c.gain(C_GAIN * len(arrays))
    return result


def _stacked(c: Capture, arrays: Sequence[ArrayLike], axis: int, dtype: Value = NONE) -> Array:
    shape = arrays[0].shape
    for array in arrays:
        guard_same_shape(c, shape, array.shape)
    order = order_by_trial(c, lambda samples: np.stack(samples, axis), arrays)
    result = blank(c, _kind_asked(c, arrays, dtype), (*shape[:axis], len(arrays), *shape[axis:]), order)
    for index, array in enumerate(arrays):
        fill(c, layer(c, result, axis, index), array)
    c.gain(PYTHON_GAIN)
    return result


@rule((np.concatenate, np.hstack), list)
def _concatenate_many(c: Capture, vectors: Value, /) -> Value | None:
    first = first_of_many(c, vectors)
    if not (isinstance(first, Array) and len(first.shape) == 1):
        return None
    return call_numpy(c, inspect.unwrap(np.concatenate), (vectors,), sample(c, first.kind, [None]))


@rule((np.stack, np.vstack), list)
def _stack_many(c: Capture, vectors: Value, /) -> Value | None:
    first = first_of_many(c, vectors)
    return as_array(c, vectors) if isinstance(first, Array) and len(first.shape) == 1 else None


@rule(np.concatenate, SEQUENCES)
def _concatenate(
    c: Capture, arrays: Value, /, axis: Value | None = None, *, dtype: Value = NONE
) -> Value | None:
    if axis is NONE:
        return concatenated(c, [flat(c, array) for array in _arrays(c, arrays)], c.integer(0), dtype)
    return concatenated(c, _arrays(c, arrays), axis or c.integer(0), dtype)


@rule(np.stack, SEQUENCES)
def _stack(c: Capture, arrays: Value, axis: Value | None = None, *, dtype: Value = NONE) -> Value:
    items = _arrays(c, arrays)
    return _stacked(c, items, axis_number(c, axis, len(items[0].shape) + 1) if axis else 0, dtype)


@rule(np.hstack, SEQUENCES)
def _hstack(c: Capture, tup: Value) -> Value:
    c.gain(PYTHON_GAIN)
    arrays = [at_least(c, array, 1) for array in _arrays(c, tup)]
    return concatenated(c, arrays, c.integer(int(len(arrays[0].shape) > 1)))


@rule(np.vstack, SEQUENCES)
def _vstack(c: Capture, tup: Value) -> Value:
    arrays = _arrays(c, tup)
    if all(len(array.shape) == 1 for array in arrays):
        return _stacked(c, arrays, 0)
    return concatenated(c, [at_least(c, array, 2) for array in arrays], c.integer(0))


@rule(np.column_stack, SEQUENCES)
def _column_stack(c: Capture, tup: Value) -> Value:
    arrays = [at_least(c, array, 1) for array in _arrays(c, tup)]
    if all(len(array.shape) == 1 for array in arrays):
        return _stacked(c, arrays, 1)
    columns = [array if len(array.shape) > 1 else with_axis(in_memory(c, array), 1) for array in arrays]
    return concatenated(c, columns, c.integer(1))


@composite(np.atleast_3d, ARRAYS)
def _at_least_3d(a: Any, /) -> Any:
    if a.ndim == 0:
        return a.reshape(1, 1, 1)
    return a[None, :, None] if a.ndim == 1 else a[:, :, None] if a.ndim == 2 else a


@rule(np.dstack, SEQUENCES)
def _dstack(c: Capture, tup: Value) -> Value:
    arrays: list[Any] = [c.single(c.apply(np.atleast_3d, array)) for array in _arrays(c, tup)]
    return concatenated(c, arrays, c.integer(2))


@rule(np.delete, ARRAYS, (int, np.int64))
def _delete(c: Capture, arr: ArrayLike, obj: Value, axis: Value = NONE) -> Value:
    b, array = c.b, flat(c, arr) if axis is NONE else in_memory(c, arr)
    require_c_order(arr)
    number = 0 if axis is NONE else axis_number(c, axis, len(array.shape))
    length = b.node(array.shape[number])
    index = position(c, as_index(c, obj), length)
    after = section(c, array, number, b.add(index, 1), b.sub(b.sub(length, index), 1))
    c.gain(PYTHON_GAIN)
    return concatenated(c, [section(c, array, number, 0, index), after], c.integer(number))


@composite(np.insert, ARRAYS, int, Scalar)
def _insert(arr: Any, obj: int, values: Any) -> Any:
    expect(arr.ndim == 1 and -len(arr) <= obj <= len(arr))
    return np.concatenate((arr[:obj], np.array((values,), arr.dtype), arr[obj:]))


_Rows: Any = type(np.r_)
_Columns: Any = type(np.c_)
recognizes(_Rows, _Columns)(by_identity)


@rule(operator.getitem, _Columns, Tuple)
def _columns_of(c: Capture, joiner: Value, key: Tuple) -> Value | None:
    items: tuple[Any, ...] = key.items
    if not (items and all(isinstance(item, ARRAYS) and len(item.shape) in (1, 2) for item in items)):
        return None
    require_c_order(*items)
    return _column_stack(c, key) if isinstance(joiner, Known) and joiner.value is np.c_ else None


@rule(operator.getitem, _Rows, Tuple)
def _row_of(c: Capture, joiner: Value, key: Tuple) -> Value | None:
    items: tuple[Any, ...] = key.items
    if not (isinstance(joiner, Known) and joiner.value is np.r_ and items):
        return None
    if not all(isinstance(item, Scalar) or (isinstance(item, ARRAYS) and item.shape) for item in items):
        return None
    c.gain(4 * PYTHON_GAIN)
    kind = c.single(c.apply(np.result_type, *items))
    arrays: list[Any] = [c.single(c.apply(np.asarray, item, kind)) for item in items]
    return concatenated(c, [at_least(c, array, 1) for array in arrays], c.integer(0))


@rule(np.append, (*OPERANDS, *SEQUENCES))
def _append(c: Capture, arr: Value, values: Value, axis: Value = NONE) -> Value | None:
    c.gain(PYTHON_GAIN)
    arrays = [as_array(c, arr), as_array(c, values)]
    pairs = zip((arr, values), arrays, strict=True)
    weak = [given.kind(0) if type(given) is Scalar else array.kind for given, array in pairs]
    if np.result_type(*weak) != _common_kind(arrays):
        # Versions differ in whether a Python number widens the result, and some warn of that.
        return None
    if axis is NONE:
        return concatenated(c, [x if len(x.shape) == 1 else flat(c, x) for x in arrays], c.integer(0))
    return concatenated(c, arrays, axis)
