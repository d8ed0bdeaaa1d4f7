"""Means, variances and norms, and the reductions that skip NaN. Each takes the steps that NumPy does."""

import math
import operator
from functools import cache
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Value
from bytelift.ir.builder import Builder
from bytelift.library.numpy import jobs
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import convert, requested_kind
from bytelift.library.numpy.dtypes import Parts, facts
from bytelift.library.numpy.expressions import ArrayLike, Operation, converted, defer
from bytelift.library.numpy.reductions.folds import bits_of
from bytelift.library.numpy.reductions.functions import FALSE, ZERO, delivered, reduce_by, requested_axes
from bytelift.library.numpy.reductions.planning import borrows_loops, count_of, taken_over
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array, NumpyScalar

_TRUE = Known(True)


def applied(c: Capture, function: Any, *args: Value) -> Any:
    return c.single(c.apply(function, *args))


def _computed(c: Capture, function: Any, *args: Value, kind: type | None = None) -> Any:
    """A warning here would name a line of NumPy's, so the operation is not fused into the program's own."""
    result = applied(c, function, *args)
    if kind and result.kind is not kind:
        result = convert(c, result, kind) if isinstance(result, Scalar) else converted(c, result, kind)
    return c.concrete(result)


def _divided(c: Capture, total: Any, count: Value) -> Any:
    return _computed(c, operator.truediv, total, count, kind=total.kind)


def _reusable(c: Capture, a: ArrayLike) -> ArrayLike:
    """For a second pass, plain arithmetic is cheaper to repeat than to store."""
    return in_memory(c, a) if borrows_loops(c, a) else taken_over(c, a)


def _is_inexact(a: ArrayLike) -> bool:
    return facts(a.kind).dtype.kind in "fc"


def _require(c: Capture, test: Value, reason: str) -> None:
    """Guard that a bool, or all in an array of them, is true."""
    c.guard(c.truth(test if isinstance(test, Scalar) else applied(c, np.all, test)), reason)


def _without_nan(c: Capture, a: ArrayLike, filling: Value, model: ArrayLike | None = None) -> Any:
    """With a filling wherever the model, by default the array itself, has a NaN."""
    return applied(c, np.where, applied(c, np.isnan, model or a), filling, a)


def _count(c: Capture, a: ArrayLike, axis: Value, keepdims: Value, *, skips_nan: bool) -> Any:
    if skips_nan:
        return reduce_by(c, np.add, applied(c, np.equal, a, a), axis, NONE, keepdims)
    return NumpyScalar(np.intp, (count_of(c, a.shape, requested_axes(c, a, axis)),))


def _mean(c: Capture, a: ArrayLike, axis: Value, dtype: Value, keepdims: Value, *, skips_nan: bool) -> Any:
    kind = requested_kind(c, dtype, a.kind if _is_inexact(a) else np.float64)
    if not facts(kind).part.is_float:
        raise Unsupported(f"a mean of type {kind.__name__}")
    a = _reusable(c, a) if skips_nan else a
    count = _count(c, a, axis, keepdims, skips_nan=skips_nan)
    _require(c, applied(c, operator.gt, count, c.integer(0)), "a mean of no elements")
    terms = _without_nan(c, a, c.integer(0)) if skips_nan else a
    return _divided(c, reduce_by(c, np.add, terms, axis, Known(kind), keepdims), count)


def _squared_modulus(b: Builder, z: Parts) -> Parts:
    return (b.op("fadd", *(b.op("fmul", part, part) for part in z)),)


_SQUARED_MODULUS = Operation(_squared_modulus, np.absolute, jobs.FLAGGING)


def _squares(c: Capture, x: ArrayLike) -> Any:
    if facts(x.kind).family != "c":
        return applied(c, np.square, x)
    return defer(c, type(x.kind(0).real), x.shape, x.order, _SQUARED_MODULUS, [x])


def _variance(c: Capture, a: ArrayLike, axis: Value, ddof: Value, keepdims: Value, *, skips_nan: bool) -> Any:
    if skips_nan and facts(a.kind).family != "f":
        raise Unsupported(f"a variance of {a.describe()} that skips NaN")
    a = _reusable(c, a)
    count = _count(c, a, axis, keepdims, skips_nan=skips_nan)
    if ddof is not ZERO:
        if not isinstance(ddof, Scalar) or ddof.kind not in (int, float):
            raise Unsupported(f"{ddof.describe()} as degrees of freedom")
        count = _computed(c, operator.sub, count, ddof)
    _require(c, applied(c, operator.gt, count, c.integer(0)), "a variance of too few elements")
    mean = _mean(c, a, axis, NONE, FALSE if axis is NONE else _TRUE, skips_nan=skips_nan)
    deviations = applied(c, np.subtract, a, mean)
    if skips_nan:
        deviations = _without_nan(c, deviations, c.integer(0), a)
    return _divided(c, reduce_by(c, np.add, _squares(c, deviations), axis, NONE, keepdims), count)


def _define_mean(functions: tuple[Any, ...], *, skips_nan: bool) -> None:
    @rule(functions, ARRAYS)
    def mean(
        c: Capture,
        a: ArrayLike,
        axis: Value = NONE,
        dtype: Value = NONE,
        out: Value = NONE,
        keepdims: Value = FALSE,
    ) -> Value:
        return delivered(c, _mean(c, a, axis, dtype, keepdims, skips_nan=skips_nan and _is_inexact(a)), out)


