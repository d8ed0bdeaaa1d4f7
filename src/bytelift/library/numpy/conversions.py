"""Scalars of one type as another. Whatever would warn, raise or wrap is left to NumPy."""

import operator
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Object, Scalar, Value
from bytelift.library import floats
from bytelift.library.evaluation import evaluate
from bytelift.library.integers import within
from bytelift.library.numpy import abi, errors
from bytelift.library.numpy.dtypes import KINDS, can_cast, cast, constant_parts, facts, is_nonzero, kind_of
from bytelift.library.numpy.values import NumpyScalar

#: The NumPy type that holds the same bits as each of Python's.
NATURAL_KINDS: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_HALF_RANGE = (1e-4, 6e4)


def convert(c: Capture, value: Scalar, kind: type) -> NumpyScalar:
    source = NATURAL_KINDS.get(value.kind, value.kind)
    if source is kind:
        return NumpyScalar(kind, value.parts, value.origin if value.kind is kind else None)
    b, old, new = c.b, facts(source), facts(kind)
    if source is np.float16:
        return convert(c, NumpyScalar(np.float32, cast(b, source, np.float32, value.parts)), kind)
    if new.family == "raw" and old.family != "c":
        return _to_raw(c, value, kind)
    if new.is_integer and old.family in "iuf":
        if not np.can_cast(source, kind):
            number = value.as_python(c)
            whole = floats.to_integer(c, number.node) if number.kind is float else number.node
            limits = np.iinfo(kind)
            c.guard(
                within(b, whole, int(limits.min), int(limits.max)), f"a number that does not fit {new.dtype}"
            )
            return NumpyScalar(kind, (b.resize(whole, new.part, signed=True),))
    elif not can_cast(source, kind):
        raise Unsupported(f"converting {value.describe()} to {new.dtype}")
    narrows = new.part.is_float and new.part.bits < 64 and old.part.bits == 64
    if narrows and old.is_integer and value.kind is not source:
        # A Python int goes by way of a double, which rounds twice unless it is exact.
        c.guard(within(b, value.node, -(1 << 53), 1 << 53), "an int that no float equals")
    parts = cast(b, source, kind, value.parts)
    if narrows and old.part.is_float:
        c.guard(errors.ignores(c, abi.UNDERFLOW), errors.FLOATING_POINT_ERROR)
        for before, after in zip(value.parts, parts, strict=False):
            c.guard(
                b.any(b.op("finite", after), b.negate(b.op("finite", before))), errors.FLOATING_POINT_ERROR
            )
    return NumpyScalar(kind, parts)


def _to_raw(c: Capture, value: Scalar, kind: type) -> NumpyScalar:
    b, number = c.b, value.as_python(c)
    if kind is np.float16:
        size = b.op("fabs", convert(c, number, np.float64).node)
        in_range = b.all(b.op("flt", _HALF_RANGE[0], size), b.op("flt", size, _HALF_RANGE[1]))
        c.guard(b.any(in_range, b.op("feq", size, 0.0)), "a number at the edge of float16's range")
    if number.node.op == "const":
        return NumpyScalar(kind, constant_parts(b, kind(number.kind(number.node.attr))))
    result = evaluate(c, kind, (value,), kind)
    assert isinstance(result, NumpyScalar)
    return result


def requested_kind(c: Capture, dtype: Value, default: type) -> type:
    """The type that a `dtype` argument names."""
    if dtype is NONE:
        return default
    if isinstance(dtype, Object) and dtype.cls is str and dtype.node.op != "symbol":
        example = dtype.example(c)
        if isinstance(example, str) and c.bet(
            "option", c.b.op("eq", dtype.node, c.b.object(example)), "another dtype"
        ):
            dtype = Known(example)
    name: Any = c.known(dtype)
    if not (isinstance(name, np.dtype) or name in KINDS or name in NATURAL_KINDS or name in _NAMES):
        raise Unsupported(f"the dtype {name!r}")
    return kind_of(np.dtype(name))


_NAMES = {
    "float", "int", "complex", "double",
    *(name for dtype in map(np.dtype, KINDS) for name in (dtype.name, dtype.char, dtype.str, dtype.str[1:])),
}  # fmt: skip


def _constructor(kind: type) -> None:
    rule(kind, Scalar)(lambda c, value: convert(c, value, kind))


for _kind in KINDS:
    _constructor(_kind)


@rule(operator.index, NumpyScalar)
def _index(c: Capture, value: NumpyScalar) -> Value | None:
    return value.as_python(c) if facts(value.kind).is_integer else None


@rule(bool, NumpyScalar)
def _truth(c: Capture, value: NumpyScalar) -> Value | None:
    return None if facts(value.kind).family == "raw" else c.boolean(is_nonzero(c.b, value.parts))


@rule(getattr, NumpyScalar, str)
def _scalar_attribute(c: Capture, value: NumpyScalar, name: Value) -> Value | None:
    form, text = facts(value.kind), c.known(name)
    if text in ("real", "imag") and form.family == "c":
        return NumpyScalar(type(value.kind(0).real), (value.parts[text == "imag"],))
    if text in ("dtype", "shape", "ndim", "size", "itemsize"):
        return c.constant(getattr(value.kind(0), text))
    if text == "imag" and form.family in "iuf":
        return convert(c, c.integer(0), value.kind)
    return value if text == "real" and form.dtype.kind != "c" else None


rule(np.generic.item, NumpyScalar)(lambda c, value: value.as_python(c))
rule(np.generic.astype, NumpyScalar, Value)(
    lambda c, x, dtype: convert(c, x, requested_kind(c, dtype, np.float64))
)
