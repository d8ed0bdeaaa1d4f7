"""Views that repeat, divide or turn an array: sliding windows, `split` and `rot90`."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, ListDisplay, Tuple, Value
from bytelift.library.numpy.attributes import axis_number, axis_numbers
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import requested_kind
from bytelift.library.numpy.creation import requested_shape
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.objects import MOST_AXES
from bytelift.library.numpy.pieces import PYTHON_GAIN, VIEW_GAIN, section
from bytelift.library.numpy.steps import composite, expect
from bytelift.library.numpy.tiling import along
from bytelift.library.numpy.ufuncs import ARRAYS

#: Each part of a split gets code of its own.
_MOST_PARTS = 16


@rule(sliding_window_view, ARRAYS)
def _sliding_windows(c: Capture, x: ArrayLike, window_shape: Value, axis: Value = NONE) -> Value | None:
    b, array, widths = c.b, in_memory(c, x), requested_shape(c, window_shape)
    axes = range(len(x.shape)) if axis is NONE else axis_numbers(c, axis, len(x.shape))
    if not 0 < len(axes) == len(widths) <= MOST_AXES - len(x.shape):
        return None
    c.gain(4 * PYTHON_GAIN)
    for number, width in zip(axes, widths, strict=True):
        c.guard(b.op("ult", b.sub(width, 1), array.shape[number]), "a window that is empty or too large")
        array = section(c, array, number, 0, b.add(b.sub(array.shape[number], width), 1))
    strides = array.strides + tuple(array.strides[number] for number in axes)
    return array.view(shape=array.shape + widths, strides=strides, writeable=b.truth(False), order=None)


def _define_split(function: Any, *, is_exact: bool) -> None:
    @rule(function, ARRAYS, int)
    def split(
        c: Capture, ary: ArrayLike, indices_or_sections: Value, axis: Value | None = None
    ) -> Value | None:
        b, array, parts = c.b, in_memory(c, ary), c.known(indices_or_sections)
        number = axis_number(c, axis or c.integer(0), len(array.shape))
        if not 0 < parts <= _MOST_PARTS:
            return None
        c.gain(parts * PYTHON_GAIN)
        each, extra = (b.op(name, array.shape[number], parts) for name in ("sdiv", "srem"))
        if is_exact:
            c.guard(b.op("eq", extra, 0), "a split into unequal parts")
            extra = b.const(0)
        c.guard(b.op("ne", each, 0), "a split into empty parts")
        starts = [b.add(b.mul(each, part), b.op("smin", extra, part)) for part in range(parts)]
        lengths = [b.add(each, b.select(b.op("lt", part, extra), 1, 0)) for part in range(parts)]
        return ListDisplay(
            tuple(section(c, array, number, *pair) for pair in zip(starts, lengths, strict=True))
        )


_define_split(np.split, is_exact=True)
_define_split(np.array_split, is_exact=False)


@composite(np.rot90, ARRAYS)
def _rotated(m: Any, k: int = 1) -> Any:
    expect(m.ndim > 1)
    turns = k % 4
    if turns == 0:
        return m[:]
    if turns == 2:
        return m[::-1, ::-1]
    return m[:, ::-1].swapaxes(0, 1) if turns == 1 else m.swapaxes(0, 1)[:, ::-1]


@rule(np.ix_, ARRAYS)
def _open_mesh(c: Capture, *args: Any) -> Value | None:
    if not all(isinstance(x, ARRAYS) and len(x.shape) == 1 and facts(x.kind).is_integer for x in args):
        return None
    c.gain(PYTHON_GAIN)
    return Tuple(tuple(along(in_memory(c, x).view(), axis, len(args)) for axis, x in enumerate(args)))


@rule(np.ndarray.view, ARRAYS)
def _reinterpreted(c: Capture, a: ArrayLike, dtype: Value | None = None) -> Value | None:
    kind = a.kind if dtype is None else requested_kind(c, dtype, np.float64)
    old, new = facts(a.kind), facts(kind)
    if (old.size, old.count) != (new.size, new.count) or "raw" in (old.family, new.family):
        return None
    if kind is np.bool_ and a.kind is not np.bool_:
        # Compiled code would not copy bytes other than 0 and 1 as they are.
        return None
    c.gain(VIEW_GAIN)
    return in_memory(c, a).view(kind=kind)
