"""Pre-headers: one place ahead of each loop for what is hoisted out of it."""

from __future__ import annotations

from collections.abc import Callable

from bytelift.graph.loops import loop_tree
from bytelift.graph.order import Node, Successors, reverse_postorder


def add_preheaders(
    entry: Node, successors: Successors[Node], insert: Callable[[Node, list[Node]], Node]
) -> dict[Node, Node]:
    """Give each reducible loop a pre-header, and return them by header.

    A pre-header is the only way into its loop and leads nowhere else. Where no node is one already,
    `insert(header, sources)` must make a node that leads to `header`, turn to it the edges from `sources` to
    `header`, and return it. In SSA form the new block takes a copy of the header's parameters and passes them
    on. `sources` is empty when the header is the entry, whose place the new node then takes.
    """
    loops = [loop for loop in loop_tree(entry, successors).loops if not loop.irreducible]
    entering: dict[Node, list[Node]] = {loop.header: [] for loop in loops}
    back_edges = {(latch, loop.header) for loop in loops for latch in loop.latches}
    for node in reverse_postorder(entry, successors):
        for successor in set(successors(node)):
            if successor in entering and (node, successor) not in back_edges:
                entering[successor].append(node)
    preheaders = {}
    for header, sources in entering.items():
        ready = len(sources) == 1 and len(list(successors(sources[0]))) == 1
        preheaders[header] = sources[0] if ready else insert(header, sources)
    return preheaders
