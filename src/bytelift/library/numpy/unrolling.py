"""Arrays of a few items, such as points and small matrices, are computed in registers by the region itself.

That bets on their lengths, and on finite results, which no flag but that of an underflow leaves.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial, reduce
from itertools import product
from typing import TYPE_CHECKING, Any

from bytelift.capture.context import Capture
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.types import VOID
from bytelift.library.numpy import abi, errors
from bytelift.library.numpy.dtypes import Parts, facts, load_element, store_element
from bytelift.library.numpy.values import Array, Extent, NumpyScalar, usual_length

if TYPE_CHECKING:
    from bytelift.library.numpy.expressions import Expression

#: The most numbers in an array, the longest axis that is taken to be the same in every call, and the most
#: operations on numbers that a statement becomes.
_MOST_NUMBERS, _LONGEST_AXIS, _MOST_OPERATIONS = 16, 6, 200
_FEW, _FINITE = "few items", "finite items"
Lengths = tuple[int, ...]


def usual_lengths(c: Capture, kind: type, shape: tuple[Extent, ...]) -> Lengths | None:
    """The lengths in this call, if that makes a small array."""
    lengths = tuple(usual_length(c, length) or 0 for length in shape)
    is_fixed = (c.b.node(length).op == "const" for length in shape)
    if any(length > _LONGEST_AXIS and not fixed for length, fixed in zip(lengths, is_fixed, strict=True)):
        return None
    is_few = min(lengths, default=1) > 0 and math.prod(lengths) * facts(kind).count <= _MOST_NUMBERS
    return lengths if is_few else None


def bet_on_lengths(c: Capture, shape: tuple[Extent, ...], lengths: Lengths) -> bool:
    tests = (c.b.op("eq", *pair) for pair in zip(shape, lengths, strict=True))
    return c.bet(_FEW, c.b.all(*tests), "an array of another shape")


def may_bet_on_finite(c: Capture) -> bool:
    return c.may_bet(_FINITE) and c.bet(
        _FINITE, errors.ignores(c, abi.UNDERFLOW), errors.FLOATING_POINT_ERROR
    )


def bet_on_finite(c: Capture, items: Iterable[Parts]) -> None:
    """A sum is finite only if all its terms are."""
    numbers = [part for parts in items for part in parts if part.type.is_float]
    for type_ in dict.fromkeys(number.type for number in numbers):
        total = reduce(partial(c.b.op, "fadd"), (number for number in numbers if number.type is type_))
        c.guard(c.b.op("finite", total), "a value that is not finite", _FINITE)


def lengths_to_unroll(c: Capture, value: Array | Expression, members: list[Expression]) -> Lengths | None:
    """Bets on them, if the operations that are still to be computed for the value can be written out."""
    lengths = usual_lengths(c, value.kind, value.shape)
    if lengths is None or not all(each.is_elementwise and each.operation.is_plain for each in members):
        return None
    if math.prod(lengths) * sum(facts(each.kind).count ** 2 for each in members) > _MOST_OPERATIONS:
        return None
    if any(each.operation.traits for each in members) and not may_bet_on_finite(c):
        return None
    return lengths if bet_on_lengths(c, value.shape, lengths) else None


def _offsets(c: Capture, array: Array, lengths: Lengths) -> list[Node]:
    b = c.b
    steps = [
        [b.mul(stride, index) for index in range(n)] for n, stride in zip(lengths, array.strides, strict=True)
    ]
    return [reduce(b.add, each, b.const(0)) for each in product(*steps)]


def has_been_evaluated(c: Capture, expression: Expression) -> bool:
    """If so, it raises no warning."""
    return c.b.recall((items_of, expression)) is not None


def items_of(c: Capture, root: Any, lengths: Lengths, watched: list[Expression]) -> list[Parts]:
    """In the order of C. `watched` are the operations in whose results any error would show."""
    b = c.b
    found: dict[Expression, list[Parts]] = {}

    def evaluate(value: Any) -> list[Parts]:
        value = c.path.computed.get(value, value)
        if isinstance(value, NumpyScalar):
            return [value.parts] * math.prod(lengths)
        if isinstance(value, Array):
            offsets = _offsets(c, value, lengths)
            return [load_element(b, value.kind, value.data, at, ARRAY_DATA, value.owner) for at in offsets]
        if known := b.recall((items_of, value)):
            return list(known.attr)
        if value not in found:
            columns = zip(*map(evaluate, value.inputs), strict=True)
            found[value] = [value.operation.how(b, *column) for column in columns]
        return found[value]

    items = evaluate(root)
    bet_on_finite(c, (item for each in watched for item in found.get(each, ())))
    for value in found if b.block.nodes else ():
        b.remember((items_of, value), b.block.nodes[-1], Node("param", VOID, (), found[value]))
    return items


def store_items(c: Capture, target: Array, lengths: Lengths, items: list[Parts]) -> None:
    for offset, item in zip(_offsets(c, target, lengths), items, strict=True):
        store_element(c.b, target.kind, target.data, offset, item, ARRAY_DATA, target.owner)
