"""Lets the allocations in a loop reuse the objects that earlier iterations are done with.

They share a pool, which is made before the outermost loop and dies after its last use, like any object.
"""

from bytelift.capture.state import Profile
from bytelift.graph import dominators, loop_tree
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Function, successors_of


def recycle_allocations(function: Function, _: Profile) -> None:
    if not any(node.op == "call_words" and node.attr.recycling for node in function.nodes()):
        return
    tree = dominators(function.entry, successors_of)
    for loop in loop_tree(function.entry, successors_of).loops:
        before = tree.idom[loop.header]
        if loop.parent or loop.irreducible or before is None or before is function.entry:
            continue
        b, pools = Builder(), {}
        b.block, end = before, before.nodes.pop()
        for node in (node for block in tree.order if block in loop.blocks for node in block.nodes):
            if node.op == "call_words" and node.attr.recycling:
                make_pool, node.attr = node.attr.recycling
                if make_pool not in pools:
                    pools[make_pool] = b.call(make_pool)
                node.args = (pools[make_pool], *node.args)
        before.nodes.append(end)
