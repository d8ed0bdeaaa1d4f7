"""Producers: how a routine gets the elements of a pending expression, strip by strip and in any order.

A producer is words: a function, a function to call once beforehand or null, and the context that both are
given. `produce(context, buffer, start, count, size)` writes elements densely, and returns the flags that it
has taken from the processor.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from bytelift.capture.context import Capture
from bytelift.capture.values import Value
from bytelift.ir.builder import Operand
from bytelift.ir.intrinsics import call, load
from bytelift.ir.nodes import Node
from bytelift.ir.routines import routine
from bytelift.library.numpy import jobs
from bytelift.library.numpy.driver import coalesce
from bytelift.library.numpy.errors import policy, take_own_flags
from bytelift.library.numpy.expressions import ArrayLike, Job
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.numpy.values import Array, Extent

PRODUCE, PREPARE, CONTEXT = (8 * index for index in range(3))


class Producer(NamedTuple):
    words: list[Operand]
    #: The traits and the cost of an element, as in a job's plan.
    traits: int
    cost: Operand
    #: What it reads.
    arrays: list[Array]


@routine()
def _run_kernel(job: int, buffer: int, start: int, count: int, size: int) -> int:
    columns, row, flags = load(job + jobs.SHAPE), 0, 0
    if count and start >= columns:
        row, start = start // columns, start % columns
    while count:
        width = min(columns - start, count)
        height = count // columns if width == columns and count > width else 1
        # A kernel may clear the flags as it starts.
        flags |= take_own_flags()
        flags |= call(load(job + jobs.KERNEL), job, buffer, row, height, start, width)
        buffer, count = buffer + width * height * size, count - width * height
        row, start = row + height, 0
    return flags


def reported(c: Capture, traits: int) -> Node:
    """The flags for which work with these traits is left to NumPy."""
    return c.b.op("or", policy(c), FAILED) if traits & jobs.FLAGGING else c.b.const(FAILED)


def job_for(
    c: Capture,
    source: ArrayLike,
    order: tuple[int, ...],
    strides: tuple[Extent, ...],
    data: Operand = 0,
    stand_ins: Mapping[Value, Value] = MappingProxyType({}),
) -> Job:
    """Its target has the source's type, and its shape but for the axes that the order leaves out."""
    b, shape = c.b, tuple(length if axis in order else 1 for axis, length in enumerate(source.shape))
    target = Array(source.kind, b.object(None), False, b.node(data), shape, strides, b.truth(True), order)
    return Job(c, target, source, stand_ins)


def operands_of(job: Job) -> list[Array]:
    return [array for array, _ in job.operands[1:]]


def by_kernel(c: Capture, source: ArrayLike, order: tuple[int, ...]) -> Producer:
    """The elements are numbered along the axes of the order, slowest first."""
    b, job = c.b, job_for(c, source, order, (0,) * len(source.shape))
    prepare = b.address_of(coalesce.callee) if len(job.shape) > 1 else 0
    words: list[Operand] = [b.address_of(_run_kernel.callee), prepare, *job.words(jobs.FRESH)]
    return Producer(words, job.traits, job.cost, operands_of(job))
