"""Boolean masks: the items that they select, and where those are."""

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Tuple, Value
from bytelift.ir.builder import Operand
from bytelift.ir.nodes import Node
from bytelift.library.numpy import moves
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.pieces import C_GAIN, blank, c_order, guard_same_shape, layer
from bytelift.library.numpy.reshaping import flat, spacing
from bytelift.library.numpy.templates import call_template
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array, Extent


def flat_mask(c: Capture, mask: ArrayLike) -> Array:
    if not mask.shape:
        raise Unsupported("a mask of no dimensions")
    truths = mask if mask.kind is np.bool_ else converted(c, mask, np.bool_, c_order(mask.shape))
    return flat(c, truths, adjacent=True)


def count_true(c: Capture, mask: Array) -> Node:
    count = call_template(c, moves.count_true, mask, mask.shape[0])
    return count.narrow(0, c.b.node(mask.shape[0]).high)


def step_under(c: Capture, array: Array, mask: ArrayLike) -> Extent:
    """The distance between the items of an array that has the mask's shape."""
    guard_same_shape(c, array.shape, mask.shape)
    even, step = spacing(c, array)
    c.guard(even, "a mask over an array whose items are not evenly spaced")
    return step


def move_selected(
    c: Capture, action: str, data: Array | Operand, step: Extent, mask: Array, values: Array
) -> None:
    size = facts(values.kind).size
    call_template(
        c,
        moves.move_by_mask,
        data,
        step,
        mask,
        mask.shape[0],
        values,
        values.strides[0],
        size=size,
        action=action,
    )


def selected(c: Capture, source: ArrayLike, mask: ArrayLike) -> Array:
    array = in_memory(c, source)
    step, truths = step_under(c, array, mask), flat_mask(c, mask)
    result = blank(c, array.kind, [count_true(c, truths)])
    move_selected(c, "read", array, step, truths, result)
    return result


def positions(c: Capture, mask: ArrayLike) -> Array:
    """A row for each true item, with its index on each axis."""
    c.gain(C_GAIN)
    truths, ndim = flat_mask(c, mask), len(mask.shape)
    count = count_true(c, truths)
    table = blank(c, np.int64, [count, ndim])
    move_selected(c, "locate", 0, 1, truths, layer(c, table, 1, 0))
    for axis in reversed(range(1, ndim)):
        call_template(
            c, moves.split_positions, table, layer(c, table, 1, axis), 8 * ndim, count, mask.shape[axis]
        )
    return table


@rule((np.nonzero, np.ndarray.nonzero, np.where), ARRAYS)
def nonzero(c: Capture, a: ArrayLike, /) -> Tuple:
    table = positions(c, a)
    return Tuple(tuple(layer(c, table, 1, axis) for axis in range(len(a.shape))))


@rule(np.flatnonzero, ARRAYS)
def _flat_nonzero(c: Capture, a: ArrayLike) -> Value:
    return nonzero(c, flat_mask(c, a)).items[0]
