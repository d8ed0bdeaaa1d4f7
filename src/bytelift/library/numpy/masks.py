"""Boolean masks: the items that they select, and where those are."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Tuple, Value
from bytelift.ir.builder import Operand
from bytelift.ir.nodes import EVERYTHING, Node
from bytelift.ir.types import I64
from bytelift.library.numpy import moves
from bytelift.library.numpy.attributes import permuted
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.pieces import C_GAIN, PYTHON_GAIN, blank, c_copy, c_order, guard_same_shape, layer
from bytelift.library.numpy.reshaping import flat, spacing
from bytelift.library.numpy.templates import MOST_PIECES, call_in_pieces, call_template
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array, Extent


def flat_mask(c: Capture, mask: ArrayLike) -> Array:
    if not mask.shape:
        raise Unsupported("a mask of no dimensions")
    truths = mask if mask.kind is np.bool_ else converted(c, mask, np.bool_, c_order(mask.shape))
    return flat(c, truths, adjacent=True)


class Counted(NamedTuple):
    mask: Array
    #: The address of the number of true items in each piece, and their sum.
    counts: Node
    total: Node


def counted(c: Capture, source: ArrayLike) -> Counted:
    b, mask = c.b, flat_mask(c, source)
    counts, length = b.append("scratch", I64, (), 8 * MOST_PIECES), b.node(mask.shape[0])
    for piece in range(MOST_PIECES):
        b.store(counts, 8 * piece, b.const(0), EVERYTHING)
    call_in_pieces(c, moves.count_true, length, b.op("ashr", length, 6), mask, counts)
    total = reduce(b.add, (b.load(I64, counts, 8 * piece, EVERYTHING) for piece in range(MOST_PIECES)))
    return Counted(mask, counts, total.narrow(0, length.high))


def step_under(c: Capture, array: Array, mask: ArrayLike) -> Extent:
    """The distance between the items of an array that has the mask's shape."""
    guard_same_shape(c, array.shape, mask.shape)
    even, step = spacing(c, array)
    c.guard(even, "a mask over an array whose items are not evenly spaced")
    return step


def move_selected(
    c: Capture, action: str, data: Array | Operand, step: Extent, truths: Counted, values: Array
) -> None:
    length, size = truths.mask.shape[0], facts(values.kind).size
    cost = c.b.add(truths.total, c.b.op("ashr", length, 5))
    arguments = (truths.mask, truths.counts, data, step, values, values.strides[0])
    call_in_pieces(c, moves.move_by_mask, length, cost, *arguments, size=size, action=action)


def selected(c: Capture, source: ArrayLike, mask: ArrayLike) -> Array:
    array = in_memory(c, source)
    step, truths = step_under(c, array, mask), counted(c, mask)
    result = blank(c, array.kind, [truths.total])
    move_selected(c, "read", array, step, truths, result)
    return result


def positions(c: Capture, mask: ArrayLike) -> Array:
    """A row for each true item, with its index on each axis."""
    c.gain(C_GAIN)
    truths, ndim = counted(c, mask), len(mask.shape)
    table = blank(c, np.int64, [truths.total, ndim])
    move_selected(c, "locate", 0, 1, truths, layer(c, table, 1, 0))
    for axis in reversed(range(1, ndim)):
        column = layer(c, table, 1, axis)
        call_template(c, moves.split_positions, table, column, 8 * ndim, truths.total, mask.shape[axis])
    return table


@rule((np.nonzero, np.ndarray.nonzero, np.where), ARRAYS)
def nonzero(c: Capture, a: ArrayLike, /) -> Tuple:
    table = positions(c, a)
    return Tuple(tuple(layer(c, table, 1, axis) for axis in range(len(a.shape))))


@rule(np.flatnonzero, ARRAYS)
def _flat_nonzero(c: Capture, a: ArrayLike) -> Value:
    return nonzero(c, flat_mask(c, a)).items[0]


@rule(np.argwhere, ARRAYS)
def _arg_where(c: Capture, a: ArrayLike) -> Value:
    c.gain(PYTHON_GAIN)
    return permuted(c_copy(c, permuted(positions(c, a), [1, 0])), [1, 0])
