"""Exceptions that are part of a protocol: AttributeError from `__getattr__`, StopIteration from `__next__`.

Where only the protocol sees one, it is never made: the method returns `RAISED` in its place.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bytelift.capture.detours import Detour, detour_of, through
from bytelift.capture.makers import make_by_call
from bytelift.capture.state import Frame
from bytelift.capture.values import NONE, Known, Made, Object, Plain, Value
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.ir.records import record

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result

#: A method with one of these names passes the error of another such on to its own caller.
_DELEGATING = ("__getattr__", "__getattribute__", "__next__")


@record
class _Raised(Plain):
    pass


RAISED = _Raised()


@record
class Error(Value):
    """An exception that has not been built."""

    cls: type
    args: tuple[Value, ...]

    @property
    def python_type(self) -> type:
        return self.cls

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_by_call.callee, (b.object(self.cls), *map(made, self.args)))

    def built_as(self, node: Node) -> Value:
        return Object(node, self.cls)


def attempt(c: Capture, error: type | None, function: Value, *args: Value) -> Result:
    """Call a Python function. It gives `RAISED` if it raises this error."""
    return through(c, Detour(error=error), lambda: c.call(function, args))


def _is_exposed(frame: Frame) -> bool:
    """Whether an error of the frame's instruction would leave it at once."""
    step = frame.activation.source.listing.instructions[frame.index]
    return step.handler is None and step.op in ("call", "load_attr", "raise")


def expected(frames: tuple[Frame, ...]) -> type | None:
    """The error that the innermost frame may return `RAISED` for."""
    if len(frames) < 2:
        return None
    caller = frames[-2]
    if detour := detour_of(caller):
        return detour.error
    is_delegate = frames[-1].activation.source.code.co_name in _DELEGATING
    return expected(frames[:-1]) if is_delegate and _is_exposed(caller) else None


def can_raise(c: Capture, error: type) -> bool:
    return _is_exposed(c.frame) and expected(c.path.frames) is error


def is_caught(c: Capture, operands: Sequence[Value]) -> bool:
    """Whether a `raise` with these operands is what a protocol waits for."""
    if not operands or any(cause is not NONE for cause in operands[1:]):
        return False
    error = operands[0]
    cls = error.value if isinstance(error, Known) else error.cls if isinstance(error, Error) else None
    return cls is not None and can_raise(c, cls)
