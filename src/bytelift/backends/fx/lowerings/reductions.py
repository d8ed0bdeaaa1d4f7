"""Operators that combine the elements along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from bytelift.backends.fx.elementary import exp, log
from bytelift.backends.fx.lowerings.table import (
    CACHED,
    FEW,
    IN_OUTER_CACHE,
    Family,
    inlined,
    kept,
    lowers,
    on_floats,
    other,
    reduction,
    require,
)
from bytelift.library.torch.recording import Step

_LONGEST_IN_SEQUENCE = 1024


def _keeps_type(step: Step) -> bool:
    return step.kwargs.get("dtype") in (None, step.args[0].dtype)


def _adds_accurately(step: Step) -> bool:
    """NumPy adds in sequence along all axes but the fastest, which loses digits that PyTorch keeps."""
    x, result = step.args[0], step.result
    is_along_rows = result.numel() == 1 or (step.args[1:2] in (([-1],), ([x.ndim - 1],)))
    is_short = x.dtype is not torch.float32 or x.numel() <= _LONGEST_IN_SEQUENCE * result.numel()
    return _keeps_type(step) and (is_short or (is_along_rows and x.is_contiguous()))


@inlined
def _axes(dim: Any) -> Any:
    return None if dim is None or dim == () else dim


reduction("sum", lambda x, dim=None, keep=False: np.sum(x, _axes(dim), keepdims=keep), when=_adds_accurately)
reduction(
    "mean", lambda x, dim=None, keep=False: np.mean(x, _axes(dim), keepdims=keep), when=_adds_accurately
)
reduction("amax max.default", lambda x, dim=None, keep=False: np.max(x, _axes(dim), keepdims=keep))
reduction("amin min.default", lambda x, dim=None, keep=False: np.min(x, _axes(dim), keepdims=keep))
reduction("argmax", lambda x, dim=None, keep=False: np.argmax(x, dim, keepdims=keep))
reduction("argmin", lambda x, dim=None, keep=False: np.argmin(x, dim, keepdims=keep))
reduction(
    "prod",
    lambda x, dim=None, keep=False: np.prod(x, dim, keepdims=keep),
    limit=FEW,
    when=_keeps_type,
    has_backward=False,
)
reduction("any.default any.dim", lambda x, dim=None, keep=False: np.any(x, dim, keepdims=keep))
reduction("all.default all.dim", lambda x, dim=None, keep=False: np.all(x, dim, keepdims=keep))
reduction(
    "max.dim",
    lambda x, dim, keep=False: (np.max(kept(x), dim, keepdims=keep), np.argmax(x, dim, keepdims=keep)),
    when=lambda step: step.args[0].dtype is not torch.bool,
)
reduction(
    "min.dim",
    lambda x, dim, keep=False: (np.min(kept(x), dim, keepdims=keep), np.argmin(x, dim, keepdims=keep)),
    when=lambda step: step.args[0].dtype is not torch.bool,
)
# PyTorch accumulates in double precision.
reduction(
    "cumsum",
    lambda x, dim: np.cumsum(x.astype(np.float64) if x.dtype == np.float32 else x, dim),
    limit=CACHED,
    when=_keeps_type,
)


@lowers(
    "linalg_vector_norm",
    Family.REDUCTION,
    when=lambda step: (
        (*step.args, 2)[1] in (1, 2, math.inf) and _adds_accurately(step._replace(args=step.args[::2]))
    ),
)
def _norm(x: Any, order: Any = 2, dim: Any = None, keep: bool = False) -> Any:
    if order == 2:
        return np.sqrt(np.sum(x * x, _axes(dim), keepdims=keep))
    if order == 1:
        return np.sum(np.abs(x), _axes(dim), keepdims=keep)
    return np.max(np.abs(x), _axes(dim), keepdims=keep)


def _is_plain_distance(step: Step) -> bool:
    (x, y), order = step.args[:2], (*step.args, 2)[2]
    return bool(x.ndim and y.ndim and x.dtype is y.dtype and order in (1, 2, math.inf))


other("dist", lambda x, y, order=2: _norm(x - y, order), limit=CACHED, when=_is_plain_distance)
other(
    "_cdist_forward",
    lambda x, y, order, mode: _norm(x[..., :, None, :] - y[..., None, :, :], order, (-1,)),
    limit=FEW,
    when=_is_plain_distance,
    has_backward=False,
)


@lowers("var.correction", Family.REDUCTION, limit=IN_OUTER_CACHE, when=_adds_accurately)
def _variance(x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    # PyTorch accumulates in double precision.
    wide = kept(x.astype(np.float64))
    centre = np.mean(wide, _axes(dim), keepdims=True)
    spread = wide - centre
    count = wide.size // centre.size - (1 if correction is None else correction)
    require(count > 0)
    return np.sum(spread * spread, _axes(dim), keepdims=keepdim) / count


reduction(
    "std.correction",
    lambda x, dim=None, correction=None, keepdim=False: np.sqrt(_variance(x, dim, correction, keepdim)),
    limit=IN_OUTER_CACHE,
    when=_adds_accurately,
)


@lowers("logsumexp", Family.REDUCTION, when=lambda step: on_floats(step) and _adds_accurately(step))
def _logsumexp(x: Any, dim: Any, keep: bool = False) -> Any:
    top = np.max(kept(x), _axes(dim), keepdims=True)
    top = kept(np.where(np.isinf(top), 0, top))
    total = log(np.sum(exp(x - top), _axes(dim), keepdims=True)) + top
    return total if keep else np.squeeze(total, _axes(dim))


@lowers("_softmax", Family.REDUCTION, limit=IN_OUTER_CACHE)
def _softmax(x: Any, dim: int, widen: bool) -> Any:
    weights = kept(exp(kept(x) - np.max(x, dim, keepdims=True)))
    return weights / np.sum(weights, dim, keepdims=True)


@lowers("_log_softmax", Family.REDUCTION, limit=4 * CACHED)
def _log_softmax(x: Any, dim: int, widen: bool) -> Any:
    top = np.max(kept(x), dim, keepdims=True)
    return x - top - log(np.sum(exp(x - top), dim, keepdims=True))


reduction(
    "_softmax_backward_data", lambda grad, y, dim, _: y * (kept(grad) - np.sum(grad * y, dim, keepdims=True))
)
reduction(
    "_log_softmax_backward_data",
    lambda grad, y, dim, _: kept(grad) - exp(y) * np.sum(grad, dim, keepdims=True),
)
