"""Removes what has no effect and no use. Whatever may fail has a guard, which is an effect."""

from bytelift.capture.state import Profile
from bytelift.ir.nodes import Function, Node
from bytelift.ir.ops import reads
from bytelift.passes.params import keep_params


def remove_dead_code(function: Function, _: Profile) -> None:
    predecessors = function.predecessors()
    # Anchors have served their purpose by now.
    pending = [node for node in function.nodes() if reads(node) is None and node.op != "anchor"]
    used: set[Node] = set(pending)
    while pending:
        node = pending.pop()
        if node.op == "param":
            assert node.block
            position = node.block.params.index(node)
            needs = [each.nodes[-1].args[position] for each in predecessors[node.block]]
        else:
            needs = [] if node.op == "jump" else list(node.args)
        for arg in needs:
            if arg not in used:
                used.add(arg)
                pending.append(arg)
    for block in predecessors:
        block.nodes = [node for node in block.nodes if node in used]
        if block is not function.entry:
            keep_params(block, predecessors[block], [param in used for param in block.params])
