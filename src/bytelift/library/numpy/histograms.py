"""`np.histogram` with bins of equal width."""

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Tuple, Value
from bytelift.ir.intrinsics import entry_point, load, load_float, op, store, store_float
from bytelift.ir.routines import routine
from bytelift.library.integers import within
from bytelift.library.numbers import as_index
from bytelift.library.numpy import errors
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.pieces import PYTHON_GAIN, blank, c_copy, guard_same_shape
from bytelift.library.numpy.ramps import evenly_spaced, real_bound
from bytelift.library.numpy.reshaping import flat
from bytelift.library.numpy.templates import keep_alive
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.workers import share_work

#: NumPy adds up the weights of this many items at a time, and then those sums.
_BLOCK = 65536
#: The words of a job. Each block has a row of sums, and the address of the weights is null if there are none.
_DATA, _STEP, _WEIGHTS, _WEIGHT_STEP, _COUNT, _EDGES, _BINS, _ROWS, _RESULT = (8 * n for n in range(9))
#: Bins at least this wide, relative to their edges, are found to within one by a product.
_NARROWEST = 2.0**-40


@routine()
def _count_block(job: int, block: int) -> int:
    bins, edges, step, weight_step = (
        load(job + _BINS),
        load(job + _EDGES),
        load(job + _STEP),
        load(job + _WEIGHT_STEP),
    )
    low, high = load_float(edges), load_float(edges + 8 * bins)
    scale, last, row = float(bins) / (high - low), bins - 1, load(job + _ROWS) + 8 * bins * block
    is_weighted = load(job + _WEIGHTS)
    place, weight = load(job + _DATA) + block * _BLOCK * step, is_weighted + block * _BLOCK * weight_step
    for _ in range(min(load(job + _COUNT) - block * _BLOCK, _BLOCK)):
        x = load_float(place)
        if low <= x and x <= high:
            index = min(int((x - low) * scale), last)
            if x < load_float(edges + 8 * index):
                index -= 1
            elif x >= load_float(edges + 8 * index + 8):
                index = min(index + 1, last)
            if is_weighted:
                store_float(row + 8 * index, load_float(row + 8 * index) + load_float(weight))
            else:
                store(row + 8 * index, load(row + 8 * index) + 1)
        place, weight = place + step, weight + weight_step
    return 0


@routine()
def count_into_bins(job: int, words: int) -> int:
    """False if a sum is not finite."""
    blocks, size = (load(job + _COUNT) + _BLOCK - 1) // _BLOCK, 8 * load(job + _BINS)
    share_work(entry_point(_count_block), job, blocks, 2 * load(job + _COUNT))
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


@rule(np.histogram, ARRAYS)
def _histogram(
    c: Capture, a: ArrayLike, bins: Value | None = None, range: Value = NONE, *, weights: Value = NONE
) -> Value | None:
    b, bins = c.b, bins or c.integer(10)
    arrays = [a, weights] if isinstance(weights, ARRAYS) else [a]
    if weights is not NONE and not (isinstance(weights, ARRAYS) and weights.kind is np.float64):
        return None
    if a.kind is not np.float64 and not facts(a.kind).is_integer:
        return None
    if bins.python_type not in (int, np.int64) or range.python_type not in (tuple, list, type(None)):
        return None
    c.gain(10 * PYTHON_GAIN)
    guard_same_shape(c, a.shape, arrays[-1].shape)
    items, count = (
        [flat(c, x if x.kind is np.float64 else c_copy(c, x, np.float64)) for x in arrays],
        as_index(c, bins),
    )
    c.guard(within(b, count, 1, _BLOCK), "a great many bins, or none")
    ends = (
        [c.single(c.apply(end, items[0])) for end in (np.min, np.max)]
        if range is NONE
        else unpack(c, range, 2)
    )
    low, high = (real_bound(c, end) for end in ends)
    largest = b.op("fadd", b.op("fabs", low), b.op("fabs", high))
    needed = b.op("fmul", b.op("fmul", largest, _NARROWEST), b.convert("sitofp", count, low.type))
    c.guard(b.op("flt", needed, b.op("fsub", high, low)), "bins that are very narrow")
    edges, length = evenly_spaced(c, low, high, b.add(count, 1)), items[0].shape[0]
    kind = np.int64 if weights is NONE else np.float64
    rows = blank(c, kind, [b.op("sdiv", b.add(length, _BLOCK - 1), _BLOCK), count], zeroed=True)
    result = blank(c, kind, [count], zeroed=True)
    weighting = (0, 0) if weights is NONE else (items[1].data, items[1].strides[0])
    job = (items[0].data, items[0].strides[0], *weighting, length, edges.data, count, rows.data, result.data)
    status = b.call_words(count_into_bins.callee, *job)
    keep_alive(c, *items, edges, rows, result)
    c.checked(status, errors.FLOATING_POINT_ERROR)
    return Tuple((result, edges))
