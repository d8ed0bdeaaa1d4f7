"""A job as the nodes that a region passes for it, which passes can read back and rearrange."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Node
from bytelift.library.numpy import driver, jobs
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.kernels import Kernel, kernel_callee


class Plan(NamedTuple):
    """Routines read the first two items, as `jobs` describes."""

    words: bytes
    warn: Callable[..., Any] | None
    kernel: Kernel
    traits: int
    cost: int


class Operand(NamedTuple):
    kind: type
    owner: Node
    data: Node
    #: Fastest axis first.
    strides: tuple[Node, ...]


class Launch(NamedTuple):
    #: Its strides and groups are derived from the operands.
    kernel: Kernel
    traits: int
    cost: int
    warn: Callable[..., Any] | None
    policy: Node
    namespace: Node
    shape: tuple[Node, ...]
    operands: tuple[Operand, ...]
    scalars: tuple[Node, ...]


def laid_out(kernel: Kernel, operands: tuple[Operand, ...]) -> Kernel:
    """The kernel for operands with these strides."""
    groups = list(dict.fromkeys(each.strides for each in operands))
    return kernel._replace(
        ndim=len(groups[0]),
        strides=tuple(strides[0].constant for strides in groups),
        groups=tuple(groups.index(each.strides) for each in operands),
    )


def words_of(b: Builder, launch: Launch) -> list[Node]:
    kernel = laid_out(launch.kernel, launch.operands)
    table = tuple(zip(kernel.groups, (facts(each.kind).size for each in launch.operands), strict=True))
    words = jobs.plan_words(kernel.ndim, len(kernel.strides), launch.traits, launch.cost, table)
    return [
        b.address_of(kernel_callee(kernel)),
        b.object(Plan(words, launch.warn, kernel, launch.traits, launch.cost)),
        *(launch.policy, launch.namespace, *launch.shape),
        *(
            stride
            for strides in dict.fromkeys(each.strides for each in launch.operands)
            for stride in strides
        ),
        *(each.data for each in launch.operands),
        *launch.scalars,
    ]


def is_launch(node: Node) -> bool:
    return node.op == "call_words" and node.attr is driver.run_job.callee


def launch_of(call: Node) -> Launch:
    """The call is followed by a node that keeps the owner of each operand alive."""
    assert call.block
    keep = call.block.nodes[call.block.nodes.index(call) + 1]
    plan: Plan = call.args[1].attr.owner[0]
    kernel, ndim = plan.kernel, plan.kernel.ndim
    shape, *groups = (call.args[4 + ndim * row :][:ndim] for row in range(1 + len(kernel.strides)))
    rest = call.args[4 + ndim * (1 + len(groups)) :]
    kinds = {0: kernel.steps[-1].kind} | {
        step.attr: step.kind for step in kernel.steps if step.op == "operand"
    }
    operands = tuple(Operand(kinds[n], keep.args[n], rest[n], groups[g]) for n, g in enumerate(kernel.groups))
    head = kernel, plan.traits, plan.cost, plan.warn
    return Launch(*head, call.args[2], call.args[3], shape, operands, rest[len(operands) :])
