"""Lets the allocations in a loop reuse the arrays that earlier iterations are done with.

They share a pool, which is made before the outermost loop and dies after its last use, like any object.
"""

from bytelift.capture.state import Profile
from bytelift.graph import dominators, loop_tree
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Function, Node, successors_of
from bytelift.library.numpy.allocation import OWN_PLACES, SHARED_PLACES


def _allocates(node: Node) -> bool:
    return node.op == "call_words" and node.attr.recycling is not None


def recycle_allocations(function: Function, _: Profile) -> None:
    if not any(map(_allocates, function.nodes())):
        return
    tree = dominators(function.entry, successors_of)
    for loop in loop_tree(function.entry, successors_of).loops:
        before = tree.idom[loop.header]
        if loop.parent or loop.irreducible or before is None or before is function.entry:
            continue
        calls = [
            node for block in tree.order if block in loop.blocks for node in block.nodes if _allocates(node)
        ]
        if not calls:
            continue
        steady = [node for node in calls if all(length.block not in loop.blocks for length in node.args[2:])]
        places = {node: SHARED_PLACES + OWN_PLACES * number for number, node in enumerate(steady)}
        b = Builder()
        b.block, end = before, before.nodes.pop()
        pool = b.call(calls[0].attr.recycling[0], SHARED_PLACES + OWN_PLACES * len(steady))
        for node in calls:
            node.attr, node.args = node.attr.recycling[1], (pool, b.const(places.get(node, 0)), *node.args)
        before.nodes.append(end)
