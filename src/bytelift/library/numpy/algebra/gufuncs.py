"""Calls NumPy's own loops for whole matrices, and so its BLAS and LAPACK."""

from collections.abc import Sequence

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.ir.intrinsics import c_word, load, scratch, store
from bytelift.ir.nodes import Node
from bytelift.ir.routines import routine
from bytelift.ir.types import VOID
from bytelift.library.numpy import abi
from bytelift.library.numpy.broadcasting import Shape, broadcast, common_shape
from bytelift.library.numpy.errors import take_flags
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.scalars import FAILED, call_loop
from bytelift.library.numpy.values import Array, Extent

#: The axes of a stack but the last are listed fastest first, each as its length and its strides.
_MOST_OPERANDS = 3
AXIS_SIZE = 8 * (1 + _MOST_OPERANDS)
_INFO, _WORK, _OPERANDS, _DIMENSIONS, _AXES, _POINTERS = range(0, 6 * 8, 8)
MATMUL_HEADER = _POINTERS
#: Multiplications from which the GIL is released.
_WORTH_RELEASING = 200_000


@routine()
def stack_size(axes: int, count: int) -> int:
    size = 1
    for axis in range(count):
        size *= load(axes + AXIS_SIZE * axis)
    return size


@routine()
def advance(pointers: int, axes: int, count: int, index: int) -> None:
    """Move the operands' addresses to a place on the outer axes of a stack."""
    for axis in range(axes, axes + AXIS_SIZE * count, AXIS_SIZE):
        for operand in range(0, 8 * _MOST_OPERANDS, 8):
            store(
                pointers + operand, load(pointers + operand) + index % load(axis) * load(axis + 8 + operand)
            )
        index //= load(axis)


@routine()
def _run_loop(words: int, count: int) -> int:
    """Returns the flags that it raised."""
    dimensions = words + _POINTERS + 8 * load(words + _OPERANDS)
    axes, pointers = words + 8 * count - AXIS_SIZE * load(words + _AXES), scratch(8 * _MOST_OPERANDS)
    thread = c_word.PyEval_SaveThread() if load(words + _WORK) >= _WORTH_RELEASING else 0
    take_flags()
    flags = 0
    for index in range(stack_size(axes, load(words + _AXES))):
        for operand in range(0, 8 * _MOST_OPERANDS, 8):
            store(pointers + operand, load(words + _POINTERS + operand))
        advance(pointers, axes, load(words + _AXES), index)
        steps = dimensions + 8 * load(words + _DIMENSIONS)
        flags |= call_loop(load(words + _INFO), pointers, dimensions, steps)
    if thread:
        c_word.PyEval_RestoreThread(thread)
    if c_word.PyErr_Occurred():
        c_word.PyErr_Clear()
        return FAILED
    return flags


@routine(rare=True)
def run_matmul(job: int, info: int, work: int) -> int:
    """For one pair of matrices. There is room for a header before the job."""
    words = job - MATMUL_HEADER
    store(words + _INFO, info)
    store(words + _WORK, work)
    store(words + _OPERANDS, 3)
    store(words + _DIMENSIONS, 4)
    store(words + _AXES, 0)
    return _run_loop(words, 0)


def loop_arguments(
    operands: Sequence[Array], stacked: int, lengths: Shape
) -> tuple[list[Extent], list[Extent]]:
    """The pointers, dimensions and steps of a loop over the last axis of a stack; and its other axes."""
    axes = [axis for axis in reversed(range(stacked)) if operands[-1].shape[axis] != 1]
    table = [[operands[-1].shape[axis], *(each.strides[axis] for each in operands)] for axis in axes]
    count, *steps = table[0] if table else [1, *(0 for _ in operands)]
    inner = [stride for each in operands for stride in each.strides[stacked:]]
    padding = [0] * (_MOST_OPERANDS - len(operands))
    outer = [word for row in table[1:] for word in (*row, *padding)]
    return [*(each.data for each in operands), count, *lengths, *steps, *inner], outer


def keep_alive(c: Capture, *arrays: Array) -> None:
    """Passes find the owner of each operand here."""
    c.b.append("keep", VOID, tuple(array.owner for array in arrays))


def call_gufunc(
    c: Capture, ufunc: np.ufunc, operands: Sequence[Array], stacked: int, lengths: Shape, work: Node
) -> Node:
    """Run a loop, and give the flags that it raised.

    The operands, outputs last, share their first `stacked` axes. `lengths` are those in the signature.
    """
    loop = abi.inner_loop(ufunc, tuple(each.kind for each in operands))
    arguments, outer = loop_arguments(operands, stacked, lengths)
    header = len(operands), 1 + len(lengths), 8 * len(outer) // AXIS_SIZE
    flags = c.b.call_words(
        _run_loop.callee, c.b.symbol(loop.info), 0 if loop.needs_gil else work, *header, *arguments, *outer
    )
    keep_alive(c, *operands)
    return flags


def require_ordered_stack(operand: ArrayLike, stacked: int) -> None:
    """NumPy lays out a stack of results as those of the operands lie. Only the order of C is compiled."""
    if sum(length != 1 for length in operand.shape[:stacked]) > 1:
        axes = [axis for axis in operand.order or () if axis < stacked]
        if operand.order is None or axes != sorted(axes):
            raise Unsupported("a stack of matrices that is not in C order")


def stack_together(c: Capture, operands: Sequence[Array], ranks: Sequence[int]) -> tuple[Shape, list[Array]]:
    """Broadcast all but the last axes of each operand, of which `ranks` gives the number."""
    splits = [len(each.shape) - rank for each, rank in zip(operands, ranks, strict=True)]
    stack = common_shape(c, [each.shape[:split] for each, split in zip(operands, splits, strict=True)])
    results = []
    for each, split in zip(operands, splits, strict=True):
        result = broadcast(c, each, stack + each.shape[split:])
        assert isinstance(result, Array)
        results.append(result)
    return stack, results
