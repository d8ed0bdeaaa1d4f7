"""The control-flow graph."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import attrgetter
from types import CodeType

from bytelift.cpython.instructions import NO_FALL_THROUGH, Instruction, Listing
from bytelift.graph.order import Search

successors_of = attrgetter("successors")


@dataclass(slots=True, eq=False, repr=False)
class Block:
    """Instructions that run in sequence under one handler: those from `start` up to `stop` in the listing."""

    listing: Listing
    start: int
    stop: int
    fall_through: Block | None = None
    jump: Block | None = None
    handler: Block | None = None
    # `CFG.update` derives the rest.
    id: int = -1
    #: The three edges above, in that order and without repeats.
    successors: list[Block] = field(default_factory=list)
    predecessors: list[Block] = field(default_factory=list)
    is_loop_head: bool = False

    @property
    def instructions(self) -> list[Instruction]:
        return self.listing.instructions[self.start : self.stop]

    def __repr__(self) -> str:
        return f"<block {self.id}>"


class CFG:
    """Blocks in layout order, the entry first. After changing edges or the list, call `update`."""

    def __init__(self, listing: Listing, blocks: list[Block]) -> None:
        self.listing = listing
        self.blocks = blocks
        #: The blocks that were removed because nothing reaches them.
        self.dead_blocks: list[Block] = []
        self.update()

    def update(self) -> None:
        """Remove the dead blocks, and recompute the ids, successors, predecessors and loop heads."""
        for block in self.blocks:
            edges = (block.fall_through, block.jump, block.handler)
            block.successors = [successor for successor in dict.fromkeys(edges) if successor is not None]
            block.predecessors = []
        self.search = Search[Block](self.blocks[0], successors_of)
        number = self.search.number
        self.dead_blocks += [block for block in self.blocks if block not in number]
        self.blocks = [block for block in self.blocks if block in number]
        for index, block in enumerate(self.blocks + self.dead_blocks):
            block.id = index
        for block in self.blocks:
            block.is_loop_head = number[block] in self.search.retreating
            for successor in block.successors:
                successor.predecessors.append(block)

    def copy(self) -> CFG:
        """A graph of new blocks over the same listing."""
        twins: dict[Block | None, Block] = {block: replace(block) for block in self.blocks}
        for twin in twins.values():
            twin.fall_through, twin.jump = twins.get(twin.fall_through), twins.get(twin.jump)
            twin.handler = twins.get(twin.handler)
        return CFG(self.listing, list(twins.values()))

    def to_code(self) -> CodeType:
        """A code object that runs the blocks along their edges."""
        from bytelift.cpython.encode import encode

        return encode(self.listing, self.blocks)


def build_cfg(listing: Listing) -> CFG:
    instructions = listing.instructions
    leaders = {0, len(instructions), *listing.handlers}
    handler = None
    for index, instruction in enumerate(instructions):
        if instruction.target is not None:
            leaders.update((instruction.target, index + 1))
        elif instruction.op in NO_FALL_THROUGH:
            leaders.add(index + 1)
        if instruction.handler != handler:
            handler = instruction.handler
            leaders.add(index)

    blocks = [Block(listing, start, stop) for start, stop in pairwise(sorted(leaders))]
    block_at: dict[int | None, Block] = {block.start: block for block in blocks}
    for block in blocks:
        last = instructions[block.stop - 1]
        block.fall_through = None if last.op in NO_FALL_THROUGH else block_at.get(block.stop)
        block.jump = block_at.get(last.target)
        block.handler = block_at.get(last.handler)
    return CFG(listing, blocks)
