"""Moves out of each loop what does not change in it, guards included, and checks on a counter at its ends.

A guard that has moved leaves by the loop's anchor, before the first iteration. It may now fail although the
loop would never have reached it, so each move is a bet. The IR does not say which test makes a load safe, so
a load stays if it has a source in common with any test that stays.
"""

from dataclasses import replace

from bytelift.capture.state import Profile
from bytelift.graph import Dominators, Loop, add_preheaders, dominators, loop_tree
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Bet, Exit
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, FROZEN, LISTS, Block, Function, Node, successors_of
from bytelift.ir.ops import OPS, reads, writes
from bytelift.ir.types import OBJECT, VOID
from bytelift.passes.counters import Counter, find_counter, holds_throughout

#: The bit of a set of sources that stands for a block parameter, which may be related to anything.
_MERGED = 1


def hoist_invariants(function: Function, profile: Profile) -> None:
    preheaders = add_preheaders(function.entry, successors_of, _insert_preheader)
    if not preheaders:
        return
    tree = dominators(function.entry, successors_of)
    rank = {block: position for position, block in enumerate(tree.order)}
    sources = _Sources(function)
    for loop in reversed(loop_tree(function.entry, successors_of).loops):
        if loop.header in preheaders:
            blocks = sorted(loop.blocks, key=rank.__getitem__)
            _Hoister(loop, preheaders[loop.header], tree, profile, sources).run(blocks)


def _insert_preheader(header: Block, sources: list[Block]) -> Block:
    b = Builder()
    b.jump(header, [b.block.add_param(param.type, param.hint) for param in header.params])
    for source in sources:
        source.successors = (b.block,)
    return b.block


class _Sources:
    """For each node, a bit set of the parameters, loads and calls that it is computed from."""

    def __init__(self, function: Function) -> None:
        # The frame and the thread are the source of everything, which says nothing.
        self._masks = dict.fromkeys(function.entry.params, 0)
        for block in function.blocks():
            for node in (*block.params, *block.nodes):
                if node.type is not VOID:
                    self.of(node)

    def of(self, node: Node) -> int:
        if node.block is None:
            # What the code does not keep alive is only there while some guard holds.
            return _MERGED if node.op == "symbol" and node.attr.owner is None else 0
        if node not in self._masks:
            mask = _MERGED if node.op == "param" else 0
            for arg in node.args:
                mask |= self.of(arg)
            is_source = node.op == "param" or not OPS[node.op].pure
            self._masks[node] = mask | is_source << len(self._masks) + 1
        return self._masks[node]


def _is_costly(node: Node) -> bool:
    """Whether it is a call that may go through a whole sequence, array or string."""
    if node.op not in ("call", "call_words"):
        return False
    is_api = node.attr.define is None and any(arg.type is OBJECT for arg in node.args)
    return is_api or node.attr.reads in (LISTS, ARRAY_DATA)


class _Hoister:
    def __init__(
        self,
        loop: Loop[Block],
        preheader: Block,
        tree: Dominators[Block],
        profile: Profile,
        sources: _Sources,
    ) -> None:
        self.loop, self.inside, self.tree, self.profile = loop, loop.blocks, tree, profile
        self.sources = sources
        self.b = Builder()
        self.b.block = preheader
        self.jump = preheader.nodes.pop()
        self.anchor = next((node for node in loop.header.nodes if node.op == "anchor"), None)
        self.written = {memory for block in loop.blocks for node in block.nodes for memory in writes(node)}
        self.counter: Counter | None = None
        #: The sources of the invariant tests that stay, and of all the conditions above the block at hand.
        self.staying = self.conditions = 0

    def invariant(self, node: Node) -> bool:
        return node.block not in self.inside

    def run(self, blocks: list[Block]) -> None:
        inherited: dict[Block | None, tuple[int, int]] = {}
        for block in blocks:
            self.staying, self.conditions = inherited.get(self.tree.idom[block], (0, 0))
            block.nodes = [node for node in block.nodes if not self._move(node, block)]
            end = block.nodes[-1]
            if end.op == "branch":
                test = end.args[0]
                self.staying |= self.sources.of(test) if end.attr and self.invariant(test) else 0
                self.conditions |= 0 if block.is_header else self.sources.of(test) & ~_MERGED
            inherited[block] = self.staying, self.conditions
            if block is self.loop.header:
                self.counter = find_counter(self.loop, self.jump, self.invariant)
        self.b.block.nodes.append(self.jump)

    def _runs_every_time(self, block: Block) -> bool:
        return all(self.tree.dominates(block, latch) for latch in self.loop.latches)

    def _move(self, node: Node, block: Block) -> bool:
        if node.op == "guard":
            has_moved = self._move_guard(node, block)
            if not has_moved and self.invariant(node.args[0]):
                self.staying |= self.sources.of(node.args[0]) | _MERGED
            return has_moved
        memory = reads(node)
        if memory in (None, EVERYTHING) or not all(map(self.invariant, node.args)):
            return False
        if memory != FROZEN and not self.written.isdisjoint((memory, EVERYTHING)):
            return False
        if self.staying and OPS[node.op].guarded and self.sources.of(node) & (self.staying | _MERGED):
            return False
        if _is_costly(node) and not self._runs_every_time(block):
            self.staying |= self.sources.of(node)
            return False
        node.block = self.b.block
        self.b.block.nodes.append(node)
        return True

    def _move_guard(self, guard: Node, block: Block) -> bool:
        test: Node | None = guard.args[0]
        bet = Bet("hoist", guard.attr.site)
        if not self.anchor or "hoist" in self.profile.lost_kinds or bet in self.profile.lost_bets:
            return False
        if not self.invariant(guard.args[0]):
            if not self.counter or block is self.loop.header or not self._runs_every_time(block):
                return False
            test = holds_throughout(self.b, guard.args[0], self.counter, self.invariant)
        elif self._may_rely_on_condition(guard, block):
            return False
        if test is None or test.hint == 0:
            return False
        first = dict(zip(self.loop.header.params, self.jump.args, strict=True))
        exit_: Exit = replace(self.anchor.attr, site=guard.attr.site, reason=guard.attr.reason, bet=bet)
        if test.constant != 1:
            self.b.append("guard", VOID, (test, *(first.get(arg, arg) for arg in self.anchor.args)), exit_)
        return True

    def _may_rely_on_condition(self, guard: Node, block: Block) -> bool:
        """As `if d: x / d` does. A condition on a value seldom says anything of its class."""
        is_on_class = guard.attr.bet and guard.attr.bet.kind in ("class", "name")
        shares_source = self.sources.of(guard.args[0]) & self.conditions
        return bool(shares_source) and not is_on_class and not self._runs_every_time(block)
