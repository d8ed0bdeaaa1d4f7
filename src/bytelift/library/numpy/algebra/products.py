"""`@`, and NumPy's other products of two arrays."""

import operator
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.instructions import unpack
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Scalar, Value
from bytelift.ir.nodes import ARRAY_DATA
from bytelift.library.numpy import jobs
from bytelift.library.numpy.algebra.contraction import MISMATCH, multiply
from bytelift.library.numpy.algebra.gufuncs import require_ordered_stack
from bytelift.library.numpy.algebra.layouts import c_order, diagonal, regrouped
from bytelift.library.numpy.attributes import axis_number
from bytelift.library.numpy.broadcasting import common_shape, in_memory
from bytelift.library.numpy.dtypes import facts, kind_of, store_element
from bytelift.library.numpy.expressions import ArrayLike, Expression, run
from bytelift.library.numpy.ufuncs import ARRAYS, apply_ufunc
from bytelift.library.numpy.values import Array, allocate

_CROSS_GAIN = 8000


@cache
def result_kind(function: Callable[..., Any], *kinds: type) -> type:
    return kind_of(function(*(np.zeros((1, 1), kind) for kind in kinds)).dtype)


@rule((operator.matmul, np.matmul), ARRAYS, ARRAYS)
def _matmul(c: Capture, x: ArrayLike, y: ArrayLike, /) -> Value:
    for operand in (x, y):
        require_ordered_stack(operand, max(len(operand.shape) - 2, 0))
    return multiply(c, x, y, result_kind(np.matmul, x.kind, y.kind), is_matmul=True)


def _contract(c: Capture, x: ArrayLike, y: ArrayLike, summed: tuple[list[int], list[int]]) -> Array:
    """Sum over pairs of axes. The result has the other axes of `x`, and then those of `y`."""
    for one, other in zip(*summed, strict=True):
        c.guard(c.b.op("eq", x.shape[one], y.shape[other]), MISMATCH)
    rows, columns = (
        [axis for axis in range(len(each.shape)) if axis not in axes]
        for each, axes in zip((x, y), summed, strict=True)
    )
    shape = (*(x.shape[axis] for axis in rows), *(y.shape[axis] for axis in columns))
    kind = result_kind(np.dot, x.kind, y.kind)
    left = regrouped(c, x, [rows, summed[0]] if rows else [summed[0]])
    right = regrouped(c, y, [summed[1], columns] if columns else [summed[1]])
    result = allocate(c, kind, shape, c_order(shape))
    multiply(c, left, right, kind, result)
    return result


@rule((np.dot, np.ndarray.dot), ARRAYS, ARRAYS)
def _dot(c: Capture, x: ArrayLike, y: ArrayLike, /) -> Value | None:
    if len(y.shape) > 2 and x.shape:
        return _contract(c, x, y, ([len(x.shape) - 1], [len(y.shape) - 2]))
    return multiply(c, x, y, result_kind(np.dot, x.kind, y.kind))


@rule(np.inner, ARRAYS, ARRAYS)
def _inner(c: Capture, x: ArrayLike, y: ArrayLike, /) -> Value | None:
    if len(y.shape) > 1 and x.shape:
        return _contract(c, x, y, ([len(x.shape) - 1], [len(y.shape) - 1]))
    return _dot(c, x, y)


def _flat(c: Capture, operand: ArrayLike) -> ArrayLike:
    return regrouped(c, operand, [list(range(len(operand.shape)))])


@rule(np.vdot, ARRAYS, ARRAYS)
def _vdot(c: Capture, x: ArrayLike, y: ArrayLike, /) -> Value:
    kind = result_kind(np.vdot, x.kind, y.kind)
    return multiply(c, _flat(c, y), _flat(c, x), kind, conjugate=facts(kind).dtype.kind == "c")


@rule(np.tensordot, ARRAYS, ARRAYS)
def _tensordot(c: Capture, a: ArrayLike, b: ArrayLike, axes: Value | None = None) -> Value | None:
    if axes is None or axes.python_type is int:
        count = 2 if axes is None else c.known(axes)
        if not 0 <= count <= min(len(a.shape), len(b.shape)):
            return None
        first, second = list(range(len(a.shape) - count, len(a.shape))), list(range(count))
    else:
        first, second = (
            [
                axis_number(c, axis, len(each.shape))
                for axis in ((v,) if isinstance(v, Scalar) else unpack(c, v))
            ]
            for each, v in zip((a, b), unpack(c, axes, 2), strict=True)
        )
    if len({len(first), len(second), len(set(first)), len(set(second))}) > 1:
        return None
    # NumPy reshapes a matrix product, so the result does not own its memory.
    return _contract(c, a, b, (first, second)).view()


