"""Depth-first search, which every other analysis starts from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

Node = TypeVar("Node", bound=Hashable)
Successors = Callable[[Node], Iterable[Node]]


class Search(Generic[Node]):
    """One depth-first search, which `Dominators` and `LoopTree` can share.

    Nodes are numbered in preorder, and the lists are indexed by that number.
    """

    __slots__ = ("entering", "last", "nodes", "number", "parent", "postorder", "retreating", "successors")

    def __init__(self, entry: Node, successors: Successors[Node]) -> None:
        self.successors = successors
        self.nodes = nodes = [entry]
        self.number = number = {entry: 0}
        #: The parent in the search tree; the entry is its own.
        self.parent = parent = [0]
        #: The last descendant in the search tree: `b` is under `a` when `a <= b <= last[a]`.
        self.last = last = [-1]
        #: By target, the sources of the edges that lead back to a node on the search path.
        self.retreating: dict[int, list[int]] = {}
        #: By target, the sources of the remaining edges outside the search tree.
        self.entering: dict[int, list[int]] = {}
        self.postorder: list[int] = []

        retreating, entering, finish = self.retreating, self.entering, self.postorder.append
        suspended = []
        current, newest, edges = 0, 0, iter(successors(entry))
        while True:
            for node in edges:
                if node in number:
                    target = number[node]
                    (retreating if last[target] < 0 else entering).setdefault(target, []).append(current)
                else:
                    suspended.append(edges)
                    parent.append(current)
                    number[node] = current = newest = newest + 1
                    nodes.append(node)
                    last.append(-1)
                    edges = iter(successors(node))
                    break
            else:
                last[current] = newest
                finish(current)
                if not current:
                    return
                current, edges = parent[current], suspended.pop()

    def reverse_postorder(self) -> list[Node]:
        nodes = self.nodes
        return [nodes[index] for index in reversed(self.postorder)]


def reverse_postorder(entry: Node, successors: Successors[Node]) -> list[Node]:
    """The reachable nodes, each before its successors except along the edges that close a cycle."""
    return Search(entry, successors).reverse_postorder()
