"""Merges kernels of one shape that share an operand into one kernel with several results.

What they have in common is then read and computed once, and what only they read is never stored.
"""

from bytelift.capture.state import Profile
from bytelift.graph import dominators
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Block, Function, Node, successors_of
from bytelift.ir.types import VOID
from bytelift.library.numpy import driver, jobs
from bytelift.library.numpy.dtypes import Parts, facts
from bytelift.library.numpy.kernels import Step
from bytelift.library.numpy.launches import Launch, Operand, in_place_of, reported_by, words_of
from bytelift.passes.feeders import Gathering, fills_new_arrays, gatherings

#: Beyond these, registers run out.
_MOST_STEPS, _MOST_OPERANDS = 160, 20
_KEPT_TRAITS = jobs.FLAGGING | jobs.NEEDS_GIL | jobs.FRESH


def merge_siblings(function: Function, _: Profile) -> None:
    above: dict[Block, Block | None] = {}
    for group in gatherings(function):
        if fills_new_arrays(group.result) and not group.result.traits & jobs.MORE_RESULTS:
            above = above or dict(dominators(function.entry, successors_of).idom)
            _gather(group, _equal_to(group.result.shape, group.last, above))
        if len(group.members) > 1:
            with group.replacing() as b:
                launch = _merged(b, [*reversed(group.members.values())], group.private)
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
        if operands.isdisjoint(launch.operands) or len(operands.union(launch.operands)) > _MOST_OPERANDS:
            continue
        derived, others = group.uses(target.owner, call)
        is_read_elsewhere = any(each.owner is target.owner and each != target for each in operands)
        is_large = sum(len(member.kernel.steps) for member in members) > _MOST_STEPS
        if not (is_read_elsewhere or is_large or group.come_too_soon(others, call)):
            group.members[call] = launch
            if not others:
                group.make_private(target.owner, derived)


def _first(b: Builder, result: Parts, *others: Parts) -> Parts:
    return result


def _merged(b: Builder, launches: list[Launch], private: set[Node]) -> Launch:
    last = launches[-1]
    steps: dict[Step, int] = {}
    operands, computed, ends = {last.operands[0]: 0}, dict[Operand, int](), []
    scalars: dict[tuple[Node, ...], int] = {}

    def add(step: Step) -> int:
        return steps.setdefault(step, len(steps))

    def translate(step: Step, launch: Launch, numbers: list[int]) -> int:
        if step.op == "operand":
            operand = launch.operands[step.attr]
            if operand in computed:
                return computed[operand]
            step = step._replace(attr=operands.setdefault(operand, len(operands)))
        elif step.op == "scalar":
            words = launch.scalars[step.attr // 8 :][: max(facts(step.kind).size // 8, 1)]
            step = step._replace(attr=scalars.setdefault(words, 8 * sum(map(len, scalars))))
        return add(step._replace(inputs=tuple(numbers[source] for source in step.inputs)))

    for launch in launches:
        numbers: list[int] = []
        for step in launch.kernel.steps:
            numbers.append(translate(step, launch, numbers))
        target, result = launch.operands[0], numbers[-1]
        # A borrowed loop must find a copy of an operand as it would have: with adjacent items.
        is_copy = not launch.kernel.steps[-1].inputs
        computed[target] = add(Step("inline", target.kind, _first, (result,))) if is_copy else result
        if launch is not last and target.owner not in private:
            result = add(Step("store", target.kind, operands.setdefault(target, len(operands)), (result,)))
        ends.append(result)
    # Even a result that nothing reads is computed, for its flags.
    program = (*steps, Step("inline", last.operands[0].kind, _first, tuple(reversed(ends))))
    traits = 0
    for launch in launches:
        traits |= launch.traits & _KEPT_TRAITS
    return last._replace(
        kernel=last.kernel._replace(
            steps=program, is_crosswise=any(each.kernel.is_crosswise for each in launches)
        ),
        traits=traits,
        cost=sum(launch.cost for launch in launches),
        policy=reported_by(b, launches),
        operands=tuple(operands),
        scalars=tuple(word for words in scalars for word in words),
    )
