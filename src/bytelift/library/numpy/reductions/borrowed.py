"""Reductions and scans for which no code is generated are NumPy's own, called with no break.

They run under an error state that raises, so that a call which would warn is left to the interpreter.
"""

from typing import Any

import numpy as np

from bytelift.capture import loads
from bytelift.capture.context import Capture
from bytelift.capture.makers import make_by_call
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Tuple, Value
from bytelift.ir.intrinsics import address, c_int, c_word, release
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.numpy import abi, errors
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.lookups import sample
from bytelift.library.numpy.pieces import require_c_order
from bytelift.library.numpy.reductions.options import Options
from bytelift.library.numpy.reshaping import flat

with np.errstate(all="raise", under="ignore"):
    _RAISING = abi.ERROR_STATE.get()


@routine(result=OBJECT)
def call_raising(words: int, count: int) -> int:
    token = c_word.PyContextVar_Set(address(abi.ERROR_STATE), address(_RAISING))
    if not token:
        return 0
    result = make_by_call(words, count)
    if not result:
        c_word.PyErr_Clear()
    c_int.PyContextVar_Reset(address(abi.ERROR_STATE), token)
    release(token)
    return result


def by_numpy(method: Any, ufunc: np.ufunc, c: Capture, a: ArrayLike, options: Options) -> Value:
    """The method is `reduce` or `accumulate`."""
    reason = f"{ufunc.__name__}.{method.__name__} of {a.describe()}"
    if getattr(np, ufunc.__name__, None) is not ufunc or options != options.shaping:
        raise Unsupported(reason)
    try:
        kind = method(ufunc, np.ones(1, a.kind)).dtype.type
    except (TypeError, ValueError, RuntimeError):
        raise Unsupported(reason) from None
    require_c_order(a)
    axes, keeps_axes = options.axes(c, a), options.keeps_axes(c)
    args: tuple[Value, ...]
    if method is np.ufunc.accumulate:
        a = flat(c, a) if options.axis is NONE else a
        args, shape = (c.integer(axes[0]),), a.shape
    else:
        args = Tuple(tuple(map(c.integer, axes))), NONE, NONE, c.boolean(keeps_axes)
        shape = tuple(
            1 if n in axes else each for n, each in enumerate(a.shape) if keeps_axes or n not in axes
        )
    c.guard(errors.ignores(c, abi.UNDERFLOW), errors.FLOATING_POINT_ERROR)
    node = c.b.call_words(call_raising.callee, *map(c.build, (Known(method), Known(ufunc), a, *args)))
    example = sample(c, kind, shape) if shape else kind(0)
    return loads.unbox(c, c.checked(node, errors.FLOATING_POINT_ERROR), type(example), example)
