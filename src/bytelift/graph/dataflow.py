"""Dataflow over sets of variables held as the bits of an int."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from heapq import heappop, heappush

from bytelift.graph.order import Node, Successors


def liveness(
    order: Sequence[Node],
    successors: Successors[Node],
    uses: Mapping[Node, int],
    defs: Mapping[Node, int],
    handlers: Mapping[Node, Node] | None = None,
) -> tuple[dict[Node, int], dict[Node, int]]:
    """The variables live into and out of each node of `order`, which is best in reverse postorder.

    `uses` are read before the node writes them, and `defs` are written. `handlers` gives the successor,
    if any, that a node may leave for before it has written anything.
    """
    handlers = handlers or {}
    nodes = order[::-1]
    readers: dict[Node, list[int]] = {node: [] for node in nodes}
    for rank, node in enumerate(nodes):
        for successor in successors(node):
            readers[successor].append(rank)
    live_in = dict.fromkeys(order, 0)
    live_out = live_in.copy()
    pending = list(range(len(nodes)))
    queued = [True] * len(nodes)
    while pending:
        rank = heappop(pending)
        queued[rank] = False
        node = nodes[rank]
        live = 0
        for successor in successors(node):
            live |= live_in[successor]
        live_out[node] = live
        live = live & ~defs[node] | uses[node]
        if node in handlers:
            live |= live_in[handlers[node]]
        if live != live_in[node]:
            live_in[node] = live
            for reader in readers[node]:
                if not queued[reader]:
                    queued[reader] = True
                    heappush(pending, reader)
    return live_in, live_out
