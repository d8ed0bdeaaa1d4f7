"""Means, variances and norms, and the reductions that skip NaN. Each takes the steps that NumPy does."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Tuple, Value
from bytelift.ir.builder import Builder
from bytelift.library.numpy import jobs
from bytelift.library.numpy.conversions import requested_kind
from bytelift.library.numpy.dtypes import Parts, facts
from bytelift.library.numpy.expressions import ArrayLike, Operation, converted, defer
from bytelift.library.numpy.reductions.functions import EXTREME, SEARCH, TOTAL, reduce_by
from bytelift.library.numpy.reductions.options import FALSE, TRUE, ZERO, Options, define
from bytelift.library.numpy.reductions.planning import count_of, reduce
from bytelift.library.numpy.reductions.reducers import reducer_for
from bytelift.library.numpy.reductions.scans import SCAN, scan
from bytelift.library.numpy.steps import require, reusable, step
from bytelift.library.numpy.values import Array, NumpyScalar


def _divided(c: Capture, total: Any, count: Value) -> Any:
    quotient = step(c, operator.truediv, total, count)
    return (
        step(c, total.kind, quotient)
        if isinstance(total, Scalar)
        else step(c, np.asarray, quotient, Known(total.kind))
    )


def _is_inexact(a: ArrayLike) -> bool:
    return facts(a.kind).dtype.kind in "fc"


def _without_nan(c: Capture, a: ArrayLike, filling: float, model: ArrayLike | None = None) -> Any:
    """With a filling wherever the model, by default the array itself, has a NaN."""
    return (
        step(c, np.where, step(c, np.not_equal, model or a, model or a), c.constant(filling), a)
        if _is_inexact(a)
        else a
    )


def _count(c: Capture, a: ArrayLike, options: Options, *, skips_nan: bool) -> Any:
    if skips_nan:
        return c.concrete(reduce_by(np.add, c, step(c, np.equal, a, a), options.shaping))
    return NumpyScalar(np.intp, (count_of(c, a.shape, options.axes(c, a)),))


def _mean(c: Capture, a: ArrayLike, options: Options, *, skips_nan: bool = False) -> Any:
    kind = requested_kind(c, options.dtype, a.kind if _is_inexact(a) else np.float64)
    if not facts(kind).part.is_float:
        raise Unsupported(f"a mean of type {kind.__name__}")
    skips_nan = skips_nan and _is_inexact(a)
    a = reusable(c, a) if skips_nan else a
    count = _count(c, a, options, skips_nan=skips_nan)
    require(c, step(c, operator.gt, count, c.integer(0)), "a mean of no elements")
    terms = _without_nan(c, a, 0) if skips_nan else a
    return _divided(c, reduce_by(np.add, c, terms, options._replace(dtype=Known(kind))), count)


def _squared_modulus(b: Builder, z: Parts) -> Parts:
    return (b.op("fadd", *(b.op("fmul", part, part) for part in z)),)


_SQUARED_MODULUS = Operation(_squared_modulus, np.absolute, jobs.FLAGGING)


def _sum_of_squares(c: Capture, x: ArrayLike, options: Options) -> Any:
    if facts(x.kind).family == "c":
        squares = defer(c, type(x.kind(0).real), x.shape, x.order, _SQUARED_MODULUS, [x])
    else:
        squares = step(c, np.square, x)
    return reduce_by(np.add, c, squares, options)


def _variance(c: Capture, a: ArrayLike, options: Options, *, skips_nan: bool = False) -> Any:
    ddof, skips_nan = (
        options.correction if options.ddof is ZERO else options.ddof,
        skips_nan and _is_inexact(a),
    )
    if ZERO not in (options.ddof, options.correction):
        raise Unsupported("both ddof and correction")
    if options.dtype is not NONE:
        kind = requested_kind(c, options.dtype, np.float64)
        if facts(kind).family != "f" or facts(a.kind).family == "c" or (skips_nan and kind is not a.kind):
            raise Unsupported(f"a variance of {a.describe()} in {kind.__name__}")
    if skips_nan and facts(a.kind).family != "f":
        raise Unsupported(f"a variance of {a.describe()} that skips NaN")
    if facts(a.kind).family == "raw":
        raise Unsupported(f"a variance of {a.describe()}")
    a = reusable(c, a)
    count = _count(c, a, options, skips_nan=skips_nan)
    if ddof is not ZERO:
        if not isinstance(ddof, Scalar) or ddof.kind not in (int, float):
            raise Unsupported(f"{ddof.describe()} as degrees of freedom")
        count = c.concrete(step(c, operator.sub, count, ddof))
    require(c, step(c, operator.gt, count, c.integer(0)), "a variance of too few elements")
    centre = Options(options.axis, options.dtype, keepdims=FALSE if options.axis is NONE else TRUE)
    deviations = step(c, np.subtract, a, _mean(c, a, centre, skips_nan=skips_nan))
    if skips_nan:
        deviations = _without_nan(c, deviations, 0, a)
    return _divided(c, _sum_of_squares(c, deviations, options), count)


def _deviation(c: Capture, a: ArrayLike, options: Options, *, skips_nan: bool = False) -> Any:
    return step(c, np.sqrt, _variance(c, a, options, skips_nan=skips_nan))


def _range(c: Capture, a: ArrayLike, options: Options) -> Any:
    a = reusable(c, a)
    return step(c, np.subtract, *(reduce_by(ufunc, c, a, options) for ufunc in (np.maximum, np.minimum)))


def _filled(compute: Any, ufunc: np.ufunc, c: Capture, a: ArrayLike, options: Options) -> Any:
    return compute(ufunc, c, _without_nan(c, a, ufunc.identity), options)


def _worst(ufunc: np.ufunc) -> float:
    return math.inf if ufunc is np.minimum else -math.inf


def _extreme_number(ufunc: np.ufunc, c: Capture, a: ArrayLike, options: Options) -> Any:
    if not _is_inexact(a):
        return reduce_by(ufunc, c, a, options)
    if options.initial or options.where or not (reducer := reducer_for(ufunc, a.kind, None)):
        return None
    result = reduce(
        c, reducer._replace(skips_nan=True), a, options.axes(c, a), keepdims=options.keeps_axes(c)
    )
    beats = operator.lt if ufunc is np.minimum else operator.gt
    require(c, step(c, beats, result, c.constant(_worst(ufunc))), "a slice that may hold nothing but NaN")
    return result


def _position_of_number(ufunc: np.ufunc, c: Capture, a: ArrayLike, options: Options) -> Any:
    if _is_inexact(a):
        a = reusable(c, a)
        numbers = reduce_by(np.logical_or, c, step(c, np.equal, a, a), Options(options.axis))
        require(c, numbers, "a slice that holds nothing but NaN")
    search = np.argmin if ufunc is np.minimum else np.argmax
    return step(c, search, _without_nan(c, a, _worst(ufunc)), options.axis, keepdims=options.keepdims)


def _norm_order(c: Capture, order: Value) -> Any:
    """`np.inf` is read from its module, so it is no constant."""
    if isinstance(order, Scalar) and order.kind is float and order.node.constant is None:
        for guess in (math.inf, -math.inf):
            if c.bet(f"order {guess}", c.b.op("feq", order.node, guess), "another norm"):
                return guess
    return c.known(order)


def _norm(c: Capture, x: ArrayLike, options: Options) -> Any:
    power, count = _norm_order(c, options.ord), len(options.axes(c, x))
    is_whole = options.axis is NONE and options.ord is NONE
    if not (power is None or type(power) in (int, float, str)) or (count > 2 and not is_whole):
        return None
    if facts(x.kind).family == "raw":
        return None
    x = x if _is_inexact(x) else converted(c, x, np.float64)
    if power is None or power == (2 if count == 1 else "fro"):
        is_vector = isinstance(x, Array) and len(x.shape) == 1 and facts(x.kind).family == "f"
        total = c.try_rules(np.dot, (x, x)) if is_vector and options.shaping == Options() else None
        return step(c, np.sqrt, c.single(total) if total else _sum_of_squares(c, x, options))
    ufunc = {1: np.add, math.inf: np.maximum, -math.inf: np.minimum}.get(power)
    if count == 1 and ufunc:
        return reduce_by(ufunc, c, step(c, np.absolute, x), options)
    if count != 2 or not ufunc:
        return None
    # The largest or smallest sum of a column, or of a row.
    rows, columns = options.axes(c, x)
    summed, compared = (rows, columns) if ufunc is np.add else (columns, rows)
    sums = reduce_by(np.add, c, step(c, np.absolute, x), Options(c.integer(summed), keepdims=TRUE))
    axes = Tuple((c.integer(summed), c.integer(compared)))
    return reduce_by(np.maximum if ufunc is np.add else ufunc, c, sums, options._replace(axis=axes))


_MEAN, _SPREAD = "axis dtype out keepdims", "axis dtype out ddof keepdims * correction"

define(np.mean, _MEAN, _mean)
define(np.var, _SPREAD, _variance)
define(np.std, _SPREAD, _deviation)
define(np.ptp, "axis out keepdims", _range)
define(np.linalg.norm, "ord axis keepdims", _norm)
define(np.nanmean, _MEAN, partial(_mean, skips_nan=True))
define(np.nanvar, _SPREAD, partial(_variance, skips_nan=True))
define(np.nanstd, _SPREAD, partial(_deviation, skips_nan=True))
define(np.nansum, TOTAL, partial(_filled, reduce_by, np.add))
define(np.nanprod, TOTAL, partial(_filled, reduce_by, np.multiply))
define(np.nancumsum, SCAN, partial(_filled, scan, np.add))
define(np.nancumprod, SCAN, partial(_filled, scan, np.multiply))
define(np.nanmin, EXTREME, partial(_extreme_number, np.minimum))
define(np.nanmax, EXTREME, partial(_extreme_number, np.maximum))
define(np.nanargmin, SEARCH, partial(_position_of_number, np.minimum))
define(np.nanargmax, SEARCH, partial(_position_of_number, np.maximum))
