"""Questions about types, answered at compile time: `finfo`, `result_type`, `isscalar` and the like."""

from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Known, Scalar, Tuple, Value
from bytelift.library.numpy.conversions import NATURAL_KINDS, requested_kind
from bytelift.library.numpy.dtypes import constant_parts, facts
from bytelift.library.numpy.pieces import C_GAIN
from bytelift.library.numpy.steps import is_consumed_by
from bytelift.library.numpy.ufuncs import OPERANDS
from bytelift.library.numpy.values import NumpyScalar

_LIMITS = {
    np.finfo: "bits eps epsneg max maxexp min minexp nmant precision resolution tiny "
    "smallest_normal smallest_subnormal",
    np.iinfo: "bits max min",
}
_ABSTRACT = (
    np.generic,
    np.number,
    np.integer,
    np.signedinteger,
    np.unsignedinteger,
    np.inexact,
    np.floating,
    np.complexfloating,
)


def _dtype(c: Capture, name: Value) -> np.dtype[Any]:
    return facts(requested_kind(c, name, np.float64)).dtype


rule(np.dtype, Value)(lambda c, name, /: Known(_dtype(c, name)))


@rule(np.finfo, Value)
def _float_limits(c: Capture, dtype: Value) -> Value | None:
    """NumPy keeps one object for each type."""
    c.gain(C_GAIN)
    return Known(np.finfo(_dtype(c, dtype))) if dtype is not NONE and _dtype(c, dtype).kind in "fc" else None


@rule(np.iinfo, Value)
def _integer_limits(c: Capture, int_type: Value) -> Value | None:
    """NumPy makes an object for each call, so the program must not get hold of this one."""
    c.gain(C_GAIN)
    is_usable = _dtype(c, int_type).kind in "iu" and is_consumed_by(c, "load_attr")
    return Known(np.iinfo(_dtype(c, int_type))) if is_usable else None


def _limit(c: Capture, owner: Value, name: Value, /) -> Value | None:
    if not isinstance(owner, Known) or c.known(name) not in _LIMITS[type(owner.value)].split():
        return None
    number = getattr(owner.value, c.known(name))
    if isinstance(number, np.generic):
        return NumpyScalar(type(number), constant_parts(c.b, number))
    return c.constant(number)


rule(getattr, (np.finfo, np.iinfo), str)(_limit)


def _stand_in(c: Capture, value: Any) -> Any:
    """Python's numbers are weak, and no value matters."""
    if isinstance(value, OPERANDS):
        return value.kind(0) if isinstance(value, Scalar) else facts(value.kind).dtype
    return _dtype(c, value)


@rule(np.result_type, Value)
def _result_type(c: Capture, *args: Value) -> Value | None:
    # A Python int on its own gets a type that fits it.
    if all(arg.python_type in (int, bool) for arg in args):
        return None
    c.gain(C_GAIN)
    return Known(np.result_type(*(_stand_in(c, arg) for arg in args)))


@rule(np.issubdtype, Value, Known)
def _is_subtype(c: Capture, one: Value, other: Known, /) -> Value:
    is_abstract = any(other.value is kind for kind in _ABSTRACT)
    c.gain(C_GAIN)
    return c.boolean(np.issubdtype(_dtype(c, one), other.value if is_abstract else _dtype(c, other)))


def _is_complex(value: Any) -> bool:
    return facts(NATURAL_KINDS.get(value.kind, value.kind)).dtype.kind == "c"


rule(np.isscalar, (*OPERANDS, tuple, list))(lambda c, element: c.boolean(isinstance(element, Scalar)))
rule(np.iscomplexobj, OPERANDS)(lambda c, x: c.boolean(_is_complex(x)))
rule(np.isrealobj, OPERANDS)(lambda c, x: c.boolean(not _is_complex(x)))
rule(np.ndim, Scalar)(lambda c, a: c.integer(0))
rule(np.size, Scalar)(lambda c, a: c.integer(1))
rule(np.shape, Scalar)(lambda c, a: Tuple(()))
rule(np.real, Scalar)(lambda c, val: c.try_rules(getattr, (val, c.constant("real"))))
rule(np.imag, Scalar)(lambda c, val: c.try_rules(getattr, (val, c.constant("imag"))))
