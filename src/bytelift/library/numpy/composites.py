"""Functions that NumPy itself builds from a few ufuncs, by the same steps."""

import operator
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Scalar, Tuple, Value
from bytelift.library.numpy.attributes import axis_number, axis_numbers
from bytelift.library.numpy.broadcasting import in_memory, result_order
from bytelift.library.numpy.conversions import NATURAL_KINDS, convert
from bytelift.library.numpy.displays import ARRAY_LIKES, as_array
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.joining import concatenated
from bytelift.library.numpy.orders import fortran_if_it_is
from bytelift.library.numpy.pieces import (
    PYTHON_GAIN,
    c_order,
    fill,
    is_c_ordered,
    layer,
    slab,
)
from bytelift.library.numpy.reshaping import at_least
from bytelift.library.numpy.steps import composite, expect, step
from bytelift.library.numpy.tiling import along
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS, as_scalar
from bytelift.library.numpy.values import Array, NumpyScalar, allocate

_MOST_DIFFERENCES = 4
#: Higher powers of ten are not exact.
_MOST_DECIMALS = 22


@rule(np.diff, ARRAYS)
def _diff(c: Capture, a: ArrayLike, n: Value | None = None, axis: Value | None = None, **ends: Value) -> Any:
    times = c.known(n) if n else 1
    if (
        not isinstance(times, int)
        or not 1 <= times <= _MOST_DIFFERENCES
        or ends.keys() - {"prepend", "append"}
    ):
        return None
    c.gain(PYTHON_GAIN)
    number = axis_number(c, axis or c.integer(-1), len(a.shape))
    if ends:
        parts = (as_array(c, part) for part in (ends.get("prepend"), a, ends.get("append")) if part)
        a = concatenated(c, [at_least(c, part, 1) for part in parts], c.integer(number))
    for _ in range(times):
        a = step(c, np.not_equal if a.kind is np.bool_ else np.subtract, *_neighbours(c, a, number))
    return a


def _neighbours(c: Capture, source: ArrayLike, axis: int, gap: int = 1) -> tuple[Array, Array]:
    """The later and the earlier of each pair of layers that lie so far apart."""
    array = in_memory(c, source)
    c.guard(c.b.op("le", gap, array.shape[axis]), "differences along an axis that is too short")
    return slab(c, array, axis, gap, 0), slab(c, array, axis, 0, gap)


def _slope(c: Capture, f: Array, axis: int, spacing: Value) -> Array:
    result = allocate(c, f.kind, f.shape, result_order(f.shape, [f]))
    width = step(c, operator.mul, c.constant(2.0), spacing)
    central = step(c, np.subtract, *_neighbours(c, f, axis, 2))
    fill(c, slab(c, result, axis, 1, 1), step(c, np.divide, central, width))
    for place, start in ((0, 0), (c.b.sub(f.shape[axis], 1), c.b.sub(f.shape[axis], 2))):
        later, earlier = (as_scalar(c, layer(c, f, axis, c.b.add(start, n))) for n in (1, 0))
        edge = step(c, operator.truediv, step(c, operator.sub, later, earlier), spacing)
        fill(c, layer(c, result, axis, place), edge)
    return result


