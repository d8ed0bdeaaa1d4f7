"""Basic indexing: integers, slices, None and Ellipsis give an element or a view, and can be assigned to."""

import operator
from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack, unpacked
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Slice, Value
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.library.iterators import iterates_by_index
from bytelift.library.numbers import as_index
from bytelift.library.numpy.broadcasting import broadcast, in_memory
from bytelift.library.numpy.conversions import convert
from bytelift.library.numpy.dtypes import facts, load_element, store_element
from bytelift.library.numpy.expressions import Expression, assign, converted
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS, as_scalar
from bytelift.library.numpy.values import Array, Extent, NumpyScalar, extent
from bytelift.library.positions import position, span
from bytelift.library.tuples import unpack_sequence

_ELEMENT_GAIN, _VIEW_GAIN = 60, 140


def is_integer(key: Value) -> bool:
    return key.python_type is int or (isinstance(key, NumpyScalar) and facts(key.kind).is_integer)


def _is_ellipsis(key: Value) -> bool:
    return isinstance(key, Known) and key.value is ...


def key_parts(c: Capture, key: Value) -> tuple[Value, ...]:
    return unpack(c, key) if key.python_type is tuple else (key,)


def is_basic(keys: tuple[Value, ...]) -> bool:
    return all(is_integer(key) or isinstance(key, Slice) or key is NONE or _is_ellipsis(key) for key in keys)


def locate(c: Capture, array: Array, keys: tuple[Value, ...]) -> tuple[Node, Array | None]:
    """The offset of what the keys select, and the view unless that is one element."""
    b, dots = c.b, [place for place, key in enumerate(keys) if _is_ellipsis(key)]
    missing = len(array.shape) + len(dots) - sum(key is not NONE for key in keys)
    if missing < 0 or len(dots) > 1:
        raise Unsupported("too many indexes")
    place = dots[0] if dots else len(keys)
    expanded = [*keys[:place], *[None] * missing, *keys[place + 1 :]]
    offset, axis = b.const(0), 0
    shape: list[Extent] = []
    strides: list[Extent] = []
    kept: dict[int, int] = {}
    for key in expanded:
        if key is NONE:
            shape.append(1)
            strides.append(0)
            continue
        length, stride = array.shape[axis], array.strides[axis]
        if key is not None and not isinstance(key, Slice):
            offset = b.add(offset, b.mul(position(c, as_index(c, key), b.node(length)), stride))
        else:
            if key is not None:
                start, count, step = span(c, key, b.node(length))
                length = extent(count)
                if step.constant != 1:
                    # An empty slice may start outside the array.
                    start = b.select(b.op("eq", count, 0), 0, start)
                offset = b.add(offset, b.mul(start, stride))
                stride = stride if step.constant == 1 else b.mul(step, stride)
            if length != 1:
                kept[axis] = len(shape)
            shape.append(length)
            strides.append(stride)
        axis += 1
    if not shape and not dots:
        return offset, None
    order = None if array.order is None else tuple(kept[axis] for axis in array.order if axis in kept)
    return offset, array.view(
        data=b.add(array.data, offset), shape=tuple(shape), strides=tuple(strides), order=order
    )


def located(c: Capture, source: Value, key: Value) -> tuple[Array, Node, Array | None] | None:
    """The array, and what `locate` gives for it. None unless the key is basic."""
    keys = key_parts(c, key)
    if not is_basic(keys):
        return None
    array = in_memory(c, source)
    offset, view = locate(c, array, keys)
    c.gain(_VIEW_GAIN if view else _ELEMENT_GAIN)
    return array, offset, view


@rule(operator.getitem, ARRAYS, Value)
def _get(c: Capture, source: Value, key: Value) -> Value | None:
    if not (found := located(c, source, key)):
        return None
    array, offset, view = found
    return view or NumpyScalar(
        array.kind, load_element(c.b, array.kind, array.data, offset, ARRAY_DATA, array.owner)
    )


def store_one(c: Capture, array: Array, offset: Node, value: Scalar) -> None:
    element = convert(c, value, array.kind)
    c.guard(array.writeable, "writing to a read-only array")
    with c.effect():
        store_element(c.b, array.kind, array.data, offset, element.parts, ARRAY_DATA, array.owner)


def is_same_view(one: Array, other: Value) -> bool:
    fields = operator.attrgetter("kind", "data", "shape", "strides")
    return isinstance(other, Array) and fields(one) == fields(other)


def store_all(c: Capture, target: Array, value: Any) -> None:
    """`target[...] = value`."""
    value = c.path.computed.get(value, value)
    if is_same_view(target, value):
        # As at the end of `a[i:j] += x`.
        c.guard(target.writeable, "writing to a read-only array")
    elif isinstance(value, Scalar):
        assign(c, target, convert(c, value, target.kind))
    else:
        while len(value.shape) > len(target.shape):
            c.guard(c.b.op("eq", value.shape[0], 1), "shapes that do not match")
            value = locate(c, in_memory(c, value), (c.integer(0), Known(...)))[1]
        source = broadcast(c, value, target.shape)
        assign(c, target, source if source.kind is target.kind else converted(c, source, target.kind))


@rule(operator.setitem, ARRAYS, Value, OPERANDS)
def _set(c: Capture, target: Value, key: Value, value: Value) -> Value | None:
    if not (found := located(c, target, key)):
        return None
    array, offset, view = found
    if view:
        store_all(c, view, value)
    elif isinstance(element := as_scalar(c, value), Scalar):
        store_one(c, array, offset, element)
    else:
        return None
    return NONE


@rule(len, ARRAYS)
def _length(c: Capture, array: Array | Expression) -> Value | None:
    return c.integer(array.shape[0]) if array.shape else None


def only_element(c: Capture, value: Array | Expression) -> Value:
    array = in_memory(c, value)
    for length in array.shape:
        c.guard(c.b.op("eq", length, 1), "an array of several elements in place of a number")
    return as_scalar(c, array.view(shape=(), strides=(), order=()))


def _as_number(function: Any) -> None:
    @rule(function, ARRAYS)
    def convert_array(c: Capture, array: Array | Expression) -> Result | None:
        is_allowed = function in (bool, np.ndarray.item) or not array.shape
        method = np.generic.item if function is np.ndarray.item else function
        return c.try_rules(method, (only_element(c, array),)) if is_allowed else None


for _function in (bool, int, float, complex, operator.index, np.ndarray.item):
    _as_number(_function)
iterates_by_index(Array, Expression)
rule(unpacked, ARRAYS)(lambda c, array, count=None: unpack_sequence(c, in_memory(c, array), count))
