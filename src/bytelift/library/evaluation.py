"""Calls a built-in function on boxed operands: no faster than CPython, but exact, and no break."""

from typing import Any

from bytelift.capture import loads
from bytelift.capture.context import Capture
from bytelift.capture.makers import MAKER, make_by_call
from bytelift.capture.references import NOISY_DEATH, SEARCH_DEPTH, may_die_noisily, object_of
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NONE, Object, Value
from bytelift.cpython.containers import TYPE_TRAVERSE
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import call_int, entry_point, load, release
from bytelift.ir.nodes import EVERYTHING, Node
from bytelift.ir.routines import routine
from bytelift.library.interruptions import keep_interruption

#: The example of a string that the region computes.
SOME_TEXT = "some text"
_SMALL = 64
#: Nanoseconds that were counted as saved on the instructions of a call, which is made all the same.
_NOT_SAVED = 40


@routine(**MAKER)
def make_by_builtin(words: int, count: int) -> int:
    result = make_by_call(words, count)
    if not result:
        keep_interruption()
    return result


def _called(c: Capture, function: Any, args: tuple[Value, ...]) -> Node:
    c.gain(-_NOT_SAVED)
    node = c.b.call_words(make_by_builtin.callee, c.b.object(function), *map(c.build, args))
    return c.checked(node, f"{function.__name__} raised an error")


def evaluate(c: Capture, function: Any, args: tuple[Value, ...], result: type) -> Value:
    """The function must have no effect, run no Python code and never warn. An error is left to CPython."""
    return loads.unbox(c, _called(c, function, args), result, SOME_TEXT if result is str else NO_EXAMPLE)


def made_by(c: Capture, function: Any, args: tuple[Value, ...], example: Any) -> Object:
    """As `evaluate`, for a container like the example."""
    return c.heap_object(_called(c, function, args), example)


@routine(writes=(EVERYTHING,))
def change_by_call(words: int, count: int) -> int:
    result = make_by_call(words, count)
    release(result)
    return result


def perform(c: Capture, function: Any, *args: Value) -> Value:
    """Call a built-in function for its effect. It must run no Python code, and fail only before it begins."""
    nodes = [object_of(c, c.concrete(arg)) for arg in args]
    with c.effect():
        done = c.b.call_words(change_by_call.callee, c.b.object(function), *nodes)
        c.checked(done, f"{function.__name__} raised an error")
    return NONE


def require_small(c: Capture, size: Node, what: str) -> None:
    """Checking a large container before CPython works on it would cost more than a break."""
    if not c.bet("small container", c.b.op("le", size, _SMALL), f"a large {what}"):
        raise Unsupported(f"a large {what}, for which CPython is as fast")


@routine(reads=EVERYTHING, writes=())
def empties_quietly(container: int) -> int:
    traverse = load(load(container + layout().object_type) + TYPE_TRAVERSE)
    return call_int(traverse, container, entry_point(may_die_noisily), SEARCH_DEPTH) == 0


def clear(c: Capture, function: Any, container: Value) -> Value:
    c.checked(c.b.call(empties_quietly.callee, c.build(container)), NOISY_DEATH)
    return perform(c, function, container)
