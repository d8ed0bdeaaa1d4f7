"""Built-in functions that run through an iterator, such as `sum`, when getting an item has side effects.

Their loop is then inlined as a frame that can be left. The interpreter calls the function again, on a chain
of the items that are still to come behind some that bring it to where it stood. The loop keeps those in a
variable named `so_far`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from types import CodeType
from typing import TYPE_CHECKING, Any

from bytelift.capture import calls
from bytelift.capture.detours import Detour, Operands, finish_by, is_called, operands_of, through
from bytelift.capture.source import Source
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Iterating, Known, Made, Value
from bytelift.cpython.instructions import Instruction
from bytelift.cpython.landings import Plan
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.ir.records import record

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Forks, Result


@record
class _Again(Detour):
    """Holds the operands of the call, but for the iterator."""

    def operands(self, b: Builder, made: Made, step: Instruction, resumer: Node | Recipe) -> Operands:
        others = list(map(made, self.held))
        return [*others[:2], resumer, *others[2:]]


@functools.cache
def _source(code: CodeType) -> Source:
    """It can be left just before and just after it asks for an item."""
    source = Source(code)
    (header,) = source.headers
    source.landings = Plan(
        0, dict.fromkeys([("before", header), ("poll", header), ("before", header + 1)], ())
    )
    return source


def _is_passed(c: Capture, items: Value, callers: Collection[Any]) -> bool:
    """Whether the current instruction passes the iterator straight to one of these."""
    return any(is_called(c, caller) for caller in callers) and operands_of(c, "call")[2] is items


def drain(
    c: Capture,
    loop: Callable[..., Any],
    callers: Collection[Any],
    *args: Value,
    collects: bool = False,
    in_place_of_others: tuple[Value, ...] = (),
) -> Result:
    """Inline a loop over the first argument. `callers` are the functions that begin by doing just that.

    If it `collects` the items in a list, they can go on with checks that lead to a call on that list.
    A call that is made again may be given something `in_place_of_others`, the arguments after the first.
    """

    def drained(result: Value) -> Value:
        if collects:
            finish_by(c, result)
        return result

    mark, before, exits = c.b.mark(), c.here().copy(), len(c.exits)
    try:
        result = calls.inline_library(c, loop, args, {})
    except Unsupported:
        c.b.undo(mark)
        c.enter(before)
        if not (isinstance(args[0], Iterating) and _is_passed(c, args[0], callers) and c.may_bet("inline")):
            raise
        del c.exits[exits:]
        others = operands_of(c, "call")
        others[2:] = in_place_of_others or others[3:]
        return through(c, _Again(held=tuple(others)), lambda: c.then(_run(c, loop, args), drained))
    assert result is not None
    return result


def _run(c: Capture, loop: Callable[..., Any], args: tuple[Value, ...]) -> Forks:
    exits = len(c.exits)
    activation = calls.activate(c, _source(loop.__code__), Known(loop), atomic=False, trusted=True)
    body = calls.capture_body(c, calls.new_frame(c, activation, dict(enumerate(args))))
    first = next((exit_ for exit_ in c.exits[exits:] if exit_.kind == "break"), None)
    if first and not body.found_loop:
        raise Unsupported(first.reason, first.site)
    return [calls.return_from(c, path, value) for path, value in body.returns]
