"""The memory order of a new array, where NumPy derives it from operands that are not all in C order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.library.numpy.attributes import permuted
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.pieces import c_order, is_c_ordered
from bytelift.library.numpy.reshaping import is_contiguous
from bytelift.library.numpy.values import Array, complete


def _telling_order(c: Capture, array: ArrayLike) -> tuple[int, ...]:
    """The strides of an axis that has one item, or of an empty array, say nothing to NumPy."""
    axes = c_order(array.shape)
    if array.order is None or not set(axes) <= set(array.order):
        raise Unsupported("an operand whose items may overlap")
    for axis in axes:
        c.guard(c.b.op("lt", 1, array.shape[axis]), "a very thin operand that is not in C order")
    return complete(array.order, len(array.shape))


def order_by_trial(
    c: Capture, function: Callable[..., Any], arrays: Sequence[ArrayLike]
) -> tuple[int, ...] | None:
    """NumPy is asked, with tiny arrays in the operands' orders. None stands for the order of C."""
    if all(map(is_c_ordered, arrays)):
        return None
    samples = []
    for array in arrays:
        order = _telling_order(c, array)
        lengths = [1 if array.shape[axis] == 1 else 2 for axis in order]
        samples.append(np.zeros(lengths).transpose(np.argsort(order)))
    try:
        strides = function(samples).strides
    except ValueError:
        raise Unsupported("shapes that do not match") from None
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def fortran_if_it_is(c: Capture, array: ArrayLike) -> tuple[int, ...] | None:
    """For a result in Fortran's order if the operand is contiguous in that, and else in the order of C."""
    if is_c_ordered(array):
        return None
    backwards = list(reversed(range(len(array.shape))))
    if [axis for axis in _telling_order(c, array) if array.shape[axis] != 1] != list(c_order(array.shape))[
        ::-1
    ]:
        return None
    if isinstance(array, Array):
        test = is_contiguous(c, permuted(array, backwards))
        if not c.bet("fortran", test, "an array that is no longer contiguous"):
            c.guard(c.b.negate(test), "an array that is contiguous only at times")
            return None
    return tuple(backwards)
