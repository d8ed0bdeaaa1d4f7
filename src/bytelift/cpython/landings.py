"""The places where a region may hand its frame back, and the route that selects each of them.

A port pads the stack to a fixed width. A region replaces the bottom of it with the landing's own stack and
the rest with booleans, the route. A landing at depth `d` thus has a route of `width - d` bits, and no route
may be the beginning of another.
"""

import functools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bytelift.cpython.instructions import NO_FALL_THROUGH, Instruction, Listing

Landing = tuple[str, int]
"""'before', 'poll' or 'call', and the index of an instruction."""

Route = tuple[bool, ...]
"""In stack order, so the last is tested first."""

#: Ops that only move values about. A region has no reason to stop at one.
TRIVIAL_OPS = frozenset(
    {"nop", "const", "null", "pop", "copy", "swap", "jump"}
    | {"load_local", "store_local", "build_slice", "build_tuple"}
)

#: Ops that the interpreter may repeat, if a region falls back to a landing before them.
_REPEATABLE_OPS = (TRIVIAL_OPS - {"jump"}) | (
    {"load_global", "load_cell", "load_closure", "load_attr", "load_method", "get_item"}
    | {"binary", "unary", "to_bool", "compare", "is"}
)

_DELEGATING_OPS = frozenset({"get_anext", "send", "end_send", "cleanup_throw", "end_async_for"})


class Plan(NamedTuple):
    width: int
    routes: dict[Landing, Route]


def plan_landings(listing: Listing, port_indexes: Collection[int], loop_headers: Collection[int]) -> Plan:
    """The width and routes of the host and the resumer that have these ports."""
    depths = dict(_landing_depths(listing, frozenset(port_indexes), frozenset(loop_headers)))
    width = (sum(1 << depth for depth in depths.values()) - 1).bit_length()

    # Each landing takes an aligned block of 2**depth out of 2**width numbers; largest first leaves no gap.
    # Returns count up from zero, the route on which no jump is taken, and the others down from the end.
    routes = {}
    low, high = 0, 1 << width
    for landing in sorted(depths, key=depths.__getitem__, reverse=True):
        kind, index = landing
        depth = depths[landing]
        if kind == "before" and returns_at(listing, index):
            block, low = low, low + (1 << depth)
        else:
            block = high = high - (1 << depth)
        routes[landing] = _bits(block >> depth, width - depth)
    return Plan(width, routes)


def returns_at(listing: Listing, index: int) -> bool:
    """Whether the opcode that starts at this instruction ends the call."""
    return _opcode_steps(listing, index)[-1].op == "return"


def can_enter(listing: Listing, index: int) -> bool:
    """Whether code may be put before an instruction, and jump to it.

    The interpreter recognises a suspended `yield`, `await` or `yield from` by the opcodes around it.
    """
    instruction = listing.instructions[index]
    if index < listing.start or instruction.origin is None or instruction.depth < 0:
        return False
    return not (
        instruction.op in _DELEGATING_OPS
        or listing.instructions[index - 1].op in ("yield", "send")
        or (instruction.target is not None and listing.instructions[instruction.target].op == "send")
    )


def jump_targets(listing: Listing) -> set[int]:
    return {instruction.target for instruction in listing.instructions if instruction.target is not None}


@functools.lru_cache(maxsize=4096)
def _bits(number: int, length: int) -> Route:
    return tuple(bool(number >> bit & 1) for bit in range(length))


def _opcode_steps(listing: Listing, index: int) -> list[Instruction]:
    instructions = listing.instructions
    stop = index + 1
    while stop < len(instructions) and instructions[stop].origin is None:
        stop += 1
    return instructions[index:stop]


def _is_repeatable(instruction: Instruction) -> bool:
    in_place = instruction.op == "binary" and instruction.arg.endswith("=")
    return instruction.op in _REPEATABLE_OPS and not in_place


def reachable(listing: Listing, entries: Collection[int], stops: Collection[int] = ()) -> list[int]:
    """What can run after `entries` with no exception, up to and including `stops`."""
    reached = set()
    pending = list(entries)
    while pending:
        index = pending.pop()
        while index not in reached:
            reached.add(index)
            if index in stops:
                break
            instruction = listing.instructions[index]
            if instruction.target is not None:
                pending.append(instruction.target)
            if instruction.op not in NO_FALL_THROUGH:
                index += 1
    return sorted(reached)


def _landing_depths(
    listing: Listing, ports: frozenset[int], loop_headers: frozenset[int]
) -> Iterator[tuple[Landing, int]]:
    for index in ports:
        if not can_enter(listing, index):
            raise ValueError(f"instruction {index} of {listing.code.co_qualname} cannot have a port")
    entries = ports | {listing.start}
    required = entries | jump_targets(listing)
    # A region gets into a handler only by a port there.
    for index in reachable(listing, entries):
        if not can_enter(listing, index):
            continue
        instruction = listing.instructions[index]
        previous = listing.instructions[index - 1]
        if (
            index in required
            or not _is_repeatable(previous)
            # An inlined generator is rebuilt just after its yield.
            or listing.instructions[index - 2].op == "yield"
            # 3.11 has an opcode that branches and then pops.
            or (previous.origin is None and listing.instructions[index - 2].op == "branch")
            or any(step.op not in TRIVIAL_OPS for step in _opcode_steps(listing, index))
        ):
            yield ("before", index), instruction.depth
        if index in loop_headers:
            yield ("poll", index), instruction.depth
        if instruction.op == "call":
            yield ("call", index), instruction.depth - instruction.arg[0]
