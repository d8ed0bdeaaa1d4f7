"""A door: a shorter way through a function whose calls mostly run natively from start to end.

Most of such a call's time would go to the opcodes that pad the stack and then find the landing. A door
stands before the entry port, with only `ATOMIC_CALL` on the stack, and pads it without telling the
interpreter. The shortcut of a `return` sees that mark and puts the result in its place. Any other exit writes
the stack as usual; the door then sets those values aside, until the host has made room for them.
"""

from __future__ import annotations

import struct
from functools import cache
from typing import TYPE_CHECKING, Any

from bytelift.backends.llvm import leaving, linker
from bytelift.backends.llvm.loading import Batch, loaded
from bytelift.backends.llvm.shortcuts import Ending
from bytelift.capture.handover import put, running_frame
from bytelift.cpython.atomic_call import ATOMIC_CALL, operator_type
from bytelift.cpython.containers import BYTES_DATA
from bytelift.cpython.host import ABOVE_PADDING
from bytelift.cpython.layout import UNCOUNTED_TAG, layout
from bytelift.ir.intrinsics import address, c_word, load, load32, release, retain, store, store32
from bytelift.ir.routines import routine
from bytelift.runtime.entering import Gate, run_regions

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.runtime.regions import Region

#: A door is a list: bytes that hold these two words, and a gate's `enter` or None.
_STACK_OFFSET, _PADDING_SIZE = 0, 8
#: False must have more references than a door's padding, which an exit may drop before they are counted.
_WIDEST = 32
_FREQUENT = 500


@routine()
def _words(door: int) -> int:
    return load(load(door + layout().list_items)) + BYTES_DATA


@routine()
def pass_door(door: int) -> int:
    """True if the call is over. Otherwise the mark is still there, unless a region has run."""
    gate, thread = load(load(door + layout().list_items) + 8), c_word.PyThreadState_Get()
    stack, size = (
        running_frame(thread) + load(_words(door) + _STACK_OFFSET),
        load(_words(door) + _PADDING_SIZE),
    )
    if gate == address(None):
        retain(address(False))
        return address(False)
    # The padding is not counted unless it turns out to be needed.
    operand, false = load(stack + 8), address(False) | UNCOUNTED_TAG * layout().tagged_slots
    for place in range(stack + 8, stack + size, 8):
        store(place, false)
    retain(gate)
    result = run_regions(gate, thread)
    if result == leaving.RETURNED:
        result = address(True)
        retain(result)
    elif result == address(True):
        _set_aside(stack, size, false)
        release(result)
        result = address(False)
        retain(result)
    store(stack + 8, operand)
    release(gate)
    return result


@routine()
def _set_aside(stack: int, size: int, false: int) -> None:
    if not layout().immortal_objects:
        store32(false, load32(false) + size // 8)
    if load(stack) & ~UNCOUNTED_TAG == address(ATOMIC_CALL):
        retain(address(False))
        put(stack, address(False), 1)
    for place in range(stack, stack + size, 8):
        store(place + size + 8 * ABOVE_PADDING, load(place))
    store(stack, false)


@routine()
def take_back(door: int) -> int:
    """Replace the host's padding with what was set aside."""
    stack = running_frame(c_word.PyThreadState_Get()) + load(_words(door) + _STACK_OFFSET)
    size = load(_words(door) + _PADDING_SIZE)
    for place in range(stack, stack + size, 8):
        store(place, load(place + size + 8 * ABOVE_PADDING))
        release(address(False))
    retain(address(False))
    return address(False)


class _Closed:
    """What a door becomes when its host is pickled."""

    def __neg__(self) -> bool:
        return False


class Door(list[object]):
    """It is a constant of a host, so it is hashed by identity."""

    __hash__, __eq__, __repr__ = object.__hash__, object.__eq__, object.__repr__  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Closed, ()

    def lead_to(self, gate: Gate | None) -> None:
        self[1] = gate and gate.enter


@cache
def _native_type() -> type[Door]:
    with Batch() as batch:
        batch.need(pass_door.callee)
        batch.need(take_back.callee)
    return operator_type({"-": loaded(pass_door.callee).address, "~": loaded(take_back.callee).address}, Door)


def fits(source: Source) -> bool:
    """A generator's frame moves, and a loop that starts the function comes back to its port."""
    start = source.listing.start
    is_plain = all(step.op != "start_generator" for step in source.listing.instructions[:start])
    return is_plain and start not in source.polled and 0 < source.landings.width <= _WIDEST


def shorten_returns(source: Source, region: Region) -> int:
    """Give the frequent returns shortcuts that know of doors. Returns how often those have been taken."""
    assert region.native
    returned = 0
    for number, exit_ in enumerate(region.exits):
        is_return = exit_.kind == "quiet" and exit_.reason == "return" and exit_.site.code_id == id(source)
        if is_return and region.taken(number) >= _FREQUENT:
            step, index = source.listing.instructions[exit_.site.instruction], exit_.site.instruction
            # One opcode may both load a constant and return it.
            first = step if step.origin is not None else source.listing.instructions[index - 1]
            is_constant = first.op == "const"
            ending = Ending(source.slot_count, first.arg if is_constant else False, is_constant)
            linker.add_shortcut(region.native, number, ending)
            returned += region.taken(number)
    return returned


def make_door(source: Source, gate: Gate) -> Door:
    words = struct.pack("2q", layout().frame_slots + 8 * source.slot_count, 8 * source.landings.width)
    return _native_type()([words, gate.enter])
