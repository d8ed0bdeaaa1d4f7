"""The same items in another shape: a view where NumPy makes one, and a copy where it does not."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Scalar, Tuple, Value
from bytelift.ir.nodes import Node
from bytelift.library.numpy.attributes import axis_numbers, permuted, size_of
from bytelift.library.numpy.broadcasting import Shape, in_memory
from bytelift.library.numpy.conversions import requested_kind
from bytelift.library.numpy.creation import refuse_synonym, requested_shape
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.lookups import call_numpy, sample
from bytelift.library.numpy.objects import MOST_AXES
from bytelift.library.numpy.pieces import (
    C_GAIN,
    PYTHON_GAIN,
    VIEW_GAIN,
    blank,
    c_copy,
    c_order,
    fill,
    is_c_ordered,
    product,
    replaced,
    reversed_along,
    with_axis,
    without_axis,
)
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array, Extent, extent

_WRONG_SIZE = "a shape of another size"
_LAYOUT_CHANGED = "an array whose items lie differently"


def spacing(c: Capture, array: Array, step: Extent | None = None) -> tuple[Node, Extent]:
    """Whether the items, in C order, lie one step apart. The step is that of the last axis unless given."""
    b, axes = c.b, c_order(array.shape)
    if step is None:
        step = array.strides[axes[-1]] if axes else facts(array.kind).size
    span, tests = b.node(step), []
    for axis in reversed(axes):
        tests.append(b.any(b.op("eq", array.strides[axis], span), b.op("eq", array.shape[axis], 1)))
        span = b.mul(span, array.shape[axis])
    return b.any(b.all(*tests), b.op("eq", size_of(c, array), 0)), step


def is_contiguous(c: Capture, array: Array) -> Node:
    return spacing(c, array, facts(array.kind).size)[0]


def laid_out(c: Capture, array: Array, shape: Shape, step: Extent) -> Array:
    """The view in which items that lie one step apart have this shape."""
    strides: list[Extent] = []
    for length in reversed(shape):
        strides.insert(0, step)
        step = step if length == 1 else c.b.mul(step, length)
    return array.view(
        shape=shape, strides=tuple(strides), order=None if array.order is None else c_order(shape)
    )


def _with_unit_strides(c: Capture, array: Array) -> Array:
    """Axes of one item get the strides that `reshape` gives them, which only `.strides` shows."""
    axes, strides = c_order(array.shape), list(array.strides)
    span = strides[axes[-1]] if axes else facts(array.kind).size
    for axis, length in reversed(list(enumerate(array.shape))):
        if length == 1:
            strides[axis] = span
        else:
            span = c.b.mul(strides[axis], length)
    return array.view(strides=tuple(strides))


def flattened(c: Capture, source: ArrayLike) -> Array:
    c.gain(C_GAIN)
    result = blank(c, source.kind, [size_of(c, source)])
    fill(c, laid_out(c, result, source.shape, facts(source.kind).size), source)
    return result


def flat(c: Capture, source: ArrayLike, *, adjacent: bool = False) -> Array:
    """The items in C order on one axis, for reading: a view if that is likely to be possible."""
    array = in_memory(c, source)
    even, step = spacing(c, array, facts(array.kind).size if adjacent else None)
    if c.bet("evenly spaced", even, _LAYOUT_CHANGED):
        return laid_out(c, array, (extent(size_of(c, array)),), step)
    return flattened(c, array)


def _view_or_copy(c: Capture, test: Node, view: Callable[[], Value], copy: Callable[[], Value]) -> Result:
    if c.bet("view", test, _LAYOUT_CHANGED):
        return view()
    if test.hint == 0 and c.bet("view", c.b.negate(test), _LAYOUT_CHANGED):
        return copy()
    return c.choose(test, view, copy)


def _resolved(c: Capture, shape: Shape, size: Node) -> Shape:
    """With its unknown length filled in, and checked against the size."""
    b = c.b
    unknown = [axis for axis, length in enumerate(shape) if (b.node(length).hint or 0) < 0][:1]
    known = b.const(1)
    for axis, length in enumerate(shape):
        if axis not in unknown:
            c.guard(
                b.all(b.op("le", 0, length), b.negate(b.op("smul_overflows", known, length))), _WRONG_SIZE
            )
            known = b.mul(known, length)
    for axis in unknown:
        c.guard(b.all(b.op("eq", shape[axis], -1), b.op("lt", 0, known)), _WRONG_SIZE)
        shape = replaced(shape, axis, size if known.constant == 1 else b.op("sdiv", size, known))
    c.guard(b.op("eq", product(c, shape), size), _WRONG_SIZE)
    if not unknown and len(shape) > 1:
        # NumPy refuses even an empty shape if its other lengths are too large.
        c.guard(
            b.any(b.op("ne", size, 0), b.all(*(b.op("lt", n, 1 << 56 // len(shape)) for n in shape))),
            _WRONG_SIZE,
        )
    return tuple(map(extent, shape))


def _is_backwards(c: Capture, order: Value | None) -> bool:
    letter = "C" if order is None else c.known(order)
    if letter not in ("C", "F"):
        raise Unsupported(f"the order {letter!r}")
    return bool(letter == "F")


def _transposed(c: Capture, source: ArrayLike) -> Array:
    return permuted(in_memory(c, source), list(reversed(range(len(source.shape)))))


def _reshaped_by_numpy(c: Capture, array: Array, shape: Shape) -> Value:
    """NumPy gives a view if it can find strides for one. The result must keep the form that it has now."""
    hints: list[Any] = [[c.b.node(n).hint for n in each] for each in (array.shape, array.strides, shape)]
    old, strides, new = hints
    if None in (*old, *strides, *new) or 0 in old:
        raise Unsupported("reshaping an array whose items are not evenly spaced")
    try:
        # Nothing reads the memory that this claims.
        example: Any = np.reshape(as_strided(np.empty(1, array.kind), old, strides), new, copy=False)
    except ValueError:
        example = sample(c, array.kind, shape)
    return call_numpy(c, np.ndarray.reshape, (array, *map(c.integer, shape)), example)


@rule(np.reshape, ARRAYS)
def _reshape(c: Capture, a: ArrayLike, /, shape: Value, order: Value | None = None) -> Result | None:
    if _is_backwards(c, order):
        backwards = Tuple(tuple(map(c.integer, reversed(requested_shape(c, shape)))))
        result = _reshape(c, _transposed(c, a), backwards)
        return result and c.then(result, lambda array: _transposed(c, array))
    c.gain(VIEW_GAIN)
    array = in_memory(c, a)
    lengths = _resolved(c, requested_shape(c, shape), size_of(c, array))
    if len(lengths) > MOST_AXES:
        return None
    old, new = c_order(array.shape), c_order(lengths)
    if [array.shape[axis] for axis in old] == [lengths[axis] for axis in new] and len(old) > 1:
        moved = dict(zip(old, new, strict=True))
        strides = dict(zip(new, (array.strides[axis] for axis in old), strict=True))
        view = array.view(
            shape=lengths,
            strides=tuple(strides.get(axis, 0) for axis in range(len(lengths))),
            order=array.order and tuple(moved[axis] for axis in array.order if axis in moved),
        )
        return _with_unit_strides(c, view)
    even, step = spacing(c, array)

    def copy() -> Value:
        if len(new) > 1:
            return _reshaped_by_numpy(c, array, lengths)
        # If the last axis happens to have one item, another axis gives the step.
        real_step = c.b.const(0)
        for axis in old:
            real_step = c.b.select(c.b.op("eq", array.shape[axis], 1), real_step, array.strides[axis])
        c.guard(
            c.b.negate(spacing(c, array, real_step)[0]), "flattening an array whose last axis has one item"
        )
        return laid_out(c, c_copy(c, array), lengths, facts(array.kind).size)

    if len(new) == 1 and isinstance(step, int) and not is_c_ordered(array):
        # A transposed array is evenly spaced only by chance, and both outcomes have one form.
        return c.choose(even, lambda: laid_out(c, array, lengths, step), copy)
    return _view_or_copy(c, even, lambda: laid_out(c, array, lengths, step), copy)


@rule(np.ndarray.reshape, ARRAYS, Value)
def _reshape_method(c: Capture, a: ArrayLike, *shape: Value, order: Value | None = None) -> Result | None:
    return _reshape(c, a, shape[0] if len(shape) == 1 else Tuple(shape), order)


@rule((np.ravel, np.ndarray.ravel), ARRAYS)
def _ravel(c: Capture, a: ArrayLike, order: Value | None = None) -> Result:
    c.gain(VIEW_GAIN)
    array = _transposed(c, a) if _is_backwards(c, order) else in_memory(c, a)
    shape, step = (extent(size_of(c, array)),), facts(array.kind).size
    return _view_or_copy(
        c, is_contiguous(c, array), lambda: laid_out(c, array, shape, step), lambda: flattened(c, array)
    )


@rule(np.ndarray.flatten, ARRAYS)
def _flatten(c: Capture, a: ArrayLike, order: Value | None = None) -> Value:
    return flattened(c, _transposed(c, a) if _is_backwards(c, order) else a)


def _define_contiguous(function: Any, *, is_backwards: bool) -> None:
    @rule(function, ARRAYS)
    def contiguous(c: Capture, a: ArrayLike, dtype: Value = NONE) -> Result | None:
        kind, order = requested_kind(c, dtype, a.kind), c_order(a.shape)[:: -1 if is_backwards else 1]
        if not a.shape:
            return None

        def copy() -> Value:
            return c.concrete(converted(c, a, kind, order))

        if kind is not a.kind:
            refuse_synonym(a.kind, kind)
            return copy()
        array = in_memory(c, a)
        test = is_contiguous(c, _transposed(c, array) if is_backwards else array)
        return _view_or_copy(c, test, lambda: array, copy)


_define_contiguous(np.ascontiguousarray, is_backwards=False)
_define_contiguous(np.asfortranarray, is_backwards=True)


@rule((np.squeeze, np.ndarray.squeeze), ARRAYS)
def _squeeze(c: Capture, a: ArrayLike, axis: Value = NONE) -> Value | None:
    if axis.python_type is list:
        return None
    b, array = c.b, in_memory(c, a)
    c.gain(VIEW_GAIN)
    named = None if axis is NONE else axis_numbers(c, axis, len(a.shape))
    for number, length in reversed(list(enumerate(a.shape))):
        if b.node(length).hint == 1 if named is None else number in named:
            c.guard(b.op("eq", length, 1), "an axis that has more than one item")
            array = without_axis(array, number)
        elif named is None:
            c.guard(b.op("ne", length, 1), "another axis that has one item")
    return array


@rule(np.expand_dims, ARRAYS)
def _expand_dims(c: Capture, a: ArrayLike, axis: Value) -> Value:
    c.gain(PYTHON_GAIN)
    array, added = in_memory(c, a).view(), 1 if isinstance(axis, Scalar) else len(unpack(c, axis))
    for number in sorted(axis_numbers(c, axis, len(a.shape) + added)):
        array = with_axis(array, number)
    return _with_unit_strides(c, array)


def at_least(c: Capture, value: ArrayLike, ndim: int) -> ArrayLike:
    """With leading axes added."""
    while len(value.shape) < ndim:
        value = with_axis(in_memory(c, value), 0)
    return value


def _define_at_least(function: Any, ndim: int) -> None:
    @rule(function, (*OPERANDS, tuple, list))
    def widened(c: Capture, a: Value, /) -> Result:
        return c.then(c.apply(np.asarray, a), lambda array: at_least(c, array, ndim))


_define_at_least(np.atleast_1d, 1)
_define_at_least(np.atleast_2d, 2)


@rule(np.flip, ARRAYS)
def _flip(c: Capture, m: ArrayLike, axis: Value = NONE) -> Value | None:
    c.gain(PYTHON_GAIN)
    array, ndim = in_memory(c, m).view(), len(m.shape)
    for number in range(ndim) if axis is NONE else axis_numbers(c, axis, ndim):
        array = reversed_along(c, array, number)
    return array if ndim else None


rule(np.flipud, ARRAYS)(lambda c, m: _flip(c, m, c.integer(0)))
rule(np.fliplr, ARRAYS)(lambda c, m: _flip(c, m, c.integer(1)))


@rule(np.moveaxis, ARRAYS, (Scalar, tuple, list), (Scalar, tuple, list))
def _move_axis(c: Capture, a: ArrayLike, source: Value, destination: Value) -> Value:
    c.gain(PYTHON_GAIN)
    ndim = len(a.shape)
    moved, places = axis_numbers(c, source, ndim), axis_numbers(c, destination, ndim)
    if len(moved) != len(places):
        raise Unsupported("axes that do not match")
    axes = [axis for axis in range(ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        axes.insert(place, axis)
    return permuted(in_memory(c, a), axes)
