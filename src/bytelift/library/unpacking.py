"""Iterators that give a few items, as in `x, y = map(float, fields)`, are asked for each in turn."""

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpacked
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Iterating, Scalar, Tuple, Value
from bytelift.ir.exits import Bet
from bytelift.library.instances import holding

_MOST_ITEMS = 8
_ANOTHER_NUMBER = "unpacking another number of values"


def _items(c: Capture, iterator: Value, count: int, bet: Bet | None, *so_far: Value) -> Result:
    assert isinstance(iterator, Iterating)

    def onward(step: Value, *items: Value) -> Result:
        if isinstance(step, Tuple) and len(items) < count:
            item, rest = step.items
            return _items(c, rest, count, bet, *items, c.shareable(item))
        if not isinstance(step, Tuple) and len(items) == count:
            return Tuple(items)
        if bet is None:
            raise Unsupported(_ANOTHER_NUMBER)
        with c.learning(bet, c.b.const(0)):
            c.exit(c.path.rollback, "check", _ANOTHER_NUMBER)
        return []

    return holding(c, so_far, lambda: iterator.advance(c), onward)


@rule(unpacked, Iterating)
def _unpack(c: Capture, iterator: Iterating, count: Scalar | None = None) -> Result | None:
    length = count.node.constant if count else iterator.likely_length(c)
    if length is None or length > _MOST_ITEMS or not (count or c.may_bet("length")):
        return None
    return _items(c, iterator, length, None if count else Bet("length", c.site))


def short_tuple(c: Capture, iterator: Iterating) -> Value | None:
    """The items of one that runs over short tuples, such as coordinates, unless it has side effects."""
    mark, before, exits = c.b.mark(), c.here().copy(), len(c.exits)
    try:
        result = _unpack(c, iterator)
        return None if result is None else c.single(result)
    except Unsupported:
        c.b.undo(mark)
        c.enter(before)
        del c.exits[exits:]
        return None
