"""Whether two arrays are equal, or close: the tests that end iterations."""

import operator
from functools import partial
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Value
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.reductions.functions import reduce_by
from bytelift.library.numpy.reductions.statistics import applied
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS


def _all_true(c: Capture, tests: ArrayLike) -> Value:
    return reduce_by(c, np.logical_and, tests, NONE).as_python(c)  # type: ignore[union-attr]


@rule(np.array_equal, ARRAYS, ARRAYS)
def _array_equal(c: Capture, a1: ArrayLike, a2: ArrayLike) -> Value | None:
    if not a1.shape or len(a1.shape) != len(a2.shape):
        return None
    for lengths in zip(a1.shape, a2.shape, strict=True):
        c.guard(c.b.op("eq", *lengths), "shapes that do not match")
    return _all_true(c, applied(c, np.equal, a1, a2))


@rule(np.allclose, ARRAYS, OPERANDS)
def _all_close(c: Capture, a: ArrayLike, b: Any, rtol: Any = None, atol: Any = None) -> Value | None:
    rtol, atol = rtol or c.constant(1e-5), atol or c.constant(1e-8)
    is_float = b.kind is float or (isinstance(b, ARRAYS) and b.shape and facts(b.kind).family == "f")
    if not (a.shape and is_float and rtol.python_type is atol.python_type is float):
        return None
    for tolerance in (rtol, atol):
        c.guard(c.b.op("finite", tolerance.node), "a tolerance that is not finite")
    do = partial(applied, c)
    # With a Python float, the bound is one too.
    bound = do(operator.add, atol, do(operator.mul, rtol, do(abs, b)))
    is_near = do(np.less_equal, do(abs, do(operator.sub, a, b)), bound)
    return _all_true(c, do(operator.or_, do(operator.and_, is_near, do(np.isfinite, b)), do(np.equal, a, b)))
