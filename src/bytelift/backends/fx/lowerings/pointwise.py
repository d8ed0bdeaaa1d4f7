"""Operators that work on each element alone."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from bytelift.backends.fx.elementary import erf, exp, expm1, log, log1p, tanh
from bytelift.backends.fx.lowerings.table import (
    CACHED,
    FEW,
    Family,
    gives_floats,
    in_single,
    inlined,
    lowers,
    on_floats,
    other,
    pointwise,
)
from bytelift.library.torch.recording import Step

# Copies and constants


def _is_exact_cast(step: Step) -> bool:
    source = step.args[bool(step.written)]
    is_float = source.is_floating_point() if isinstance(source, torch.Tensor) else type(source) is float
    return not is_float or gives_floats(step) or step.result.dtype is torch.bool


pointwise("clone _to_copy positive", lambda x: x, when=_is_exact_cast)
pointwise("copy fill", lambda unused, x, non_blocking=False: x, when=_is_exact_cast)
pointwise("scalar_tensor", lambda x: x, when=_is_exact_cast)
pointwise("lift_fresh", lambda x: x, when=lambda step: step.result.ndim == 0)
pointwise("zeros zero zeros_like new_zeros", lambda unused, size=(): 0)
pointwise("empty empty_like new_empty", lambda unused, size=(): 0, limit=CACHED)
# Autograd makes one for each write to a view.
pointwise("new_empty_strided", lambda unused, size, strides: 0)
pointwise("ones ones_like new_ones", lambda unused, size=(): 1)
pointwise(
    "full full_like",
    lambda unused, x: x,
    when=lambda step: gives_floats(step) or type(step.args[1]) is not float,
)
pointwise("new_full", lambda unused, size, x: x, when=gives_floats)
other("arange", np.arange, when=lambda step: all(type(each) is int for each in step.args))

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
    return not gives_floats(step) and type(step.args[1]) is int and step.args[1] > 0


@lowers("floor_divide div.Tensor_mode div.Scalar_mode", Family.POINTWISE, when=_by_positive_integer)
def _quotient(x: Any, y: int, rounding_mode: str = "floor") -> Any:
    return x // y if rounding_mode == "floor" else x // y + ((x < 0) & (x % y != 0))


pointwise("remainder", lambda x, y: x % y, when=_by_positive_integer)


@lowers("nan_to_num", Family.POINTWISE, when=on_floats)
def _nan_to_num(x: Any, nan: Any = None, high: Any = None, low: Any = None) -> Any:
    most = np.finfo(x.dtype).max
    y = np.where(x == np.inf, most if high is None else high, x)
    y = np.where(x == -np.inf, -most if low is None else low, y)
    return np.where(np.isnan(x), 0 if nan is None else nan, y)


@lowers("clamp", Family.POINTWISE)
def _clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


pointwise("hardtanh", lambda x, low=-1, high=1: np.minimum(np.maximum(x, low), high))
_CHEAP_POWERS = (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2)


@lowers(
    "pow.Tensor_Scalar",
    Family.POINTWISE,
    when=lambda step: (
        gives_floats(step) and (step.args[1] in _CHEAP_POWERS or step.result.numel() <= FEW // 8)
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


pointwise("pow.Scalar pow.Tensor_Tensor pow.Tensor", np.power, limit=FEW // 8, when=gives_floats)
pointwise("exp", exp)
pointwise("expm1", expm1)
pointwise("log", log)
pointwise("log1p", log1p)
pointwise("tanh", tanh)
pointwise("erf", erf, when=in_single)
for _name in ("sin", "cos"):
    pointwise(_name, getattr(np, _name), limit=FEW * 2)
for _name in ("log2", "log10", "exp2", "tan", "sinh", "cosh", "asin", "acos", "atan", "atan2", "hypot"):
    pointwise(_name, getattr(np, _name), limit=FEW // 8)


@lowers("logaddexp", Family.POINTWISE)
def _logaddexp(x: Any, y: Any) -> Any:
    return np.maximum(x, y) + log1p(exp(np.where(x == y, 0, -np.abs(x - y))))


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
pointwise("softplus", lambda x, beta=1, limit=20: np.where(x * beta > limit, x, log1p(exp(x * beta)) / beta))
pointwise("softshrink", lambda x, width=0.5: np.where(np.abs(x) <= width, 0, x - np.copysign(width, x)))
pointwise("softshrink_backward", lambda grad, x, width: np.where(np.abs(x) <= width, 0, grad))
pointwise("log_sigmoid_backward", lambda grad, x, unused: grad * _sigmoid(-x))
pointwise(
    "elu", lambda x, alpha=1, scale=1, rate=1: np.where(x > 0, x * scale, expm1(x * rate) * (alpha * scale))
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


@inlined
def log_sigmoid(x: Any) -> Any:
    return np.minimum(x, 0) - log1p(exp(-np.abs(x)))


pointwise("log_sigmoid_forward", lambda x: (log_sigmoid(x), exp(-np.abs(x))))


@lowers("elu_backward", Family.POINTWISE)
def _elu_backward(grad: Any, alpha: float, scale: float, rate: float, is_result: bool, x: Any) -> Any:
    slope = x + alpha * scale if is_result else exp(x * rate) * (alpha * scale)
    return np.where(x > 0, grad * scale, grad * rate * slope)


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
