"""Moves out of each loop what does not change in it, guards included, and checks on a counter at its ends.

A guard that has moved leaves by the loop's anchor, before the first iteration. It may now fail although the
loop would never have reached it, so each move is a bet.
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

_LONGEST_TEST = 40


def hoist_invariants(function: Function, profile: Profile) -> None:
    preheaders = add_preheaders(function.entry, successors_of, _insert_preheader)
    if not preheaders:
        return
    tree = dominators(function.entry, successors_of)
    rank = {block: position for position, block in enumerate(tree.order)}
    for loop in reversed(loop_tree(function.entry, successors_of).loops):
        if loop.header in preheaders:
            blocks = sorted(loop.blocks, key=rank.__getitem__)
            _Hoister(loop, preheaders[loop.header], tree, profile).run(blocks)


def _insert_preheader(header: Block, sources: list[Block]) -> Block:
    b = Builder()
    b.jump(header, [b.block.add_param(param.type, param.hint) for param in header.params])
    for source in sources:
        source.successors = (b.block,)
    return b.block


def _tested_objects(test: Node) -> set[Node | None]:
    """None stands for any object, where the test's source cannot be seen."""
    found: set[Node | None] = set()
    for node in (sources := [test]):
        if node.type is OBJECT and node.block:
            found.add(node)
        elif node.op == "param" or len(sources) > _LONGEST_TEST:
            return {None}
        else:
            sources += node.args
    return found or {None}


def _is_costly(node: Node) -> bool:
    """Whether it is a call that may go through a whole sequence, array or string."""
    if node.op not in ("call", "call_words"):
        return False
    is_api = node.attr.define is None and any(arg.type is OBJECT for arg in node.args)
    return is_api or node.attr.reads in (LISTS, ARRAY_DATA)


class _Hoister:
    def __init__(
        self, loop: Loop[Block], preheader: Block, tree: Dominators[Block], profile: Profile
    ) -> None:
        self.loop, self.inside, self.tree, self.profile = loop, loop.blocks, tree, profile
        self.b = Builder()
        self.b.block = preheader
        self.jump = preheader.nodes.pop()
        self.anchor = next((node for node in loop.header.nodes if node.op == "anchor"), None)
        self.written = {memory for block in loop.blocks for node in block.nodes for memory in writes(node)}
        self.counter: Counter | None = None
        #: Set once a guard that could move has stayed, since later loads may rely on it.
        self.blocked = False

    def invariant(self, node: Node) -> bool:
        return node.block not in self.inside

    def run(self, blocks: list[Block]) -> None:
        # By block: the objects that are only safe to read there, because a branch has tested them.
        protected: dict[Block | None, frozenset[Node | None]] = {}
        for block in blocks:
            tested = protected.setdefault(block, protected.get(self.tree.idom[block], frozenset()))
            block.nodes = [node for node in block.nodes if not self._move(node, block, tested)]
            end = block.nodes[-1]
            if end.op == "branch" and end.attr and self.invariant(end.args[0]):
                protected.update(dict.fromkeys(block.successors, tested | _tested_objects(end.args[0])))
            if block is self.loop.header:
                self.counter = find_counter(self.loop, self.jump, self.invariant)
        self.b.block.nodes.append(self.jump)

    def _runs_every_time(self, block: Block) -> bool:
        return all(self.tree.dominates(block, latch) for latch in self.loop.latches)

    def _move(self, node: Node, block: Block, tested: frozenset[Node | None]) -> bool:
        if node.op == "guard":
            return self._move_guard(node, block)
        memory = reads(node)
        if memory is None or not all(map(self.invariant, node.args)):
            return False
        if memory != FROZEN and not self.written.isdisjoint((memory, EVERYTHING)):
            return False
        if _is_costly(node) and not self._runs_every_time(block):
            self.blocked = True
            return False
        # Only a load or a call on other objects is known not to rely on such a branch.
        is_apart = tested.isdisjoint((None, *node.args)) and any(arg.type is OBJECT for arg in node.args)
        is_unsafe = self.blocked or (bool(tested) and not is_apart)
        if memory == EVERYTHING or (OPS[node.op].guarded and is_unsafe):
            return False
        node.block = self.b.block
        self.b.block.nodes.append(node)
        return True

    def _move_guard(self, guard: Node, block: Block) -> bool:
        test: Node | None = guard.args[0]
        bet = Bet("hoist", guard.attr.site)
        allowed = self.anchor and "hoist" not in self.profile.lost_kinds and bet not in self.profile.lost_bets
        is_invariant = self.invariant(guard.args[0])
        if not is_invariant:
            every_time = block is not self.loop.header and self._runs_every_time(block)
            test = None
            if allowed and self.counter and every_time:
                test = holds_throughout(self.b, guard.args[0], self.counter, self.invariant)
        if test is None or not allowed or test.hint == 0:
            self.blocked |= is_invariant
            return False
        assert self.anchor
        first = dict(zip(self.loop.header.params, self.jump.args, strict=True))
        exit_: Exit = replace(self.anchor.attr, site=guard.attr.site, reason=guard.attr.reason, bet=bet)
        if test.constant != 1:
            self.b.append("guard", VOID, (test, *(first.get(arg, arg) for arg in self.anchor.args)), exit_)
        return True
