"""`analyze` and its result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from bytelift.cpython.decode import decode
from bytelift.cpython.originals import original_of
from bytelift.cpython.versions import SUPPORTED
from bytelift.flow.cfg import CFG, Block, build_cfg, successors_of
from bytelift.flow.liveness import Liveness, slot_liveness, variable_liveness
from bytelift.flow.variables import Variables, find_variables
from bytelift.graph import Dominators, LoopTree, PostDominators

if TYPE_CHECKING:
    from bytelift.flow.structure.tree import Function


class Flow:
    """The analyses of one control-flow graph, each computed when it is first asked for."""

    def __init__(self, cfg: CFG, function: FunctionType | None = None) -> None:
        self.cfg = cfg
        #: The function analysed, unless only its code was given.
        self.function = function
        self.listing = cfg.listing
        #: The reachable blocks, the entry first.
        self.blocks = cfg.blocks

    def block_of(self, index: int) -> Block:
        """The block, reachable or dead, that holds the instruction at `index`."""
        return self._blocks_by_index[index]

    @cached_property
    def order(self) -> list[Block]:
        """The blocks in reverse postorder."""
        return self.cfg.search.reverse_postorder()

    @cached_property
    def dominators(self) -> Dominators[Block]:
        return Dominators(self.cfg.search)

    @cached_property
    def post_dominators(self) -> PostDominators[Block]:
        return PostDominators(self.blocks[0], successors_of)

    @cached_property
    def loops(self) -> LoopTree[Block]:
        return LoopTree(self.cfg.search)

    def live_before(self, index: int) -> int:
        """The slots of the frame that are needed from the instruction at `index` on, as a bit mask."""
        return self._slot_liveness.before[index]

    def live_at(self, index: int) -> frozenset[str]:
        """The variables that are live just before the instruction at `index`."""
        return self.variables.spell(self._variable_liveness.before[index])

    def live_in(self, block: Block) -> frozenset[str]:
        return self.variables.spell(self._variable_liveness.live_in[block])

    def live_out(self, block: Block) -> frozenset[str]:
        return self.variables.spell(self._variable_liveness.live_out[block])

    @cached_property
    def variables(self) -> Variables:
        return find_variables(self.listing, self.order)

    @cached_property
    def structure(self) -> Function:
        """The listing as a tree of statements, each with its live variables."""
        from bytelift.flow.structure.build import build_function

        return build_function(self)

    @cached_property
    def _blocks_by_index(self) -> dict[int, Block]:
        blocks = self.blocks + self.cfg.dead_blocks
        return {index: block for block in blocks for index in range(block.start, block.stop)}

    @cached_property
    def _slot_liveness(self) -> Liveness:
        return slot_liveness(self.listing, self.order)

    @cached_property
    def _variable_liveness(self) -> Liveness:
        return variable_liveness(self.listing, self.order, self.variables)


def analyze(subject: Callable[..., Any] | CodeType) -> Flow:
    """Analyse a Python function, a bound method or a code object, without running it."""
    if not SUPPORTED:
        raise NotImplementedError("bytelift reads the bytecode of CPython 3.11 to 3.15, with the GIL")
    target = getattr(subject, "__func__", subject)
    if isinstance(target, FunctionType):
        return Flow(build_cfg(decode(original_of(target.__code__))), target)
    if isinstance(target, CodeType):
        return Flow(build_cfg(decode(target)))
    raise TypeError(f"expected a Python function or a code object, not {type(subject).__name__}")


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """`code` and all the code objects defined within it, each before its own."""
    pending = [code]
    while pending:
        yield (code := pending.pop())
        pending += [each for each in reversed(code.co_consts) if isinstance(each, CodeType)]
