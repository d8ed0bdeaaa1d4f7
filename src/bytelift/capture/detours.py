"""How an exit resumes a function that no plain `call` instruction has called.

The interpreter starts the caller's instruction again, with other operands. These are stand-ins whose special
method finishes the function from native code, so no frame appears that the program would not have had.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from operator import is_
from typing import TYPE_CHECKING, Any

from bytelift.capture.makers import MAKER, make_list
from bytelift.capture.state import Checkpoint, Frame
from bytelift.capture.values import NONE, NULL, Known, Made, Method, Value
from bytelift.cpython.instructions import Instruction
from bytelift.cpython.layout import layout
from bytelift.cpython.versions import NULL_BELOW_CALLABLE
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import address, c_word, load, release, retain, store
from bytelift.ir.nodes import Node, Symbol
from bytelift.ir.records import record
from bytelift.ir.routines import Routine, routine

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Forks, Result

Operands = list[Node | Recipe]
#: METH_FASTCALL | METH_KEYWORDS.
_ANY_ARGUMENTS = 0x82
_NAME = ctypes.create_string_buffer(b"resume")
#: Where a stand-in keeps its finisher.
FINISHER = object.__basicsize__


@routine(rare=True)
def finish_call(parts: int) -> int:
    """A finisher ignores its arguments. It is bound to a list of a resumer and whatever else it needs."""
    return c_word.PyObject_CallNoArgs(load(load(parts + layout().list_items)))


@routine(rare=True)
def finish_with(parts: int) -> int:
    """Gives the second part in place of the result."""
    result = finish_call(parts)
    if not result:
        return 0
    release(result)
    result = load(load(parts + layout().list_items) + 8)
    retain(result)
    return result


@routine(rare=True)
def finish_next(parts: int) -> int:
    """The first item comes from the resumer, and the others from the iterator that is the second part."""
    items = load(parts + layout().list_items)
    resumer = load(items)
    if resumer == address(None):
        return c_word.PyObject_CallOneArg(address(next), load(items + 8))
    retain(address(None))
    store(items, address(None))
    result: int = c_word.PyObject_CallNoArgs(resumer)
    release(resumer)
    return result


@routine(rare=True, **MAKER)
def make_finisher(words: int, count: int) -> int:
    """From a method's definition, the routine that belongs in it, and the parts."""
    store(load(words) + 8, load(words + 8))
    parts = make_list(words + 16, count - 2)
    result: int = c_word.PyCFunction_NewEx(load(words), parts, 0) if parts else 0
    release(parts)
    return result


@functools.cache
def _definition(finish: Routine[Any, Any]) -> Symbol:
    fields = (ctypes.c_int64 * 4)(ctypes.addressof(_NAME), 0, _ANY_ARGUMENTS, 0)
    return Symbol("definition", ctypes.addressof(fields), fields)


def finisher(b: Builder, finish: Routine[Any, Any], *parts: Node | Recipe) -> Recipe:
    return Recipe(make_finisher.callee, (b.symbol(_definition(finish)), b.address_of(finish.callee), *parts))


@routine(rare=True, **MAKER)
def make_stand_in(words: int, count: int) -> int:
    result: int = c_word.PyType_GenericAlloc(load(words), 0)
    if result:
        retain(load(words + 8))
        store(result + FINISHER, load(words + 8))
    return result


@functools.cache
def stand_in_class(method: str) -> type:
    """Its special method is whatever each instance holds."""
    cls = type("StandIn", (), {"__slots__": ("finisher",)})
    setattr(cls, method, vars(cls)["finisher"])
    return cls


def answering(b: Builder, method: str, answer: Node | Recipe) -> Recipe:
    """An object whose special method gives that answer."""
    function = finisher(b, finish_with, b.object(type(None)), answer)
    return Recipe(make_stand_in.callee, (b.object(stand_in_class(method)), function))


