"""Advanced indexing: arrays of integers and masks, for reading and for assigning to.

Every index is checked before anything is written. Values are stored in the order of the indexes, so of those
for one place the last remains. An assignment whose operands may overlap its target is left to NumPy.
"""

import operator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Slice, Tuple, Value
from bytelift.library.numpy import masks, moves
from bytelift.library.numpy.attributes import axis_number, permuted, size_of
from bytelift.library.numpy.broadcasting import Shape, broadcast, common_shape, in_memory
from bytelift.library.numpy.conversions import NATURAL_KINDS, convert
from bytelift.library.numpy.displays import as_array
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, Expression
from bytelift.library.numpy.indexing import is_basic, is_integer, key_parts, locate, store_all
from bytelift.library.numpy.lookups import call_numpy, sample
from bytelift.library.numpy.pieces import (
    C_GAIN,
    MISMATCH,
    PYTHON_GAIN,
    blank,
    c_copy,
    c_order,
    fill,
    guard_same_shape,
    product,
    replaced,
    require_c_order,
)
from bytelift.library.numpy.reshaping import flat, spacing
from bytelift.library.numpy.steps import require, step
from bytelift.library.numpy.templates import call_in_pieces, call_template
from bytelift.library.numpy.tiling import along
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS, as_scalar
from bytelift.library.numpy.values import Array, Extent, spans_apart

OUT_OF_RANGE = "an index that is out of range"
_WHOLE = Slice(NONE, NONE, NONE)


class Selection(NamedTuple):
    #: A view whose first axes are those that the arrays index.
    array: Array
    #: The indexes for each of those axes, flattened, and their own shapes, which broadcast to `shape`.
    indexes: list[Array]
    shapes: list[Shape]
    shape: Shape
    #: How many of the other axes come before the indexes' in the result.
    place: int

    @property
    def rest(self) -> Shape:
        return self.array.shape[len(self.indexes) :]

    @property
    def result_axes(self) -> list[int]:
        """Where each axis of the result is among the indexes' axes and the rest."""
        ndim = len(self.shape)
        rest = range(ndim, ndim + len(self.rest))
        return [*rest[: self.place], *range(ndim), *rest[self.place :]]

    def indexing(self, axis: int) -> tuple[Array, Extent, Extent, Extent]:
        """The indexes of an axis, their step and count, and the axis's length."""
        index = self.indexes[axis]
        return index, index.strides[0], index.shape[0], self.array.shape[axis]


def _is_mask(key: Value) -> bool:
    return isinstance(key, ARRAYS) and key.kind is np.bool_


def _rank(key: Value) -> int:
    """How many axes a key consumes."""
    return len(key.shape) if isinstance(key, ARRAYS) and _is_mask(key) else int(not isinstance(key, Known))


def advanced_keys(c: Capture, key: Value) -> tuple[Value, ...] | None:
    keys = tuple(as_array(c, part) if part.python_type is list else part for part in key_parts(c, key))
    arrays = [part for part in keys if isinstance(part, ARRAYS)]
    is_usable = all(array.shape and facts(array.kind).family in ("b", "i", "u") for array in arrays)
    return keys if arrays and is_usable and is_basic(tuple(k for k in keys if k not in arrays)) else None


def select(c: Capture, source: Array, keys: tuple[Value, ...]) -> Selection:
    basic: list[Value] = []
    found: dict[int, ArrayLike] = {}
    checks: list[tuple[int, Shape]] = []
    axis, missing, starts = 0, len(source.shape) - sum(map(_rank, keys)), {}
    for number, key in enumerate(keys):
        if isinstance(key, ARRAYS) or is_integer(key):
            starts[number] = axis
        if isinstance(key, ARRAYS):
            indexes: Any = masks.nonzero(c, key).items if _is_mask(key) else (key,)
            checks += [(axis, key.shape)] if _is_mask(key) else []
            found.update(enumerate(indexes, axis))
            basic += [_WHOLE] * len(indexes)
            axis += len(indexes)
        else:
            basic.append(key)
            axis += 0 if is_integer(key) else 1 if key is NONE or isinstance(key, Slice) else missing
    view = locate(c, source, tuple(basic))[1]
    assert view
    for first, shape in checks:
        guard_same_shape(c, view.shape[first : first + len(shape)], shape)
    view = permuted(view, [*found, *(each for each in range(len(view.shape)) if each not in found)])
    require_c_order(*found.values())
    shape = common_shape(c, [index.shape for index in found.values()])
    # Integers count as arrays here: if anything lies between them, the indexes' axes come first.
    are_adjacent = max(starts) - min(starts) < len(starts)
    indexes, shapes = [flat(c, index) for index in found.values()], [index.shape for index in found.values()]
    return Selection(view, indexes, shapes, shape, starts[min(starts)] if are_adjacent else 0)