@rule(np.gradient, ARRAYS)
def _gradient(c: Capture, f: ArrayLike, /, *spacings: Value, axis: Value = NONE) -> Value | None:
    axes = list(range(len(f.shape))) if axis is NONE else axis_numbers(c, axis, len(f.shape))
    spacings = spacings or (c.constant(1.0),)
    spacings *= len(axes) if len(spacings) == 1 else 1
    if not 0 < len(axes) == len(spacings) or facts(f.kind).family not in ("i", "u", "f"):
        return None
    if any(each.python_type not in (int, float, np.float64) for each in spacings):
        return None
    c.gain(4 * PYTHON_GAIN * len(axes))
    array = in_memory(c, converted(c, f, np.float64) if facts(f.kind).is_integer else f)
    slopes = tuple(_slope(c, array, *pair) for pair in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else Tuple(slopes)


@rule(np.trapezoid, ARRAYS)
def _trapezoid(
    c: Capture, y: ArrayLike, x: Value = NONE, dx: Value | None = None, axis: Value | None = None
) -> Any:
    number, widths = axis_number(c, axis or c.integer(-1), len(y.shape)), dx or c.constant(1.0)
    if isinstance(x, ARRAYS) and len(x.shape) == 1:
        widths = step(c, np.diff, x)
        widths = along(in_memory(c, widths), number, len(y.shape)) if len(y.shape) > 1 else widths
    elif x is not NONE or not isinstance(widths, Scalar):
        return None
    c.gain(2 * PYTHON_GAIN)
    areas = step(c, operator.mul, widths, step(c, operator.add, *_neighbours(c, y, number)))
    return step(c, np.sum, step(c, operator.truediv, areas, c.constant(2.0)), c.integer(number))


@composite(np.average, ARRAYS)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        expect(a.size > 0)
        return a.mean(axis, keepdims=keepdims)
    if weights.ndim == a.ndim:
        expect(weights.shape == a.shape)
    else:
        expect(weights.ndim == 1 and len(weights) == a.shape[axis])
        weights = _along(weights, axis, a.ndim)
    if np.issubdtype(a.dtype, np.inexact):
        dtype = np.result_type(a.dtype, weights.dtype)
    else:
        dtype = np.result_type(a.dtype, weights.dtype, np.float64)
    scale = weights.sum(axis, dtype, keepdims=keepdims)
    expect(np.all(scale != 0.0))
    return np.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / scale


def _along(vector: Any, axis: int, ndim: int) -> Any:
    raise NotImplementedError


rule(_along, ARRAYS)(
    lambda c, v, axis, n: along(in_memory(c, v), axis_number(c, axis, c.known(n)), c.known(n))
)


@rule(np.polyval, ARRAY_LIKES, OPERANDS)
def _polynomial(c: Capture, p: Value, x: Any) -> Any:
    coefficients = as_array(c, p)
    if len(coefficients.shape) != 1 or not (isinstance(x, Scalar) or x.shape):
        return None
    c.gain(2 * PYTHON_GAIN)
    if isinstance(x, Scalar):
        x = convert(c, x, NATURAL_KINDS.get(x.kind, x.kind))
    y = convert(c, c.boolean(False), x.kind)
    terms = unpack(c, coefficients)
    for coefficient in terms:
        y = step(c, np.add, step(c, np.multiply, y, x), coefficient)
    is_real = all(facts(each.kind).family == "f" for each in (x, y))
    if not (terms and is_real and (isinstance(x, Scalar) or x.order is not None)):
        raise Unsupported("a polynomial that is empty, or of numbers that are not floats")
    return y


@composite(np.angle, ARRAYS)
def _angle(z: Any, deg: bool = False) -> Any:
    expect(z.ndim > 0)
    radians = np.arctan2(z.imag, z.real) if np.iscomplexobj(z) else np.arctan2(0, z)
    return radians * (180 / np.pi) if deg else radians


@composite(np.isposinf, OPERANDS)
def _is_positive_infinity(x: Any) -> Any:
    expect(np.isrealobj(x))
    return np.equal(x, np.inf)


@composite(np.isneginf, OPERANDS)
def _is_negative_infinity(x: Any) -> Any:
    expect(np.isrealobj(x))
    return np.equal(x, -np.inf)


@composite(np.nan_to_num, ARRAYS)
def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    expect(x.ndim > 0 and not np.iscomplexobj(x))
    if not np.issubdtype(x.dtype, np.floating):
        return np.copy(x)
    limits, kind = np.finfo(x.dtype), x.dtype.type
    high, low = limits.max if posinf is None else kind(posinf), limits.min if neginf is None else kind(neginf)
    return np.where(np.isnan(x), kind(nan), np.where(x == np.inf, high, np.where(x == -np.inf, low, x)))


@composite(np.logspace, Scalar, Scalar)
def _logspace(start: float, stop: float, num: int = 50, endpoint: bool = True, base: float = 10.0) -> Any:
    expect(np.isscalar(base))
    return np.power(base, np.linspace(start, stop, num, endpoint))


@rule((np.round, np.around, np.ndarray.round), OPERANDS)
def _round(c: Capture, a: Any, decimals: Value | None = None) -> Value | None:
    digits = c.known(decimals) if decimals else 0
    if (
        a.kind not in (float, np.float64, np.float32)
        or type(digits) is not int
        or abs(digits) > _MOST_DECIMALS
    ):
        return None
    if not isinstance(a, Scalar):
        if not a.shape:
            return None
        if digits and not is_c_ordered(a):
            a = converted(c, a, a.kind, fortran_if_it_is(c, a) or c_order(a.shape))
    c.gain(PYTHON_GAIN)
    if digits == 0:
        return step(c, np.rint, a)  # type: ignore[no-any-return]
    scale = c.constant(float(10 ** abs(digits)))
    there, back = (np.multiply, np.divide) if digits > 0 else (np.divide, np.multiply)
    return step(c, back, step(c, np.rint, step(c, there, a, scale)), scale)  # type: ignore[no-any-return]


rule(np.generic.round, NumpyScalar)(_round)
rule(round, NumpyScalar, int)(lambda c, number, ndigits, /: _round(c, number, ndigits))


@composite(np.corrcoef, ARRAYS)
def _correlation(x: Any, y: Any = None) -> Any:
    covariance = np.cov(x) if y is None else np.cov(x, y)
    deviations = np.sqrt(np.diag(covariance))
    return np.clip(covariance / deviations[:, None] / deviations[None, :], -1, 1)


@composite(np.kron, ARRAYS, ARRAYS)
def _kronecker_product(a: Any, b: Any) -> Any:
    expect(a.ndim == b.ndim and 0 < a.ndim <= 2)
    if a.ndim == 1:
        return np.multiply(a[:, None], b[None, :]).reshape(len(a) * len(b))
    blocks = np.multiply(a[:, None, :, None], b[None, :, None, :])
    return blocks.reshape(a.shape[0] * b.shape[0], a.shape[1] * b.shape[1])
