"""Turns a short `if` into straight code that computes both arms and selects.

That removes a branch that may be unpredictable, and leaves a loop body that can be vectorised.
"""

from bytelift.capture.state import Profile
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Block, Function, Node
from bytelift.ir.ops import OPS
from bytelift.ir.types import OBJECT
from bytelift.passes.params import replace_uses

#: The work that may be done in vain, in simple operations.
_MOST_WASTED = 12
_COSTS = {"fdiv": 5, "sqrt": 7, "guard": 2}


def _cost(arm: Block) -> int:
    """Too much if the arm cannot run without its condition."""
    body = arm.nodes[:-1]
    is_safe = all(n.op == "guard" or (OPS[n.op].pure and not OPS[n.op].guarded) for n in body)
    return sum(_COSTS.get(node.op, 1) for node in body) if is_safe else _MOST_WASTED + 1


def _is_diamond(block: Block) -> bool:
    if block.nodes[-1].op != "branch" or block.nodes[-1].attr:
        return False
    yes, no = block.successors
    ends = yes.nodes[-1], no.nodes[-1]
    if any(end.op != "jump" for end in ends) or yes.successors != no.successors:
        return False
    chosen = [one for one, other in zip(ends[0].args, ends[1].args, strict=True) if one is not other]
    return all(node.type is not OBJECT for node in chosen) and _cost(yes) + _cost(no) <= _MOST_WASTED


def _flatten(block: Block) -> None:
    b = Builder()
    b.block = block
    test = block.nodes.pop().args[0]
    yes, no = block.successors
    for arm in (yes, no):
        for node in arm.nodes[:-1]:
            if node.op == "guard":
                # Not `or`: without its condition the test may be undefined.
                arms = (node.args[0], b.truth(True))[:: 1 if arm is yes else -1]
                node.args = (b.select(test, *arms), *node.args[1:])
            node.block = block
            block.nodes.append(node)
    pairs = zip(yes.nodes[-1].args, no.nodes[-1].args, strict=True)
    b.jump(yes.successors[0], [b.select(test, one, other) for one, other in pairs])


def convert_ifs(function: Function, _: Profile) -> None:
    predecessors = {block: len(sources) for block, sources in function.predecessors().items()}
    same: dict[Node, Node] = {}
    # Inner conditions come later in the order, so they are flattened first.
    for block in reversed(list(predecessors)[1:]):
        if _is_diamond(block):
            _flatten(block)
            predecessors[block.successors[0]] -= 1
        while block.nodes[-1].op == "jump" and predecessors[block.successors[0]] == 1:
            (following,) = block.successors
            same.update(zip(following.params, block.nodes.pop().args, strict=True))
            for node in following.nodes:
                node.block = block
            block.nodes += following.nodes
            block.successors = following.successors
    replace_uses(function, same)
