"""Chooses how a reduction runs, from where its axes lie in memory, and fuses it with its producer."""

import math
from functools import cache
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import EVERYTHING, Node
from bytelift.ir.target import vector_bytes
from bytelift.library.numpy import jobs
from bytelift.library.numpy.broadcasting import Shape, in_memory
from bytelift.library.numpy.dtypes import Parts, facts, load_element
from bytelift.library.numpy.expressions import ArrayLike, Job, Operation, converted, defer
from bytelift.library.numpy.kernels import Kernel
from bytelift.library.numpy.masks import producer_of
from bytelift.library.numpy.pieces import on_stack, product
from bytelift.library.numpy.producers import Producer, job_for, operands_of, reported
from bytelift.library.numpy.reductions import runs, tiles
from bytelift.library.numpy.reductions.folds import (
    ACCUMULATORS,
    SLOT,
    UNROLL,
    bits_of,
    fold_callee,
    merge_callee,
)
from bytelift.library.numpy.reductions.options import Axes
from bytelift.library.numpy.reductions.reducers import Reducer
from bytelift.library.numpy.reductions.unrolled import reduce_axis, reduce_vector
from bytelift.library.numpy.steps import borrows_loops, step, taken_over
from bytelift.library.numpy.templates import keep_alive
from bytelift.library.numpy.values import Array, Extent, NumpyScalar, allocate
from bytelift.library.positions import LONGEST

_REDUCTION_GAIN = 1200
_LEFT_TO_NUMPY = "a floating-point error in a reduction, or an extreme among zeros of both signs"
_EMPTY = "a reduction of an empty array"
#: Where any split gives the same result, it falls between whole vectors.
_ANY_GRAIN = 64
_DECISIVE: dict[np.ufunc, int] = {np.bitwise_or: 1, np.bitwise_and: 0}


def count_of(c: Capture, shape: Shape, axes: Axes | list[int]) -> Node:
    return product(c, [shape[axis] for axis in axes])


def memory_order(c: Capture, source: ArrayLike) -> Axes:
    """The axes that may be longer than one, slowest first."""
    long = [axis for axis, length in enumerate(source.shape) if length != 1]
    if len(long) < 2:
        return tuple(long)
    if source.order is None and isinstance(source, Array):
        # As with sliding windows. NumPy keeps the order of axes whose strides are equal.
        strides = [source.strides[axis] for axis in long]
        tests = (c.b.op("le", faster, slower) for slower, faster in pairwise([*strides, 1]))
        c.guard(c.b.all(*tests), "a reduction of an array whose items may overlap")
        return tuple(long)
    if not set(long) <= set(source.order or ()):
        raise Unsupported("a reduction of an array whose items may overlap")
    return tuple(axis for axis in source.order or () if axis in long)


def in_kind(c: Capture, source: ArrayLike, kind: type) -> ArrayLike:
    return source if source.kind is kind else converted(c, source, kind)


def _new_result(c: Capture, kind: type, shape: Shape, axes: Axes, order: Axes, *, keepdims: bool) -> Array:
    kept = [axis for axis in range(len(shape)) if keepdims or axis not in axes]
    if not kept:
        return on_stack(c, kind, (), SLOT)
    lengths = tuple(1 if axis in axes else shape[axis] for axis in kept)
    return allocate(c, kind, lengths, tuple(kept.index(axis) for axis in order if axis not in axes))