def _offsets(c: Capture, chosen: Selection) -> Array:
    """The distance in bytes to each item or row, checked. Indexes are broadcast only as offsets."""
    terms: dict[Shape, Array] = {}
    for axis, (index, shape) in enumerate(zip(chosen.indexes, chosen.shapes, strict=True)):
        fits = (c.b.op("eq", *pair) for pair in zip(shape, chosen.shape, strict=False))
        if len(shape) == len(chosen.shape) and c.bet("alike indexes", c.b.all(*fits), MISMATCH):
            shape = chosen.shape
        is_first = shape not in terms
        if is_first:
            terms[shape] = blank(c, np.int64, shape)
        arguments = (terms[shape], *chosen.indexing(axis), chosen.array.strides[axis])
        c.checked(
            call_template(c, moves.add_offsets, *arguments, kind=index.kind, is_first=is_first), OUT_OF_RANGE
        )
    return flat(
        c, reduce(partial(step, c, np.add), (broadcast(c, each, chosen.shape) for each in terms.values()))
    )


def _axes(array: Array, start: int, stop: int | None = None) -> Array:
    return array.view(shape=array.shape[start:stop], strides=array.strides[start:stop], order=None)


def _rows(c: Capture, chosen: Selection) -> tuple[Array, int, Extent]:
    """The offset of each row, how many of the other axes count among the rows, and the step within one."""
    array, offsets = chosen.array, _offsets(c, chosen)
    for taken, axis in enumerate(range(len(chosen.indexes), len(array.shape) + 1)):
        even, stride = spacing(c, _axes(array, axis))
        if c.bet("evenly spaced", even, "an array whose items lie differently"):
            return offsets, taken, stride
        spread = blank(c, np.int64, [c.b.mul(offsets.shape[0], array.shape[axis])])
        call_template(
            c, moves.spread_offsets, spread, offsets, offsets.shape[0], array.shape[axis], array.strides[axis]
        )
        offsets = spread
    raise AssertionError("a single item is evenly spaced")


def _is_simple(chosen: Selection) -> bool:
    return len(chosen.indexes) == 1 and not chosen.rest


def gathered(c: Capture, chosen: Selection) -> Array:
    """A new array in C order, with the indexes' axes first."""
    array, size = chosen.array, facts(chosen.array.kind).size
    result = blank(c, array.kind, chosen.shape + chosen.rest)
    if _is_simple(chosen):
        index, index_step, count, length = chosen.indexing(0)
        arguments = (result, array, array.strides[0], index, index_step, length)
        failed = call_in_pieces(c, moves.gather, count, count, *arguments, kind=index.kind, size=size)
        c.guard(c.b.op("eq", failed, 0), OUT_OF_RANGE)
    else:
        offsets, taken, stride = _rows(c, chosen)
        width = product(c, chosen.rest[taken:])
        rows = (array, offsets, width, stride, result, c.b.mul(width, size), size)
        nanoseconds = c.b.mul(offsets.shape[0], c.b.add(c.b.op("ashr", width, 2), 2))
        call_in_pieces(
            c, moves.move_rows, offsets.shape[0], nanoseconds, *rows, item=array.kind, action="load"
        )
    return result


def _gain(c: Capture, keys: tuple[Value, ...]) -> None:
    """NumPy has a short way for a single vector of a few indexes."""
    key = keys[0]
    is_vector = len(keys) == 1 and isinstance(key, ARRAYS) and len(key.shape) == 1 and not _is_mask(key)
    count = c.b.node(key.shape[0]).hint if is_vector and isinstance(key, ARRAYS) else None
    c.gain(C_GAIN if count is None else min(count, C_GAIN))


def _whole_mask(array: ArrayLike, keys: tuple[Value, ...]) -> Any:
    return keys[0] if len(keys) == 1 and _is_mask(keys[0]) and _rank(keys[0]) == len(array.shape) else None


