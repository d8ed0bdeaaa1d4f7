"""Merges kernels of one shape that share an operand into one kernel with several results.

What they have in common is then read and computed once, and what only they read is never stored.
"""

from bytelift.capture.state import Profile
from bytelift.graph import dominators
from bytelift.ir.nodes import Block, Function, Node, successors_of
from bytelift.ir.types import VOID
from bytelift.library.numpy import driver, jobs
from bytelift.library.numpy.launches import in_place_of, words_of
from bytelift.passes.feeders import Gathering, fills_new_arrays, gatherings
from bytelift.passes.fusing import MOST_OPERANDS, MOST_STEPS, fused


def merge_siblings(function: Function, _: Profile) -> None:
    above: dict[Block, Block | None] = {}
    for group in gatherings(function):
        if fills_new_arrays(group.result) and not group.result.traits & jobs.MORE_RESULTS:
            above = above or dict(dominators(function.entry, successors_of).idom)
            _gather(group, _equal_to(group.result.shape, group.last, above))
        if len(group.members) > 1:
            with group.replacing() as b:
                launch = fused(b, [*reversed(group.members.values())], group.private)
                status = in_place_of(group.last, b.call_words(driver.run_job.callee, *words_of(b, launch)))
                b.append("keep", VOID, tuple(each.owner for each in launch.operands))
                group.guard(b, b.op("eq", status, 0))


def _equal_to(shape: tuple[Node, ...], call: Node, above: dict[Block, Block | None]) -> list[set[Node]]:
    """For each length, those that guards before the call have found equal to it."""
    assert call.block
    nodes, block = call.block.nodes[: call.block.nodes.index(call)], above.get(call.block)
    while block:
        nodes, block = nodes + block.nodes, above.get(block)
    pairs = [set(node.args[0].args) for node in nodes if node.op == "guard" and node.args[0].op == "eq"]
    classes = [{length} for length in shape]
    for equal in classes:
        while more := [pair for pair in pairs if len(pair & equal) == 1 < len(pair)]:
            equal.update(*more)
    return classes


def _gather(group: Gathering, lengths: list[set[Node]]) -> None:
    for call, launch in group.candidates():
        members, (target,) = [launch, *group.members.values()], launch.targets
        operands = {each for member in members[1:] for each in member.operands}
        if len(launch.shape) != len(lengths) or not all(map(set.__contains__, lengths, launch.shape)):
            continue
        if operands.isdisjoint(launch.operands) or len(operands.union(launch.operands)) > MOST_OPERANDS:
            continue
        derived, others = group.uses(target.owner, call)
        is_read_elsewhere = any(each.owner is target.owner and each != target for each in operands)
        is_large = sum(len(member.kernel.steps) for member in members) > MOST_STEPS
        if not (is_read_elsewhere or is_large or group.come_too_soon(others, call)):
            group.members[call] = launch
            if not others:
                group.make_private(target.owner, derived)
