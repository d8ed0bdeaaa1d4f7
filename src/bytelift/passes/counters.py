"""Recognises a loop's counter, and turns a range check on it into checks of its first and last values."""

from collections.abc import Callable
from typing import NamedTuple

from bytelift.graph import Loop
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Block, Node
from bytelift.ir.rewrites import split_offset
from bytelift.ir.types import I64

Invariant = Callable[[Node], bool]
#: Within this distance of zero, no span of a counter wraps.
_REACH = 1 << 62


class Counter(NamedTuple):
    """The header goes on into the loop while `param` has not reached `stop`."""

    param: Node
    start: Node
    stop: Node
    step: int


def find_counter(loop: Loop[Block], entering: Node, invariant: Invariant) -> Counter | None:
    header = loop.header
    end = header.nodes[-1]
    if end.op != "branch" or end.args[0].op not in ("lt", "ult") or header.successors[1] in loop.blocks:
        return None
    for position, param in enumerate(header.params):
        advances = {split_offset(latch.nodes[-1].args[position]) for latch in loop.latches}
        (base, step), *others = advances
        if base is param and step and not others and max(-param.low, param.high) <= _REACH:
            counted, stop = end.args[0].args[:: 1 if step > 0 else -1]
            is_signed = end.args[0].op == "lt" or min(param.low, stop.low) >= 0
            if counted is param and invariant(stop) and is_signed:
                return Counter(param, entering.args[position], stop, step)
    return None


def counter_steps(loop: Loop[Block]) -> list[int] | None:
    """How much each of the header's parameters grows in an iteration, if they are all counters."""
    steps = []
    for position, param in enumerate(loop.header.params):
        (base, step), *others = {split_offset(latch.nodes[-1].args[position]) for latch in loop.latches}
        if base is not param or others or param.type is not I64:
            return None
        steps.append(step)
    return steps


def _at(b: Builder, node: Node, counter: Counter, value: Node, invariant: Invariant) -> Node | None:
    """The node when the counter has a value, if it is a linear function of the counter."""
    if node is counter.param:
        return value
    # A product has bounds only if it cannot wrap.
    is_scaled = node.op == "mul" and max(-node.low, node.high) <= _REACH // 2
    if not (is_scaled or node.op in ("add", "sub")) or sum(map(invariant, node.args)) != 1:
        return None
    left, right = (arg if invariant(arg) else _at(b, arg, counter, value, invariant) for arg in node.args)
    return left and right and b.op(node.op, left, right)


def holds_throughout(b: Builder, test: Node, counter: Counter, invariant: Invariant) -> Node | None:
    """A test that implies `test` in every iteration, or None."""
    if test.op not in ("ult", "ule") or not invariant(test.args[1]) or test.args[1].low < 0:
        return None
    index, limit = test.args
    first = _at(b, index, counter, counter.start, invariant)
    if first is None:
        return None
    direction = 1 if counter.step > 0 else -1
    last = b.sub(counter.stop, direction)
    if abs(counter.step) > 1:
        last = b.sub(last, b.op("srem", b.sub(last, counter.start), abs(counter.step)))
    final = _at(b, index, counter, last, invariant)
    assert final
    is_empty = b.op("le", *(counter.stop, counter.start)[::direction])
    return b.any(is_empty, b.all(b.op(test.op, first, limit), b.op(test.op, final, limit)))
