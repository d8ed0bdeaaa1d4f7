"""Makes reference counting explicit.

New objects and block parameters are owned until their last use. An object loaded from another is borrowed,
and keeps that one alive; it is retained instead if the place it came from may be written while it is live.
What the frame holds, and constants, need nothing.
"""

from collections.abc import Iterator
from dataclasses import replace

from bytelift.capture.state import Profile
from bytelift.graph import liveness
from bytelift.ir.exits import Exit
from bytelift.ir.nodes import EVERYTHING, FROZEN, Block, Function, Node, successors_of
from bytelift.ir.ops import is_new_reference, reads, writes
from bytelift.ir.types import OBJECT, VOID


class _References:
    """Sets of objects as bit masks."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.objects = [
            node for block in blocks for node in (*block.params, *block.nodes) if node.type is OBJECT
        ]
        self.bit = {node: 1 << position for position, node in enumerate(self.objects)}
        self.owned = sum(
            self.bit[node] for node in self.objects if node.op == "param" or is_new_reference(node)
        )
        self.find_live()

    def members(self, mask: int) -> Iterator[Node]:
        while mask:
            yield self.objects[(mask & -mask).bit_length() - 1]
            mask &= mask - 1

    def needs(self, node: Node) -> int:
        """What must be alive for the node to run: its arguments, and all that they are borrowed from."""
        mask = 0
        for arg in node.args:
            mask |= self.chain.get(arg, 0)
        return mask

    def find_live(self) -> None:
        self.chain: dict[Node, int] = {}
        for node in self.objects:
            bit = self.bit[node]
            self.chain[node] = bit if bit & self.owned else bit | self.needs(node)
        uses, defs = {}, {}
        for block in self.blocks:
            used = 0
            for node in block.nodes:
                used |= self.needs(node)
            defs[block] = sum(self.bit.get(node, 0) for node in (*block.params, *block.nodes))
            uses[block] = used & ~defs[block]
        self.live_in, self.live_out = liveness(self.blocks, successors_of, uses, defs)

    def backwards(self, block: Block) -> Iterator[tuple[Node, int, int]]:
        """Each node from the last, with what is live before and after it."""
        after = self.live_out[block]
        for node in reversed(block.nodes):
            before = after & ~self.bit.get(node, 0) | self.needs(node)
            yield node, before, after
            after = before


def _endangered(references: _References) -> int:
    borrowed: dict[str | None, int] = {}
    for node in references.members(~references.owned & (1 << len(references.objects)) - 1):
        borrowed[reads(node)] = borrowed.get(reads(node), 0) | references.bit[node]
    borrowed.pop(FROZEN, None)
    anywhere, found = sum(borrowed.values()), 0
    for block in references.blocks if borrowed else ():
        for node, before, after in references.backwards(block):
            for memory in writes(node):
                exposed = (
                    anywhere
                    if memory == EVERYTHING
                    else borrowed.get(memory, 0) | borrowed.get(EVERYTHING, 0)
                )
                # A callee may drop the reference that one of its own arguments was borrowed from.
                is_careful = node.op == "store" or getattr(node.attr, "holds_arguments", False)
                found |= exposed & (after if is_careful else before)
    return found


def _count(op: str, node: Node, block: Block) -> Node:
    count = Node(op, VOID, (node,))
    count.block = block
    return count


def make_ownership_explicit(function: Function, _: Profile) -> None:
    references = _References(function.blocks())
    retained = _endangered(references)
    if retained:
        references.owned |= retained
        references.find_live()
    arriving = {function.entry: 0}
    for block in references.blocks:
        for successor in block.successors:
            arriving[successor] = references.live_out[block] if len(block.successors) > 1 else 0
        _rewrite(references, block, arriving[block], retained, is_entry=block is function.entry)


def _rewrite(references: _References, block: Block, arriving: int, retained: int, *, is_entry: bool) -> None:
    owned, bit = references.owned, references.bit

    def counts(op: str, mask: int) -> list[Node]:
        return [_count(op, node, block) for node in references.members(mask)]

    nodes: list[Node] = []
    before = 0
    for node, before, after in references.backwards(block):
        dying = (before | bit.get(node, 0)) & ~after & owned
        if node.op == "jump":
            retains = []
            for arg in node.args:
                if bit.get(arg, 0) & dying:
                    dying &= ~bit[arg]
                elif arg.type is OBJECT and arg.op != "const":
                    retains.append(_count("retain", arg, block))
            # The entry's guards decline without cleaning up, so it takes its references last.
            late = counts("retain", retained & before) if is_entry else []
            nodes += (node, *counts("release", dying), *retains, *late)
            continue
        if is_entry:
            nodes.append(node)
            continue
        if isinstance(node.attr, Exit):
            held, cut = tuple(references.members(before & owned)), len(node.args) - node.attr.width
            node.args = node.args[:cut] + held + node.args[cut:]
            node.attr = replace(node.attr, owned=len(held))
        if node is not block.nodes[-1]:
            nodes += counts("release", dying) + counts("retain", bit.get(node, 0) & retained)
        nodes.append(node)
    arriving |= sum(bit.get(param, 0) for param in block.params)
    block.nodes = counts("release", arriving & ~before & owned) + nodes[::-1]
