"""PyTorch's operators in terms of NumPy's, one entry each. `capture` inlines them, as it does user code.

A function gets the operator's arguments, with arrays for tensors. Its result is cast and broadcast to what
PyTorch gave, so a lowering says nothing of types or shapes. An operator without one is left to PyTorch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch

from bytelift.backends.fx.elementary import erf, exp, tanh
from bytelift.capture.rules import implements, rules_for
from bytelift.library.torch.recording import Step

Test = Callable[[Step], bool]
_MEAN, _SUM = 1, 2
#: Several passes over memory beat one fused kernel of PyTorch's only while the data stays in the cache.
_CACHED = 1 << 14


class Family(Enum):
    #: Operands are broadcast, and cast to the result's type or, for a test, to their common type. One that is
    #: called `condition` or `unused` is not cast.
    POINTWISE, TEST = auto(), auto()
    #: A first operand without axes is given one.
    REDUCTION = auto()
    OTHER = auto()


class Lowering(NamedTuple):
    function: Callable[..., Any]
    family: Family
    #: With more elements than this in any operand, PyTorch's own kernel is as fast or faster.
    limit: float
    when: Test | None
    has_backward: bool

    def accepts(self, step: Step, tensors: Sequence[torch.Tensor]) -> bool:
        return all(each.numel() <= self.limit for each in tensors) and (self.when is None or self.when(step))


LOWERINGS: dict[str, Lowering] = {}


def _inlined(function: Any) -> Any:
    return implements(function)(function)


def lowers(
    names: str,
    family: Family,
    *,
    limit: float = math.inf,
    when: Test | None = None,
    has_backward: bool = True,
) -> Callable[[Any], Any]:
    """Each name is that of an operator, with or without an overload. It covers the in-place form too."""

    def register(function: Any) -> Any:
        LOWERINGS.update(dict.fromkeys(names.split(), Lowering(function, family, limit, when, has_backward)))
        return (
            function if rules_for(function) or not isinstance(function, FunctionType) else _inlined(function)
        )

    return register


def pointwise(names: str, function: Any, **options: Any) -> None:
    lowers(names, Family.POINTWISE, **options)(function)


def on_floats(step: Step) -> bool:
    return (
        bool(step.args[0].is_floating_point())
        if isinstance(step.args[0], torch.Tensor)
        else gives_floats(step)
    )


def gives_floats(step: Step) -> bool:
    return bool(step.result.is_floating_point())


def in_single(step: Step) -> bool:
    return bool(step.result.dtype is torch.float32)


def kept(x: Any) -> Any:
    """Names the operation that computes a value now, because it is read more than once."""
    raise NotImplementedError


def require(condition: Any) -> None:
    """Names the operation that leaves the piece to PyTorch, which raises, unless the condition holds."""
    raise NotImplementedError


# Copies and constants


def _is_exact_cast(step: Step) -> bool:
    source = step.args[bool(step.written)]
    is_float = source.is_floating_point() if isinstance(source, torch.Tensor) else type(source) is float
    return not is_float or gives_floats(step) or step.result.dtype is torch.bool


pointwise("clone _to_copy positive", lambda x: x, when=_is_exact_cast)
pointwise("copy fill", lambda unused, x, non_blocking=False: x, when=_is_exact_cast)
pointwise("scalar_tensor", lambda x: x, when=_is_exact_cast)
pointwise("zeros zero zeros_like new_zeros", lambda unused, size=(): 0)
pointwise("empty_like", lambda unused: 0, limit=_CACHED)
pointwise("ones ones_like new_ones", lambda unused, size=(): 1)
pointwise(
    "full full_like",
    lambda unused, x: x,
    when=lambda step: gives_floats(step) or type(step.args[1]) is not float,
)
pointwise("new_full", lambda unused, size, x: x, when=gives_floats)
lowers("arange.default", Family.OTHER, when=lambda step: type(step.args[0]) is int)(np.arange)

# Arithmetic

pointwise("add", lambda x, y, alpha=1: x + y if alpha == 1 else x + y * alpha)
pointwise("sub", lambda x, y, alpha=1: x - y if alpha == 1 else x - y * alpha)
pointwise("rsub", lambda x, y, alpha=1: y - x if alpha == 1 else y - x * alpha)
pointwise("mul", lambda x, y: x * y)
pointwise("div.Tensor div.Scalar", np.divide)
pointwise("addcmul", lambda x, y, z, value=1: x + value * y * z)
pointwise("addcdiv", lambda x, y, z, value=1: x + value * y / z)
pointwise("lerp", lambda x, y, w: np.where(np.abs(w) < 0.5, x + w * (y - x), y - (y - x) * (1 - w)))
pointwise("neg", lambda x: -x)
pointwise("abs", np.abs)
pointwise(
    "sign sgn", lambda x: np.where(x > 0, np.float32(1), np.where(x < 0, np.float32(-1), np.float32(0)))
)
pointwise("reciprocal", lambda x: np.divide(1, x))
pointwise("sqrt", np.sqrt)
pointwise("rsqrt", lambda x: np.divide(1, np.sqrt(x)))
pointwise("floor", np.floor)
pointwise("ceil", np.ceil)
pointwise("trunc", np.trunc)
pointwise("round.default", np.rint, when=on_floats)
pointwise("maximum clamp_min", np.maximum)
pointwise("minimum clamp_max", np.minimum)
pointwise("where.self", lambda condition, x, y: np.where(condition, x, y))
pointwise("masked_fill", lambda x, condition, value: np.where(condition, value, x), when=gives_floats)
pointwise("bitwise_and", lambda x, y: x & y)
pointwise("bitwise_or", lambda x, y: x | y)
pointwise("bitwise_xor", lambda x, y: x ^ y)
pointwise("bitwise_not", lambda x: ~x)


def _by_positive_integer(step: Step) -> bool:
    is_floored = step.kwargs.get("rounding_mode", "floor") == "floor"
    return is_floored and not gives_floats(step) and type(step.args[1]) is int and step.args[1] > 0


pointwise("floor_divide div.Tensor_mode", lambda x, y, rounding_mode="": x // y, when=_by_positive_integer)
pointwise("remainder", lambda x, y: x % y, when=_by_positive_integer)


@lowers("clamp", Family.POINTWISE)
def _clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


pointwise("hardtanh", lambda x, low=-1, high=1: np.minimum(np.maximum(x, low), high))
_CHEAP_POWERS = (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2)
#: NumPy's loops for other functions are slower than PyTorch's, and only worth it for what a call costs.
_FEW = 2048


@lowers(
    "pow.Tensor_Scalar",
    Family.POINTWISE,
    when=lambda step: (
        gives_floats(step) and (step.args[1] in _CHEAP_POWERS or step.result.numel() <= _FEW // 8)
    ),
)
def _power(x: Any, n: Any) -> Any:
    if n in (2, 3, 4):
        square = x * x
        return square if n == 2 else square * (x if n == 3 else square)
    if n in (0.5, -0.5):
        return np.sqrt(x) if n > 0 else np.divide(1, np.sqrt(x))
    if n in (-1, -2):
        return np.divide(1, x if n == -1 else x * x)
    return 1 if n == 0 else x if n == 1 else np.power(x, n)


pointwise("pow.Scalar", np.power, limit=_FEW // 8, when=gives_floats)
pointwise("exp", exp)
pointwise("tanh", tanh)
pointwise("erf", erf, when=in_single)


for _name in ("log", "sin", "cos"):
    pointwise(_name, getattr(np, _name), limit=_FEW * 2)
for _name in ("log1p", "log2", "log10", "expm1", "exp2", "tan", "sinh", "cosh", "asin", "acos", "atan"):
    pointwise(_name, getattr(np, _name), limit=_FEW // 8)


_TESTS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
for _name in (*_TESTS, "isnan", "isinf", "logical_and", "logical_or", "logical_xor", "logical_not"):
    lowers(_name, Family.TEST)(getattr(np, _TESTS.get(_name, _name)))

# Activations and their derivatives


@lowers("sigmoid", Family.POINTWISE)
def _sigmoid(x: Any) -> Any:
    return np.divide(1, 1 + exp(-x))


pointwise("relu", lambda x: np.maximum(x, 0))
pointwise("threshold_backward", lambda grad, x, threshold: np.where(x <= threshold, 0, grad))
pointwise("leaky_relu", lambda x, slope=0.01: np.where(x > 0, x, x * slope))
pointwise("leaky_relu_backward", lambda grad, x, slope, is_result: np.where(x > 0, grad, grad * slope))
pointwise("hardtanh_backward", lambda grad, x, low, high: np.where((x <= low) | (x >= high), 0, grad))
pointwise("tanh_backward", lambda grad, y: grad * (1 - y * y))
pointwise("sigmoid_backward", lambda grad, y: grad * (1 - y) * y)
pointwise("silu", lambda x: np.divide(x, 1 + exp(-x)))
pointwise(
    "softplus",
    lambda x, beta=1, limit=20: np.where(x * beta > limit, x, np.log1p(exp(x * beta)) / beta),
    limit=_FEW // 4,
)
pointwise(
    "softplus_backward",
    lambda grad, x, beta, limit: np.where(x * beta > limit, grad, grad * _sigmoid(x * beta)),
)
_ROOT_HALF, _GAUSS_PEAK, _GELU_SLOPE, _GELU_CUBE = (
    0.5**0.5,
    (2 * math.pi) ** -0.5,
    (2 / math.pi) ** 0.5,
    0.044715,
)


@lowers("silu_backward", Family.POINTWISE)
def _silu_backward(grad: Any, x: Any) -> Any:
    gate = _sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


def _can_gelu(step: Step) -> bool:
    return in_single(step) or step.kwargs.get("approximate") == "tanh"


@lowers("gelu", Family.POINTWISE, when=_can_gelu)
def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(_GELU_SLOPE * (x + _GELU_CUBE * x * x * x)))
    return 0.5 * x * (1 + erf(x * _ROOT_HALF))


@lowers("gelu_backward", Family.POINTWISE, when=_can_gelu)
def _gelu_backward(grad: Any, x: Any, approximate: str = "none") -> Any:
    square = x * x
    if approximate == "tanh":
        gate = tanh(_GELU_SLOPE * (x + _GELU_CUBE * square * x))
        return grad * (
            0.5 * (1 + gate) + 0.5 * x * (1 - gate * gate) * _GELU_SLOPE * (1 + 3 * _GELU_CUBE * square)
        )
    return grad * (0.5 * (1 + erf(x * _ROOT_HALF)) + x * _GAUSS_PEAK * exp(-0.5 * square))


# Reductions


def _adds_accurately(step: Step) -> bool:
    """NumPy adds in sequence along all axes but the fastest, which loses digits that PyTorch keeps."""
    x, result = step.args[0], step.result
    is_along_rows = result.numel() == 1 or (step.args[1:2] in (([-1],), ([x.ndim - 1],)))
    keeps_type = step.kwargs.get("dtype") in (None, x.dtype)
    return keeps_type and (x.numel() <= 4096 * result.numel() or (is_along_rows and x.is_contiguous()))


@_inlined
def _axes(dim: Any) -> Any:
    return None if dim is None or dim == () else dim


def reduction(names: str, function: Any, **options: Any) -> None:
    lowers(names, Family.REDUCTION, **options)(function)


reduction("sum", lambda x, dim=None, keep=False: np.sum(x, _axes(dim), keepdims=keep), when=_adds_accurately)
reduction(
    "mean", lambda x, dim=None, keep=False: np.mean(x, _axes(dim), keepdims=keep), when=_adds_accurately
)
reduction("amax max.default", lambda x, dim=None, keep=False: np.max(x, _axes(dim), keepdims=keep))
reduction("amin min.default", lambda x, dim=None, keep=False: np.min(x, _axes(dim), keepdims=keep))
reduction("argmax", lambda x, dim=None, keep=False: np.argmax(x, dim, keepdims=keep))
reduction("argmin", lambda x, dim=None, keep=False: np.argmin(x, dim, keepdims=keep))
reduction("any.default any.dim", lambda x, dim=None, keep=False: np.any(x, dim, keepdims=keep))
reduction("all.default all.dim", lambda x, dim=None, keep=False: np.all(x, dim, keepdims=keep))
reduction(
    "max.dim",
    lambda x, dim, keep=False: (np.max(kept(x), dim, keepdims=keep), np.argmax(x, dim, keepdims=keep)),
    has_backward=False,
)
reduction(
    "min.dim",
    lambda x, dim, keep=False: (np.min(kept(x), dim, keepdims=keep), np.argmin(x, dim, keepdims=keep)),
    has_backward=False,
)
reduction("cumsum", lambda x, dim: np.cumsum(x, dim), when=lambda step: not gives_floats(step))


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


@lowers("var.correction", Family.REDUCTION, limit=_CACHED, when=_adds_accurately)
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
    limit=_CACHED,
    when=_adds_accurately,
)


@lowers("logsumexp", Family.REDUCTION, when=lambda step: on_floats(step) and _adds_accurately(step))
def _logsumexp(x: Any, dim: Any, keep: bool = False) -> Any:
    top = np.max(kept(x), _axes(dim), keepdims=True)
    top = kept(np.where(np.isinf(top), 0, top))
    total = np.log(np.sum(exp(x - top), _axes(dim), keepdims=True)) + top
    return total if keep else np.squeeze(total, _axes(dim))


@lowers("_softmax", Family.REDUCTION, limit=_CACHED)
def _softmax(x: Any, dim: int, widen: bool) -> Any:
    weights = kept(exp(kept(x) - np.max(x, dim, keepdims=True)))
    return weights / np.sum(weights, dim, keepdims=True)


@lowers("_log_softmax", Family.REDUCTION, limit=_CACHED)
def _log_softmax(x: Any, dim: int, widen: bool) -> Any:
    top = np.max(kept(x), dim, keepdims=True)
    return x - top - np.log(np.sum(exp(x - top), dim, keepdims=True))


reduction(
    "_softmax_backward_data", lambda grad, y, dim, _: y * (kept(grad) - np.sum(grad * y, dim, keepdims=True))
)
reduction(
    "_log_softmax_backward_data",
    lambda grad, y, dim, _: kept(grad) - exp(y) * np.sum(grad, dim, keepdims=True),
)

# Layers and losses


def _over_last_axis(step: Step) -> bool:
    return len(step.args[1]) == 1 and step.args[0].ndim > 1 and len({x.dtype for x in step.result}) == 1


@lowers("native_layer_norm", Family.OTHER, limit=_CACHED, when=_over_last_axis)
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


@_inlined
def _reduced_loss(losses: Any, how: int) -> Any:
    return np.mean(losses) if how == _MEAN else np.sum(losses) if how == _SUM else losses


def _alike(step: Step) -> bool:
    x, y = step.args[:2]
    return bool(x.ndim and (x.shape, x.dtype) == (y.shape, y.dtype))


lowers("mse_loss", Family.OTHER, when=_alike)(lambda x, y, how=_MEAN: _reduced_loss(np.square(x - y), how))
lowers("mse_loss_backward", Family.OTHER)(
    lambda grad, x, y, how: (x - y) * (2 / x.size if how == _MEAN else 2) * grad
)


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


# Products. Larger ones go to PyTorch's BLAS, whose threads are then the only ones at work.

_SMALL_PRODUCT = 1 << 18


def _is_small_product(step: Step) -> bool:
    x, y = step.args[-2:]
    size = x.numel() * (y.shape[-1] if y.ndim > 1 else 1)
    return on_floats(step) and size <= _SMALL_PRODUCT and not step.kwargs


lowers("mm mv bmm", Family.OTHER, when=_is_small_product)(lambda x, y: x @ y)
lowers("addmm addmv", Family.OTHER, when=_is_small_product)(lambda bias, x, y: x @ y + bias)
lowers("dot", Family.OTHER, when=on_floats)(lambda x, y: np.sum(x * y))

# Moving elements


def _is_uniform(step: Step) -> bool:
    return all(each.numel() and each.ndim and each.dtype is step.result.dtype for each in step.args[0])


lowers("cat", Family.OTHER, limit=_CACHED, when=_is_uniform)(lambda parts, dim=0: np.concatenate(parts, dim))
lowers("stack", Family.OTHER, limit=_CACHED, when=_is_uniform)(lambda parts, dim=0: np.stack(parts, dim))


@lowers("embedding", Family.OTHER, when=lambda step: step.result.numel() <= _CACHED, has_backward=False)
def _embedding(table: Any, rows: Any, padding: int = -1, scaled: bool = False, sparse: bool = False) -> Any:
    require(np.min(kept(rows)) >= 0)
    return table[rows]


def _takes_rows(step: Step) -> bool:
    indices = step.args[1]
    return len(indices) == 1 and indices[0].dtype is torch.int64 and step.result.numel() <= _CACHED


lowers("index.Tensor", Family.OTHER, when=_takes_rows, has_backward=False)(lambda x, rows: x[rows[0]])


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
