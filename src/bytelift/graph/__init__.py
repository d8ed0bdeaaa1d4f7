"""Analyses on any directed graph, given as an entry node and a function from a node to its successors.

Nodes are any hashable values but None. Nothing here recurses, so the size of a graph is no limit.
"""

from bytelift.graph.dataflow import liveness
from bytelift.graph.dominance import Dominators, PostDominators, dominators, post_dominators
from bytelift.graph.loops import Loop, LoopTree, loop_tree
from bytelift.graph.order import Search, reverse_postorder
from bytelift.graph.preheaders import add_preheaders

__all__ = [
    "Dominators",
    "Loop",
    "LoopTree",
    "PostDominators",
    "Search",
    "add_preheaders",
    "dominators",
    "liveness",
    "loop_tree",
    "post_dominators",
    "reverse_postorder",
]
