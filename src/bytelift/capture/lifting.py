"""Calls on tensors that are left to the interpreter. Their callees get ports, where capture goes on."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from types import CellType
from typing import TYPE_CHECKING, Any

from bytelift.capture import prospects
from bytelift.capture.rules import rules_for
from bytelift.capture.state import Checkpoint, Frame, Unsupported
from bytelift.capture.values import NULL, Object, Value, walk
from bytelift.cpython.instructions import stack_effect

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

#: Nanoseconds that a twin is guessed to save.
TWIN_GAIN = 5000
_MOST_ITEMS_SEEN = 32


def classes_in(c: Capture, values: Iterable[Value]) -> Iterator[type | None]:
    """Of the values, and of what the small containers and the cells among them seem to hold."""
    for value in walk(tuple(values)):
        yield value.python_type
        example = value.example(c) if isinstance(value, Object) else None
        if type(example) is CellType:
            with suppress(ValueError):
                example = (
                    c.stored[key] if (key := (id(example), "cell")) in c.stored else example.cell_contents,
                )
        for item in _first_items(example):
            yield from map(type, (item, *_first_items(item)))


def _first_items(container: object) -> Iterable[object]:
    items: Any = container.values() if type(container) is dict else container
    return islice(items, _MOST_ITEMS_SEEN) if type(container) in (tuple, list, dict) else ()


def holds_tensors(c: Capture, values: Iterable[Value]) -> bool:
    return "torch" in sys.modules and any(map(prospects.is_tensor, classes_in(c, values)))


def lifted(callee: Any, *args: Any) -> Any:
    """Names the operation that gives a callee ports of its own, if its arguments make that worthwhile."""
    raise NotImplementedError


def _waiting_callees(frame: Frame) -> list[int]:
    """Where on the stack the callees are whose calls are still to come."""
    found, lowest = [], len(frame.stack)
    for step in frame.activation.source.listing.instructions[frame.index :]:
        lowest = min(lowest, step.depth) if step.depth >= 0 else lowest
        if lowest < 2:
            break
        if step.op in ("call", "call_star"):
            first = step.depth - (step.arg[0] + 2 if step.op == "call" else step.arg)
            if first + 2 <= lowest:
                found.append(first + (frame.stack[first] is NULL))
        lowest = min(lowest, step.depth - stack_effect(step)[0]) if step.depth >= 0 else lowest
    return found


def with_callees_lifted(c: Capture, checkpoint: Checkpoint) -> Checkpoint:
    """For a break. Nothing in a plain callee would be compiled, so each is swapped for a jitted twin."""
    if not (c.profile.tensors and rules_for(lifted)) or checkpoint.landing[0] != "before":
        return checkpoint
    frame, saved, before = checkpoint.frames[-1].copy(), checkpoint.saved, c.here().copy()
    for position in _waiting_callees(frame):
        mark = c.b.mark()
        c.enter(replace(before.copy(), block=c.b.block, rollback=checkpoint, computed={}))
        try:
            twin = c.try_rules(lifted, checkpoint.frames[-1].stack[position:])
        except Unsupported:
            c.b.undo(mark)
            continue
        if isinstance(twin, Value):
            frame.stack[position], saved = twin, saved + TWIN_GAIN
    c.enter(replace(before, block=c.b.block))
    # A callee that is resumed has ports as well.
    held = (*frame.variables.values(), *frame.stack) if len(checkpoint.frames) > 1 else ()
    saved += TWIN_GAIN * holds_tensors(c, held)
    c.profile.tensors.is_promising |= saved > checkpoint.saved
    if saved == checkpoint.saved:
        return checkpoint
    return Checkpoint((*checkpoint.frames[:-1], frame), checkpoint.landing, saved)
