"""`range` and its iterator."""

import operator
from typing import Any, ClassVar

from bytelift.capture import loads
from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import MAKER, make_by_call, make_int
from bytelift.capture.region import adopt
from bytelift.capture.rules import recognizes, rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NULL, Iterating, Made, Object, Scalar, Tuple, Value
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import address, c_word, load, store
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.integers import SMALL, within
from bytelift.library.iterators import claim, field
from bytelift.library.numbers import as_index
from bytelift.library.positions import position

_RANGE_ITERATOR = type(iter(range(0)))
#: Bounds and steps stay within this, so that a counter never overflows.
_REACH = 1 << 60


@record
class Range(Value):
    start: Node
    stop: Node
    step: Node
    origin: Node | None = None
    python_type: ClassVar[type] = range

    def recipe(self, b: Builder, made: Made) -> Recipe:
        bounds = (Recipe(make_int.callee, (node,)) for node in (self.start, self.stop, self.step))
        return Recipe(make_by_call.callee, (b.object(range), *bounds))

    def example(self, c: Capture) -> Any:
        return range(self.start.hint or 0, self.stop.hint or 0, self.step.hint or 1)


@routine(**MAKER)
def make_range_iterator(words: int, count: int) -> int:
    start, stop, step = load(words), load(words + 8), load(words + 16)
    fields = layout().range_iterator
    iterator = c_word._PyObject_New(address(_RANGE_ITERATOR))
    if iterator:
        store(iterator + fields.start, start)
        store(iterator + fields.step, step)
        distance = stop - start if step > 0 else start - stop
        store(
            iterator + fields.length,
            max(0, distance if step == 1 else (distance + abs(step) - 1) // abs(step)),
        )
        if fields.index is not None:
            store(iterator + fields.index, 0)
    return iterator


@record
class RangeIterator(Iterating):
    current: Node
    stop: Node
    #: A constant step is part of the form, so that it stays constant in the loop.
    step: Node | int
    #: What `current` always lies between.
    bounds: tuple[int, int]
    python_type: ClassVar[type] = _RANGE_ITERATOR

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_range_iterator.callee, (self.current, self.stop, b.node(self.step)))

    def advance(self, c: Capture) -> Result:
        b, current = c.b, self.current.narrow(*self.bounds)
        step = b.node(self.step)
        going = b.select(b.op("lt", 0, step), b.op("lt", current, self.stop), b.op("lt", self.stop, current))

        def item() -> Value:
            return Tuple(
                (c.integer(current), RangeIterator(b.add(current, step), self.stop, self.step, self.bounds))
            )

        return c.choose(going, item, lambda: NULL, protects=False)

    def likely_length(self, c: Capture) -> int | None:
        start, stop = self.current.constant, self.stop.constant
        if start is None or stop is None or isinstance(self.step, Node):
            return None
        return len(range(start, stop, self.step))


def _iterate(c: Capture, start: Node, stop: Node, step: Node) -> RangeIterator:
    for node in (start, stop, step):
        c.guard(within(c.b, node, -_REACH, _REACH), "a range that is too long")
    low = min(start.low, stop.low + max(step.low, -_REACH) + 1) if step.low < 0 else start.low
    high = max(start.high, stop.high + min(step.high, _REACH) - 1) if step.high > 0 else start.high
    return RangeIterator(start, stop, step.constant or step, (max(low, -2 * _REACH), min(high, 2 * _REACH)))


@rule(range, Value)
def _range(c: Capture, first: Value, stop: Value | None = None, step: Value | None = None, /) -> Value:
    stride = c.b.const(1) if step is None else as_index(c, step)
    c.guard(c.b.op("ne", stride, 0), "a range with a step of zero")
    if stop is None:
        return Range(c.b.const(0), as_index(c, first), stride)
    return Range(as_index(c, first), as_index(c, stop), stride)


