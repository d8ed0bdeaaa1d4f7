"""At a break, swaps the user's function that the interpreter is about to run for a twin: a copy with ports.

It may be the callee, a generator function, or the callback of a solver. Otherwise its loops would stay slow.
"""

from __future__ import annotations

from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar

from bytelift.capture import prospects
from bytelift.capture.generators import Generator
from bytelift.capture.handover import put
from bytelift.capture.lifting import TWIN_GAIN, holds_tensors
from bytelift.capture.makers import MAKER
from bytelift.capture.source import source_of
from bytelift.capture.state import Checkpoint, Frame
from bytelift.capture.values import (
    NULL,
    Closure,
    Function,
    Known,
    Made,
    Method,
    Value,
    substitute,
    walk,
)
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Bet, Recipe
from bytelift.ir.intrinsics import address, c_word, load, retain
from bytelift.ir.records import record
from bytelift.ir.routines import routine

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

#: A function that rebinds one of these of its own would go on with the twin's.
_COPIED = frozenset({"__defaults__", "__kwdefaults__", "__code__", "__dict__"})


def called_back(callee: Any, keywords: tuple[str, ...], *args: Any) -> int:
    """Names the operation that tells which argument of a call is only called, and never kept."""
    raise NotImplementedError


@routine()
def _share(twin: int, function: int, offset: int) -> None:
    retain(load(function + offset))
    put(twin + offset, load(function + offset), 0)


@routine(**MAKER)
def make_twin(words: int, count: int) -> int:
    """From a list that holds the twin's code, and the function. If it holds None, the function will do."""
    code, function = load(load(load(words) + layout().list_items)), load(words + 8)
    if code == address(None):
        retain(function)
        return function
    twin: int = c_word.PyFunction_New(code, load(function + layout().function_globals))
    if twin:
        _share(twin, function, layout().function_builtins)
        _share(twin, function, layout().function_closure)
        _share(twin, function, layout().function_defaults)
        _share(twin, function, layout().function_kwdefaults)
        _share(twin, function, layout().function_name)
        _share(twin, function, layout().function_qualname)
        _share(twin, function, FunctionType.__dictoffset__)
    return twin


@record
class _Twin(Value):
    """It stands only in the snapshot of an exit."""

    function: Value
    holder: Known
    python_type: ClassVar[type] = FunctionType

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_twin.callee, (made(self.holder), made(self.function)))


def _twin_of(c: Capture, function: Value) -> Value | None:
    if isinstance(function, Method):
        twin = _twin_of(c, function.function)
        return twin and Method(twin, function.owner)
    example = function.example(c) if isinstance(function, Function | Closure) else None
    if type(example) is not FunctionType or not prospects.is_substantial(example):
        return None
    code = example.__code__
    if source_of(code).introspects or not _COPIED.isdisjoint(code.co_names):
        return None
    holder = c.profile.twins.holder(example)
    return holder and _Twin(function, Known(holder))


def _about_to_run(c: Capture, frame: Frame) -> int | None:
    """Where on the stack the callback or else the callee is, if the frame stands at the call that breaks."""
    source = frame.activation.source
    index = next((each.index for each in c.path.frames if each.activation is frame.activation), -1)
    steps = source.listing.instructions[frame.index : index + 1]
    if [step.op for step in steps if step.op != "nop"] != ["call"] or steps[-1].op != "call":
        return None
    if Bet("inline", source.site(index)) in c.profile.lost_bets:
        return None
    count, keywords = steps[-1].arg
    first = len(frame.stack) - count
    callee, *bound = (place for place in (first - 2, first - 1) if frame.stack[place] is not NULL)
    operands = frame.stack[callee], c.constant(keywords), *frame.stack[first:]
    found = None if bound else c.try_rules(called_back, operands)
    return int(callee if found is None else first + c.known(c.single(found)))


def with_twins(c: Capture, checkpoint: Checkpoint) -> Checkpoint:
    """An iterator is held in one place only, so the frames of callers need no change."""
    frame = checkpoint.frames[-1].copy()
    if checkpoint.landing[0] != "before" or checkpoint.unfinished or holds_tensors(c, frame.stack):
        return checkpoint
    changes: dict[Value, Value] = {}
    for value in walk((*frame.stack, *frame.variables.values())):
        if isinstance(value, Generator) and value.index is None and (twin := _twin_of(c, value.function)):
            changes[value] = replace(value, function=twin)
    place = _about_to_run(c, frame)
    if place is not None and (twin := _twin_of(c, frame.stack[place])):
        frame.stack[place] = twin
    elif not changes:
        return checkpoint
    frame.stack[:] = substitute(tuple(frame.stack), changes)
    frame.variables = {slot: substitute(value, changes) for slot, value in frame.variables.items()}
    return Checkpoint((*checkpoint.frames[:-1], frame), checkpoint.landing, checkpoint.saved + TWIN_GAIN)
