"""`@`, and NumPy's other products of two arrays."""

import operator
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Scalar, Tuple, Value
from bytelift.library.numpy.algebra.contraction import multiply
from bytelift.library.numpy.algebra.gufuncs import require_ordered_stack
from bytelift.library.numpy.algebra.layouts import diagonal, joined, regrouped
from bytelift.library.numpy.attributes import axis_number, permuted, size_of
from bytelift.library.numpy.broadcasting import common_shape, in_memory
from bytelift.library.numpy.dtypes import facts, kind_of
from bytelift.library.numpy.expressions import ArrayLike, Expression, assign
from bytelift.library.numpy.pieces import MISMATCH, blank, fill, guard_same_shape, layer
from bytelift.library.numpy.reshaping import flat, is_contiguous
from bytelift.library.numpy.ufuncs import ARRAYS, apply_ufunc
from bytelift.library.numpy.values import Array, Extent

_WRAPPER_GAIN = 8000
#: Copying a result to `out` costs little if it has at most this many items, or each is a sum this long.
_CHEAP_TO_COPY, _LONG_SUM = 4096, 64
_DIRECT = "a large product that NumPy writes straight to its output"


@cache
def result_kind(function: Callable[..., Any], *kinds: type) -> type:
    return kind_of(function(*(np.zeros((1, 1), kind) for kind in kinds)).dtype)


def _delivered(c: Capture, result: Value, depth: Extent, out: Value) -> Value:
    """The result, or `out` with a copy of it. NumPy's result is the same if `out` overlaps an operand."""
    if out is NONE:
        return result
    b, target = c.b, in_memory(c, out)
    if not isinstance(result, Array) or result.kind is not target.kind:
        raise Unsupported(f"storing a product in {target.describe()}")
    guard_same_shape(c, result.shape, target.shape)
    is_cheap = b.any(b.op("le", size_of(c, result), _CHEAP_TO_COPY), b.op("le", _LONG_SUM, depth))
    if not c.bet("cheap copy", is_cheap, _DIRECT):
        raise Unsupported(_DIRECT)
    assign(c, target, result)
    return target


@rule((operator.matmul, np.matmul), ARRAYS, ARRAYS)
def _matmul(c: Capture, x: ArrayLike, y: ArrayLike, /, out: Value = NONE) -> Value:
    for operand in (x, y):
        require_ordered_stack(operand, max(len(operand.shape) - 2, 0))
    result = multiply(c, x, y, result_kind(np.matmul, x.kind, y.kind), is_matmul=True)
    return _delivered(c, result, x.shape[-1], out)


rule(operator.imatmul, ARRAYS, ARRAYS)(
    lambda c, x, y: _matmul(c, in_memory(c, x), y, x) if len(y.shape) > 1 else None
)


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
    result = blank(c, kind, shape)
    multiply(c, left, right, kind, result)
    return result


@rule((np.dot, np.ndarray.dot), ARRAYS, ARRAYS)
def _dot(c: Capture, x: ArrayLike, y: ArrayLike, /, out: Value = NONE) -> Value:
    if len(x.shape) > 1 and len(y.shape) > 2:
        raise Unsupported("a dot product with a stack of matrices, which newer NumPy warns about")
    if out is not NONE:
        c.guard(is_contiguous(c, in_memory(c, out)), "an output that is not contiguous")
    result = (
        _contract(c, x, y, ([len(x.shape) - 1], [len(y.shape) - 2]))
        if len(y.shape) > 2 and x.shape
        else multiply(c, x, y, result_kind(np.dot, x.kind, y.kind))
    )
    return _delivered(c, result, x.shape[-1], out)


@rule(np.inner, ARRAYS, ARRAYS)
def _inner(c: Capture, x: ArrayLike, y: ArrayLike, /) -> Value | None:
    if len(y.shape) > 1 and x.shape:
        return _contract(c, x, y, ([len(x.shape) - 1], [len(y.shape) - 1]))
    return _dot(c, x, y)


def _flat(c: Capture, operand: ArrayLike) -> ArrayLike:
    return operand if len(operand.shape) == 1 else flat(c, operand)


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
    c: Capture,
    a: ArrayLike,
    offset: Value | None = None,
    axis1: Value | None = None,
    axis2: Value | None = None,
) -> Result | None:
    array = in_memory(c, a)
    first, second = (
        axis_number(c, axis or c.integer(default), len(a.shape))
        for default, axis in enumerate((axis1, axis2))
    )
    if first == second:
        return None
    matrix = joined(c, array, [[first], [second]])
    line = c.single(c.apply(np.diagonal, matrix or array, offset or c.integer(0)))
    assert isinstance(line, Array)
    items = diagonal(c, array.view(data=line.data), first, second, line.shape[0])
    return c.apply(np.sum, items, axis=c.integer(-1))


@rule(np.cross, ARRAYS, ARRAYS)
def _cross(c: Capture, a: ArrayLike, b: ArrayLike) -> Value | None:
    kind = kind_of(np.promote_types(a.kind, b.kind))
    if not a.shape or not b.shape or facts(kind).family not in ("i", "u", "f"):
        return None
    x, y = in_memory(c, a), in_memory(c, b)
    c.guard(c.b.all(*(c.b.op("eq", each.shape[-1], 3) for each in (x, y))), "vectors whose length is not 3")
    result = blank(c, kind, (*common_shape(c, [x.shape[:-1], y.shape[:-1]]), 3))
    c.gain(_WRAPPER_GAIN)

    def component(vectors: Array, index: int) -> Array:
        return layer(c, vectors, len(vectors.shape) - 1, index % 3)

    for index in range(3):
        terms = tuple(
            apply_ufunc(c, np.multiply, (component(x, index + i), component(y, index + j)), kind=kind)
            for i, j in ((1, 2), (2, 1))
        )
        difference: Any = apply_ufunc(c, np.subtract, terms)
        fill(c, component(result, index), difference)
    return result.view()


@rule(np.cov, ARRAYS)
def _covariance(c: Capture, m: Any, y: Any = NONE, *, rowvar: Value | None = None) -> Value | None:
    if y is not NONE:
        if rowvar or not (isinstance(y, ARRAYS) and 0 < len(m.shape) == len(y.shape) <= 2):
            return None
        m = c.single(c.apply(np.vstack, Tuple((m, y))))
    if len(m.shape) != 2 or facts(m.kind).family not in ("b", "i", "u", "f"):
        return None
    c.guard(c.b.all(*(c.b.op("lt", 1, length) for length in m.shape)), "fewer than two variables or samples")
    c.gain(_WRAPPER_GAIN)
    array = in_memory(c, m)
    samples = array if rowvar is None or c.known(rowvar) else permuted(array, [1, 0])
    means = c.single(
        c.apply(np.mean, samples, c.integer(1), c.constant(np.float64), keepdims=c.constant(True))
    )
    centred = in_memory(c, apply_ufunc(c, np.subtract, (samples, means)))
    sums = multiply(c, centred, permuted(centred, [1, 0]), np.float64)
    scale = apply_ufunc(c, np.divide, (c.integer(1), c.integer(c.b.sub(samples.shape[1], 1))))
    return in_memory(c, apply_ufunc(c, np.multiply, (sums, scale)))
