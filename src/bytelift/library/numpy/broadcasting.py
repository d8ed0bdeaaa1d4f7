"""The shape and the memory order of an elementwise result."""

from collections.abc import Sequence
from itertools import pairwise

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Value
from bytelift.library.numpy.expressions import ArrayLike, Expression
from bytelift.library.numpy.values import Array, Extent, Order

_MISMATCH = "shapes that do not match"
Shape = tuple[Extent, ...]


def in_memory(c: Capture, value: Value) -> Array:
    array = c.concrete(value)
    if not isinstance(array, Array):
        raise Unsupported(f"{value.describe()} in place of an array")
    return array


def _hint(length: Extent) -> int | None:
    return length if isinstance(length, int) else length.hint


def _fit(c: Capture, length: Extent, wanted: Extent) -> bool | None:
    """Guard that an axis fits a length, and say whether it is repeated to do so; None if that varies."""
    b = c.b
    if length == wanted:
        return False
    if length == 1:
        return True
    if _hint(length) == 1 and _hint(wanted) != 1 and c.bet("broadcast", b.op("eq", length, 1), _MISMATCH):
        return True
    if c.may_bet("broadcast"):
        c.guard(b.op("eq", length, wanted), _MISMATCH, "broadcast")
        return False
    c.guard(b.any(b.op("eq", length, wanted), b.op("eq", length, 1)), _MISMATCH)
    return None


def common_shape(c: Capture, shapes: Sequence[Shape]) -> Shape:
    """The shape that the operands broadcast to, if they can. `broadcast` checks that."""
    result: list[Extent] = []
    for axis in range(-max(map(len, shapes)), 0):
        lengths = list(
            dict.fromkeys(shape[axis] for shape in shapes if -axis <= len(shape) and shape[axis] != 1)
        )
        chosen = next((length for length in lengths if _hint(length) != 1), lengths[0] if lengths else 1)
        for length in () if c.may_bet("broadcast") else lengths:
            chosen = c.b.select(c.b.op("eq", chosen, 1), length, chosen)
        result.append(chosen)
    return tuple(result)


def broadcast(c: Capture, operand: ArrayLike, shape: Shape) -> ArrayLike:
    """The operand with this shape. Its order leaves out the axes that are repeated."""
    added = len(shape) - len(operand.shape)
    if added < 0:
        raise Unsupported(_MISMATCH)
    repeats = [_fit(c, length, wanted) for length, wanted in zip(operand.shape, shape[added:], strict=True)]
    if not added and all(repeat is False for repeat in repeats):
        return operand
    array = in_memory(c, operand)
    strides: list[Extent] = [0] * added
    for repeat, length, stride in zip(repeats, array.shape, array.strides, strict=True):
        strides.append(
            c.b.select(c.b.op("eq", length, 1), 0, stride) if repeat is None else 0 if repeat else stride
        )
    order = array.order and tuple(axis + added for axis in array.order if not repeats[axis])
    if None in repeats and order and not _is_ascending(order):
        order = None
    return array.view(shape=shape, strides=tuple(strides), order=order)


def _is_ascending(order: tuple[int, ...]) -> bool:
    return all(first < second for first, second in pairwise(order))


def result_order(shape: Shape, operands: Sequence[ArrayLike]) -> Order:
    """NumPy follows its operands where they agree. None where that cannot be told from their forms."""
    axes = tuple(axis for axis, length in enumerate(shape) if length != 1)
    orders = [operand.order for operand in operands]
    if len(axes) < 2:
        return axes
    known = [tuple(axis for axis in order if axis in axes) for order in orders if order is not None]
    if len(known) < len(orders):
        return None
    if all(map(_is_ascending, known)):
        return axes
    fullest = max(known, key=len)
    if len(fullest) == len(axes) and all(order == tuple(a for a in fullest if a in order) for order in known):
        return fullest
    # Of two orders C wins, unless the result reuses an operand that is a large temporary.
    may_be_reused = any(
        isinstance(operand, Expression) or (operand.whole and operand.owner.op in ("call", "call_words"))
        for operand in operands
        if operand.order and not _is_ascending(operand.order)
    )
    return axes if len(axes) == 2 and not may_be_reused else None