def reduce(c: Capture, reducer: Reducer, source: ArrayLike, axes: Axes, *, keepdims: bool) -> Any:
    """An array, which may still be pending, or a scalar. An axis of no elements gives the identity."""
    b, shape = c.b, source.shape
    if reducer.finds_index:
        # Positions count in the order of C, which the result has too.
        ranked = sorted(range(len(shape)), key=axes.__contains__)
        order = tuple(axis for axis in ranked if shape[axis] != 1)
    else:
        order = memory_order(c, source)
    if len([axis for axis in order if axis not in axes]) > 1:
        # The order of an empty array's axes is not known.
        c.guard(b.op("ne", count_of(c, shape, order), 0), _EMPTY)
    c.gain(_REDUCTION_GAIN)
    source = taken_over(c, source)
    is_vector = len(order) == 1 and order[0] in axes and not keepdims and len(axes) == len(shape)
    if is_vector and (total := reduce_vector(c, reducer, source, order[0])):
        return total
    walked = _without_single_axes(c, reducer, shape, axes, order)
    if len(axes) == 1 and axes[0] in walked and len(walked) > 1 and source.order:
        is_fastest = walked[-1] == axes[0]
        if layers := reduce_axis(c, reducer, source, axes[0], is_fastest=is_fastest, keepdims=keepdims):
            return layers
    inner = next((tuple(group) for _, group in groupby(reversed(walked), axes.__contains__)), ())[::-1]
    is_across = bool(inner) and inner[0] not in axes and any(axis in axes for axis in walked)
    if not is_across and any(axis in axes for axis in walked if axis not in inner):
        if reducer.is_sequential:
            raise Unsupported("a product over axes that lie apart")
        partial = reduce(c, reducer._replace(start=None), source, inner, keepdims=True)
        return reduce(c, reducer, partial, axes, keepdims=keepdims)
    if reducer.is_pairwise and reducer.start is not None and not is_across:
        total = reduce(c, reducer._replace(start=None), source, axes, keepdims=keepdims)
        return step(c, np.add, NumpyScalar(reducer.kind, reducer.first(b)), total)
    kind = np.intp if reducer.finds_index else reducer.kind
    result = _new_result(c, kind, shape, axes, order, keepdims=keepdims)
    (_across if is_across else _along)(c, reducer, source, axes, walked, result)
    if result.shape:
        return result
    return NumpyScalar(kind, load_element(b, kind, result.data, b.const(0), EVERYTHING))


def _without_single_axes(c: Capture, reducer: Reducer, shape: Shape, axes: Axes, order: Axes) -> Axes:
    """If the fastest kept axes have one element, NumPy's loop runs along the reduced axis beyond them."""
    b, walked = c.b, list(order)
    while reducer.is_float:
        groups = [list(group) for _, group in groupby(reversed(walked), axes.__contains__)]
        kept = next((group for group in groups[:-1] if group[0] not in axes), None)
        if kept is None:
            break
        is_single = b.op("eq", count_of(c, shape, kept), 1)
        if not (is_single.hint and c.bet("single", is_single, "an axis that is longer than one")):
            c.guard(b.negate(is_single), "an axis of length one", "long" if c.may_bet("long") else None)
            break
        walked = [axis for axis in walked if axis not in kept]
    return tuple(walked)


def is_dense(c: Capture, array: Array, order: Axes) -> bool:
    b, tests = c.b, []
    span: Extent = facts(array.kind).size
    for axis in reversed(order):
        tests.append(b.any(b.op("eq", array.strides[axis], span), b.op("le", array.shape[axis], 1)))
        span = b.mul(span, array.shape[axis])
    return c.bet("dense", b.all(*tests), "an array whose items are not adjacent")


def _flags_matter(reducer: Reducer, traits: int) -> bool:
    return bool(traits & jobs.FLAGGING) or reducer.is_rounded


def _reported(c: Capture, reducer: Reducer, traits: int) -> Node:
    return reported(c, jobs.FLAGGING if _flags_matter(reducer, traits) else 0)


def _stride_in_memory(c: Capture, source: ArrayLike, order: Axes) -> Extent | None:
    """The distance between elements, if they can be read without a kernel."""
    if not isinstance(source, Array):
        return None
    form = facts(source.kind)
    if is_dense(c, source, order):
        return form.size
    return source.strides[order[0]] if len(order) == 1 and form.family in "iuf" and form.size >= 4 else None


