"""The tables of what instructions do to the abstract frame, and what their entries are written with."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bytelift.capture.values import Value
from bytelift.cpython.instructions import Instruction

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result
    from bytelift.capture.walker import Walker

#: A handler that returns a result has it pushed. One that steers control calls `walker.go` itself.
Handler = Callable[["Capture", Any], "Result | None"]
HANDLERS: dict[str, Handler] = {}
CONTROL: dict[str, Callable[[Capture, Walker, Instruction], None]] = {}


class Several(Value):
    """Zero or more results of a handler, pushed in order."""

    def __init__(self, *values: Value) -> None:
        self.values = values


def finish(c: Capture, result: Result, values: Callable[[Any], tuple[Value, ...]]) -> Result:
    return [(path, Several(*values(value))) for path, value in c.forks(result)]


def discard(c: Capture, result: Result) -> Result:
    return finish(c, result, lambda _: ())


def handles(function: Handler) -> Handler:
    HANDLERS[function.__name__.strip("_")] = function
    return function


def steers(function: Callable[[Capture, Walker, Instruction], None]) -> None:
    CONTROL[function.__name__.strip("_")] = function


def take(c: Capture, count: int) -> list[Value]:
    stack = c.frame.stack
    taken = stack[len(stack) - count :]
    del stack[len(stack) - count :]
    return taken