@recognizes(range)
def _recognize_range(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    bounds = (NO_EXAMPLE,) * 3 if example is NO_EXAMPLE else (example.start, example.stop, example.step)
    values = [
        loads.unbox(c, c.b.load(OBJECT, node, layout().range_start + 8 * index), int, bound)
        for index, bound in enumerate(bounds)
    ]
    nodes = [value.node for value in values if isinstance(value, Scalar)]
    return Range(nodes[0], nodes[1], _usual_step(c, nodes[2]), node) if len(nodes) == 3 else None


def _usual_step(c: Capture, step: Node) -> Node:
    if step.hint in (1, -1) and c.bet(
        "unit step", c.b.op("eq", step, step.hint), "a range with another step"
    ):
        return c.b.const(step.hint)
    return step


def _as_range(c: Capture, value: Value) -> Range:
    result = (
        value if isinstance(value, Range) else c.single(c.loaded(c.build(value), value.example(c), "range"))
    )
    if not isinstance(result, Range):
        raise Unsupported("a range that is too long")
    return result


def _length(c: Capture, numbers: Range) -> Node:
    b = c.b
    _iterate(c, numbers.start, numbers.stop, numbers.step)
    forward = b.op("lt", 0, numbers.step)
    distance = b.select(forward, b.sub(numbers.stop, numbers.start), b.sub(numbers.start, numbers.stop))
    stride = b.select(forward, numbers.step, b.sub(0, numbers.step))
    return b.op("smax", b.op("sdiv", b.add(distance, b.sub(stride, 1)), stride), 0)


@rule(iter, range)
def _iter(c: Capture, value: Value) -> Value:
    numbers = _as_range(c, value)
    return _iterate(c, numbers.start, numbers.stop, numbers.step)


@rule(reversed, range)
def _reversed(c: Capture, value: Value) -> Value:
    b, numbers = c.b, _as_range(c, value)
    last = b.add(numbers.start, b.mul(b.sub(_length(c, numbers), 1), numbers.step))
    return _iterate(c, last, b.sub(numbers.start, numbers.step), b.sub(0, numbers.step))


rule(len, range)(lambda c, value: c.integer(_length(c, _as_range(c, value))))
rule(bool, range)(lambda c, value: c.boolean(c.b.op("ne", _length(c, _as_range(c, value)), 0)))


@rule(operator.getitem, range, Scalar)
def _get_item(c: Capture, value: Value, key: Value) -> Value:
    numbers = _as_range(c, value)
    index = position(c, as_index(c, key), _length(c, numbers))
    return c.integer(c.b.add(numbers.start, c.b.mul(index, numbers.step)))


@rule(adopt, _RANGE_ITERATOR)
def _adopt(c: Capture, iterator: Object) -> Value | None:
    if not claim(c, iterator):
        return None
    b, fields = c.b, layout().range_iterator
    start, length = field(c, iterator, fields.start), field(c, iterator, fields.length)
    step = _usual_step(c, field(c, iterator, fields.step))
    for node in (start, length, step):
        c.guard(within(b, node, -_REACH, _REACH), "a range that is too long")
    c.guard(b.negate(b.op("smul_overflows", length, step)), "a range that is too long")
    current = start if fields.index is None else b.add(start, b.mul(field(c, iterator, fields.index), step))
    stop = b.add(start, b.mul(length, step))
    for node in (current, stop):
        if abs(node.hint or 0) <= SMALL:
            c.guard(within(b, node, -SMALL, SMALL), "a long range")
            node.narrow(-SMALL, SMALL)
    return _iterate(c, current, stop, step)


@rule(operator.contains, range, int)
def _contains(c: Capture, value: Value, number: Scalar) -> Value | None:
    b, numbers = c.b, _as_range(c, value)
    if numbers.step.constant != 1:
        return None
    return c.boolean(b.all(b.op("le", numbers.start, number.node), b.op("lt", number.node, numbers.stop)))
