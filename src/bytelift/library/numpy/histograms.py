"""`np.histogram`."""

from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Tuple, Value
from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import Intrinsic, load, load_float, op, store, store_float
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.routines import routine
from bytelift.library.integers import within
from bytelift.library.numbers import as_index
from bytelift.library.numpy import errors
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import convert
from bytelift.library.numpy.dtypes import cast, facts, load_element
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.pieces import PYTHON_GAIN, blank, c_copy, guard_same_shape, slab
from bytelift.library.numpy.ramps import evenly_spaced, real_bound, spaced_singles
from bytelift.library.numpy.reshaping import flat
from bytelift.library.numpy.steps import require, step
from bytelift.library.numpy.templates import keep_alive, specialised
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array
from bytelift.library.workers import share_work

#: NumPy adds up the weights of this many items at a time, and then those sums.
_BLOCK = 65536
#: The words of a job. Each block has a row of sums, and the address of the weights is null if there are none.
_COUNTER, _DATA, _STEP, _WEIGHTS, _WEIGHT_STEP, _COUNT, _EDGES, _BINS, _ROWS, _RESULT = (
    8 * n for n in range(10)
)
#: Bins at least this wide, relative to their edges, are found to within one by a product.
_NARROWEST = {np.float64: 2.0**-40, np.float32: 2.0**-18}


@Intrinsic
def _number_at(b: Builder, place: Node, kind: type) -> Node:
    return cast(b, kind, np.float64, load_element(b, kind, place, b.const(0), ARRAY_DATA))[0]


def _count_block(job: int, block: int, *, kind: type, is_even: bool, is_weighted: bool) -> None:
    bins, edges = load(job + _BINS), load(job + _EDGES)
    stride, weight_step = load(job + _STEP), load(job + _WEIGHT_STEP)
    low, high = load_float(edges), load_float(edges + 8 * bins)
    scale, last, row = float(bins) / (high - low), bins - 1, load(job + _ROWS) + 8 * bins * block
    place = load(job + _DATA) + block * _BLOCK * stride
    weight = load(job + _WEIGHTS) + block * _BLOCK * weight_step
    for _ in range(min(load(job + _COUNT) - block * _BLOCK, _BLOCK)):
        x: float = _number_at(place, kind)
        if low <= x and x <= high:
            if is_even:
                index = min(int((x - low) * scale), last)
                if x < load_float(edges + 8 * index):
                    index -= 1
                elif x >= load_float(edges + 8 * index + 8):
                    index = min(index + 1, last)
            else:
                index, choices = 0, bins
                while choices > 1:
                    half = choices >> 1
                    index += half & -(load_float(edges + 8 * (index + half)) <= x)
                    choices -= half
            if is_weighted:
                store_float(row + 8 * index, load_float(row + 8 * index) + load_float(weight))
            else:
                store(row + 8 * index, load(row + 8 * index) + 1)
        place, weight = place + stride, weight + weight_step


@routine()
def count_into_bins(job: int, words: int) -> int:
    """False if a sum is not finite."""
    blocks, size = (load(job + _COUNT) + _BLOCK - 1) // _BLOCK, 8 * load(job + _BINS)
    share_work(load(job + _COUNTER), job, blocks, 2 * load(job + _COUNT))
    result, is_finite = load(job + _RESULT), 1
    for block in range(blocks):
        row = load(job + _ROWS) + block * size
        for offset in range(0, size, 8):
            if load(job + _WEIGHTS):
                total = load_float(result + offset) + load_float(row + offset)
                store_float(result + offset, total)
                is_finite &= op("finite", total)
            else:
                store(result + offset, load(result + offset) + load(row + offset))
    return is_finite


