"""New arrays: empty, filled, and copies."""

from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Value
from bytelift.library.numbers import as_index
from bytelift.library.numpy import jobs
from bytelift.library.numpy.broadcasting import Shape, broadcast, in_memory, result_order
from bytelift.library.numpy.conversions import NATURAL_KINDS, convert, requested_kind
from bytelift.library.numpy.dtypes import KINDS, facts
from bytelift.library.numpy.expressions import ArrayLike, converted, run
from bytelift.library.numpy.indexing import store_all
from bytelift.library.numpy.pieces import guard_same_shape
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array, Order, allocate, extent

_CREATION_GAIN = 200


def requested_shape(c: Capture, shape: Value) -> Shape:
    lengths = (shape,) if isinstance(shape, Scalar) else unpack(c, shape)
    if any(length.python_type is bool for length in lengths):
        raise Unsupported("a bool as a length")
    return tuple(extent(as_index(c, length)) for length in lengths)


def requested_order(
    c: Capture, order: Value, shape: Shape, default: str, like: ArrayLike | None = None
) -> Order:
    letter = default if order is NONE else c.known(order)
    axes = tuple(axis for axis, length in enumerate(shape) if length != 1)
    if letter == "K" and like:
        return result_order(shape, [like])
    if letter not in ("C", "F"):
        raise Unsupported(f"the order {letter!r}")
    return axes if letter == "C" else axes[::-1]


def new_array(c: Capture, kind: type, shape: Shape, order: Order, fill: Value | None) -> Array:
    """An array with every element set from a scalar or an array, or left as it is."""
    c.gain(_CREATION_GAIN)
    if isinstance(fill, ARRAYS) and fill.kind is kind and order:
        return in_memory(c, converted(c, broadcast(c, fill, shape), kind, order))
    if fill is not None and not isinstance(fill, Scalar):
        raise Unsupported(f"filling an array with {fill.describe()}")
    element = None if fill is None else convert(c, fill, kind)
    array = allocate(c, kind, shape, order)
    if element:
        run(c, array, element, jobs.FRESH)
    return array


@rule(np.zeros)
def _zeros(c: Capture, shape: Value, dtype: Value = NONE, order: Value = NONE) -> Value:
    lengths = requested_shape(c, shape)
    c.gain(_CREATION_GAIN)
    kind = requested_kind(c, dtype, np.float64)
    return allocate(c, kind, lengths, requested_order(c, order, lengths, "C"), zeroed=True)


@rule(np.full)
def _full(c: Capture, shape: Value, fill_value: Any, dtype: Value = NONE, order: Value = NONE) -> Value:
    lengths, natural = requested_shape(c, shape), getattr(fill_value, "kind", float)
    kind = requested_kind(c, dtype, NATURAL_KINDS.get(natural, natural))
    return new_array(c, kind, lengths, requested_order(c, order, lengths, "C"), fill_value)


@rule(np.full_like, ARRAYS)
def _full_like(
    c: Capture, a: Any, fill_value: Any, dtype: Value = NONE, order: Value = NONE, *, shape: Value = NONE
) -> Value:
    lengths = a.shape if shape is NONE else requested_shape(c, shape)
    if shape is not NONE and len(lengths) == len(a.shape) > 1 and a.order != tuple(sorted(a.order)):
        raise Unsupported("a new shape for an array that is not in C order")
    layout = requested_order(c, order, lengths, *(("K", a) if shape is NONE else ("C",)))
    return new_array(c, requested_kind(c, dtype, a.kind), lengths, layout, fill_value)


def _define_filled(function: Any, like: Any, number: int | None) -> None:
    def filling(c: Capture) -> Value | None:
        return None if number is None else c.constant(bool(number))

    @rule(function)
    def filled(c: Capture, shape: Value, dtype: Value = NONE, order: Value = NONE) -> Value:
        return _full(c, shape, filling(c), c.constant(float) if dtype is NONE else dtype, order)

    @rule(like, ARRAYS)
    def filled_like(
        c: Capture, a: ArrayLike, dtype: Value = NONE, order: Value = NONE, *, shape: Value = NONE
    ) -> Value:
        return _full_like(c, a, filling(c), dtype, order, shape=shape)


_define_filled(np.empty, np.empty_like, None)
_define_filled(np.ones, np.ones_like, 1)
_define_filled((), np.zeros_like, 0)
rule(np.ndarray)(lambda c, shape, dtype=NONE: c.try_rules(np.empty, (shape, dtype)))