@rule(operator.getitem, ARRAYS, (*ARRAYS, tuple, list))
def _get(c: Capture, source: ArrayLike, key: Value) -> Value | None:
    keys = advanced_keys(c, key)
    if keys is None:
        return None
    _gain(c, keys)
    if mask := _whole_mask(source, keys):
        return masks.selected(c, source, mask)
    chosen = select(c, in_memory(c, source), keys)
    if len(c_order(chosen.rest)) > 1:
        require_c_order(source)
    result = gathered(c, chosen)
    return permuted(result, chosen.result_axes) if chosen.place else result


def _within_axis(c: Capture, a: ArrayLike, indices: Value, axis: Value, mode: Any) -> Value:
    if mode not in ("wrap", "clip") or not (
        isinstance(indices, ARRAYS) and indices.shape and indices.kind is np.intp
    ):
        raise Unsupported(f"the mode {mode!r} with {indices.describe()}")
    length = c.integer(size_of(c, a) if axis is NONE else a.shape[axis_number(c, axis, len(a.shape))])
    c.guard(c.b.op("ne", length.node, 0), OUT_OF_RANGE)
    last = c.integer(c.b.sub(length.node, 1))
    found: Value = (
        step(c, np.mod, indices, length) if mode == "wrap" else step(c, np.clip, indices, c.integer(0), last)
    )
    return found


@rule((np.take, np.ndarray.take), ARRAYS)
def _take(c: Capture, a: ArrayLike, indices: Value, axis: Value = NONE, *, mode: Value | None = None) -> Any:
    if mode and c.known(mode) != "raise":
        return _take(c, a, _within_axis(c, a, indices, axis, c.known(mode)), axis)
    if indices.python_type is int and axis is NONE:
        return c.single(c.apply(operator.getitem, flat(c, a), indices))
    index = as_array(c, indices)
    if not index.shape or not facts(index.kind).is_integer or not np.can_cast(index.kind, np.intp):
        return None
    c.gain(C_GAIN)
    if axis is not NONE and len(a.shape) > 1:
        # NumPy has a loop for each short length of row.
        number = axis_number(c, axis, len(a.shape))
        example = sample(c, a.kind, replaced(a.shape, number, *index.shape))
        return call_numpy(c, np.ndarray.take, (a, index, c.integer(number)), example)
    if axis is not NONE:
        axis_number(c, axis, len(a.shape))
    return gathered(c, Selection(flat(c, a), [flat(c, index)], [index.shape], index.shape, 0))


def guard_writable(c: Capture, target: Array, *operands: Array) -> None:
    c.guard(target.writeable, "writing to a read-only array")
    if target.order is None:
        raise Unsupported("writing to an array whose items may overlap")
    for operand in operands:
        c.guard(spans_apart(c.b, target, operand), "an operand that overlaps the target")


def stored_values(c: Capture, value: Any, kind: type, shape: Shape) -> Array:
    """The values in the target's type, broadcast to a shape."""
    value = as_scalar(c, value)
    if isinstance(value, Scalar):
        cell = blank(c, kind, ())
        fill(c, cell, value)
        return cell.view(shape=shape, strides=(0,) * len(shape))
    array = in_memory(c, value) if value.kind is kind else c_copy(c, value, kind)
    return in_memory(c, broadcast(c, array, shape))


def _set_masked(c: Capture, array: Array, mask: ArrayLike, value: Any) -> None:
    guard_same_shape(c, array.shape, mask.shape)
    if isinstance(value, Scalar) and isinstance(mask, Expression):
        store_all(c, array, c.single(c.apply(np.where, mask, convert(c, value, array.kind), array)))
        return
    guard_writable(c, array)
    truths = masks.counted(c, mask)
    if isinstance(value, Expression) and masks.store_streamed(c, array, truths, value):
        return
    if isinstance(value, Scalar) or not value.shape:
        values = stored_values(c, value, array.kind, (1,))
    else:
        # The number of true items cannot be foreseen, so no bet is made on how the values broadcast.
        values, b = stored_values(c, value, array.kind, value.shape), c.b
        if len(values.shape) != 1:
            raise Unsupported(MISMATCH)
        is_single = b.op("eq", values.shape[0], 1)
        c.guard(b.any(is_single, b.op("eq", values.shape[0], truths.total)), MISMATCH)
        values = values.view(strides=(b.select(is_single, 0, values.strides[0]),))
    guard_writable(c, array, values, *truths.arrays)
    with c.effect():
        masks.move_selected(c, "write", array, truths, values)


