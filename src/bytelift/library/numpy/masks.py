"""Boolean masks: the items that they select, and where those are.

`a[mask]` counts the mask at once, since the count is its shape, but copies nothing. A reduction, or a store
under the same mask, reads the selected items strip by strip. Any other use makes the array first.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Tuple, Value
from bytelift.ir.builder import Operand
from bytelift.ir.nodes import Node
from bytelift.library.numpy import errors, jobs, moves, walks
from bytelift.library.numpy.attributes import permuted, size_of
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, Expression, Operation, converted
from bytelift.library.numpy.indexing import is_same_view
from bytelift.library.numpy.pieces import (
    C_GAIN,
    PYTHON_GAIN,
    blank,
    c_copy,
    c_order,
    guard_same_shape,
    is_c_ordered,
    layer,
    on_stack,
)
from bytelift.library.numpy.producers import Producer, by_kernel, job_for, operands_of, reported
from bytelift.library.numpy.reshaping import is_contiguous, spacing
from bytelift.library.numpy.steps import become, borrows_loops, discharge, members_of, taken_over
from bytelift.library.numpy.templates import call_in_pieces, call_template, keep_alive, specialised
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array, NumpyScalar, spans_apart

#: A mask of no more operations than this is computed apart from what else is pending, and so perhaps twice.
_CHEAP = 8
#: Sixteenths of a nanosecond to move an item.
_MOVE_COST = 12
_MOST_ON_STACK = 256


class Mask(NamedTuple):
    source: ArrayLike
    #: The table that a walk needs. Unless there are `bools`, the mask's bits follow it.
    table: Array
    bools: Array | None
    #: The address of the bools or the bits, the number of items, and the number that are true.
    address: Node
    length: Node
    total: Node

    @property
    def arrays(self) -> list[Array]:
        return [self.table, self.bools] if self.bools else [self.table]

    def nanoseconds(self, c: Capture) -> Node:
        """For a walk over all of it."""
        return c.b.add(self.total, c.b.op("ashr", self.length, 5))


@dataclass(eq=False)
class Selected(Expression):
    array: Array
    mask: Mask
    is_elementwise: ClassVar[bool] = False

    def compute(self, c: Capture) -> None:
        result = blank(c, self.kind, self.shape)
        move_selected(c, "read", self.array, self.mask, result)
        become(c, self, result)


_SELECTION = Operation(lambda b: (), np.compress)


def _form(c: Capture, value: Value) -> Hashable:
    """Equal for values that are computed in the same way from the same memory."""
    value = c.path.computed.get(value, value)
    if isinstance(value, Array):
        return value.kind, value.data, value.shape, value.strides
    if isinstance(value, NumpyScalar):
        return value.kind, value.parts
    if isinstance(value, Expression) and value.is_elementwise:
        return value.kind, value.shape, value.operation.how, *(_form(c, each) for each in value.inputs)
    return value


def counted(c: Capture, source: ArrayLike) -> Mask:
    if not source.shape:
        raise Unsupported("a mask of no dimensions")
    # Nothing has been written since a selection that is still pending.
    earlier = (each.mask for each in c.path.pending if isinstance(each, Selected))
    mask = next((each for each in earlier if _form(c, each.source) == _form(c, source)), None)
    mask = mask or _count(c, source if source.kind is np.bool_ else converted(c, source, np.bool_))
    discharge(c, source, mask.table)
    return mask


def _count(c: Capture, source: ArrayLike) -> Mask:
    b, length = c.b, size_of(c, source)
    if source in c.path.computed or not is_c_ordered(source):
        source = in_memory(c, source)
    elif borrows_loops(c, source) or len(members_of(c, source)) > _CHEAP:
        source = taken_over(c, source)
    bools = None
    if isinstance(source, Array) and c.bet(
        "adjacent", is_contiguous(c, source), "a mask that lies differently"
    ):
        bools = source
    producer = (
        Producer([0, 0], 0, 1, [source]) if source is bools else by_kernel(c, source, c_order(source.shape))
    )
    blocks = b.add(b.op("sdiv", length, walks.BLOCK), 1)
    words = blocks if bools else b.add(blocks, b.add(b.op("sdiv", length, walks.WORD), 1))
    if words.hint is not None and c.bet("short mask", b.op("le", words, _MOST_ON_STACK), "a longer mask"):
        table = on_stack(c, np.int64, (words,), 8 * _MOST_ON_STACK)
    else:
        table = blank(c, np.int64, [words])
    address = bools.data if bools else b.add(table.data, b.mul(blocks, 8))
    nanoseconds = b.op("ashr", b.mul(length, producer.cost), 6 if bools else 4)
    total = b.call_words(
        walks.count_truths.callee,
        *(address, length, table.data, 0 if producer.traits & jobs.NEEDS_GIL else nanoseconds),
        *(reported(c, producer.traits), 0, *producer.words),
    )
    keep_alive(c, table, *producer.arrays)
    c.guard(b.op("le", 0, total), errors.FLOATING_POINT_ERROR)
    discharge(c, source, table)
    # The bounds of the call itself must allow for its failure.
    return Mask(source, table, bools, address, length, b.op("smin", b.op("smax", total, 0), length))


def _walk(c: Capture, action: str, array: Array | None, mask: Mask, slot: int = 0) -> list[Operand]:
    """Without an array, it goes over the positions."""
    axes: list[Operand] = [mask.length, 1]
    if array:
        even, axes[1] = spacing(c, array)
        if not c.bet("evenly spaced", even, "an array whose items lie differently"):
            pairs = ((array.shape[axis], array.strides[axis]) for axis in reversed(c_order(array.shape)))
            axes = [word for pair in pairs for word in pair]
    size = facts(array.kind).size if array else 8
    mover = c.b.address_of(specialised(walks.mover, size=size, action=action, is_packed=not mask.bools))
    own = 8 * (walks.WALK_HEADER + len(axes)), mover, size, slot, array.data if array else 0
    return [mask.address, mask.length, mask.table.data, *own, *axes]


def move_selected(c: Capture, action: str, array: Array | None, mask: Mask, values: Array) -> None:
    walk = _walk(c, action, array, mask)
    call_in_pieces(c, walks.move_piece, mask.total, mask.nanoseconds(c), values, values.strides[0], *walk)
    keep_alive(c, array or 0, *mask.arrays)


def selected(c: Capture, source: ArrayLike, key: ArrayLike) -> Value:
    array = in_memory(c, source)
    guard_same_shape(c, array.shape, key.shape)
    mask = counted(c, key)
    return c.defer(Selected(array.kind, (mask.total,), (0,), _SELECTION, (), c.site, array, mask))


# Kernels that work on selected items


def selections_in(c: Capture, source: ArrayLike) -> list[Selected]:
    """Those that the expression can read as it goes."""
    found = [each for each in members_of(c, source) if isinstance(each, Selected)]
    while sum(facts(each.kind).size for each in found) > walks.MOST_READ:
        found.pop()
    return found if len(source.shape) == 1 else []


def _streaming(c: Capture, source: ArrayLike, selections: list[Selected], traits: int) -> Producer | None:
    """The kernel takes each selection for an array, whose address is filled in for each strip."""
    b = c.b
    stand_ins: dict[Value, Array] = {each: on_stack(c, each.kind, each.shape, 8) for each in selections}
    job = job_for(c, source, (0,), (0,), stand_ins=stand_ins)
    words = job.words(traits)
    if len(words) > walks.MOST_JOB_WORDS:
        return None
    if any(call and call.filename != c.site.filename for call in job.calls):
        job.traits |= jobs.FRAGILE
    steps: list[Operand] = []
    for each in selections:
        steps += _walk(c, "read", each.array, each.mask, 8 * words.index(stand_ins[each].data))
    context = [8 * len(steps), 8 * len(words), *steps, *words]
    arrays = [array for array in operands_of(job) if array not in stand_ins.values()]
    arrays += [array for each in selections for array in (each.array, *each.mask.arrays)]
    cost = b.add(job.cost, b.mul(_cost(c, selections[0].mask), len(selections)))
    return Producer([b.address_of(walks.produce_selected.callee), 0, *context], job.traits, cost, arrays)


def _cost(c: Capture, mask: Mask) -> Node:
    """Of each selected item, with its share of the search."""
    b = c.b
    return b.add(b.op("sdiv", b.op("ashr", mask.length, 1), b.op("smax", mask.total, 1)), _MOVE_COST)


def producer_of(c: Capture, source: ArrayLike, order: tuple[int, ...]) -> Producer:
    if isinstance(source, Selected):
        walk = _walk(c, "read", source.array, source.mask)
        words = [walk[walks.MOVER // 8], 0, *walk]
        return Producer(words, 0, _cost(c, source.mask), [source.array, *source.mask.arrays])
    selections = selections_in(c, source)
    return (_streaming(c, source, selections, jobs.FRESH) if selections else None) or by_kernel(
        c, source, order
    )


def store_streamed(c: Capture, target: Array, mask: Mask, source: ArrayLike) -> bool:
    """`target[mask] = source`, where that is computed from selections. False if it needs a temporary."""
    b = c.b
    if not selections_in(c, source) or source.shape != (mask.total,) or not c.may_bet("streamed"):
        return False
    source = taken_over(c, converted(c, source, target.kind))
    selections = selections_in(c, source)
    # As far as the job is concerned, the target is neither new nor written in place.
    producer = _streaming(c, source, selections, jobs.FRAGILE) if selections else None
    if producer is None or producer.traits & (jobs.FRAGILE | jobs.NEEDS_GIL):
        return False
    # An item may be read from where it will be written, and from nowhere else in the target.
    own = [x.array for x in selections if x.mask is mask and is_same_view(x.array, target)]
    others = [*producer.arrays, *mask.arrays]
    for array in own:
        others.remove(array)
    is_safe = b.all(*(spans_apart(c.b, target, array) for array in others))
    flags = reported(c, producer.traits)
    if producer.traits & jobs.FLAGGING:
        is_safe = b.all(is_safe, b.op("eq", b.op("and", errors.policy_for_stores(c), errors.MAY_RAISE), 0))
    if not c.bet("streamed", is_safe, "an operand that overlaps the target, or a warning that may raise"):
        return False
    nanoseconds = b.add(mask.nanoseconds(c), b.op("ashr", b.mul(mask.total, producer.cost), 4))
    walk = _walk(c, "write", target, mask)
    with c.effect():
        status = b.call_words(
            walks.store_selected.callee, mask.total, nanoseconds, flags, 0, *walk, *producer.words[2:]
        )
        keep_alive(c, target, *mask.arrays, *producer.arrays)
        c.guard(b.op("eq", status, 0), errors.FLOATING_POINT_ERROR)
    return True


# Positions


def _located(c: Capture, source: ArrayLike, columns: int) -> Array:
    """A row for each true item, which starts with its position in C order."""
    saved = c.path.saved
    mask = counted(c, source)
    table = blank(c, np.int64, [mask.total, columns])
    # NumPy is as quick for a few items, whatever these steps have claimed.
    c.path.saved = saved + min(mask.length.hint or C_GAIN, C_GAIN)
    move_selected(c, "locate", None, mask, layer(c, table, 1, 0))
    return table


def positions(c: Capture, mask: ArrayLike) -> Array:
    """A row for each true item, with its index on each axis."""
    ndim = len(mask.shape)
    table = _located(c, mask, ndim)
    for axis in reversed(range(1, ndim)):
        column = layer(c, table, 1, axis)
        call_template(c, moves.split_positions, table, column, 8 * ndim, table.shape[0], mask.shape[axis])
    return table


@rule((np.nonzero, np.ndarray.nonzero, np.where), ARRAYS)
def nonzero(c: Capture, a: ArrayLike, /) -> Tuple:
    table = positions(c, a)
    return Tuple(tuple(layer(c, table, 1, axis) for axis in range(len(a.shape))))


rule(np.flatnonzero, ARRAYS)(lambda c, a: layer(c, _located(c, a, 1), 1, 0))


@rule(np.argwhere, ARRAYS)
def _arg_where(c: Capture, a: ArrayLike) -> Value:
    c.gain(PYTHON_GAIN)
    return permuted(c_copy(c, permuted(positions(c, a), [1, 0])), [1, 0])