#: By op: the special method that it calls, and which of how many operands has it.
_SPECIAL = {
    "get_item": ("__getitem__", 0, 2),
    "set_item": ("__setitem__", 1, 3),
    "load_attr": ("__getattribute__", 0, 1),
    "store_attr": ("__setattr__", 1, 2),
    "for_iter": ("__next__", 0, 1),
}


@record
class Detour(Value):
    """Lies on a frame's stack, in place of its instruction's operands, while a callee runs."""

    finish: Routine[Any, Any] = finish_call
    #: The further parts of the finisher.
    held: tuple[Value, ...] = ()
    #: The error for which the callee may return `RAISED`.
    error: type | None = None

    def operands(self, b: Builder, made: Made, step: Instruction, resumer: Node | Recipe) -> Operands:
        function, null, none = (
            finisher(b, self.finish, resumer, *map(made, self.held)),
            made(NULL),
            made(NONE),
        )
        callee: Operands = [null, function] if NULL_BELOW_CALLABLE else [function, null]
        if step.op == "call":
            return callee + [none] * int(step.arg[0])
        if step.op == "call_star":
            starred: Operands = [b.object(()), b.object({})]
            return callee + starred[: step.arg - 2]
        method, place, count = _SPECIAL[step.op]
        operands: Operands = [none] * count + [null] * (step.arg - 1 if step.op == "for_iter" else 0)
        operands[place] = Recipe(make_stand_in.callee, (b.object(stand_in_class(method)), function))
        return operands


def detour_of(frame: Frame) -> Detour | None:
    return top if frame.stack and isinstance(top := frame.stack[-1], Detour) else None


def current_step(c: Capture) -> Instruction:
    return c.frame.activation.source.listing.instructions[c.frame.index]


def operands_of(c: Capture, *ops: str) -> list[Value]:
    """What the current instruction took, if it is one of these and the interpreter could start it again."""
    frame, latest = c.frame, c.path.latest
    if latest is None or current_step(c).op not in ops:
        return []
    start = latest.frames[-1]
    is_now = start.activation is frame.activation and start.index == frame.index
    is_bare = all(map(is_, start.stack, frame.stack))
    return start.stack[len(frame.stack) :] if is_now and is_bare else []


def is_operand(c: Capture, op: str, value: Value) -> bool:
    """Whether the current instruction calls this value, or a special method of it."""
    operands = operands_of(c, op)
    places = operands[:2] if op == "call" else operands[_SPECIAL[op][1] :][:1]
    return any(each is value for each in places)


def is_called(c: Capture, function: Any) -> bool:
    """Whether the current instruction calls this function, perhaps as a method."""
    callees = (each.function if isinstance(each, Method) else each for each in operands_of(c, "call")[:2])
    return any(isinstance(each, Known) and each.value is function for each in callees)


def through(
    c: Capture, detour: Detour, call: Callable[[], Result], then: Callable[..., Value] | None = None
) -> Forks:
    """Make a call. `then` turns its result, and what it has made of the held values, into the outcome."""
    c.frame.stack.append(detour)
    forks = []
    for path, result in c.forks(call()):
        now = path.frame.stack.pop()
        assert isinstance(now, Detour)
        forks.append((path, then(result, *now.held) if then else result))
    return forks


def call_special(c: Capture, op: str, owner: Value, function: Value, *args: Value) -> Result:
    """A method whose result is that of the instruction, if that is the op and `owner` its operand."""
    if not is_operand(c, op, owner):
        return c.call(function, args)
    return through(c, Detour(), lambda: c.call(function, args, resumable=True))


def finish_by(c: Capture, rest: Value) -> None:
    """After a side effect of a call: an exit from here on calls `rest` in place of the callee.

    The call must be resumable, and have its `Detour` on the stack.
    """
    frames = (*c.path.callers, c.frame.copy())
    c.path.rollback = c.path.latest = Checkpoint(frames, ("before", c.frame.index), c.path.saved, rest)