def _set_indexed(c: Capture, chosen: Selection, value: Any, action: np.ufunc | str = "store") -> None:
    array, axes = chosen.array, chosen.result_axes
    shape, ndim = chosen.shape + chosen.rest, len(chosen.shape)
    if len(chosen.indexes) > 1 or ndim > 1 or action != "store":
        # NumPy may go through these in the order of their memory.
        require_c_order(*(() if isinstance(value, Scalar) or ndim == 1 else (value,)))
        for index in chosen.indexes:
            c.guard(c.b.op("le", 0, index.strides[0]), "assigning by reversed indexes")
    values = stored_values(c, value, array.kind, tuple(shape[axis] for axis in axes))
    values = permuted(values, [axes.index(axis) for axis in range(len(axes))])
    if not _is_simple(chosen):
        offsets, taken, stride = _rows(c, chosen)
        ndim += taken
    even = c.b.all(spacing(c, _axes(values, 0, ndim))[0], spacing(c, _axes(values, ndim))[0])
    if not c.bet("evenly spaced", even, "values that lie differently"):
        values = c_copy(c, values)
    row_step, item_step = spacing(c, _axes(values, 0, ndim))[1], spacing(c, _axes(values, ndim))[1]
    guard_writable(c, array, values, *chosen.indexes)
    if _is_simple(chosen):
        kind, indexing = chosen.indexes[0].kind, chosen.indexing(0)
        c.checked(call_template(c, moves.are_in_range, *indexing, kind=kind), OUT_OF_RANGE)
        arguments = (array, *indexing, array.strides[0], values, row_step)
        with c.effect():
            call_template(c, moves.scatter, *arguments, kind=kind, item=array.kind, action=action)
        return
    rows = (array, offsets, product(c, chosen.rest[taken:]), stride, values, row_step, item_step)
    with c.effect():
        # The order of the indexes matters, so this is never shared.
        call_in_pieces(c, moves.move_rows, offsets.shape[0], 0, *rows, item=array.kind, action=action)


@rule(operator.setitem, ARRAYS, (*ARRAYS, tuple, list), OPERANDS)
def _set(c: Capture, target: ArrayLike, key: Value, value: Value) -> Value | None:
    keys = advanced_keys(c, key)
    if keys is None:
        return None
    _gain(c, keys)
    array = in_memory(c, target)
    if mask := _whole_mask(array, keys):
        _set_masked(c, array, mask, value)
    else:
        _set_indexed(c, select(c, array, keys), value)
    return NONE


def _require_harmless(c: Capture, terms: Any) -> None:
    """Sums in place cannot be redone. A term below half the last place of the maximum is safe."""
    limits = np.finfo(terms.kind)
    bound = c.constant(2.0 ** (limits.maxexp - limits.nmant - 2))
    for part in (np.real, np.imag)[: facts(terms.kind).count]:
        size = step(c, np.absolute, step(c, part, terms))
        require(c, step(c, np.less, size, bound), "a term that is very large or not finite")


@rule(np.ufunc.at, Known, ARRAYS, (*ARRAYS, tuple, list), OPERANDS)
def _at(c: Capture, ufunc: Known, target: ArrayLike, key: Value, value: Any, /) -> Value | None:
    families = {np.add: "iufc", np.subtract: "iufc", np.maximum: "iu", np.minimum: "iu"}.get(ufunc.value, "")
    keys = advanced_keys(c, key)
    if keys is None or facts(target.kind).family not in families:
        return None
    if not np.can_cast(NATURAL_KINDS.get(value.kind, value.kind), target.kind):
        return None
    c.gain(4 * C_GAIN)
    if facts(target.kind).part.is_float:
        value = (
            convert(c, value, target.kind)
            if isinstance(value, Scalar)
            else c.concrete(step(c, np.asarray, value, Known(target.kind)))
        )
        _require_harmless(c, value)
    _set_indexed(c, select(c, in_memory(c, target), keys), value, ufunc.value)
    return NONE


@rule(np.take_along_axis, ARRAYS, ARRAYS)
def _take_along_axis(c: Capture, arr: ArrayLike, indices: ArrayLike, axis: Value | None = None) -> Any:
    ndim = len(arr.shape)
    if len(indices.shape) != ndim or not facts(indices.kind).is_integer:
        return None
    c.gain(PYTHON_GAIN)
    number = axis_number(c, axis or c.integer(-1), ndim)
    keys = (
        indices if each == number else along(in_memory(c, step(c, np.arange, c.integer(length))), each, ndim)
        for each, length in enumerate(arr.shape)
    )
    return _get(c, arr, Tuple(tuple(keys)))
