"""Operators that move elements: joining, turning, diagonals and indexing."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from bytelift.backends.fx.lowerings.table import (
    CACHED,
    IN_OUTER_CACHE,
    Family,
    gives_floats,
    inlined,
    kept,
    lowers,
    other,
    require,
)
from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Slice, Tuple, Value
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.pieces import c_copy, is_c_ordered
from bytelift.library.numpy.tiling import along
from bytelift.library.torch.recording import Step, tensors_in


def _has_axes(step: Step) -> bool:
    return bool(step.args[0].ndim)


def _is_uniform(step: Step) -> bool:
    return all(each.numel() and each.ndim and each.dtype is step.result.dtype for each in step.args[0])


lowers("cat", Family.OTHER, limit=IN_OUTER_CACHE, when=_is_uniform)(
    lambda parts, dim=0: np.concatenate(parts, dim)
)
lowers("stack", Family.OTHER, limit=IN_OUTER_CACHE, when=_is_uniform)(
    lambda parts, dim=0: np.stack(parts, dim)
)


other("flip", lambda x, dims: np.flip(x, dims), when=_has_axes)
other(
    "roll",
    lambda x, shifts, dims=(): np.roll(x, shifts, dims) if dims else np.roll(x, shifts[0]),
    when=_has_axes,
)
other("repeat", lambda x, counts: np.tile(x, counts), limit=CACHED, when=_has_axes)


@lowers(
    "constant_pad_nd",
    Family.OTHER,
    limit=CACHED,
    when=lambda step: gives_floats(step) and len(step.args[1]) in (2, 4) and min(step.args[1]) >= 0,
    has_backward=False,
)
def _pad(x: Any, pad: Any, value: float = 0) -> Any:
    last = (pad,) if len(pad) == 2 else (pad[2:], pad[:2])
    return np.pad(x, ((0, 0),) * (x.ndim - len(last)) + last, constant_values=value)


# Diagonals

other("eye", lambda rows, columns=None: np.eye(rows, columns), limit=CACHED)
other("tril", lambda x, diagonal=0: np.tril(x, diagonal))
other("triu", lambda x, diagonal=0: np.triu(x, diagonal))
other("trace", lambda x: np.sum(np.diagonal(x)), has_backward=False)
other("diagonal_copy", lambda x, offset=0, first=0, second=1: np.diagonal(x, offset, first, second))
other(
    "diag_embed",
    lambda x, offset=0: np.diag(x, offset),
    limit=CACHED,
    when=lambda step: step.args[0].ndim == 1 and len(step.args) <= 2,
)


@lowers("diagonal_backward", Family.OTHER, when=lambda step: step.args[0].ndim == 1 and step.args[2] == 0)
def _diagonal_backward(grad: Any, shape: Any, offset: int, first: int, second: int) -> Any:
    whole = np.zeros(shape, grad.dtype)
    np.fill_diagonal(whole, grad)
    return whole


# Indexing. An index out of range leaves the piece to PyTorch, and so does a negative one that it refuses.


def _key(indexes: Any) -> Any:
    """Names the operation that makes NumPy's key from PyTorch's list, in which None is a whole axis."""
    raise NotImplementedError


@rule(_key, Tuple)
def _build_key(c: Capture, indexes: Tuple) -> Value:
    def part(index: Any) -> Value:
        if index is NONE:
            return Slice(NONE, NONE, NONE)
        return index if is_c_ordered(index) else c_copy(c, index)

    return Tuple(tuple(map(part, indexes.items)))


def _grid(index: Any, dim: int) -> Any:
    """Names the operation that lists this index for `dim`, and a range for each other axis."""
    raise NotImplementedError


@rule(_grid, Value, int)
def _build_grid(c: Capture, index: Any, dim: Value) -> Value:
    ndim = len(index.shape)
    return Tuple(
        tuple(
            index
            if axis == c.known(dim) % ndim
            else along(in_memory(c, c.single(c.apply(np.arange, c.integer(length)))), axis, ndim)
            for axis, length in enumerate(index.shape)
        )
    )


@inlined
def _natural(index: Any) -> Any:
    require(np.min(kept(index)) >= 0)
    return index


@inlined
def _on_axis(x: Any, dim: int, index: Any) -> Any:
    return (None,) * (dim % x.ndim) + (_natural(index),)


@inlined
def _put(x: Any, indexes: Any, values: Any, accumulate: bool = False) -> Any:
    whole = x.copy()
    if accumulate:
        np.add.at(whole, _key(indexes), values)
    else:
        whole[_key(indexes)] = values
    return whole


def _are_indexes(item: Any) -> bool:
    return all(each.ndim and each.dtype in (torch.int64, torch.int32) for each in tensors_in(item))


def _takes_few(step: Step) -> bool:
    source = step.args[0]
    is_ordered = source.ndim in (1, 2) or (source.ndim and source.is_contiguous())
    return bool(is_ordered and step.result.numel() <= CACHED and _are_indexes(step.args[1:]))


def _puts_by_axis(step: Step) -> bool:
    x, _, index, values = step.args[:4]
    is_tensor = isinstance(values, torch.Tensor)
    fits = values.shape == index.shape if is_tensor else gives_floats(step) or type(values) is not float
    return bool(x.ndim and _are_indexes(index) and fits and x.dtype is not torch.bool)


def _is_masked_fill(step: Step) -> bool:
    _, indexes, values, *accumulate = step.args
    return len(indexes) == 1 and indexes[0].dtype is torch.bool and not (values.ndim or any(accumulate))


other("index.Tensor", lambda x, indexes: x[_key(indexes)], when=_takes_few)
other("index_select", lambda x, dim, index: x[_key(_on_axis(x, dim, index))], when=_takes_few)
other(
    "gather",
    lambda x, dim, index: x[_key(_grid(_natural(index), dim))],
    when=lambda step: _takes_few(step) and not step.kwargs,
)
other(
    "embedding",
    lambda table, rows, padding=-1: table[_key((_natural(rows),))],
    when=lambda step: _takes_few(step) and len(step.args) <= 3,
)
other(
    "scatter.src scatter.value",
    lambda x, dim, index, values: _put(x, _grid(_natural(index), dim), values),
    limit=CACHED,
    when=_puts_by_axis,
)
other(
    "scatter_add",
    lambda x, dim, index, values: _put(x, _grid(_natural(index), dim), values, True),
    limit=CACHED,
    when=_puts_by_axis,
)
other(
    "index_add",
    lambda x, dim, index, values: _put(x, _on_axis(x, dim, index), values, True),
    limit=CACHED,
    when=lambda step: (
        _has_axes(step)
        and _are_indexes(step.args[2])
        and not step.kwargs
        and step.result.dtype is not torch.bool
    ),
)


@lowers(
    "index_put _index_put_impl",
    Family.OTHER,
    limit=CACHED,
    when=lambda step: (
        _is_masked_fill(step) or (_are_indexes(step.args[1]) and step.result.dtype is not torch.bool)
    ),
)
def _index_put(x: Any, indexes: Any, values: Any, accumulate: bool = False, unsafe: bool = False) -> Any:
    mask = indexes[0]
    if mask is not None and mask.dtype == np.bool_:
        return np.where(np.reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim)), values, x)
    return _put(x, indexes, values, accumulate)


@lowers("embedding_dense_backward", Family.OTHER, when=lambda step: _are_indexes(step.args[1]))
def _embedding_backward(grad: Any, rows: Any, count: int, padding: int, scaled: bool) -> Any:
    table = np.zeros((count, grad.shape[-1]), grad.dtype)
    np.add.at(table, _key((rows,)), grad.copy())
    if padding >= 0:
        table[padding] = 0
    return table


@lowers("slice_backward", Family.OTHER)
def _slice_backward(grad: Any, shape: Any, dim: int, start: int, end: int, step: int) -> Any:
    whole = np.zeros(shape, grad.dtype)
    np.swapaxes(whole, 0, dim)[start:end:step] = np.swapaxes(grad, 0, dim)
    return whole


@lowers("select_backward", Family.OTHER)
def _select_backward(grad: Any, shape: Any, dim: int, index: int) -> Any:
    whole = np.zeros(shape, grad.dtype)
    np.moveaxis(whole, dim, 0)[index] = grad
    return whole
