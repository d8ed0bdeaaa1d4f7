"""Calls a pure built-in function on boxed operands: no faster than CPython, but exact, and no break."""

from typing import Any

from bytelift.capture import loads
from bytelift.capture.context import Capture
from bytelift.capture.makers import make_by_call
from bytelift.capture.values import NO_EXAMPLE, Value

#: The example of a string that the region computes.
SOME_TEXT = "some text"


def evaluate(c: Capture, function: Any, args: tuple[Value, ...], result: type) -> Value:
    """The function must have no effect, run no Python code and never warn. An error is left to CPython."""
    node = c.b.call_words(make_by_call.callee, c.b.object(function), *map(c.build, args))
    c.checked(node, f"{function.__name__} raised an error")
    return loads.unbox(c, node, result, SOME_TEXT if result is str else NO_EXAMPLE)
