"""Drops the overflow checks of tallies: integers that start small and only ever change by a few units.

Such a number would take years of counting to overflow, and its bounds are checked again at every entry.
"""

from bytelift.capture.state import Profile
from bytelift.ir.nodes import Function, Node
from bytelift.ir.types import I64

_SMALL_START, _SMALL_STEP = 1 << 60, 16


def _is_small_step(node: Node) -> bool:
    return node.low >= -_SMALL_STEP and node.high <= _SMALL_STEP


def _sources(node: Node, incoming: dict[Node, list[Node]]) -> list[Node] | None:
    """What has to be a tally for the node to be one, or None if it cannot be."""
    if node.low >= -_SMALL_START and node.high <= _SMALL_START:
        return []
    if node.op in ("add", "sub"):
        large = [arg for arg in node.args if not _is_small_step(arg)]
        return large if len(large) == 1 else None
    return list(node.args[1:]) if node.op == "select" else incoming.get(node)


def drop_tally_checks(function: Function, _: Profile) -> None:
    incoming: dict[Node, list[Node]] = {}
    for block in function.blocks():
        if block.nodes[-1].op == "jump":
            for param, arg in zip(block.successors[0].params, block.nodes[-1].args, strict=True):
                incoming.setdefault(param, []).append(arg)
    verdicts: dict[Node, bool] = {}

    def is_tally(node: Node) -> bool:
        seen, pending = {node}, [node]
        for each in pending:
            sources = [] if verdicts.get(each) else _sources(each, incoming)
            if sources is None or verdicts.get(each) is False:
                verdicts[node] = False
                return False
            pending += (source for source in sources if source not in seen)
            seen.update(sources)
        verdicts.update(dict.fromkeys(seen, True))
        return True

    def cannot_fail(guard: Node) -> bool:
        test = guard.args[0]
        if test.op != "xor" or test.args[0].op not in ("sadd_overflows", "ssub_overflows"):
            return False
        large = [arg for arg in test.args[0].args if not _is_small_step(arg)]
        return len(large) == 1 and large[0].type is I64 and is_tally(large[0])

    for block in function.blocks():
        block.nodes = [node for node in block.nodes if not (node.op == "guard" and cannot_fail(node))]
