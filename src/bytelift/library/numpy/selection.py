"""`np.where` and `np.clip`."""

from typing import Any

import numpy as np
from numpy._core.umath import clip  # type: ignore[attr-defined]

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Known, Scalar, Value
from bytelift.ir.builder import Builder
from bytelift.library.integers import within
from bytelift.library.numpy.broadcasting import common_shape
from bytelift.library.numpy.conversions import convert
from bytelift.library.numpy.displays import SEQUENCES
from bytelift.library.numpy.dtypes import Parts, facts, kind_of
from bytelift.library.numpy.expressions import ArrayLike, Operation, defer
from bytelift.library.numpy.pieces import PYTHON_GAIN, require_c_order
from bytelift.library.numpy.steps import step
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS, as_scalar, loop_kinds, prepare
from bytelift.library.numpy.values import NumpyScalar


def _choose(b: Builder, test: Parts, x: Parts, y: Parts) -> Parts:
    return tuple(b.select(test[0], *pair) for pair in zip(x, y, strict=True))


_WHERE = Operation(_choose, np.where)


@rule(np.where, OPERANDS, OPERANDS, OPERANDS)
def _where(c: Capture, test: Value, x: Value, y: Value, /) -> Value:
    args: tuple[Any, ...] = tuple(as_scalar(c, arg) for arg in (test, x, y))
    kind = kind_of(
        np.result_type(*(arg.kind(0) if isinstance(arg, Scalar) else arg.kind for arg in args[1:]))
    )
    shape = common_shape(c, [(), *(arg.shape for arg in args if not isinstance(arg, Scalar))])
    inputs, order = prepare(c, args, (np.bool_, kind, kind), shape)
    return defer(c, kind, shape, order, _WHERE, inputs)


def _bound(b: Builder, x: Parts, low: Parts, high: Parts) -> Parts:
    """As NumPy's loop for bounds that are scalars, which differs from the general one in the sign of zero."""
    raised = b.select(b.op("flt", x[0], low[0]), low[0], x[0])
    return (b.select(b.op("flt", high[0], raised), high[0], raised),)


_BOUND = Operation(_bound, clip)


def _clip_floats(c: Capture, a: ArrayLike, low: Scalar, high: Scalar) -> Value | None:
    kinds = loop_kinds(clip, (a, low, high))
    if facts(kinds[0]).family != "f":
        return None
    inputs, order = prepare(c, (a, low, high), kinds, a.shape)
    for bound in inputs[1:]:
        c.guard(c.b.op("feq", bound.node, bound.node), "a bound that is NaN")
    return defer(c, kinds[0], a.shape, order, _BOUND, inputs)


@rule(np.ndarray.clip, ARRAYS)
def _clip(c: Capture, a: Any, min: Value = NONE, max: Value = NONE, out: Value = NONE) -> Result | None:
    if facts(a.kind).is_integer:
        # NumPy drops a Python int that is no bound for this type, and that changes which ufunc runs.
        limits = np.iinfo(a.kind)
        if isinstance(min, Scalar) and min.kind is int and min.node.constant is not None:
            min = NONE if min.node.attr <= limits.min else min
        if isinstance(max, Scalar) and max.kind is int and max.node.constant is not None:
            max = NONE if max.node.attr >= limits.max else max
        for bound, other in ((min, max), (max, min)):
            if isinstance(bound, Scalar) and bound.kind is int and other.python_type not in (int, type(None)):
                c.guard(
                    within(c.b, bound.node, int(limits.min) + 1, int(limits.max) - 1), "a bound out of range"
                )
    is_inline = out is NONE and isinstance(a, ARRAYS) and a.shape
    if (
        is_inline
        and isinstance(min, Scalar)
        and isinstance(max, Scalar)
        and (result := _clip_floats(c, a, min, max))
    ):
        return result
    bounds = [bound for bound in (min, max) if bound is not NONE]
    ufunc = (
        clip if len(bounds) == 2 else np.maximum if min is not NONE else np.minimum if bounds else np.positive
    )
    return c.apply(ufunc, a, *bounds, out=out)


@rule(np.clip, OPERANDS, Value, Value)
def _clip_function(c: Capture, a: Any, a_min: Value, a_max: Value, out: Value = NONE) -> Result | None:
    if isinstance(a, Scalar) and not isinstance(a, NumpyScalar):
        a = c.single(c.apply(type(np.array(a.kind(0))[()]), a))
    return _clip(c, a, a_min, a_max, out)


@rule(np.clip, OPERANDS)
def _clip_by_keywords(c: Capture, a: Any, *, a_min: Value, a_max: Value, out: Value = NONE) -> Result | None:
    return _clip_function(c, a, a_min, a_max, out)


@rule(np.clip, OPERANDS)
def _clip_by_short_keywords(
    c: Capture, a: Any, *, min: Value = NONE, max: Value = NONE, out: Value = NONE
) -> Result | None:
    return _clip_function(c, a, min, max, out)


@rule(np.select, SEQUENCES, SEQUENCES)
def _select(c: Capture, condlist: Value, choicelist: Value, default: Value | None = None) -> Value | None:
    tests: tuple[Any, ...] = unpack(c, condlist)
    choices: tuple[Any, ...] = (*unpack(c, choicelist), default or c.integer(0))
    if not 0 < len(tests) == len(choices) - 1 or not all(isinstance(each, OPERANDS) for each in choices):
        return None
    if not all(isinstance(test, ARRAYS) and test.shape and test.kind is np.bool_ for test in tests):
        return None
    require_c_order(*(each for each in tests + choices if not isinstance(each, Scalar)))
    c.gain(8 * PYTHON_GAIN)
    kind = c.known(step(c, np.result_type, *choices, Known(np.bool_))).type
    if facts(kind).family == "u" and any(each.kind is int for each in choices[:-1]):
        return None
    *others, result = (
        convert(c, each, kind) if isinstance(each, Scalar) else step(c, np.asarray, each, Known(kind))
        for each in choices
    )
    for test, choice in reversed(list(zip(tests, others, strict=True))):
        result = _where(c, test, choice, result)
    return result
