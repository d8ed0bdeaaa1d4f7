"""Indexes and slices of anything that has a length."""

from typing import Any, NamedTuple

from bytelift.capture import loads
from bytelift.capture.context import Capture
from bytelift.capture.rules import recognizes, rule
from bytelift.capture.values import NO_EXAMPLE, NONE, Slice, Value
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import Node
from bytelift.ir.types import OBJECT
from bytelift.library.integers import within
from bytelift.library.numbers import as_index

#: No length reaches this, which leaves room for arithmetic on lengths without overflow checks.
LONGEST = 1 << 56
_OUT_OF_RANGE = "an index that is out of range"


def position(c: Capture, index: Node, length: Node) -> Node:
    """A checked index, counted from the start."""
    b = c.b
    # The neighbour of a place that no loop counts up to, as in a periodic lattice.
    wraps = index.hint is None and index.low == -1
    if index.high < 0:
        index = b.add(index, length)
    elif index.low < 0 and (
        wraps or not c.bet("index from the start", b.op("ult", index, length), _OUT_OF_RANGE)
    ):
        index = b.select(b.op("lt", index, 0), b.add(index, length), index)
    c.guard(b.op("ult", index, length), _OUT_OF_RANGE)
    return index


class Span(NamedTuple):
    start: Node
    length: Node
    step: Node


def span(c: Capture, key: Slice, length: Node) -> Span:
    """The items that a slice selects."""
    b = c.b
    step = b.const(1) if key.step is NONE else as_index(c, key.step)
    start, stop = (None if bound is NONE else as_index(c, bound) for bound in (key.start, key.stop))
    forward = (step.hint or 1) > 0
    bounds = (1, LONGEST) if forward else (-LONGEST, -1)
    c.guard(
        within(b, step, *bounds),
        "a step that is zero or has changed sign",
        "step" if step.op != "const" else None,
    )
    if forward:
        first, distance = _forward(c, start or b.const(0), stop or length, length)
    else:
        last = b.sub(length, 1)
        first = last if start is None else _clamped(c, start, length, -1, last)
        distance = b.op("smax", b.sub(first, -1 if stop is None else _clamped(c, stop, length, -1, last)), 0)
    stride = step if forward else b.sub(0, step)
    count = distance if stride.constant == 1 else b.op("sdiv", b.add(distance, b.sub(stride, 1)), stride)
    return Span(first, count, step)


def _forward(c: Capture, start: Node, stop: Node, length: Node) -> tuple[Node, Node]:
    """Most slices lie inside their sequence. Betting on that keeps lengths simple enough to compare equal."""
    b = c.b
    first, end = (_from_start(c, bound, length) for bound in (start, stop))
    distance = b.sub(end, first)
    tests = [
        b.op("ule", node, length)
        for node in dict.fromkeys((first, end, distance))
        if node.constant != 0 and node is not length
    ]
    if all(test.hint != 0 for test in tests) and c.may_bet("slice inside"):
        for test in tests:
            c.guard(test, "a slice that reaches past an end", "slice inside")
        return first, distance
    first = _clamped(c, start, length, 0, length)
    return first, b.op("smax", b.sub(_clamped(c, stop, length, 0, length), first), 0)


def _from_start(c: Capture, bound: Node, length: Node) -> Node:
    """One that counts from the start now is taken to do so always."""
    b = c.b
    if bound.low >= 0 or (bound.hint is not None and bound.hint >= 0):
        return bound
    return b.select(b.op("lt", bound, 0), b.add(bound, length), bound)


def _clamped(c: Capture, bound: Node, length: Node, lowest: int, highest: Node) -> Node:
    b = c.b
    from_end = b.op("smax", b.add(bound, length), lowest)
    return b.select(b.op("lt", bound, 0), from_end, b.op("smin", bound, highest))


@rule(slice, Value)
def _slice(c: Capture, first: Value, stop: Value | None = None, step: Value = NONE, /) -> Value:
    return Slice(NONE, first, NONE) if stop is None else Slice(first, stop, step)


@recognizes(slice)
def _recognize_slice(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    if example is NO_EXAMPLE:
        return None
    start, stop, step = (
        loads.unbox(c, c.b.load(OBJECT, node, layout().slice_start + 8 * index), type(bound), bound)
        for index, bound in enumerate((example.start, example.stop, example.step))
    )
    return Slice(start, stop, step, node)
