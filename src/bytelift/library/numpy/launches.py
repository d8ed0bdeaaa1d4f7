"""A job as the nodes that a region passes for it, which passes can read back and rearrange."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Node, Symbol
from bytelift.ir.types import I64, VOID
from bytelift.library.numpy import abi, driver, jobs, lagging
from bytelift.library.numpy.allocation import make_array
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.errors import error_policy
from bytelift.library.numpy.kernels import Kernel, Step, kernel_callee
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.numpy.values import span


class Plan(NamedTuple):
    """It keeps alive the words that routines read, and tells passes what they were made from."""

    words: ctypes.Array[ctypes.c_int64]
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

    @property
    def size(self) -> int:
        return facts(self.kind).size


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

    @property
    def targets(self) -> list[Operand]:
        return [
            self.operands[0],
            *(self.operands[step.attr] for step in self.kernel.steps if step.op == "store"),
        ]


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
    table = tuple(zip(kernel.groups, (each.size for each in launch.operands), strict=True))
    words = jobs.plan_words(kernel.ndim, len(kernel.strides), launch.traits, launch.cost, launch.warn, table)
    plan = Plan(words, launch.warn, kernel, launch.traits, launch.cost)
    return [
        b.address_of(kernel_callee(kernel)),
        b.symbol(Symbol("plan", ctypes.addressof(words), plan)),
        *(launch.policy, launch.namespace, *launch.shape),
        *(
            stride
            for strides in dict.fromkeys(each.strides for each in launch.operands)
            for stride in strides
        ),
        *(each.data for each in launch.operands),
        *launch.scalars,
    ]


def dense_strides(b: Builder, kind: type, shape: tuple[Node, ...]) -> tuple[Node, ...]:
    return tuple(accumulate(shape[:-1], b.mul, initial=b.const(facts(kind).size)))


def span_of(b: Builder, shape: tuple[Node, ...], operand: Operand) -> tuple[Node, Node]:
    return span(b, operand.data, operand.size, zip(shape, operand.strides, strict=True))


def new_operand(b: Builder, kind: type, shape: tuple[Node, ...], require: Callable[[Node], None]) -> Operand:
    owner = b.call_words(make_array.callee, b.object(facts(kind).dtype), 0, reduce(b.mul, shape))
    require(b.op("ne", owner, 0))
    return Operand(kind, owner, b.load(I64, owner, abi.DATA), dense_strides(b, kind, shape))


def copy_of(b: Builder, shape: tuple[Node, ...], target: Operand, source: Operand) -> Node:
    """They must lie apart."""
    zero, kernel = b.const(0), Kernel(0, (), (), (Step("operand", source.kind, 1),))
    launch = Launch(kernel, jobs.FRESH, 3, None, zero, zero, shape, (target, source), ())
    call = b.call_words(driver.run_job.callee, *words_of(b, launch))
    b.append("keep", VOID, (target.owner, source.owner))
    return call


def in_place_of(original: Node, call: Node) -> Node:
    """`explain` finds the lines whose work a call does by its serial number."""
    call.id = original.id
    return call


def _error_policies(node: Node) -> list[Node]:
    if node.op == "call":
        return [node] if node.attr is error_policy.callee else []
    return [found for arg in node.args if node.op == "or" for found in _error_policies(arg)]


def reported_by(b: Builder, launches: list[Launch]) -> Node:
    """The flags for which these are left to NumPy. The region has asked for them at its entry."""
    policies = [node for launch in launches for node in _error_policies(launch.policy)]
    return b.op("or", policies[0] if policies else 0, FAILED)


def is_allocation(node: Node) -> bool:
    return node.op == "call_words" and node.attr is make_array.callee


def is_launch(node: Node) -> bool:
    return node.op == "call_words" and node.attr in (driver.run_job.callee, lagging.run_lagging.callee)


def kept_by(call: Node) -> tuple[Node, ...]:
    """The owner of each operand, which the node after the call keeps alive."""
    assert call.block
    return call.block.nodes[call.block.nodes.index(call) + 1].args


def launch_of(call: Node) -> Launch:
    owners = kept_by(call)
    plan: Plan = call.args[1].attr.owner
    kernel, ndim = plan.kernel, plan.kernel.ndim
    shape, *groups = (call.args[4 + ndim * row :][:ndim] for row in range(1 + len(kernel.strides)))
    rest = call.args[4 + ndim * (1 + len(groups)) :]
    kinds = {0: kernel.steps[-1].kind} | {
        step.attr: step.kind for step in kernel.steps if step.op in ("operand", "store")
    }
    operands = tuple(Operand(kinds[n], owners[n], rest[n], groups[g]) for n, g in enumerate(kernel.groups))
    head = kernel, plan.traits, plan.cost, plan.warn
    return Launch(*head, call.args[2], call.args[3], shape, operands, rest[len(operands) :])
