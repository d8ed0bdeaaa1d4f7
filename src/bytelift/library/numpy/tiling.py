"""Arrays made of copies of one array's parts: `repeat`, `tile`, `pad` and `meshgrid`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Scalar, Tuple, Value
from bytelift.ir.nodes import Node
from bytelift.library.numbers import as_index
from bytelift.library.numpy.attributes import axis_number, size_of
from bytelift.library.numpy.broadcasting import broadcast, in_memory
from bytelift.library.numpy.conversions import convert
from bytelift.library.numpy.creation import requested_shape
from bytelift.library.numpy.displays import SEQUENCES
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.lookups import call_numpy, sample
from bytelift.library.numpy.moves import repeat_items
from bytelift.library.numpy.orders import fortran_if_it_is
from bytelift.library.numpy.pieces import (
    C_GAIN,
    PYTHON_GAIN,
    blank,
    c_order,
    fill,
    replaced,
    reversed_along,
    section,
    with_axis,
    without_short_rows,
)
from bytelift.library.numpy.reshaping import at_least, flat, laid_out
from bytelift.library.numpy.templates import call_in_pieces
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array, Extent, extent

#: Counts below this cannot overflow a length.
_MOST_COPIES = 1 << 31


def _count(c: Capture, count: Extent) -> Extent:
    c.guard(c.b.op("ult", count, _MOST_COPIES), "a count that is negative or very large")
    return count


def _times(c: Capture, length: Extent, count: Extent) -> Node:
    c.guard(c.b.negate(c.b.op("smul_overflows", length, _count(c, count))), "an array that is too large")
    return c.b.mul(length, count)


@rule((np.repeat, np.ndarray.repeat), ARRAYS)
def _repeat(c: Capture, a: ArrayLike, repeats: Value, axis: Value = NONE) -> Value | None:
    if isinstance(repeats, ARRAYS) and facts(repeats.kind).family == "i":
        chosen = NONE if axis is NONE else c.integer(axis_number(c, axis, len(a.shape)))
        example = sample(c, a.kind, [None] if axis is NONE else replaced(a.shape, c.known(chosen), None))
        return call_numpy(c, np.ndarray.repeat, (a, repeats, chosen), example)
    if not isinstance(repeats, Scalar):
        return None
    c.gain(C_GAIN)
    array, size = flat(c, a) if axis is NONE else without_short_rows(c, in_memory(c, a)), facts(a.kind).size
    number = 0 if axis is NONE else axis_number(c, axis, len(a.shape))
    count, length = extent(as_index(c, repeats)), array.shape[number]
    result = blank(c, a.kind, replaced(array.shape, number, _times(c, length, count)))
    if all(inner == 1 for inner in array.shape[number + 1 :]):
        items = flat(c, array)
        cost = c.b.op("ashr", size_of(c, result), 2)
        call_in_pieces(
            c, repeat_items, items.shape[0], cost, result, items, items.strides[0], count, size=size
        )
    else:
        split = laid_out(c, result, replaced(array.shape, number, length, count), size)
        fill(c, split, with_axis(array, number + 1))
    return result


@rule(np.tile, ARRAYS)
def _tile(c: Capture, A: ArrayLike, reps: Value) -> Value | None:
    c.gain(PYTHON_GAIN)
    counts = requested_shape(c, reps)
    # NumPy makes a plain copy then, in the array's own order.
    c.guard(c.b.any(*(c.b.op("ne", count, 1) for count in counts)), "a single tile")
    array = in_memory(c, at_least(c, A, len(counts)))
    pairs = list(zip((1,) * (len(array.shape) - len(counts)) + counts, array.shape, strict=True))
    result = blank(c, A.kind, [_times(c, length, count) for count, length in pairs])
    for axis in reversed(range(len(pairs))):
        array = with_axis(array, axis)
    fill(c, laid_out(c, result, tuple(n for pair in pairs for n in pair), facts(A.kind).size), array)
    return result.view()


def _repeated_along(array: Array, axis: int) -> Array:
    return array.view(strides=replaced(array.strides, axis, 0))


def _widths(c: Capture, widths: Value, ndim: int) -> list[Sequence[Value]]:
    """How much is added before and after, on each axis."""
    items = (widths,) if isinstance(widths, Scalar) else unpack(c, widths)
    if len(items) == ndim and all(item.python_type in SEQUENCES for item in items):
        return [unpack(c, item, 2) for item in items]
    if len(items) not in (1, 2):
        raise Unsupported("widths that do not match the array")
    return [(items[0], items[-1])] * ndim


def _border(c: Capture, inner: Array, axis: int, mode: str, width: Extent, *, at_end: bool) -> Array:
    """What is copied to one side of the items that are already in place."""
    b, length = c.b, inner.shape[axis]
    skipped = int(mode == "reflect")
    c.guard(
        b.op("le", 1 if mode == "edge" else b.add(width, skipped), length), "padding wider than the array"
    )
    if mode == "edge":
        return _repeated_along(section(c, inner, axis, b.sub(length, 1) if at_end else 0, 1), axis)
    start = b.sub(length, b.add(width, skipped)) if at_end != (mode == "wrap") else skipped
    part = section(c, inner, axis, start, width)
    return part if mode == "wrap" else reversed_along(c, part, axis)


def padded(
    c: Capture, array: ArrayLike, widths: Sequence[Sequence[Extent]], how: str | tuple[Scalar, Scalar]
) -> Array:
    """`how` is a mode, or the numbers that go before and after."""
    b = c.b
    shape = [b.add(n, b.add(*pair)) for n, pair in zip(array.shape, widths, strict=True)]
    result = blank(c, array.kind, shape, fortran_if_it_is(c, array))
    # Each of these lacks the borders of one more axis, from the last.
    cores = [result]
    for axis in reversed(range(len(widths))):
        cores.insert(0, section(c, cores[0], axis, widths[axis][0], array.shape[axis]))
    fill(c, cores[0], array)
    for axis, (before, after) in enumerate(widths):
        for start, width, at_end in ((0, before, False), (b.add(before, array.shape[axis]), after, True)):
            source = (
                _border(c, cores[axis], axis, how, width, at_end=at_end)
                if isinstance(how, str)
                else how[at_end]
            )
            if b.node(width).constant != 0:
                fill(c, section(c, cores[axis + 1], axis, start, width), source)
    return result


@rule(np.pad, ARRAYS)
def _pad(c: Capture, array: ArrayLike, pad_width: Value, mode: Value | None = None, **options: Value) -> Any:
    how = c.known(mode) if mode else "constant"
    if how == "constant":
        ends = options.pop("constant_values", c.boolean(False))
        first, last = (ends, ends) if isinstance(ends, Scalar) else unpack(c, ends, 2)
        # NumPy puts the two in one array first.
        if not (isinstance(first, Scalar) and isinstance(last, Scalar) and first.kind is last.kind):
            return None
        how = convert(c, first, array.kind), convert(c, last, array.kind)
    elif how not in ("edge", "wrap", "reflect", "symmetric"):
        return None
    if options or not array.shape or pad_width.python_type not in (int, *SEQUENCES):
        return None
    c.gain(5 * PYTHON_GAIN)
    pairs = _widths(c, pad_width, len(array.shape))
    if any(width.python_type is not int for pair in pairs for width in pair):
        return None
    return padded(
        c, array, [[_count(c, extent(as_index(c, width))) for width in pair] for pair in pairs], how
    )


def along(vector: Array, axis: int, ndim: int) -> Array:
    """A view in which the vector runs along one axis, and is broadcast along the others."""
    for number in range(ndim):
        vector = vector if number == axis else with_axis(vector, number)
    return vector


@rule(np.meshgrid, ARRAYS, ARRAYS)
def _meshgrid(
    c: Capture, *xi: Value, indexing: Value | None = None, sparse: Value | None = None
) -> Value | None:
    style = c.known(indexing) if indexing else "xy"
    vectors = [flat(c, x) for x in xi if isinstance(x, ARRAYS)]
    if style not in ("xy", "ij") or len(vectors) < len(xi):
        return None
    c.gain(5 * PYTHON_GAIN)
    axes = [*((1, 0) if style == "xy" else (0, 1)), *range(2, len(xi))]
    lines = [along(*pair, len(axes)) for pair in zip(vectors, axes, strict=True)]
    shape = tuple(vectors[axis].shape[0] for axis in axes)
    grids = lines if sparse and c.known(sparse) else [broadcast(c, line, shape) for line in lines]
    return Tuple(tuple(converted(c, grid, grid.kind, c_order(grid.shape)) for grid in grids))
