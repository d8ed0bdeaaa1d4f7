"""Guesses which numbers are a model's settings, and which are new each time. A wrong guess costs time."""

from __future__ import annotations

from bytelift.capture.context import Capture
from bytelift.capture.prospects import is_of_torch
from bytelift.ir.nodes import Node
from bytelift.ir.types import OBJECT
from bytelift.library.torch.dispatch import take_result


def varies(c: Capture, node: Node, *, strictly: bool = False) -> bool:
    """Whether it comes from a loop's variable or from a tensor; or, strictly, from any variable or size."""
    seen, pending = {node}, [node]
    while pending:
        each = pending.pop()
        is_carried = each.op == "param" and each.block and each.block.is_header and each.type is not OBJECT
        if is_carried or (strictly and each is c.real_frame):
            return True
        if each.attr is take_result.callee and (strictly or node.type.is_float):
            return True
        # An instance that a counter selects, such as a layer, tends to be like the others.
        is_instance = each.type is OBJECT and hasattr(c.examples.get(each), "__dict__")
        sources = () if is_instance and each.attr is not take_result.callee else each.args
        pending += set(sources) - seen
        seen.update(sources)
    return False


def is_setting(c: Capture, test: Node) -> bool:
    """A module's methods are full of such tests. To follow both ways would cut a stretch at each of them."""
    frames = c.path.frames
    owners = (
        frame.variables.get(0) or (c.incoming.get(0) if frame is frames[0] else None) for frame in frames
    )
    is_in_module = any(
        owner and is_of_torch(owner.python_type) and not hasattr(owner, "sample") for owner in owners
    )
    return is_in_module and not varies(c, test, strictly=True)