def _along(c: Capture, reducer: Reducer, source: ArrayLike, axes: Axes, order: Axes, result: Array) -> None:
    b, old, new = c.b, facts(source.kind), facts(reducer.kind)
    length = count_of(c, source.shape, axes)
    widens = new.is_integer and (old.is_integer or (old.family == "b" and reducer.ufunc is np.add))
    source = taken_over(c, source if widens else in_kind(c, source, reducer.kind))
    stride, size = _stride_in_memory(c, source, order), facts(source.kind).size
    if stride is None and reducer.is_sequential:
        source, stride = in_memory(c, converted(c, source, source.kind, memory_order(c, source))), size
    if isinstance(source, Array) and stride is not None:
        place, producer = (source.data, stride), Producer([], 0, 1, [source])
    else:
        place, producer = (b.const(0), size), producer_of(c, source, order)
    decisive = runs.UNDECIDED
    if reducer.kind is np.bool_ and not reducer.finds_index and not producer.traits:
        decisive = _DECISIVE.get(reducer.ufunc, decisive)
    is_serial = producer.traits & jobs.NEEDS_GIL or (decisive != runs.UNDECIDED and not result.shape)
    fold = fold_callee(
        reducer,
        source.kind,
        is_dense=stride in (None, size),
        flags_matter=_flags_matter(reducer, producer.traits),
    )
    status = b.call_words(
        runs.reduce_runs.callee,
        b.address_of(fold),
        b.address_of(merge_callee(reducer)),
        result.data,
        count_of(c, source.shape, [axis for axis in order if axis not in axes]),
        length,
        *place,
        _reported(c, reducer, producer.traits),
        0 if is_serial else b.add(producer.cost, size // 4),
        facts(result.kind).size,
        LONGEST if reducer.is_sequential else jobs.BUFFER // size,
        ACCUMULATORS // new.count if reducer.is_pairwise else _ANY_GRAIN,
        decisive,
        int(reducer.finds_index),
        0,
        0,
        *producer.words,
    )
    keep_alive(c, result, *producer.arrays)
    c.guard(b.op("eq", status, 0), _LEFT_TO_NUMPY)


def _columns(c: Capture, job: Job, kept: int) -> Node:
    """The length of the fastest axis, once the driver has merged into it what it can of the kept axes."""
    b = c.b
    columns, merges = b.node(job.shape[0]), b.truth(True)
    for axis in range(1, kept):
        merges = b.all(merges, *(b.op("eq", each[axis], b.mul(each[0], columns)) for each in job.groups))
        columns = b.select(merges, b.mul(columns, job.shape[axis]), columns)
    return columns


def _widths(c: Capture, columns: Node, native: int) -> list[int]:
    """The numbers of lanes to generate code for: only the one that suits this call, until that fails."""
    b, seen, widest = c.b, columns.hint or native, min(UNROLL * native, tiles.COLUMN_GRAIN)
    lanes = min(native, 1 << max(seen.bit_length() - 1, 0))
    lanes = widest if seen >= 4 * widest else max(lanes, math.gcd(seen, widest))
    suits = b.all(b.op("le", lanes, columns), b.op("lt", columns, 2 * lanes if lanes < native else LONGEST))
    if c.bet("width", suits, "an axis of another length"):
        return [lanes]
    return sorted({1, max(native // 2, 1), widest})


@cache
def _contender(reducer: Reducer) -> Operation:
    """NaN becomes the identity. A -0.0 becomes NaN, which leaves the choice among zeros to NumPy."""

    def contend(b: Builder, parts: Parts) -> Parts:
        (x,), bits = parts, bits_of(b, *parts)
        number = b.select(b.op("eq", bits, bits.type.low), math.nan, x)
        return (b.select(b.op("fne", x, x), reducer.identity(b, x.type.lanes)[0], number),)

    return Operation(contend, np.positive)


def _across(c: Capture, reducer: Reducer, source: ArrayLike, axes: Axes, order: Axes, result: Array) -> None:
    b, shape = c.b, source.shape
    c.guard(b.op("ne", count_of(c, shape, order), 0), _EMPTY)
    if borrows_loops(c, source):
        source = in_memory(c, source)
    source = in_kind(c, source, reducer.kind)
    if reducer.skips_nan:
        source = defer(c, source.kind, shape, source.order, _contender(reducer), [source])
        reducer = reducer._replace(skips_nan=False)
    source = taken_over(c, source)
    strides: list[Extent] = [0] * len(shape)
    span: Extent = facts(reducer.kind).size
    kept = [axis for axis in reversed(order) if axis not in axes]
    for axis in kept:
        strides[axis], span = span, b.mul(span, shape[axis])
    job = job_for(c, source, order, tuple(strides), result.data)
    reduced = tuple(place for place, axis in enumerate(job.axes) if axis in axes)
    known = tuple(each[0] if isinstance(each[0], int) else None for each in job.groups)
    kernel = Kernel(len(job.shape), known, tuple(group for _, group in job.operands), tuple(job.program))
    native = vector_bytes() // max(facts(step.kind).size for step in job.program)
    native, columns = min(native, 4) if None in known else native, _columns(c, job, reduced[0])
    code = lanes = b.const(0)
    for width in _widths(c, columns, native):
        fits = b.op("le", width, columns)
        address = b.address_of(tiles.tile_callee(kernel, reducer, reduced, width, native))
        code, lanes = b.select(fits, address, code), b.select(fits, width, lanes)
    status = b.call_words(
        tiles.reduce_tiles.callee,
        count_of(c, shape, kept),
        8 * job.axes.index(kept[1]) if len(kept) > 1 else 0,
        8 * reduced[-1],
        lanes,
        _reported(c, reducer, job.traits),
        max(job.cost * facts(reducer.kind).size // 8, 1),
        0,
        code,
        *job.words(jobs.FRESH)[1:],
    )
    keep_alive(c, result, *operands_of(job))
    c.guard(b.op("eq", status, 0), _LEFT_TO_NUMPY)
