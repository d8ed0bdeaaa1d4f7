"""Dominators and post-dominators."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Generic

from bytelift.graph.order import Node, Search, Successors


class Dominators(Generic[Node]):
    """The dominator tree of the nodes that a search reached."""

    def __init__(self, search: Search[Node]) -> None:
        self.search = search
        # Edges back to the search path offer no way around it, so only `entering` ones can change the tree.
        self._parents = parents = _immediate_dominators(search) if search.entering else search.parent
        nodes = search.nodes
        #: Each node's immediate dominator; None for the entry.
        self.idom: dict[Node, Node | None] = {nodes[0]: None}
        for index in range(1, len(nodes)):
            self.idom[nodes[index]] = nodes[parents[index]]

    @cached_property
    def order(self) -> list[Node]:
        """The nodes in reverse postorder."""
        return self.search.reverse_postorder()

    def dominates(self, a: Node, b: Node) -> bool:
        """Whether every path from the entry to `b` passes through `a`, in constant time."""
        starts, sizes = self._intervals
        above, below = self.search.number[a], self.search.number[b]
        return 0 <= starts[below] - starts[above] < sizes[above]

    @cached_property
    def _intervals(self) -> tuple[list[int], list[int]]:
        """A numbering in which each subtree is an interval. A dominator precedes its nodes in preorder."""
        parents = self._parents
        sizes = [1] * len(parents)
        for node in range(len(parents) - 1, 0, -1):
            sizes[parents[node]] += sizes[node]
        starts = [0] * len(parents)
        used = [1] * len(parents)
        for node in range(1, len(parents)):
            parent = parents[node]
            starts[node] = starts[parent] + used[parent]
            used[parent] += sizes[node]
        return starts, sizes


def dominators(entry: Node, successors: Successors[Node]) -> Dominators[Node]:
    return Dominators(Search(entry, successors))


def _immediate_dominators(search: Search[Node]) -> list[int]:
    """The Semi-NCA algorithm of Georgiadis, Tarjan and Werneck, visiting only the nodes where paths join."""
    parent, entering, retreating = search.parent, search.entering, search.retreating
    idom = parent.copy()
    ancestor = parent.copy()
    # The least semidominator on the compressed path from a node up to, but not including, its `ancestor`.
    least = parent.copy()
    lowered = []
    for node in sorted(entering.keys() | retreating.keys(), reverse=True):
        semi = parent[node]
        for source in (*entering.get(node, ()), *retreating.get(node, ())):
            if source > node:
                path = []
                while ancestor[source] > node:
                    path.append(source)
                    source = ancestor[source]
                top, source = ancestor[source], least[source]
                for step in reversed(path):
                    ancestor[step] = top
                    if least[step] < source:
                        source = least[step]
                    else:
                        least[step] = source
            if source < semi:
                semi = source
        if semi < parent[node]:
            least[node] = semi
            lowered.append((node, semi))
    for node, semi in reversed(lowered):
        dominator = parent[node]
        while dominator > semi:
            dominator = idom[dominator]
        idom[node] = dominator
    return idom


class PostDominators(Generic[Node]):
    """The post-dominator tree, under one imagined exit that follows every node without successors.

    A cycle that cannot reach such a node is given a way out at its last node in reverse postorder.
    """

    def __init__(self, entry: Node, successors: Successors[Node]) -> None:
        order = Search(entry, successors).reverse_postorder()
        the_exit = object()
        reverse: dict[Hashable, list[Hashable]] = {node: [] for node in (the_exit, *order)}
        for node in order:
            following: list[Hashable] = [*successors(node)]
            for successor in following or [the_exit]:
                reverse[successor].append(node)
        reached = set(Search(the_exit, reverse.__getitem__).nodes)
        for node in reversed(order):
            if node not in reached:
                reverse[the_exit].append(node)
                reached.update(Search[Hashable](node, lambda n: set(reverse[n]) - reached).nodes)
        self._tree = dominators(the_exit, reverse.__getitem__)
        nodes: dict[Hashable, Node] = {node: node for node in order}
        #: Each node's immediate post-dominator; None where only the imagined exit is one.
        self.ipdom: dict[Node, Node | None] = {node: nodes.get(self._tree.idom[node]) for node in order}

    def post_dominates(self, a: Node, b: Node) -> bool:
        """Whether every path from `b` to the exit passes through `a`, in constant time."""
        return self._tree.dominates(a, b)


def post_dominators(entry: Node, successors: Successors[Node]) -> PostDominators[Node]:
    return PostDominators(entry, successors)
