"""Arrays that are put together from several: displays, `concatenate` and the stacks."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Value
from bytelift.library.numpy.attributes import axis_number
from bytelift.library.numpy.broadcasting import Shape, in_memory
from bytelift.library.numpy.conversions import NATURAL_KINDS, requested_kind
from bytelift.library.numpy.dtypes import kind_of
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.indexing import is_basic, key_parts, locate, store_all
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
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array

SEQUENCES = (tuple, list)
#: Each item of a display gets code of its own.
_MOST_ITEMS = 128

#: Where a number or an array lies in a nested display.
_Leaves = dict[tuple[int, ...], Any]


def _leaves(c: Capture, value: Value, path: tuple[int, ...], found: _Leaves) -> Shape:
    """The shape of a display, whose numbers and arrays are entered in `found`."""
    if isinstance(value, OPERANDS):
        found[path] = value
        return () if isinstance(value, Scalar) else value.shape
    items = unpack(c, value) if value.python_type in SEQUENCES else ()
    if not items or len(found) > _MOST_ITEMS or len(path) > 4:
        raise Unsupported(f"an array made from {value.describe()}")
    first, *others = (_leaves(c, item, (*path, index), found) for index, item in enumerate(items))
    for other in others:
        guard_same_shape(c, first, other)
    return (len(items) if len(items) == 1 else c.b.const(len(items)), *first)


@rule((np.array, np.asarray, np.asanyarray), (*SEQUENCES, Scalar))
def _from_display(c: Capture, display: Value, /, dtype: Value = NONE) -> Array:
    found: _Leaves = {}
    shape = _leaves(c, display, (), found)
    natural = reduce(np.promote_types, (np.dtype(NATURAL_KINDS.get(x.kind, x.kind)) for x in found.values()))
    result = blank(c, requested_kind(c, dtype, kind_of(natural)), shape)
    c.gain(C_GAIN + 40 * len(found))
    for path, leaf in found.items():
        fill(c, reduce(lambda part, index: layer(c, part, 0, index), path, result), leaf)
    return result


def as_array(c: Capture, value: Value) -> ArrayLike:
    return value if isinstance(value, ARRAYS) else _from_display(c, value)


@rule(operator.setitem, ARRAYS, Value, SEQUENCES)
def _set_from_display(c: Capture, target: ArrayLike, key: Value, display: Value) -> Value | None:
    keys = key_parts(c, key)
    view = locate(c, in_memory(c, target), keys)[1] if is_basic(keys) else None
    if view is None:
        return None
    values = _from_display(c, display, Known(target.kind))
    if len(values.shape) > len(view.shape):
        return None
    store_all(c, view, values)
    return NONE


def _accept_displays(function: Any, in_place: Any) -> None:
    rule(function, ARRAYS, SEQUENCES)(lambda c, x, y: c.apply(function, x, as_array(c, y)))
    rule(function, SEQUENCES, ARRAYS)(lambda c, x, y: c.apply(function, as_array(c, x), y))
    rule(in_place, ARRAYS, SEQUENCES)(lambda c, x, y: c.apply(in_place, x, as_array(c, y)))


for _name in ("add", "sub", "mul", "truediv"):
    _accept_displays(getattr(operator, _name), getattr(operator, f"i{_name}"))


def _arrays(c: Capture, sequence: Value) -> list[ArrayLike]:
    items = [as_array(c, item) for item in unpack(c, sequence)]
    if not items:
        raise Unsupported("joining no arrays")
    return items


def _common_kind(arrays: Sequence[ArrayLike]) -> type:
    return kind_of(np.result_type(*(array.kind for array in arrays)))


def concatenated(c: Capture, arrays: Sequence[ArrayLike], axis: Value) -> Array:
    require_c_order(*arrays)
    shape = arrays[0].shape
    number, ends = axis_number(c, axis, len(shape)), [c.b.const(0)]
    for array in arrays:
        if len(array.shape) != len(shape):
            raise Unsupported("joining arrays of different ranks")
        guard_same_shape(c, replaced(shape, number), replaced(array.shape, number))
        ends.append(c.b.add(ends[-1], array.shape[number]))
    result = blank(c, _common_kind(arrays), replaced(shape, number, ends[-1]))
    for array, start in zip(arrays, ends, strict=False):
        fill(c, section(c, result, number, start, array.shape[number]), array)
    c.gain(C_GAIN * len(arrays))
    return result


def _stacked(c: Capture, arrays: Sequence[ArrayLike], axis: int) -> Array:
    require_c_order(*arrays)
    shape = arrays[0].shape
    for array in arrays:
        guard_same_shape(c, shape, array.shape)
    result = blank(c, _common_kind(arrays), (*shape[:axis], len(arrays), *shape[axis:]))
    for index, array in enumerate(arrays):
        fill(c, layer(c, result, axis, index), array)
    c.gain(PYTHON_GAIN)
    return result


@rule(np.concatenate, SEQUENCES)
def _concatenate(c: Capture, arrays: Value, /, axis: Value | None = None) -> Value | None:
    return None if axis is NONE else concatenated(c, _arrays(c, arrays), axis or c.integer(0))


@rule(np.stack, SEQUENCES)
def _stack(c: Capture, arrays: Value, axis: Value | None = None) -> Value:
    items = _arrays(c, arrays)
    return _stacked(c, items, axis_number(c, axis, len(items[0].shape) + 1) if axis else 0)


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
