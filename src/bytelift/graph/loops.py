"""The loop tree, after Havlak's "Nesting of reducible and irreducible loops".

A loop is a largest strongly connected set of nodes, and its header is the one that the depth-first
search meets first. Its inner loops are the loops of what remains without the header. Where the header is
the only way in, that is the natural loop of all the back edges to it; otherwise the loop is irreducible.
"""

from __future__ import annotations

from functools import cached_property
from heapq import heappop, heappush
from typing import Generic

from bytelift.graph.order import Node, Search, Successors


class Loop(Generic[Node]):
    def __init__(self, header: Node, latches: list[Node], successors: Successors[Node]) -> None:
        self.header = header
        #: The sources of the back edges.
        self.latches = latches
        #: The nodes that are in no inner loop, the header first.
        self.own_blocks = [header]
        self.parent: Loop[Node] | None = None
        self.children: list[Loop[Node]] = []
        #: 1 for an outermost loop.
        self.depth = 1
        #: Whether the loop can be entered other than through its header.
        self.irreducible = False
        self._successors = successors

    @cached_property
    def blocks(self) -> set[Node]:
        """All the nodes, those of inner loops included."""
        return set(self._members())

    @cached_property
    def exits(self) -> list[tuple[Node, Node]]:
        """The edges that leave the loop, as (inside, outside)."""
        edges = ((node, after) for node in self._members() for after in self._successors(node))
        return list(dict.fromkeys(edge for edge in edges if edge[1] not in self.blocks))

    @property
    def single_exit(self) -> bool:
        """Whether all the edges that leave the loop lead to one node."""
        return len({outside for _, outside in self.exits}) == 1

    @property
    def infinite(self) -> bool:
        return not self.exits

    def _members(self) -> list[Node]:
        loops = [self]
        for loop in loops:
            loops += loop.children
        return [node for loop in loops for node in loop.own_blocks]

    def __repr__(self) -> str:
        return f"<{'irreducible ' * self.irreducible}loop at {self.header!r}, depth {self.depth}>"


class LoopTree(Generic[Node]):
    __slots__ = ("innermost", "loops")

    def __init__(self, search: Search[Node]) -> None:
        #: Every loop, outer before inner.
        self.loops: list[Loop[Node]] = []
        #: The innermost loop around each node that is in one.
        self.innermost: dict[Node, Loop[Node]] = {}
        if search.retreating:
            self._find_loops(search)

    def around(self, node: Node) -> list[Loop[Node]]:
        """The loops that contain `node`, innermost first."""
        nest = []
        loop = self.innermost.get(node)
        while loop is not None:
            nest.append(loop)
            loop = loop.parent
        return nest

    @property
    def back_edges(self) -> list[tuple[Node, Node]]:
        return [(latch, loop.header) for loop in self.loops for latch in loop.latches]

    def _find_loops(self, search: Search[Node]) -> None:
        """Inner loops first: each is walked backward from its latches and then collapsed into its header."""
        nodes, parent, last, innermost = search.nodes, search.parent, search.last, self.innermost
        entering = search.entering
        collapsed = list(range(len(nodes)))  # a union-find forest
        # An edge into the side of a loop waits, as (source, header), for a header above both its ends.
        # Handing it up from loop to loop instead would take quadratic time (Ramalingam).
        waiting: list[tuple[int, int]] = []
        arrived: dict[int, list[int]] = {}
        # By the header of an irreducible loop, the least and greatest source of the edges into its side.
        side_sources: dict[int, tuple[int, int]] = {}
        for header in sorted(search.retreating, reverse=True):
            end = last[header]
            while waiting and waiting[0][0] <= end:
                source, target = heappop(waiting)
                arrived.setdefault(_find(collapsed, target), []).append(source)
            pending = search.retreating[header].copy()
            loop = Loop(nodes[header], [nodes[latch] for latch in dict.fromkeys(pending)], search.successors)
            innermost[loop.header] = loop
            self.loops.append(loop)
            least = greatest = header
            for member in pending:
                if not header <= member <= end:
                    least, greatest = min(least, member), max(greatest, member)
                    if member > end:  # otherwise it is an ancestor, which the walk up the tree will meet
                        heappush(waiting, (member, header))
                    continue
                while (
                    member := member if collapsed[member] == member else _find(collapsed, member)
                ) != header:
                    collapsed[member] = header
                    node = nodes[member]
                    if node not in innermost:
                        innermost[node] = loop
                        loop.own_blocks.append(node)
                    else:
                        innermost[node].parent = loop
                        pending += arrived.get(member, ())
                        if member in side_sources:
                            low, high = side_sources[member]
                            least, greatest = min(least, low), max(greatest, high)
                    if member in entering:
                        pending += entering[member]
                    member = parent[member]
            if least < header or greatest > end:
                loop.irreducible = True
                side_sources[header] = (least, greatest)
        self.loops.reverse()
        for loop in self.loops:
            if loop.parent is not None:
                loop.parent.children.append(loop)
                loop.depth = loop.parent.depth + 1


def _find(collapsed: list[int], member: int) -> int:
    while (above := collapsed[member]) != member:
        collapsed[member] = collapsed[above]
        member = collapsed[above]
    return member


def loop_tree(entry: Node, successors: Successors[Node]) -> LoopTree[Node]:
    """The loops reachable from `entry`, which may lie anywhere, also in the middle of a nest."""
    return LoopTree(Search(entry, successors))
