"""Normalisations and losses, and their derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from bytelift.backends.fx.elementary import log, log1p
from bytelift.backends.fx.lowerings.pointwise import log_sigmoid
from bytelift.backends.fx.lowerings.table import (
    IN_OUTER_CACHE,
    Family,
    inlined,
    kept,
    lowers,
    require,
)
from bytelift.library.torch.recording import Step

_MEAN, _SUM = 1, 2
_LEAST_VARIANCE = float(np.float32(1e-12))


def _over_last_axis(step: Step) -> bool:
    return len(step.args[1]) == 1 and step.args[0].ndim > 1 and len({x.dtype for x in step.result}) == 1


@lowers("native_layer_norm", Family.OTHER, limit=IN_OUTER_CACHE, when=_over_last_axis)
def _layer_norm(x: Any, shape: Any, weight: Any, bias: Any, epsilon: float) -> Any:
    centre = np.mean(kept(x), -1, keepdims=True)
    spread = x - centre
    scale = kept(np.divide(1, np.sqrt(np.mean(spread * spread, -1, keepdims=True) + epsilon)))
    y = (x - centre) * scale
    y = y if weight is None else y * weight
    return y if bias is None else y + bias, centre, scale


@lowers("native_layer_norm_backward", Family.OTHER)
def _layer_norm_backward(
    grad: Any, x: Any, shape: Any, centre: Any, scale: Any, weight: Any, _: Any, wanted: Any
) -> Any:
    rows = (-1, x.shape[-1])
    normal = kept((x - centre) * scale)
    pulled = kept(grad) if weight is None else kept(kept(grad) * weight)
    mean, slope = np.mean(pulled, -1, keepdims=True), np.mean(pulled * normal, -1, keepdims=True)
    return (
        (pulled - mean - normal * slope) * scale if wanted[0] else None,
        np.sum(np.reshape(grad, rows) * np.reshape(normal, rows), 0) if wanted[1] else None,
        np.sum(np.reshape(grad, rows), 0) if wanted[2] else None,
    )


@lowers("native_batch_norm", Family.OTHER, when=lambda step: not step.args[5], has_backward=False)
def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, _: bool, momentum: float, epsilon: float
) -> Any:
    scale = np.divide(1 if weight is None else weight, np.sqrt(variance + epsilon))
    shift = (0 if bias is None else bias) - mean * kept(scale)
    channels = (-1, 1, 1, 1, 1, 1)[: x.ndim - 1]
    return x * np.reshape(scale, channels) + np.reshape(shift, channels), None, None


@inlined
def _reduced_loss(losses: Any, how: int) -> Any:
    return np.mean(losses) if how == _MEAN else np.sum(losses) if how == _SUM else losses


def _alike(step: Step) -> bool:
    x, y = step.args[:2]
    return bool(x.ndim and (x.shape, x.dtype) == (y.shape, y.dtype))


lowers("mse_loss", Family.OTHER, when=_alike)(lambda x, y, how=_MEAN: _reduced_loss(np.square(x - y), how))
lowers("mse_loss_backward", Family.OTHER)(lambda grad, x, y, how: (x - y) * (2 * _per_element(grad, x, how)))


@inlined
def _per_element(grad: Any, x: Any, how: int) -> Any:
    return grad / x.size if how == _MEAN else grad


@lowers("smooth_l1_loss", Family.OTHER, when=_alike)
def _smooth_l1_loss(x: Any, y: Any, how: int = _MEAN, beta: float = 1.0) -> Any:
    size = np.abs(x - y)
    return _reduced_loss(np.where(size < beta, 0.5 * size * size / beta, size - 0.5 * beta), how)


@lowers("smooth_l1_loss_backward", Family.OTHER)
def _smooth_l1_loss_backward(grad: Any, x: Any, y: Any, how: int, beta: float) -> Any:
    return np.minimum(np.maximum((x - y) / beta, -1), 1) * _per_element(grad, x, how)


def _is_unweighted(step: Step) -> bool:
    return _alike(step) and not any(isinstance(each, torch.Tensor) for each in step.args[2:])


@lowers("binary_cross_entropy", Family.OTHER, when=_is_unweighted)
def _binary_cross_entropy(x: Any, y: Any, weight: None = None, how: int = _MEAN) -> Any:
    require(np.all((kept(x) >= 0) & (x <= 1) & (y >= 0) & (y <= 1)))
    return _reduced_loss((y - 1) * np.maximum(log1p(-x), -100) - y * np.maximum(log(x), -100), how)


@lowers("binary_cross_entropy_backward", Family.OTHER)
def _binary_cross_entropy_backward(grad: Any, x: Any, y: Any, weight: None = None, how: int = _MEAN) -> Any:
    return (x - y) / np.maximum((1 - x) * x, _LEAST_VARIANCE) * _per_element(grad, x, how)


@lowers("binary_cross_entropy_with_logits", Family.OTHER, when=_is_unweighted)
def _logistic_loss(x: Any, y: Any, weight: None = None, positive: None = None, how: int = _MEAN) -> Any:
    return _reduced_loss((1 - y) * x - log_sigmoid(x), how)


def _is_plain_likelihood(step: Step) -> bool:
    return bool(step.args[0].ndim == 2 and step.args[2] is None and step.args[1].dtype is torch.int64)


@lowers("nll_loss_forward", Family.OTHER, when=_is_plain_likelihood)
def _nll_loss(x: Any, target: Any, weight: None, how: int, ignored: int) -> Any:
    counts = kept(target != ignored)
    classes = kept(np.where(counts, target, 0))
    require(np.min(classes) >= 0)
    losses = np.where(counts, -x[np.arange(len(classes)), classes], 0)
    total = np.sum(counts)
    if how == _MEAN:
        return np.sum(losses) / total, total
    return (np.sum(losses), total) if how == _SUM else (losses, 0)


@lowers("nll_loss_backward", Family.OTHER)
def _nll_loss_backward(
    grad: Any, x: Any, target: Any, weight: None, how: int, ignored: int, total: Any
) -> Any:
    chosen = np.where(target == ignored, -1, target)[:, None] == np.arange(x.shape[1])
    return np.where(chosen, -(grad / total if how == _MEAN else grad if how == _SUM else grad[:, None]), 0)
