"""What capture and the runtime need to know about one code object, worked out once."""

from __future__ import annotations

import math
import weakref
from functools import cached_property
from itertools import pairwise
from types import CodeType
from typing import Any

from bytelift.cpython.landings import Plan, jump_targets, plan_landings
from bytelift.cpython.sites import port_sites
from bytelift.cpython.stubs import behind_stub
from bytelift.flow import Block, analyze
from bytelift.graph import Loop, reverse_postorder
from bytelift.ir.exits import Site

#: A function that mentions one of these may look at variables that its own code never reads again.
_INTROSPECTION = frozenset(
    {"locals", "vars", "eval", "exec", "breakpoint", "dir", "_getframe", "currentframe"}
)
_ASSIGNMENTS = frozenset({"store_local", "delete_local", "take_local", "make_cell"})


class Source:
    def __init__(self, code: CodeType) -> None:
        # A copy, so that the original can die and take this with it.
        self.code = code.replace()
        self.flow = analyze(self.code)
        self.listing = self.flow.listing
        self.slot_count = len(self.listing.slot_names)
        self.headers = {loop.header.start: loop for loop in self.flow.loops.loops}
        self.polled = {index for index, loop in self.headers.items() if not loop.irreducible}
        self.ports = port_sites(self.listing, self.polled)
        self.polled &= set(self.ports)
        #: The runtime's state for this code, by its options.
        self.lifted: dict[object, Any] = {}
        self.introspects = not _INTROSPECTION.isdisjoint(code.co_names)

    @cached_property
    def landings(self) -> Plan:
        return plan_landings(self.listing, self.ports, self.polled)

    @cached_property
    def ranks(self) -> dict[Block, int]:
        """An order of the blocks in which each loop is in one piece and only back edges go back."""
        number = {block: position for position, block in enumerate(self.flow.order)}

        def nesting(block: Block) -> list[int]:
            headers = sorted(self.flow.loops.around(block), key=lambda loop: loop.depth)
            return [*(number[loop.header] for loop in headers), number[block]]

        return {block: rank for rank, block in enumerate(sorted(number, key=nesting))}

    @cached_property
    def doomed(self) -> set[Block]:
        """The blocks from which every way leads straight to a `raise`."""
        found: set[Block] = set()
        for block in reversed(self.flow.order):
            onward = [after for after in (block.fall_through, block.jump) if after]
            if block.instructions[-1].op == "raise" or (onward and found.issuperset(onward)):
                found.add(block)
        return found

    @cached_property
    def yielding(self) -> set[int]:
        """The headers of the loops that cannot come round without a `yield`."""

        def onward(block: Block) -> list[Block]:
            is_suspended = any(step.op == "yield" for step in block.instructions)
            return [] if is_suspended else [after for after in (block.fall_through, block.jump) if after]

        return {
            index
            for index, loop in self.headers.items()
            if not any(loop.header in onward(block) for block in reverse_postorder(loop.header, onward))
        }

    @cached_property
    def _cells(self) -> int:
        return sum(1 << slot for slot in self.listing.cell_slots)

    @cached_property
    def returns_none(self) -> bool:
        """Whether it can return nothing else."""
        return all(
            (previous.op, previous.arg) == ("const", None) and index not in jump_targets(self.listing)
            for index, (previous, step) in enumerate(pairwise(self.listing.instructions), 1)
            if step.op == "return"
        )

    @cached_property
    def settled_cells(self) -> set[int]:
        """The slots of its own cells that get their last value before any function refers to them."""
        first_use: dict[int, tuple[int, int]] = {}
        last_change: dict[int, tuple[float, int]] = {}
        for block, rank in self.ranks.items():
            is_in_loop = block in self.flow.loops.innermost
            for index, step in enumerate(block.instructions, block.start):
                if step.op in ("load_closure", "load_local"):
                    first_use.setdefault(step.arg, (rank, index))
                elif step.op in ("store_cell", "delete_cell", *_ASSIGNMENTS) and index >= self.listing.start:
                    change = rank if step.op == "store_cell" and not is_in_loop else math.inf
                    last_change[step.arg] = max((change, index), last_change.get(step.arg, (0, 0)))
        shared = _assigned_from_within(self.code)
        return {
            slot
            for slot in self.listing.cell_slots & first_use.keys()
            if last_change.get(slot, (0, 0)) < first_use[slot] and self.listing.slot_names[slot] not in shared
        }

    def live(self, index: int) -> int:
        """The slots that may be read from this instruction on, as a bit mask."""
        return self.flow.live_before(index) | self._cells

    def reads_once(self, slot: int) -> bool:
        """Whether no run of the code can load a variable twice."""
        loads = [
            index
            for index, step in enumerate(self.listing.instructions)
            if step.op in ("load_local", "take_local") and step.arg == slot
        ]
        return len(loads) == 1 and not self.live(loads[0] + 1) >> slot & 1

    def assigned(self, loop: Loop[Block]) -> set[int]:
        return {step.arg for block in loop.blocks for step in block.instructions if step.op in _ASSIGNMENTS}

    def site(self, index: int) -> Site:
        line = self.listing.instructions[index].position.lineno or self.code.co_firstlineno
        return Site(self.code.co_filename, line, id(self), index)


def _assigned_from_within(code: CodeType) -> set[str]:
    """The free variables that the functions inside it, at any depth, assign or delete."""
    names: set[str] = set()
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        listing = source_of(inner).listing
        changed = (step.arg for step in listing.instructions if step.op in ("store_cell", "delete_cell"))
        names |= {listing.slot_names[slot] for slot in changed} | _assigned_from_within(inner)
    return names


# By identity: equal code objects may come from different files.
SOURCES: dict[int, Source] = {}


def source_of(code: CodeType) -> Source:
    """The source of a function's code, or of the function that a host was built from."""
    code = behind_stub(code)
    source = SOURCES.get(id(code))
    return source or register(code, Source(code))


def register(code: CodeType, source: Source) -> Source:
    SOURCES[id(code)] = source
    weakref.finalize(code, SOURCES.pop, id(code), None).atexit = False
    return source
