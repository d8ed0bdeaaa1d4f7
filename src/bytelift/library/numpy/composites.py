"""Functions that NumPy itself builds from a few ufuncs: `diff` and `round`."""

from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import Scalar, Value
from bytelift.library.numpy import jobs
from bytelift.library.numpy.attributes import axis_number
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.expressions import ArrayLike, Expression
from bytelift.library.numpy.pieces import PYTHON_GAIN, require_c_order, section
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import NumpyScalar

_MOST_DIFFERENCES = 4
#: Higher powers of ten are not exact.
_MOST_DECIMALS = 22


def _inner(c: Capture, ufunc: np.ufunc, *args: Value) -> Any:
    """A step inside one of NumPy's functions, whose warnings only that function can issue."""
    result = c.single(c.apply(ufunc, *args))
    if isinstance(result, Expression) and result.operation.traits & jobs.FLAGGING:
        result.operation = result.operation._replace(traits=result.operation.traits | jobs.FRAGILE)
    return result


@rule(np.diff, ARRAYS)
def _diff(c: Capture, a: ArrayLike, n: Value | None = None, axis: Value | None = None) -> Value | None:
    b, times = c.b, c.known(n) if n else 1
    if not isinstance(times, int) or not 1 <= times <= _MOST_DIFFERENCES:
        return None
    c.gain(PYTHON_GAIN)
    number = axis_number(c, axis or c.integer(-1), len(a.shape))
    for _ in range(times):
        array = in_memory(c, a)
        c.guard(b.op("lt", 0, array.shape[number]), "differences along an empty axis")
        later, earlier = (section(c, array, number, start, b.sub(array.shape[number], 1)) for start in (1, 0))
        a = _inner(c, np.not_equal if a.kind is np.bool_ else np.subtract, later, earlier)
    return a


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
        require_c_order(a)
        if not a.shape:
            return None
    c.gain(PYTHON_GAIN)
    if digits == 0:
        return _inner(c, np.rint, a)  # type: ignore[no-any-return]
    scale = c.constant(float(10 ** abs(digits)))
    there, back = (np.multiply, np.divide) if digits > 0 else (np.divide, np.multiply)
    return _inner(c, back, _inner(c, np.rint, _inner(c, there, a, scale)), scale)  # type: ignore[no-any-return]


rule(np.generic.round, NumpyScalar)(_round)
rule(round, NumpyScalar, int)(lambda c, number, ndigits, /: _round(c, number, ndigits))
