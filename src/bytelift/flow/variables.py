"""Which variable each instruction reads or writes.

A variable is usually a slot of the frame. An inlined comprehension, though, parks the slots of its own
variables on the stack and restores them afterwards; in between, those slots stand for other variables.
"""

from __future__ import annotations

from dataclasses import dataclass

from bytelift.cpython.instructions import Instruction, Listing, stack_effect
from bytelift.flow.cfg import Block

READS = frozenset({"load_local", "load_cell", "load_closure", "load_mapping_or_cell"})
STORES = frozenset({"store_local", "store_cell"})
DELETES = frozenset({"delete_local", "delete_cell"})
_ACCESSES = READS | STORES | DELETES | {"make_cell"}
_VARIADIC_FLAGS = 0x4 | 0x8  # inspect.CO_VARARGS and CO_VARKEYWORDS

#: By place on the stack, the slot whose content is parked there.
_Parked = dict[int, int]


@dataclass(slots=True)
class Variables:
    #: Distinct names, by variable number. The slots come first, and a name that shadows another is primed.
    names: list[str]
    #: By instruction index, the variable accessed. Parking and restoring a slot accesses none.
    accessed: dict[int, int]

    def spell(self, mask: int) -> frozenset[str]:
        """The source names of the variables in `mask`."""
        found = []
        while mask:
            lowest = mask & -mask
            found.append(self.names[lowest.bit_length() - 1].rstrip("'"))
            mask ^= lowest
        return frozenset(found)


def find_variables(listing: Listing, order: list[Block]) -> Variables:
    """`order` is the reachable blocks in reverse postorder."""
    shadowing: dict[int, tuple[int, int]] = {}
    parked_at: dict[Block, _Parked] = {order[0]: {}}
    for block in order:
        parked = parked_at[block]
        if block.handler is not None:
            kept = listing.handlers[block.handler.start][0]
            parked_at.setdefault(block.handler, {place: s for place, s in parked.items() if place < kept})
        for index, instruction in enumerate(block.instructions, block.start):
            restores = instruction.op == "store_local" and instruction.depth - 1 in parked
            if instruction.op in _ACCESSES and not restores:
                shadowing[index] = (instruction.arg, list(parked.values()).count(instruction.arg))
            if parked or instruction.op == "take_local":
                parked = _after(instruction, parked)
        for successor in block.successors:
            parked_at.setdefault(successor, parked)

    # The outermost variable that a slot ever stands for has the slot's number.
    outermost = dict.fromkeys(range(_parameter_count(listing)), 0)
    for index, (slot, level) in shadowing.items():
        if index >= listing.start:
            outermost[slot] = min(level, outermost.get(slot, level))
    numbers = {(slot, 0): slot for slot in range(len(listing.slot_names))}
    accessed = {
        index: numbers.setdefault((slot, max(level - outermost.get(slot, 0), 0)), len(numbers))
        for index, (slot, level) in shadowing.items()
    }
    # A free variable and a comprehension's may share a name in different slots: the free one keeps it.
    names: dict[int, str] = {}
    taken: set[str] = set()
    for (slot, _), number in sorted(numbers.items(), key=lambda item: item[0][0] < listing.first_free):
        name = listing.slot_names[slot]
        while name in taken:
            name += "'"
        names[number] = name
        taken.add(name)
    return Variables([names[number] for number in range(len(names))], accessed)


def _parameter_count(listing: Listing) -> int:
    code = listing.code
    variadic = (code.co_flags & _VARIADIC_FLAGS).bit_count()
    return code.co_argcount + code.co_kwonlyargcount + variadic


def _after(instruction: Instruction, parked: _Parked) -> _Parked:
    depth = instruction.depth
    if instruction.op == "take_local":
        return {**parked, depth: instruction.arg}
    if instruction.op == "swap":
        moves = {depth - 1: depth - instruction.arg, depth - instruction.arg: depth - 1}
        return {moves.get(place, place): slot for place, slot in parked.items()}
    kept = depth - stack_effect(instruction)[0]
    return {place: slot for place, slot in parked.items() if place < kept}
