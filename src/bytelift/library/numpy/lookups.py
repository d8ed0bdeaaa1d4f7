"""Functions that NumPy's own C code computes, called with no break and without their Python wrappers.

What `searchsorted` and `interp` give for unsorted input depends on how they search, which differs by version.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy._core import multiarray

from bytelift.capture import loads
from bytelift.capture.context import Capture
from bytelift.capture.makers import make_by_call
from bytelift.capture.rules import rule
from bytelift.capture.values import NO_EXAMPLE, NONE, Known, Object, Scalar, Value
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import NATURAL_KINDS
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.indexing import store_all
from bytelift.library.numpy.pieces import C_GAIN, PYTHON_GAIN, reversed_along
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array, Extent

_multiarray: Any = multiarray
#: A length on which no bet is made that an axis is short.
_UNFORESEEN = 130


@routine(result=OBJECT)
def call_releasing(words: int, count: int) -> int:
    """As `make_by_call`, for a function that reads arrays and may let other threads run."""
    return make_by_call(words, count)


def sample(c: Capture, kind: type, shape: Sequence[Extent | None]) -> Any:
    """An example of a new array in C order, with None for a length that cannot be foreseen."""
    hints = [None if length is None else c.b.node(length).hint for length in shape]
    # Memory that is never touched costs nothing.
    return np.empty(
        [_UNFORESEEN if hint is None else min(max(hint, 1), 1 << 24 // len(shape)) for hint in hints], kind
    )


def call_numpy(c: Capture, function: Any, args: tuple[Value, ...], example: Any) -> Value:
    """The function must have no visible effect and never warn. Its result has the form of the example."""
    node = c.b.call_words(call_releasing.callee, c.b.object(function), *map(c.build, args))
    return loads.unbox(c, c.checked(node, "NumPy raised an error"), type(example), example)


def _like(c: Capture, value: Any, kind: type) -> Any:
    """An example of a result that has one item for each of the value's."""
    return kind(0) if isinstance(value, Scalar) or not value.shape else sample(c, kind, value.shape)


def _are_real(*values: Any) -> bool:
    return all(facts(NATURAL_KINDS.get(x.kind, x.kind)).family in ("b", "i", "u", "f") for x in values)


@rule((np.searchsorted, np.ndarray.searchsorted), ARRAYS, OPERANDS)
def _search_sorted(c: Capture, a: Value, v: Value, /, side: Value | None = None) -> Value | None:
    if not _are_real(a, v) or (side and c.known(side) not in ("left", "right")):
        return None
    c.gain(C_GAIN)
    return call_numpy(c, np.ndarray.searchsorted, (a, v, side) if side else (a, v), _like(c, v, np.int64))


@rule(np.interp, OPERANDS, ARRAYS, ARRAYS)
def _interpolate(c: Capture, x: Value, xp: Value, fp: Value, left: Value = NONE, right: Value = NONE) -> Any:
    ends = [end for end in (left, right) if end is not NONE]
    if not all(isinstance(end, Scalar) for end in ends) or not _are_real(x, xp, fp, *ends):
        return None
    c.gain(PYTHON_GAIN)
    return call_numpy(c, _multiarray.interp, (x, xp, fp, left, right), _like(c, x, np.float64))


@rule(np.bincount, ARRAYS)
def _count_bins(c: Capture, x: Any, /, weights: Any = NONE, minlength: Value | None = None) -> Value | None:
    is_weighted = isinstance(weights, ARRAYS) and _are_real(weights)
    least = minlength or c.integer(0)
    if not facts(x.kind).is_integer or not (is_weighted or weights is NONE) or least.python_type is not int:
        return None
    c.gain(C_GAIN)
    example = sample(c, np.float64 if is_weighted else np.int64, [None])
    return call_numpy(c, _multiarray.bincount.__wrapped__, (x, weights, least), example)


@rule(np.ndarray.tolist, ARRAYS)
def _to_list(c: Capture, a: Any) -> Value | None:
    if not a.shape or facts(a.kind).family == "raw":
        return None
    return call_numpy(c, np.ndarray.tolist, (a,), np.zeros((1,) * len(a.shape), a.kind).tolist())


def _sliding(function: Any, default: str) -> None:
    @rule(function, ARRAYS, ARRAYS)
    def slide(c: Capture, a: Any, v: Any, mode: Value | None = None) -> Value | None:
        b, name = c.b, c.known(mode) if mode else default
        if (
            len(a.shape) != 1
            or len(v.shape) != 1
            or not _are_real(a, v)
            or name not in ("full", "same", "valid")
        ):
            return None
        c.gain(PYTHON_GAIN)
        example, how = sample(c, np.result_type(a.kind, v.kind).type, [None]), c.constant(name)
        if function is np.correlate:
            return call_numpy(c, _multiarray.correlate2, (a, v, how), example)
        c.guard(
            b.all(b.op("lt", 0, v.shape[0]), b.op("le", v.shape[0], a.shape[0])), "a long or empty window"
        )
        return call_numpy(c, _multiarray.correlate, (a, reversed_along(c, in_memory(c, v), 0), how), example)


_sliding(np.convolve, "full")
_sliding(np.correlate, "valid")


@rule(operator.getitem, np.ndarray, str)
def _field(c: Capture, records: Value, name: Value) -> Value | None:
    example = records.example(c) if isinstance(records, Object) else NO_EXAMPLE
    if example is NO_EXAMPLE or c.known(name) not in (example.dtype.names or ()):
        return None
    return call_numpy(c, operator.getitem, (records, name), example[c.known(name)])


@rule(operator.setitem, np.ndarray, str, OPERANDS)
def _set_field(c: Capture, records: Value, name: Value, value: Value) -> Known | None:
    field = _field(c, records, name)
    if not isinstance(field, Array):
        return None
    store_all(c, field, value)
    return NONE
