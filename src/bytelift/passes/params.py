"""Removes the block parameters that only ever receive one value, or themselves."""

from bytelift.capture.state import Profile
from bytelift.ir.nodes import Block, Function, Node


def keep_params(block: Block, predecessors: list[Block], kept: list[bool]) -> None:
    if not all(kept):
        block.params = [param for param, keep in zip(block.params, kept, strict=True) if keep]
        for predecessor in predecessors:
            jump = predecessor.nodes[-1]
            jump.args = tuple([arg for arg, keep in zip(jump.args, kept, strict=True) if keep])


def _resolve(node: Node, same: dict[Node, Node]) -> Node:
    while node in same:
        node = same[node]
    return node


def replace_uses(function: Function, same: dict[Node, Node]) -> None:
    for node in function.nodes() if same else ():
        if not same.keys().isdisjoint(node.args):
            node.args = tuple([_resolve(arg, same) for arg in node.args])


def remove_trivial_params(function: Function, _: Profile) -> None:
    predecessors = function.predecessors()
    merges = [block for block in predecessors if block.params and block is not function.entry]
    same: dict[Node, Node] = {}
    count = -1
    while count != len(same):
        count = len(same)
        for block in merges:
            for position, param in enumerate(block.params):
                sources = {_resolve(each.nodes[-1].args[position], same) for each in predecessors[block]}
                if param not in same and len(sources - {param}) == 1:
                    (same[param],) = sources - {param}
    for block in merges:
        keep_params(block, predecessors[block], [param not in same for param in block.params])
    replace_uses(function, same)