def _even_edges(c: Capture, items: Array, count: Node, ends: Value) -> Array:
    b, kind = c.b, np.float32 if items.kind is np.float32 else np.float64
    c.guard(within(b, count, 1, _BLOCK), "a great many bins, or none")
    bounds: list[Any]
    if ends is NONE:
        bounds = [step(c, end, items) for end in (np.min, np.max)]
        low, high = (real_bound(c, convert(c, bound, np.float64)) for bound in bounds)
    else:
        bounds = list(unpack(c, ends, 2))
        low, high = (real_bound(c, bound) for bound in bounds)
        if kind is np.float32 and not {bound.kind for bound in bounds} <= {int, float}:
            raise Unsupported("a range that is wider than the items")
    largest = b.op("fadd", b.op("fabs", low), b.op("fabs", high))
    needed = b.op("fmul", b.op("fmul", largest, _NARROWEST[kind]), b.convert("sitofp", count, low.type))
    c.guard(b.op("flt", needed, b.op("fsub", high, low)), "bins that are very narrow")
    if kind is np.float32:
        c.guard(b.all(b.op("flt", 1e-20, largest), b.op("flt", largest, 1e30)), "an extreme range")
        if ends is NONE:
            return spaced_singles(c, bounds[0], bounds[1], b.add(count, 1))
    edges = evenly_spaced(c, low, high, b.add(count, 1))
    return edges if kind is np.float64 else in_memory(c, converted(c, edges, kind))


def _counts(c: Capture, items: Array, edges: Array, weights: Array | None, *, is_even: bool) -> Array:
    b, length, kind = c.b, items.shape[0], np.float64 if weights else np.int64
    count = b.sub(edges.shape[0], 1)
    wide = edges if is_even and edges.kind is np.float64 else c_copy(c, edges, np.float64)
    rows = blank(c, kind, [b.op("sdiv", b.add(length, _BLOCK - 1), _BLOCK), count], zeroed=True)
    result = blank(c, kind, [count], zeroed=True)
    counter = specialised(_count_block, kind=items.kind, is_even=is_even, is_weighted=bool(weights))
    status = b.call_words(
        count_into_bins.callee,
        *(b.address_of(counter), items.data, items.strides[0]),
        *((weights.data, weights.strides[0]) if weights else (0, 0)),
        *(length, wide.data, count, rows.data, result.data),
    )
    keep_alive(c, items, weights or 0, wide, rows, result)
    c.checked(status, errors.FLOATING_POINT_ERROR)
    return result


@rule(np.histogram, ARRAYS)
def _histogram(
    c: Capture,
    a: ArrayLike,
    bins: Any = None,
    range: Value = NONE,
    density: Value = NONE,
    weights: Any = NONE,
) -> Value | None:
    bins = bins or c.integer(10)
    is_even = bins.python_type in (int, np.int64)
    if facts(a.kind).family not in ("i", "u", "f") or range.python_type not in (tuple, list, type(None)):
        return None
    if weights is not NONE:
        # Between given edges, NumPy takes differences of running sums.
        if not (is_even and isinstance(weights, ARRAYS) and weights.kind is np.float64):
            return None
        guard_same_shape(c, a.shape, weights.shape)
    c.gain(10 * PYTHON_GAIN)
    items = flat(c, a)
    if is_even:
        edges = _even_edges(c, items, as_index(c, bins), range)
    elif isinstance(bins, ARRAYS) and len(bins.shape) == 1 and facts(bins.kind).family == "f":
        edges = in_memory(c, bins)
        c.guard(within(c.b, c.b.node(edges.shape[0]), 2, _BLOCK), "a great many bins, or none")
        require(
            c, step(c, np.less_equal, slab(c, edges, 0, 0, 1), slab(c, edges, 0, 1, 0)), "edges out of order"
        )
    else:
        return None
    result: Any = _counts(c, items, edges, None if weights is NONE else flat(c, weights), is_even=is_even)
    if c.known(density):
        widths = converted(c, step(c, np.diff, edges), np.float64)
        result = step(c, np.divide, step(c, np.divide, result, widths), step(c, np.sum, result))
    return Tuple((result, edges))
