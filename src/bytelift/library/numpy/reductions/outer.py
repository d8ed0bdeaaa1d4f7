"""`ufunc.outer`, as a broadcast that waits to be fused like any other."""

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Known, Value
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.elements import inline_rule
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.ufuncs import ARRAYS, apply_ufunc, loop_kinds
from bytelift.library.numpy.values import Array


def _own_copy(c: Capture, operand: ArrayLike) -> ArrayLike:
    """A row or a column is small beside the result, and a copy cannot overlap where that is stored."""
    is_line = isinstance(operand, Array) and not operand.whole and len(operand.shape) == 1
    return converted(c, operand, operand.kind, (0,)) if is_line else operand


@rule(np.ufunc.outer, np.ufunc, ARRAYS, ARRAYS)
def _outer(c: Capture, callee: Known, x: ArrayLike, y: ArrayLike, /, *, out: Value = NONE) -> Value | None:
    ufunc = callee.value
    if (ufunc.nin, ufunc.nout, ufunc.signature) != (2, 1, None) or not (x.shape and y.shape):
        return None
    if inline_rule(ufunc, loop_kinds(ufunc, (x, y))[:2]):
        x, y = _own_copy(c, x), _own_copy(c, y)
    left, added = in_memory(c, x), len(y.shape)
    column = left.view(shape=left.shape + (1,) * added, strides=left.strides + (0,) * added)
    return apply_ufunc(c, ufunc, (column, in_memory(c, y)), None if out is NONE else in_memory(c, out))