def _multiply_in_outer() -> Callable[..., Any]:
    """`np.multiply`, warning from the place where `np.outer` calls it: its last line."""
    outer = np.outer.__wrapped__  # type: ignore[attr-defined]
    line = max(line or 0 for *_, line in outer.__code__.co_lines())
    code = (lambda x, y, multiply: multiply(x, y)).__code__
    moved = code.replace(co_filename=outer.__code__.co_filename, co_firstlineno=line)
    return FunctionType(moved, outer.__globals__, argdefs=(np.multiply,))


_MULTIPLY_IN_OUTER = _multiply_in_outer()


@rule(np.outer, ARRAYS, ARRAYS)
def _outer(c: Capture, a: ArrayLike, b: ArrayLike) -> Value:
    column, row = regrouped(c, _flat(c, a), [[0], []]), regrouped(c, _flat(c, b), [[], [0]])
    result = apply_ufunc(c, np.multiply, (column, row))
    assert isinstance(result, Expression)
    result.operation = result.operation._replace(function=_MULTIPLY_IN_OUTER)
    return result


@rule((np.trace, np.ndarray.trace), ARRAYS)
def _trace(
    c: Capture, a: ArrayLike, offset: Value = NONE, axis1: Value | None = None, axis2: Value | None = None
) -> Result | None:
    b, array = c.b, in_memory(c, a)
    first, second = (
        axis_number(c, axis or c.integer(default), len(a.shape))
        for default, axis in enumerate((axis1, axis2))
    )
    if first == second or (offset is not NONE and offset.python_type is not int):
        return None
    shift = offset.node if isinstance(offset, Scalar) else b.const(0)
    c.guard(b.op("ult", b.add(shift, 1 << 30), 1 << 31), "an offset that is out of range")
    down, across = b.op("smax", b.sub(0, shift), 0), b.op("smax", shift, 0)
    length = b.op("smin", b.sub(a.shape[first], down), b.sub(a.shape[second], across))
    start = b.add(b.mul(down, array.strides[first]), b.mul(across, array.strides[second]))
    items = diagonal(c, array.view(data=b.add(array.data, start)), first, second, b.op("smax", length, 0))
    return c.apply(np.sum, items, axis=c.integer(-1))


def _component(c: Capture, vectors: Array, index: int) -> Array:
    last = len(vectors.shape) - 1
    return vectors.view(
        data=c.b.add(vectors.data, c.b.mul(vectors.strides[last], index % 3)),
        shape=vectors.shape[:last],
        strides=vectors.strides[:last],
        order=vectors.order and tuple(axis for axis in vectors.order if axis != last),
    )


@rule(np.cross, ARRAYS, ARRAYS)
def _cross(c: Capture, a: ArrayLike, b: ArrayLike) -> Value | None:
    kind = kind_of(np.promote_types(a.kind, b.kind))
    if not a.shape or not b.shape or facts(kind).family not in ("i", "u", "f"):
        return None
    x, y = in_memory(c, a), in_memory(c, b)
    c.guard(c.b.all(*(c.b.op("eq", each.shape[-1], 3) for each in (x, y))), "vectors whose length is not 3")
    shape = (*common_shape(c, [x.shape[:-1], y.shape[:-1]]), c.b.const(3))
    result = allocate(c, kind, shape, c_order(shape))
    c.gain(_CROSS_GAIN)
    for index in range(3):
        terms = tuple(
            apply_ufunc(c, np.multiply, (_component(c, x, index + i), _component(c, y, index + j)), kind=kind)
            for i, j in ((1, 2), (2, 1))
        )
        value, target = apply_ufunc(c, np.subtract, terms), _component(c, result, index)
        if isinstance(value, Expression):
            c.settle(value)
            run(c, target, value, jobs.FRESH)
        else:
            assert isinstance(value, Scalar)
            store_element(c.b, kind, target.data, c.b.const(0), value.parts, ARRAY_DATA, result.owner)
    return result.view()
