"""Liveness per block and per instruction, of the frame's slots and of the source's variables.

In both, `del x` reads `x` (it fails on an unbound name), and whatever a handler needs is live throughout the
code that it covers. Reads through `locals()`, `eval` or a frame object are not seen.
"""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from types import CodeType

from bytelift.cpython.instructions import Listing
from bytelift.flow.cfg import Block, successors_of
from bytelift.flow.variables import DELETES, READS, STORES, Variables
from bytelift.graph import liveness

#: Bit masks by instruction index; an absent index means none.
Masks = dict[int, int]

_SLOT_WRITES = frozenset({"store_local", "delete_local", "take_local"})
_SLOT_READS = READS | DELETES | {"store_cell", "make_cell", "take_local"}
_CALLED_AT_ONCE = ("<listcomp>", "<setcomp>", "<dictcomp>")


class Liveness:
    """Bit masks of what is live: `before` each instruction, and into and out of each block."""

    def __init__(self, order: list[Block], reads: Masks, writes: Masks) -> None:
        uses, defs = {}, {}
        for block in order:
            used = defined = 0
            for index in range(block.start, block.stop):
                if index in reads:
                    used |= reads[index] & ~defined
                if index in writes:
                    defined |= writes[index]
            uses[block], defs[block] = used, defined
        handlers = {block: block.handler for block in order if block.handler is not None}
        self.live_in, self.live_out = liveness(order, successors_of, uses, defs, handlers)
        self.before = [0] * len(order[0].listing.instructions)
        for block in order:
            live = self.live_out[block]
            caught = 0 if block.handler is None else self.live_in[block.handler]
            for index in reversed(range(block.start, block.stop)):
                if index in writes:
                    live = live & ~writes[index] | caught
                if index in reads:
                    live |= reads[index]
                self.before[index] = live


def slot_liveness(listing: Listing, order: list[Block]) -> Liveness:
    """Which slots of the frame are needed. Any access to a cell variable needs the cell in its slot."""
    reads, writes = _implicit_reads(listing), {}
    for index, instruction in enumerate(listing.instructions):
        if instruction.op in _SLOT_READS:
            reads[index] = 1 << instruction.arg
        if instruction.op in _SLOT_WRITES:
            writes[index] = 1 << instruction.arg
    return Liveness(order, reads, writes)


def variable_liveness(listing: Listing, order: list[Block], variables: Variables) -> Liveness:
    """Which variables hold a value that may be read.

    A variable that other code can see counts as read by every instruction: from the definition of a nested
    function that captures it onward, or throughout if it is a free variable that this function assigns.
    """
    reads, writes = _implicit_reads(listing), {}
    exposes: Masks = {0: 0}
    for index, variable in variables.accessed.items():
        op, bit = listing.instructions[index].op, 1 << variable
        if op in READS or op in DELETES:
            reads[index] = bit
        if op in STORES or op in DELETES or (op == "make_cell" and index >= listing.start):
            writes[index] = bit
            if listing.first_free <= variable < len(listing.slot_names):
                exposes[0] |= bit
        if op == "load_closure" and _may_outlive_definition(listing, index):
            exposes[index] = bit
    if any(exposes.values()):
        for index, exposed in _reach(order, exposes):
            reads[index] = reads.get(index, 0) | exposed
    return Liveness(order, reads, writes)


def _implicit_reads(listing: Listing) -> Masks:
    """`super()` takes its arguments from the frame."""
    code = listing.code
    if "__class__" not in code.co_freevars or not code.co_argcount:
        return {}
    mask = 1 | 1 << listing.slot_names.index("__class__")
    instructions = enumerate(listing.instructions)
    return {index: mask for index, each in instructions if each.op == "load_global" and each.arg == "super"}


def _may_outlive_definition(listing: Listing, index: int) -> bool:
    """Whether what captures a cell at `index` is more than a comprehension, run and forgotten."""
    while listing.instructions[index].op in ("load_closure", "build_tuple"):
        index += 1
    code = listing.instructions[index].arg
    if not isinstance(code, CodeType) or code.co_name not in _CALLED_AT_ONCE:
        return True
    return any(isinstance(constant, CodeType) for constant in code.co_consts)


def _reach(order: list[Block], sources: Masks) -> Iterator[tuple[int, int]]:
    """For each instruction, the union of the `sources` that reach it: liveness on the reversed graph."""
    generated = dict.fromkeys(order, 0)
    for block in order:
        for index in range(block.start, block.stop):
            generated[block] |= sources.get(index, 0)
    _, arriving = liveness(order[::-1], attrgetter("predecessors"), generated, dict.fromkeys(order, 0))
    for block in order:
        mask = arriving[block]
        for index in range(block.start, block.stop):
            mask |= sources.get(index, 0)
            yield index, mask
