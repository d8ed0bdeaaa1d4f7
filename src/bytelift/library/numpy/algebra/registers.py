"""Products of a few numbers, as code in the region itself."""

import math

from bytelift.capture.context import Capture
from bytelift.capture.values import Value
from bytelift.ir.builder import Builder
from bytelift.library.numpy import unrolling
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.dtypes import Parts, facts
from bytelift.library.numpy.expressions import ArrayLike, fixed_shape, unrolled
from bytelift.library.numpy.pieces import blank
from bytelift.library.numpy.values import NumpyScalar

#: Beyond this a call of a kernel, which works on vectors, is as fast and much less code.
_MOST_MULTIPLICATIONS = 32


def _dot(b: Builder, row: list[Parts], column: list[Parts]) -> Parts:
    total = b.const(0, row[0][0].type)
    for (x,), (y,) in zip(row, column, strict=True):
        total = b.op("fma", x, y, total) if total.type.is_float else b.add(total, b.mul(x, y))
    return (total,)


def multiply_in_registers(c: Capture, x: ArrayLike, y: ArrayLike) -> Value | None:
    """For real vectors and matrices of one type, whose summed axes are known to agree."""
    if max(len(x.shape), len(y.shape)) > 2 or facts(x.kind).count > 1:
        return None
    first, second = (unrolling.usual_lengths(c, each.kind, each.shape) for each in (x, y))
    if not (first and second and first[-1] == second[0]):
        return None
    lengths, depth, width = first[:-1] + second[1:], second[0], math.prod(second[1:])
    if math.prod(first) * width > _MOST_MULTIPLICATIONS or not unrolling.may_bet_on_finite(c):
        return None
    left, right = (unrolled(c, each, each) or unrolled(c, in_memory(c, each), each) for each in (x, y))
    if not (left and right):
        return None
    items = [
        _dot(c.b, left[1][start : start + depth], right[1][column::width])
        for start in range(0, math.prod(first), depth)
        for column in range(width)
    ]
    unrolling.bet_on_finite(c, items)
    if not lengths:
        return NumpyScalar(x.kind, items[0])
    result = blank(c, x.kind, fixed_shape(c, lengths))
    unrolling.store_items(c, result, lengths, items)
    return result
