"""Ufuncs that NumPy's loops must compute in general, but that are computed inline for the usual operands."""

import math
import random
from functools import cache, partial
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Node
from bytelift.ir.target import HAS_FMA
from bytelift.library.numpy import jobs
from bytelift.library.numpy.dtypes import Parts, facts
from bytelift.library.numpy.expressions import Operation
from bytelift.library.numpy.values import Array, Extent, NumpyScalar, spans_apart

_SCALAR_LOOP = "a complex operation that NumPy does not vectorise"
_CONSTANT = Operation(lambda b, x: x, np.asarray)


def shortcut(
    c: Capture, ufunc: np.ufunc, inputs: list[Any], shape: tuple[Extent, ...], out: Array | None
) -> Operation | None:
    """It may drop inputs that the operation has no need of."""
    form = facts(inputs[0].kind)
    if ufunc in (np.isnan, np.isinf, np.isfinite) and form.family in ("b", "i", "u"):
        inputs[:] = [NumpyScalar(np.bool_, (c.b.truth(ufunc is np.isfinite),))]
        return _CONSTANT
    if ufunc in (np.multiply, np.square, np.absolute) and form.family == "c":
        return _on_complex(c, ufunc, inputs, shape, out)
    if ufunc in (np.floor_divide, np.remainder) and form.is_integer and isinstance(inputs[1], NumpyScalar):
        # NumPy turns a division by any scalar into a multiplication, which LLVM only does for a constant.
        divisor = inputs[1].node
        if ufunc is np.remainder or divisor.op == "const":
            is_positive = c.bet("divisor", c.b.op("lt", 0, divisor), "a divisor that is not positive")
            return _division(ufunc, signed=form.family == "i") if is_positive else None
    return None


def _floor_divide(b: Builder, x: Parts, y: Parts, *, signed: bool) -> Parts:
    """By a positive number. A negative dividend is reflected about -1/2 and back."""
    sign = b.op("ashr", x[0], x[0].type.bits - 1) if signed else 0
    return (b.op("xor", b.op("udiv", b.op("xor", x[0], sign), y[0]), sign),)


def _remainder(b: Builder, x: Parts, y: Parts, *, signed: bool) -> Parts:
    return (b.sub(x[0], b.mul(_floor_divide(b, x, y, signed=signed)[0], y[0])),)


@cache
def _division(ufunc: np.ufunc, *, signed: bool) -> Operation:
    return Operation(partial(_floor_divide if ufunc is np.floor_divide else _remainder, signed=signed), ufunc)


def _multiply(b: Builder, x: Parts, y: Parts | None = None) -> Parts:
    real, imaginary = y or x
    crossed = b.op("fneg", b.op("fmul", x[1], imaginary)), b.op("fmul", x[1], real)
    return b.op("fma", x[0], real, crossed[0]), b.op("fma", x[0], imaginary, crossed[1])


def _modulus(b: Builder, z: Parts) -> Parts:
    x, y = (b.op("fabs", part) for part in z)
    is_infinite = b.any(b.op("feq", x, math.inf), b.op("feq", y, math.inf))
    is_flat = b.op("flt", y, x)
    larger, smaller = b.select(is_flat, x, y), b.select(is_flat, y, x)
    ratio = b.op("fdiv", smaller, b.select(b.any(is_infinite, b.op("feq", larger, 0.0)), 1.0, larger))
    modulus = b.op("fmul", b.op("sqrt", b.op("fma", ratio, ratio, 1.0)), larger)
    return (b.select(is_infinite, math.inf, modulus),)


def _exactly(ufunc: np.ufunc, part: Any, p: int, q: int, r: int, s: int) -> complex:
    """What `_multiply` or `_modulus` gives for whole numbers, of which the first two are of like size."""
    if ufunc is not np.absolute:
        return complex(part(p * r - int(part(q * s))), part(p * s + int(part(q * r))))
    over, under = (part(min(p, q)) / part(max(p, q))).as_integer_ratio()
    return complex(np.sqrt(part((over**2 + under**2) / under**2)) * part(max(p, q)))


@cache
def _is_fused_alike(ufunc: np.ufunc, kind: type) -> bool:
    """Whether NumPy's loop for this processor rounds as the inline code does."""
    part, rng = type(kind(0).real), random.Random(0)
    top = 1 << int(np.finfo(part).nmant)
    numbers = [[top + rng.randrange(top) for _ in range(2 * ufunc.nin)] for _ in range(67)]
    factors: Any = np.array(numbers, part).view(kind).T
    expected = [_exactly(ufunc, part, *row[:2], *row[-2:]) for row in numbers]
    return HAS_FMA and all(ufunc(*each).tolist() == expected for each in (factors, factors.copy()))


def _on_complex(
    c: Capture, ufunc: np.ufunc, inputs: list[Any], shape: tuple[Extent, ...], out: Array | None
) -> Operation | None:
    """NumPy rounds in another way for a single element, a reversed array, or an input among the output."""
    b, arrays = c.b, [each for each in inputs if isinstance(each, Array)]
    if out or len(shape) > 1:
        c.guard(b.any(*(b.op("ne", length, 1) for length in shape)), _SCALAR_LOOP)
    for array in arrays if out else ():
        assert out
        if (array.data, array.strides) != (out.data, out.strides):
            c.guard(b.any(_is_same_place(b, array, out), spans_apart(b, array, out)), _SCALAR_LOOP)
    forward = b.all(*(b.op("le", 0, step) for array in (*arrays, out) if array for step in array.strides))
    if _is_fused_alike(ufunc, inputs[0].kind) and c.bet("forward", forward, "a reversed array"):
        return Operation(_modulus if ufunc is np.absolute else _multiply, ufunc, jobs.FLAGGING)
    return None


def _is_same_place(b: Builder, one: Array, other: Array) -> Node:
    pairs = zip((one.data, *one.strides), (other.data, *other.strides), strict=True)
    return b.all(*(b.op("eq", *pair) for pair in pairs))
