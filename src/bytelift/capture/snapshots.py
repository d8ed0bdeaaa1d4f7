"""Turns frames into recipes: all of them for an exit, or one variable for a spill."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import TYPE_CHECKING

from bytelift.capture import handover
from bytelift.capture.detours import detour_of
from bytelift.capture.makers import make_by_call, make_tuple
from bytelift.capture.source import Source
from bytelift.capture.state import Checkpoint, Frame
from bytelift.capture.values import NULL, Made, Scalar, Value, walk
from bytelift.cpython.landings import Landing, returns_at
from bytelift.cpython.versions import ITERATOR_SLOTS, NULL_BELOW_CALLABLE
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Plan, Recipe, Spill, flatten
from bytelift.ir.nodes import Node
from bytelift.ir.types import VOID

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

Slots = dict[int, Node | Recipe]


def recipes(c: Capture, known: dict[Value, Node | Recipe]) -> Made:
    """A function from values to recipes that gives one recipe for one value."""

    def made(value: Value) -> Node | Recipe:
        if value not in known:
            origin = value.origin
            # Holding on to a number that was loaded from the heap costs more than boxing it again.
            if origin and isinstance(value, Scalar) and origin.block not in (None, c.b.entry):
                origin = None
            known[value] = origin or value.recipe(c.b, made)
        return known[value]

    return made


def snapshot(c: Capture, checkpoint: Checkpoint) -> tuple[Plan, tuple[Node, ...]]:
    if checkpoint.snapshot is None:
        known: dict[Value, Node | Recipe] = {}
        made, landing = recipes(c, known), checkpoint.landing
        resumer: Node | Recipe | None = made(checkpoint.unfinished) if checkpoint.unfinished else None
        consumer = None
        for frame in reversed(checkpoint.frames):
            detour = detour_of(frame)
            stack = [made(value) for value in frame.stack if value is not detour]
            if resumer and detour:
                landing, step = (
                    ("before", frame.index),
                    frame.activation.source.listing.instructions[frame.index],
                )
                stack += detour.operands(c.b, made, step, resumer)
            elif resumer and consumer:
                landing = "before", frame.index
                known[consumer.generator] = generator_of(resumer)
                stack += map(made, consumer.iterator)
            elif resumer:
                landing = "call", frame.index
                stack += (made(NULL), resumer) if NULL_BELOW_CALLABLE else (resumer, made(NULL))
            resumer = _frame_recipe(c, frame, landing, stack, made)
            consumer = frame.activation.consumer
        assert resumer
        checkpoint.snapshot = flatten(resumer)
    return checkpoint.snapshot


def landed(b: Builder, source: Source, landing: Landing, stack: list[Node | Recipe]) -> Slots:
    """The stack that takes a host or a resumer to a landing."""
    route = [b.object(bit) for bit in source.landings.routes[landing]]
    return dict(enumerate(stack + route, source.slot_count))


def _pairs(b: Builder, slots: Slots) -> list[Node | Recipe]:
    return [word for slot, item in slots.items() for word in (b.const(slot), item)]


def resumer_of(
    b: Builder, source: Source, holder: object, function: Node | Recipe, slots: Slots, shadows: Node
) -> Recipe:
    free = range(source.listing.first_free, source.slot_count)
    size = b.const(source.slot_count + source.landings.width)
    head = b.object(holder), function, size, shadows
    pairs = _pairs(b, slots | dict.fromkeys(free, b.object(handover.KEEP)))
    return Recipe(handover.make_resumer.callee, (*head, *pairs))


def generator_of(resumer: Node | Recipe) -> Recipe:
    """The resumer of a generator function gives a generator, which starts at the landing."""
    return Recipe(make_by_call.callee, (resumer,))


def _remaining_items(b: Builder, frame: Frame, stack: list[Node | Recipe], made: Made) -> Recipe:
    """For a frame of `draining`: items that stand for those it has had, one that it holds, and the rest."""
    names = frame.activation.source.listing.slot_names
    parts = [made(value) for slot, value in frame.variables.items() if names[slot] == "so_far"]
    parts.append(Recipe(make_tuple.callee, tuple(stack[ITERATOR_SLOTS:])))
    return Recipe(make_by_call.callee, (b.object(itertools.chain), *parts, stack[0]))


def _frame_recipe(
    c: Capture, frame: Frame, landing: Landing, stack: list[Node | Recipe], made: Made
) -> Recipe:
    b, activation = c.b, frame.activation
    source = activation.source
    if activation.trusted:
        return _remaining_items(b, frame, stack, made)
    slots: Slots = {}
    shadows = b.const(0)
    if not (landing[0] == "before" and returns_at(source.listing, landing[1])):
        written = frame.dirty if activation.can_spill else frame.variables
        slots = {slot: made(frame.variables[slot]) for slot in sorted(written)}
        shadows = b.shadows(activation.number)
    slots |= landed(b, source, landing, stack)
    if activation.function is not None:
        return resumer_of(b, source, c.resumer(source), made(activation.function), slots, shadows)
    # The port's own padding, and what it found on the stack, need not be written again.
    found = {slot: made(value) for slot, value in c.incoming.items() if slot >= source.slot_count}
    found |= dict.fromkeys(range(len(c.found), source.slot_count + source.landings.width), b.object(False))
    slots = {slot: item for slot, item in slots.items() if found.get(slot) is not item}
    return Recipe(handover.write_frame.callee, (c.real_frame, shadows, *_pairs(b, slots)))


def can_save(value: Value) -> bool:
    """A live variable may be spilled unless two copies of an object would then be built."""
    return not any(part.is_virtual for part in walk(value))


def spill(c: Capture, frame: Frame, slots: Collection[int]) -> None:
    """Park variables where exits find them, so that snapshots need not list them."""
    if not slots:
        return
    if frame.activation.can_spill:
        made = recipes(c, {})
        for slot in sorted(slots):
            plan, args = flatten(made(frame.variables[slot]))
            c.b.append("spill", VOID, args, Spill(frame.activation.number, slot, plan))
        frame.activation.has_spills = True
        # An older snapshot would now find values from its own future.
        c.path.rollback = c.path.latest = None
    frame.dirty = frame.dirty.difference(slots)


def shed(c: Capture, frame: Frame, *, live_too: bool) -> None:
    """Spill and forget the dead variables; and spill the live ones that can be, if asked."""
    live = frame.activation.source.live(frame.index)
    leaving = [s for s in frame.dirty if not live >> s & 1 or (live_too and can_save(frame.variables[s]))]
    spill(c, frame, leaving)
    frame.variables = {slot: value for slot, value in frame.variables.items() if live >> slot & 1}
