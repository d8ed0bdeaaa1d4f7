"""Diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Scalar, Tuple, Value
from bytelift.ir.nodes import Node
from bytelift.library.integers import within
from bytelift.library.numbers import as_index
from bytelift.library.numpy.attributes import axis_numbers, permuted
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import convert, requested_kind
from bytelift.library.numpy.creation import requested_shape
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.indexing import store_all
from bytelift.library.numpy.pieces import (
    PYTHON_GAIN,
    VIEW_GAIN,
    blank,
    c_order,
    fill,
    guard_same_shape,
    is_c_ordered,
    section,
)
from bytelift.library.numpy.steps import composite, expect
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array, extent, spans_apart

_FARTHEST = 1 << 30


def _offset(c: Capture, k: Value | None) -> Node:
    number = as_index(c, k or c.integer(0))
    # NumPy computes with the offset in the type that it has.
    is_plain = k is None or k.python_type in (int, np.int64)
    c.guard(c.b.all(c.b.truth(is_plain), within(c.b, number, -_FARTHEST, _FARTHEST)), "an unusual diagonal")
    return number


def diagonal(c: Capture, matrix: Array, offset: Node) -> Array:
    """Of the last two axes."""
    b, (*outer, rows, columns), (*steps, down, across) = c.b, matrix.shape, matrix.strides
    row, column = b.op("smax", b.sub(0, offset), 0), b.op("smax", offset, 0)
    length = b.op("smax", b.op("smin", b.sub(rows, row), b.sub(columns, column)), 0)
    skipped = b.select(b.op("eq", length, 0), 0, b.add(b.mul(row, down), b.mul(column, across)))
    shape = (*outer, extent(length))
    is_ordered = is_c_ordered(matrix) if outer else matrix.order is not None
    return matrix.view(
        data=b.add(matrix.data, skipped),
        shape=shape,
        strides=(*steps, b.add(down, across)),
        order=c_order(shape) if is_ordered else None,
    )


@rule((np.diagonal, np.ndarray.diagonal), ARRAYS)
def _diagonal(c: Capture, a: Any, offset: Value | None = None, axis1: Any = None, axis2: Any = None) -> Value:
    pair = axis_numbers(c, Tuple((axis1 or c.integer(0), axis2 or c.integer(1))), len(a.shape))
    c.gain(VIEW_GAIN)
    stack = permuted(in_memory(c, a), [*(axis for axis in range(len(a.shape)) if axis not in pair), *pair])
    return diagonal(c, stack, _offset(c, offset)).view(writeable=c.b.truth(False))


@rule(np.diag, ARRAYS)
def _diag(c: Capture, v: ArrayLike, k: Value | None = None) -> Value | None:
    if len(v.shape) != 1:
        return _diagonal(c, v, k) if len(v.shape) == 2 else None
    c.gain(PYTHON_GAIN)
    b, offset = c.b, _offset(c, k)
    side = b.add(v.shape[0], b.op("smax", offset, b.sub(0, offset)))
    result = blank(c, v.kind, [side, side], zeroed=True)
    fill(c, diagonal(c, result, offset), v)
    return result


@rule(np.eye, Scalar)
def _eye(c: Capture, N: Value, M: Value = NONE, k: Value | None = None, dtype: Value = NONE) -> Value | None:
    if M is not NONE and not isinstance(M, Scalar):
        return None
    c.gain(PYTHON_GAIN)
    shape = requested_shape(c, N) + requested_shape(c, N if M is NONE else M)
    result = blank(c, requested_kind(c, dtype, np.float64), shape, zeroed=True)
    fill(c, diagonal(c, result, _offset(c, k)), c.boolean(True))
    return result


rule(np.identity, Scalar)(lambda c, n, dtype=NONE: _eye(c, n, dtype=dtype))


@rule(np.fill_diagonal, ARRAYS, OPERANDS)
def _fill_diagonal(c: Capture, a: ArrayLike, val: Any) -> Value | None:
    if len(a.shape) != 2:
        return None
    c.gain(PYTHON_GAIN)
    target = diagonal(c, in_memory(c, a), c.b.const(0))
    if not isinstance(val, Scalar):
        # NumPy repeats values that are too few, and reads them as it writes.
        val = in_memory(c, val)
        guard_same_shape(c, target.shape, val.shape)
        c.guard(spans_apart(c.b, target, val), "an operand that overlaps the target")
    store_all(c, target, val)
    return NONE


def _lower_mask(c: Capture, matrix: ArrayLike, offset: Node) -> Array:
    """True on and below a diagonal. Each row is the one above moved by a place, so one row holds them all."""
    b, (rows, columns) = c.b, matrix.shape[-2:]
    line = blank(c, np.bool_, [b.add(rows, columns)])
    true = b.op("smax", b.op("smin", b.add(b.add(rows, offset), 1), line.shape[0]), 0)
    fill(c, section(c, line, 0, 0, true), c.boolean(True))
    fill(c, section(c, line, 0, true, b.sub(line.shape[0], true)), c.boolean(False))
    shape = (rows, columns)
    return line.view(data=b.add(line.data, rows), shape=shape, strides=(b.const(-1), 1), order=c_order(shape))


def _triangle(function: Any, *, is_lower: bool) -> None:
    @rule(function, ARRAYS)
    def triangle(c: Capture, m: ArrayLike, k: Value | None = None) -> Result | None:
        if len(m.shape) < 2:
            return None
        c.gain(3 * PYTHON_GAIN)
        mask = _lower_mask(c, m, c.b.sub(_offset(c, k), int(not is_lower)))
        choices = m, convert(c, c.boolean(False), m.kind)
        return c.apply(np.where, mask, *(choices if is_lower else choices[::-1]))


_triangle(np.tril, is_lower=True)
_triangle(np.triu, is_lower=False)


@composite(np.tri, int)
def _tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Any:
    columns = N if M is None else M
    expect(N >= 0 and columns >= 0)
    return np.tril(np.ones((N, columns), dtype), k)


@composite(None, ARRAYS)
def _positions(first: Any, stop: Any) -> Any:
    """From the range of columns in each row."""
    counts = stop - first
    shifts = np.cumsum(counts) - stop
    return np.repeat(np.arange(len(counts)), counts), np.arange(counts.sum()) - np.repeat(shifts, counts)


@composite(None, int)
def _columns_below(n: int, k: int, m: int | None) -> Any:
    """How many of each row lie below a diagonal, and how many there are in all."""
    columns = n if m is None else m
    expect(type(k) is int and type(columns) is int and n >= 0 and 0 <= columns < _FARTHEST)
    return np.clip(np.arange(k, n + k), 0, columns), columns


@composite(np.tril_indices, int)
def _lower_indexes(n: int, k: int = 0, m: int | None = None) -> Any:
    below, _ = _columns_below(n, k + 1, m)
    return _positions(np.zeros_like(below), below)


@composite(np.triu_indices, int)
def _upper_indexes(n: int, k: int = 0, m: int | None = None) -> Any:
    below, columns = _columns_below(n, k, m)
    return _positions(below, np.full_like(below, columns))