def _define_spread(functions: tuple[Any, ...], *, skips_nan: bool, is_root: bool) -> None:
    @rule(functions, ARRAYS)
    def spread(
        c: Capture,
        a: ArrayLike,
        axis: Value = NONE,
        dtype: Value = NONE,
        out: Value = NONE,
        ddof: Value = ZERO,
        keepdims: Value = FALSE,
    ) -> Value | None:
        natural = a.kind if _is_inexact(a) else np.float64
        if dtype is not NONE and (
            requested_kind(c, dtype, natural) is not natural or facts(natural).family == "c"
        ):
            return None
        result = _variance(c, a, axis, ddof, keepdims, skips_nan=skips_nan and _is_inexact(a))
        return delivered(c, _computed(c, np.sqrt, result) if is_root else result, out)


_define_mean((np.mean, np.ndarray.mean), skips_nan=False)
_define_mean((np.nanmean,), skips_nan=True)
_define_spread((np.var, np.ndarray.var), skips_nan=False, is_root=False)
_define_spread((np.std, np.ndarray.std), skips_nan=False, is_root=True)
_define_spread((np.nanvar,), skips_nan=True, is_root=False)
_define_spread((np.nanstd,), skips_nan=True, is_root=True)


@rule(np.ptp, ARRAYS)
def _range(c: Capture, a: ArrayLike, axis: Value = NONE, out: Value = NONE, keepdims: Value = FALSE) -> Value:
    a = _reusable(c, a)
    extremes = [reduce_by(c, ufunc, a, axis, NONE, keepdims) for ufunc in (np.maximum, np.minimum)]
    return delivered(c, _computed(c, np.subtract, *extremes), out)


def _define_filled(function: Any, plain: Any, filling: int) -> None:
    @rule(function, ARRAYS)
    def filled(c: Capture, a: ArrayLike, *args: Value, **options: Value) -> Any:
        return c.apply(
            plain, _without_nan(c, a, c.integer(filling)) if _is_inexact(a) else a, *args, **options
        )


_define_filled(np.nansum, np.sum, 0)
_define_filled(np.nanprod, np.prod, 1)
_define_filled(np.nancumsum, np.cumsum, 0)
_define_filled(np.nancumprod, np.cumprod, 1)


@cache
def _contender(worst: float, *, spoils_zero: bool) -> Operation:
    """NaN becomes the worst value. A -0.0 that becomes NaN leaves the choice among zeros to NumPy."""

    def contend(b: Builder, parts: Parts) -> Parts:
        (x,), bits = parts, bits_of(b, *parts)
        number = b.select(b.op("eq", bits, bits.type.low), math.nan, x) if spoils_zero else x
        return (b.select(b.op("fne", x, x), worst, number),)

    return Operation(contend, np.positive)


def _define_extreme(function: Any, search: Any, ufunc: np.ufunc, plain_search: Any, worst: float) -> None:
    @rule(function, ARRAYS)
    def extreme(
        c: Capture, a: ArrayLike, axis: Value = NONE, out: Value = NONE, keepdims: Value = FALSE
    ) -> Value:
        if facts(a.kind).family != "f":
            return delivered(c, reduce_by(c, ufunc, a, axis, NONE, keepdims), out)
        filled = defer(c, a.kind, a.shape, a.order, _contender(worst, spoils_zero=axis is not NONE), [a])
        result = reduce_by(c, ufunc, filled, axis, NONE, keepdims)
        beats = operator.gt if worst < 0 else operator.lt
        _require(c, applied(c, beats, result, c.constant(worst)), "a slice that may hold nothing but NaN")
        return delivered(c, result, out)

    @rule(search, ARRAYS)
    def position(c: Capture, a: ArrayLike, axis: Value = NONE, *args: Value, **options: Value) -> Any:
        if _is_inexact(a):
            a = _reusable(c, a)
            numbers = reduce_by(c, np.logical_or, applied(c, np.equal, a, a), axis)
            _require(c, numbers, "a slice that holds nothing but NaN")
            a = _without_nan(c, a, c.constant(worst))
        return c.apply(plain_search, a, axis, *args, **options)


_define_extreme(np.nanmin, np.nanargmin, np.minimum, np.argmin, math.inf)
_define_extreme(np.nanmax, np.nanargmax, np.maximum, np.argmax, -math.inf)


def _norm_order(c: Capture, order: Value) -> Any:
    """`np.inf` is read from its module, so it is no constant."""
    if isinstance(order, Scalar) and order.kind is float and order.node.constant is None:
        for guess in (math.inf, -math.inf):
            if c.bet(f"order {guess}", c.b.op("feq", order.node, guess), "another norm"):
                return guess
    return c.known(order)


@rule(np.linalg.norm, ARRAYS)
def _norm(c: Capture, x: ArrayLike, ord: Value = NONE, axis: Value = NONE, keepdims: Value = FALSE) -> Any:
    power, count = _norm_order(c, ord), len(requested_axes(c, x, axis))
    if not (power is None or type(power) in (int, float, str)) or (count > 2 and (axis, ord) != (NONE, NONE)):
        return None
    x = x if _is_inexact(x) else converted(c, x, np.float64)
    if power is None or power == (2 if count == 1 else "fro"):
        is_vector = isinstance(x, Array) and len(x.shape) == 1 and facts(x.kind).family == "f"
        total = c.try_rules(np.dot, (x, x)) if is_vector and (axis, keepdims) == (NONE, FALSE) else None
        squares = c.single(total) if total else reduce_by(c, np.add, _squares(c, x), axis, NONE, keepdims)
        return _computed(c, np.sqrt, squares)
    ufunc = {1: np.add, math.inf: np.maximum, -math.inf: np.minimum}.get(power)
    return (
        reduce_by(c, ufunc, applied(c, np.absolute, x), axis, NONE, keepdims)
        if ufunc and count == 1
        else None
    )
