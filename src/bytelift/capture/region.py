"""Captures one region: from a port, with the values that arrived there, to all its exits."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from bytelift.capture import loads, procedures
from bytelift.capture.context import Capture
from bytelift.capture.source import Source
from bytelift.capture.state import Profile, Restart, Unsupported
from bytelift.capture.values import NULL, Value
from bytelift.capture.walker import Walker
from bytelift.cpython.frames import TaggedInt, read_frame
from bytelift.ir.nodes import Function


def iterator_at(sequence: object, position: int) -> object:
    """Names the operation that gives an iterator part of the way through a sequence."""
    raise NotImplementedError


def adopt(iterator: object) -> object:
    """Names the operation that takes over the state of an iterator to which nothing else refers."""
    raise NotImplementedError


def capture_region(
    source: Source,
    index: int,
    frame: FrameType,
    profile: Profile,
    resumer: Callable[[Source], list[Any]],
) -> Function:
    """The region takes the thread state and the interpreter's frame.

    Raises Unsupported if there is nothing to capture here, and Abandon if nothing may be.
    """
    try:
        while True:
            with suppress(Restart):
                return _attempt(Capture(source, index, profile, resumer), frame)
    finally:
        profile.late_examples.clear()


def _attempt(c: Capture, frame: FrameType) -> Function:
    source, index, profile = c.root.source, c.frame.index, c.profile
    profile.has_news = False
    if profile.tensors:
        profile.tensors.is_promising = False
    try:
        found = read_frame(frame, source.slot_count, source.listing.instructions[index].depth)
        # The stack, the list just read and the argument of the call account for three references.
        c.unshared = {
            id(found.stack[n]) for n in range(len(found.stack)) if sys.getrefcount(found.stack[n]) == 3
        }
        c.found += found.slots + found.stack
        c.found_namespaces.update(globals=frame.f_globals, builtins=frame.f_builtins)
        del found
        _read_stack(c)
        Walker(c).run()
        loads.learn_from_later_stores(c)
        if profile.has_news:
            raise Restart
        procedures.share(c)
        c.b.block = c.b.entry
        c.b.jump(c.body)
        return Function(source.code.co_qualname, c.b.entry)
    finally:
        # The capture is full of cycles, and must not delay the death of the program's objects.
        for holder in (c.found, c.found_namespaces, c.examples, c.stored, c.early_loads, c.open_procedures):
            holder.clear()


def take_over(c: Capture, values: list[Value], found: list[object]) -> list[Value]:
    """A stack with its iterators moved into registers, given the objects that it held."""
    stack: list[Value] = []
    for value, content in zip(values, found, strict=True):
        if isinstance(content, TaggedInt):
            # A loop may hold a sequence and a position in place of an iterator.
            iterator = c.try_rules(iterator_at, (stack[-1], value)) if stack else None
            if iterator is None:
                raise Unsupported("a stack that cannot be read")
            stack[-1:] = c.single(iterator), NULL
        else:
            stack.append(c.single(c.try_rules(adopt, (value,)) or value))
    return stack


def _read_stack(c: Capture) -> None:
    first = c.root.source.slot_count
    values = [loads.incoming(c, slot) for slot in range(first, len(c.found))]
    loads.refuse_finalizer(values[-1].python_type if values else None)
    with c.at_entry():
        c.frame.stack += take_over(c, values, c.found[first:])
    for slot, value in enumerate(c.frame.stack, first):
        c.incoming[slot] = value
        if isinstance(c.found[slot], TaggedInt):
            # Both are written back, as an iterator.
            del c.incoming[slot - 1], c.incoming[slot]
