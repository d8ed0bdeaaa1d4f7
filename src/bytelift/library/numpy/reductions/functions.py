"""The reductions of one ufunc: `sum`, `max`, `any`, `argmin`, `ufunc.reduce` and the like."""

import math
from functools import partial
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Scalar, Value
from bytelift.library.numpy.broadcasting import broadcast
from bytelift.library.numpy.conversions import convert, requested_kind
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.reductions.borrowed import by_numpy
from bytelift.library.numpy.reductions.options import Options, define, define_on_ufuncs
from bytelift.library.numpy.reductions.planning import in_kind, reduce
from bytelift.library.numpy.reductions.reducers import Reducer, reducer_for
from bytelift.library.numpy.steps import require, step
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import NumpyScalar


def requested_reducer(c: Capture, ufunc: np.ufunc, a: ArrayLike, dtype: Value) -> Reducer | None:
    return reducer_for(ufunc, a.kind, None if dtype is NONE else requested_kind(c, dtype, a.kind))


def _start(c: Capture, reducer: Reducer, initial: Scalar) -> float:
    """For a sum or a product of floats, in which it matters that the initial value comes first."""
    number = c.known(initial)
    if (
        isinstance(number, complex)
        or not abs(number) < 1 << 24
        or (number == 0 and math.copysign(1, number) < 0)
    ):
        raise Unsupported("an unusual initial value")
    return float(reducer.kind(number).real)


def _only_where(c: Capture, reducer: Reducer, a: ArrayLike, options: Options) -> Any:
    """With the identity in place of the items that are left out."""
    where = options.where
    if not (isinstance(where, ARRAYS) and where.kind is np.bool_) or reducer.is_rounded:
        raise Unsupported("`where` in a sum or a product of floats, or one that is no mask")
    identity = NumpyScalar(reducer.kind, reducer.identity(c.b))
    return step(c, np.where, broadcast(c, where, a.shape), in_kind(c, a, reducer.kind), identity)


def _with_initial(c: Capture, reducer: Reducer, first: NumpyScalar, result: Any) -> Any:
    if reducer.is_float:
        signs = (step(c, np.copysign, c.constant(1.0), x) for x in (first, result))
        is_clear = step(c, np.logical_or, step(c, np.not_equal, first, result), step(c, np.equal, *signs))
        require(c, is_clear, "an extreme among zeros of both signs")
    return step(c, reducer.ufunc, first, result)


def reduce_by(ufunc: np.ufunc, c: Capture, a: ArrayLike, options: Options) -> Any:
    reducer, axes, initial = (
        requested_reducer(c, ufunc, a, options.dtype),
        options.axes(c, a),
        options.initial,
    )
    if reducer is None:
        return by_numpy(np.ufunc.reduce, ufunc, c, a, options._replace(out=NONE))
    if not isinstance(initial, Scalar | None):
        raise Unsupported(f"{initial.describe()} as an initial value")
    if initial is None and ufunc.identity is None:
        if options.where:
            raise Unsupported("`where` in a reduction that has no identity")
        for number in axes:
            c.guard(c.b.op("ne", a.shape[number], 0), "an extreme of no elements")
    if options.where:
        a = _only_where(c, reducer, a, options)
    if initial and reducer.is_rounded:
        reducer, initial = reducer._replace(start=_start(c, reducer, initial)), None
    result = reduce(c, reducer, a, axes, keepdims=options.keeps_axes(c))
    return _with_initial(c, reducer, convert(c, initial, reducer.kind), result) if initial else result


def _search(ufunc: np.ufunc, c: Capture, a: ArrayLike, options: Options) -> Any:
    reducer = reducer_for(ufunc, a.kind, None)
    # NumPy stops at the first true bool, and is faster for it.
    if (
        reducer is None
        or options.axis.python_type is tuple
        or (a.kind is np.bool_ and a not in c.path.pending)
    ):
        return None
    reducer, axes = reducer._replace(finds_index=True), options.axes(c, a)
    for number in axes:
        c.guard(c.b.op("ne", a.shape[number], 0), "an extreme of no elements")
    return reduce(c, reducer, a, axes, keepdims=options.keeps_axes(c))


def _count_nonzero(c: Capture, a: ArrayLike, options: Options) -> Any:
    return reduce_by(np.add, c, a if a.kind is np.bool_ else converted(c, a, np.bool_), options)


TOTAL, EXTREME, SEARCH = (
    "axis dtype out keepdims initial where",
    "axis out keepdims initial where",
    "axis out * keepdims",
)
# Which positions `out` and `keepdims` have in the methods depends on NumPy's version.
_TEST = "axis * out keepdims where"

define(np.sum, TOTAL, partial(reduce_by, np.add))
define(np.prod, TOTAL, partial(reduce_by, np.multiply))
define(np.min, EXTREME, partial(reduce_by, np.minimum))
define(np.amin, EXTREME, partial(reduce_by, np.minimum))
define(np.max, EXTREME, partial(reduce_by, np.maximum))
define(np.amax, EXTREME, partial(reduce_by, np.maximum))
define(np.any, _TEST, partial(reduce_by, np.logical_or))
define(np.all, _TEST, partial(reduce_by, np.logical_and))
define(np.argmin, SEARCH, partial(_search, np.minimum))
define(np.argmax, SEARCH, partial(_search, np.maximum))
define(np.count_nonzero, "axis * keepdims", _count_nonzero)
define_on_ufuncs(np.ufunc.reduce, TOTAL, reduce_by)
