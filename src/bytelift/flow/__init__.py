"""A function's control-flow graph, loops, liveness and structured form. Start with `analyze`."""

from bytelift.flow.analysis import Flow, analyze, code_objects
from bytelift.flow.cfg import CFG, Block

__all__ = ["CFG", "Block", "Flow", "analyze", "code_objects"]
