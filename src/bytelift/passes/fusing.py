"""Makes one kernel of several that run over the same positions."""

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Node
from bytelift.library.numpy import jobs
from bytelift.library.numpy.dtypes import Parts, facts
from bytelift.library.numpy.kernels import Kernel, Step
from bytelift.library.numpy.launches import Launch, Operand, reported_by

#: Beyond these, registers run out.
MOST_STEPS, MOST_OPERANDS = 200, 24
_KEPT_TRAITS = jobs.FLAGGING | jobs.NEEDS_GIL | jobs.FRESH


def _first(b: Builder, result: Parts, *others: Parts) -> Parts:
    return result


class _Program:
    def __init__(self, result: Operand) -> None:
        self.steps: dict[Step, int] = {}
        self.operands = {result: 0}
        #: The words of each scalar, and their offset.
        self.scalars: dict[tuple[Node, ...], int] = {}
        #: The step whose value each operand holds by now, and all the steps that one has held.
        self.written: dict[Operand, int] = {}
        self.results: list[int] = []

    def add(self, step: Step) -> int:
        return self.steps.setdefault(step, len(self.steps))

    def number(self, operand: Operand) -> int:
        return self.operands.setdefault(operand, len(self.operands))

    def write(self, target: Operand, step: int) -> int:
        # A borrowed loop must find a copy of an operand or of a scalar as it would have: item after item.
        is_copy = not list(self.steps)[step].inputs
        self.written[target] = self.add(Step("inline", target.kind, _first, (step,))) if is_copy else step
        self.results.append(self.written[target])
        return step

    def append(self, launch: Launch) -> None:
        numbers: list[int] = []
        for step in launch.kernel.steps:
            numbers.append(
                self.translate(step._replace(inputs=tuple(numbers[n] for n in step.inputs)), launch)
            )
        self.write(launch.operands[0], numbers[-1])

    def translate(self, step: Step, launch: Launch) -> int:
        if step.op == "store":
            return self.write(launch.operands[step.attr], *step.inputs)
        if step.op == "operand":
            operand = launch.operands[step.attr]
            if operand in self.written:
                return self.written[operand]
            step = step._replace(attr=self.number(operand))
        elif step.op == "scalar":
            words = launch.scalars[step.attr // 8 :][: max(facts(step.kind).size // 8, 1)]
            step = step._replace(attr=self.scalars.setdefault(words, 8 * sum(map(len, self.scalars))))
        return self.add(step)


def fused(b: Builder, launches: list[Launch], unstored: set[Node]) -> Launch:
    """What they write must only be read as the very same operand. What `unstored` owns is dropped.

    All loads come before all stores, so a kernel that writes one of its inputs may not repeat a position.
    """
    result = next(
        each for launch in reversed(launches) for each in launch.targets if each.owner not in unstored
    )
    program, traits = _Program(result), 0
    for launch in launches:
        program.append(launch)
        traits |= launch.traits & _KEPT_TRAITS
    stores = [
        program.add(Step("store", each.kind, program.number(each), (step,)))
        for each, step in program.written.items()
        if each != result and each.owner not in unstored
    ]
    # Even a result that nothing reads is computed, for its flags.
    last = Step("inline", result.kind, _first, (program.written[result], *stores, *program.results))
    is_crosswise = any(launch.kernel.is_crosswise for launch in launches)
    return launches[-1]._replace(
        kernel=Kernel(0, (), (), (*program.steps, last), None, launches[-1].kernel.narrow, is_crosswise),
        traits=traits,
        cost=sum(launch.cost for launch in launches),
        warn=None,
        policy=reported_by(b, launches),
        operands=tuple(program.operands),
        scalars=tuple(word for words in program.scalars for word in words),
    )
