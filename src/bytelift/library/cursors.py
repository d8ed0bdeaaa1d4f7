"""Iterators and counters that others can see, so that each step is written back to them."""

import itertools
from collections.abc import Callable

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import stepping
from bytelift.capture.references import guard_quiet_death
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NULL, Iterating, Made, Object, Tuple, Value
from bytelift.capture.variants import narrowed
from bytelift.cpython.layout import field_of, layout
from bytelift.cpython.memory import object_at, read_word
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Callee, Node
from bytelift.ir.records import record
from bytelift.ir.types import I64, OBJECT
from bytelift.library.iterators import SEQUENCE_ITERATORS, step_to
from bytelift.library.positions import LONGEST

_RANGE_ITERATOR = type(iter(range(0)))
_ON_THE_HEAP = (*SEQUENCE_ITERATORS, _RANGE_ITERATOR, itertools.count)
CURSORS = "iterators"
_EXHAUST = Callee("PyIter_Next", I64, CURSORS, (CURSORS,))


@record
class Cursor(Iterating):
    iterator: Object

    def recipe(self, b: Builder, made: Made) -> Node:
        return self.iterator.node

    def advance(self, c: Capture) -> Result:
        item = _next_item(c, self.iterator, NULL)
        return c.then(item, lambda got: got if got is NULL else Tuple((got, self)))


def _next_item(c: Capture, iterator: Object, default: Value | None) -> Result:
    def ended() -> Value:
        if default is None:
            raise Unsupported("an iterator has ended")
        return default

    if iterator.cls is itertools.count:
        return _next_count(c, iterator.node)
    if iterator.cls is _RANGE_ITERATOR:
        return _next_number(c, iterator.node, ended)
    return _next_in_sequence(c, iterator, ended)


def _next_count(c: Capture, counter: Node) -> Value:
    """Unless it counts small ints by one, the field holds the largest int."""
    offset = field_of(itertools.count(77), 77)
    number = c.b.load(I64, counter, offset, CURSORS)
    c.guard(c.b.op("ne", number, I64.high), "a counter whose step is not 1")
    with c.effect():
        c.b.store(counter, offset, c.b.add(number, 1), CURSORS)
    return c.integer(number)


def _next_number(c: Capture, iterator: Node, ended: Callable[[], Value]) -> Result:
    b, fields = c.b, layout().range_iterator
    start, step, length = (
        b.load(I64, iterator, at, CURSORS) for at in (fields.start, fields.step, fields.length)
    )
    index = b.const(0) if fields.index is None else b.load(I64, iterator, fields.index, CURSORS)

    def take() -> Value:
        with c.effect():
            if fields.index is None:
                b.store(iterator, fields.start, b.add(start, step), CURSORS)
                b.store(iterator, fields.length, b.sub(length, 1), CURSORS)
            else:
                b.store(iterator, fields.index, b.add(index, 1), CURSORS)
        return c.integer(b.add(start, b.mul(index, step)))

    return c.choose(b.op("lt", index, length), take, ended)


def _next_in_sequence(c: Capture, iterator: Object, ended: Callable[[], Value]) -> Result:
    b, fields, example = c.b, layout().sequence_iterator, iterator.example(c)
    held = 0 if example is NO_EXAMPLE else read_word(id(example) + fields.it_seq)
    node = b.load(OBJECT, iterator.node, fields.it_seq, CURSORS)
    index = b.load(I64, iterator.node, fields.it_index, CURSORS)

    def record(step: Value) -> Value:
        if not isinstance(step, Tuple):
            result = ended()
            # An iterator lets go of its sequence at the end.
            guard_quiet_death(c, node)
            with c.effect():
                b.call(_EXHAUST, iterator.node)
            return result
        with c.effect():
            b.store(iterator.node, fields.it_index, b.add(index, 1), CURSORS)
        return step.items[0]

    def step(sequence: Value) -> Result:
        if sequence.python_type not in (list, tuple, str, bytes):
            raise Unsupported(f"a shared iterator over {sequence.describe()}")
        c.guard(b.op("ule", index, LONGEST), "an iterator has ended")
        return c.then(step_to(c, sequence, index, NULL), record)

    def going() -> Result:
        sequence = c.loaded(node, object_at(held) if held else NO_EXAMPLE, "sequence")
        return c.then(sequence, lambda value: c.then(narrowed(c, value), step))

    return c.choose(b.op("ne", node, 0), going, ended)


rule((iter, stepping), _ON_THE_HEAP)(
    lambda c, iterator, /: Cursor(iterator) if isinstance(iterator, Object) else None
)


@rule(next, _ON_THE_HEAP)
def _next(c: Capture, iterator: Value, default: Value | None = None, /) -> Result | None:
    if not isinstance(iterator, Object):
        return None
    return _next_item(c, iterator, default)
