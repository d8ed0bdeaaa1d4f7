"""Basic blocks."""

from __future__ import annotations

from dataclasses import dataclass, field

from bytelift.cpython.instructions import NO_FALL_THROUGH, Instruction, Listing


@dataclass(slots=True, eq=False, repr=False)
class Block:
    """Instructions that run in sequence under one handler: those from `start` up to `stop` in the listing."""

    id: int
    start: int
    stop: int
    instructions: list[Instruction]
    fall_through: Block | None = None
    jump: Block | None = None
    handler: Block | None = None
    #: The three edges above, in that order and without repeats.
    successors: list[Block] = field(default_factory=list)
    predecessors: list[Block] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<block {self.id}>"


def split_blocks(listing: Listing) -> tuple[list[Block], list[Block]]:
    """The reachable blocks and the dead ones, both in the order of the listing. Dead blocks have no edges."""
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

    bounds = sorted(leaders)
    spans = list(zip(bounds, bounds[1:], strict=False))
    spans.sort(key=lambda span: instructions[span[0]].depth < 0)
    blocks = [Block(id, start, stop, instructions[start:stop]) for id, (start, stop) in enumerate(spans)]
    reachable = [block for block in blocks if block.instructions[0].depth >= 0]
    block_at: dict[int | None, Block] = {block.start: block for block in reachable}
    for block in reachable:
        last = block.instructions[-1]
        block.fall_through = None if last.op in NO_FALL_THROUGH else block_at[block.stop]
        block.jump = block_at.get(last.target)
        block.handler = block_at.get(last.handler)
        for successor in (block.fall_through, block.jump, block.handler):
            if successor is not None and successor not in block.successors:
                block.successors.append(successor)
                successor.predecessors.append(block)
    return reachable, blocks[len(reachable) :]
