"""`analyze` and its result."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter
from types import CodeType
from typing import Any

from bytelift.cpython.decode import decode
from bytelift.flow.cfg import Block, split_blocks
from bytelift.graph import Dominators, LoopTree, liveness
from bytelift.graph.order import Search

_successors = attrgetter("successors")
_READS = {"load_local", "delete_local", "take_local", "load_closure", "make_cell", "load_cell", "store_cell"}
_READS |= {"delete_cell", "load_mapping_or_cell"}
_WRITES = {"store_local", "delete_local", "take_local"}


class Flow:
    def __init__(self, code: CodeType) -> None:
        self.listing = decode(code)
        self.blocks, self.dead_blocks = split_blocks(self.listing)

    def block_of(self, index: int) -> Block:
        return self._block_of[index]

    @cached_property
    def _block_of(self) -> dict[int, Block]:
        return {i: block for block in self.blocks + self.dead_blocks for i in range(block.start, block.stop)}

    @cached_property
    def _search(self) -> Search[Block]:
        return Search(self.blocks[0], _successors)

    @cached_property
    def order(self) -> list[Block]:
        return self._search.reverse_postorder()

    @cached_property
    def dominators(self) -> Dominators[Block]:
        return Dominators(self._search)

    @cached_property
    def loops(self) -> LoopTree[Block]:
        return LoopTree(self._search, _successors)

    def live_before(self, index: int) -> int:
        return self._live[index]

    @cached_property
    def _live(self) -> list[int]:
        uses, defs = {}, {}
        for block in self.blocks:
            used = defined = 0
            for instruction in block.instructions:
                if instruction.op in _READS:
                    used |= 1 << instruction.arg & ~defined
                if instruction.op in _WRITES:
                    defined |= 1 << instruction.arg
            uses[block], defs[block] = used, defined
        handlers = {block: block.handler for block in self.blocks if block.handler}
        live_in, live_out = liveness(self.order, _successors, uses, defs, handlers)
        before = [0] * len(self.listing.instructions)
        for block in self.blocks:
            live = live_out[block]
            caught = live_in[block.handler] if block.handler else 0
            for index in reversed(range(block.start, block.stop)):
                instruction = self.listing.instructions[index]
                if instruction.op in _WRITES:
                    live &= ~(1 << instruction.arg)
                if instruction.op in _READS:
                    live |= 1 << instruction.arg
                before[index] = live = live | caught
        return before


def analyze(subject: Callable[..., Any] | CodeType) -> Flow:
    return Flow(subject if isinstance(subject, CodeType) else subject.__code__)