def _copy(c: Capture, a: ArrayLike, kind: type, order: Value, default: str) -> Value:
    return converted(c, a, kind, requested_order(c, order, a.shape, default, a))


rule(np.ndarray.copy, ARRAYS)(lambda c, a, order=NONE: _copy(c, a, a.kind, order, "C"))
rule(np.copy, ARRAYS)(lambda c, a, order=NONE: _copy(c, a, a.kind, order, "K"))


def refuse_synonym(kind: type, asked: type) -> None:
    """Where NumPy need not copy, it gives a view for another name of the same type, as `longlong` may be."""
    if kind is not asked and facts(kind).dtype == facts(asked).dtype:
        raise Unsupported(f"{kind.__name__} under the name {asked.__name__}")


def _as_asked(c: Capture, a: ArrayLike, dtype: Value, order: Value, copy: Any) -> Result | None:
    """`copy` is true, None for only if need be, or false for never."""
    kind = requested_kind(c, dtype, a.kind)
    if not copy:
        refuse_synonym(a.kind, kind)
    if copy or kind is not a.kind:
        return None if copy is False else _copy(c, a, kind, order, "K")
    letter = "K" if order is NONE else c.known(order)
    if letter == "K" or (letter in ("C", "F") and not a.shape):
        return a
    if letter not in ("C", "F") or copy is False:
        return None
    return c.apply(np.ascontiguousarray if letter == "C" else np.asfortranarray, a)


@rule(np.ndarray.astype, ARRAYS)
def _as_type(
    c: Capture, a: Any, dtype: Value, order: Value = NONE, *, copy: Value | None = None
) -> Result | None:
    return _as_asked(
        c, a, Known(float) if dtype is NONE else dtype, order, copy is None or c.known(copy) or None
    )


@rule(np.array, ARRAYS)
def _array(
    c: Capture, a: Any, /, dtype: Value = NONE, *, order: Value = NONE, copy: Value | None = None
) -> Any:
    return _as_asked(c, a, dtype, order, copy is None or (None if copy is NONE else bool(c.known(copy))))


rule(np.astype, ARRAYS)(lambda c, x, dtype, /, *, copy=None: _as_type(c, x, dtype, copy=copy))
rule((np.asarray, np.asanyarray), ARRAYS)(
    lambda c, a, dtype=NONE, order=NONE: _as_asked(c, a, dtype, order, None)
)


def _define_cast(kind: type) -> None:
    rule(kind, ARRAYS)(lambda c, a, /: _as_asked(c, a, Known(kind), NONE, None) if a.shape else None)


for _kind in KINDS:
    _define_cast(_kind)


@rule(np.ndarray.fill, ARRAYS, Scalar)
def _fill(c: Capture, a: Value, value: Value, /) -> Value:
    store_all(c, in_memory(c, a), value)
    return NONE


@rule(np.copyto, ARRAYS, OPERANDS)
def _copy_to(c: Capture, dst: ArrayLike, src: Any, /, *, where: Value | None = None) -> Value | None:
    if not np.can_cast(NATURAL_KINDS.get(src.kind, src.kind), dst.kind, "same_kind"):
        return None
    target = in_memory(c, dst)
    if where is not None:
        # Only the items that are copied would be cast.
        if not (
            isinstance(where, ARRAYS)
            and where.kind is np.bool_
            and (isinstance(src, Scalar) or src.kind is dst.kind)
        ):
            return None
        src = convert(c, src, dst.kind) if isinstance(src, Scalar) else broadcast(c, src, dst.shape)
        src = c.single(c.apply(np.where, broadcast(c, where, dst.shape), src, target))
    store_all(c, target, src)
    return NONE


@rule(setattr, ARRAYS, str, OPERANDS)
def _set_component(c: Capture, z: ArrayLike, name: Value, value: Value, /) -> Value | None:
    if c.known(name) not in ("real", "imag") or facts(z.kind).family != "c":
        return None
    store_all(c, in_memory(c, c.single(c.apply(getattr, z, name))), value)
    return NONE


@rule(np.putmask, ARRAYS, ARRAYS, Scalar)
def _put_mask(c: Capture, a: ArrayLike, mask: ArrayLike, values: Value, /) -> Value | None:
    guard_same_shape(c, a.shape, mask.shape)
    return _copy_to(c, a, values, where=mask)
