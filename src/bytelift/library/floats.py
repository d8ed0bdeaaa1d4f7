"""Double arithmetic as CPython does it, on the C library that CPython uses."""

import platform
from functools import cache

from bytelift.capture.context import Capture
from bytelift.ir.intrinsics import c_double, convert, op
from bytelift.ir.nodes import FROZEN, Callee, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import F32, F64, I64, Type

NOT_FINITE = "a result that is infinite or not a number"


@cache
def c_math(name: str, type_: Type = F64) -> Callee:
    return Callee(name + "f" * (type_ is F32), type_, FROZEN, ())


def finite(c: Capture, x: Node) -> Node:
    """Errors and special cases all end in a value that is not finite, and CPython redoes those."""
    c.guard(c.b.op("finite", x), NOT_FINITE)
    return x


@routine(reads=FROZEN, writes=())
def float_modulo(x: float, y: float) -> float:
    if y > 0.0 and x > 0.0 and x < y:
        return x
    remainder = c_double.fmod(x, y)
    if remainder == 0.0:
        return op("copysign", 0.0, y)  # type: ignore[no-any-return]
    return remainder + y if (y < 0.0) != (remainder < 0.0) else remainder


@routine(reads=FROZEN, writes=())
def float_floor_divide(x: float, y: float) -> float:
    remainder = c_double.fmod(x, y)
    quotient = (x - remainder) / y
    if remainder != 0.0 and (y < 0.0) != (remainder < 0.0):
        quotient -= 1.0
    if quotient == 0.0:
        return op("copysign", 0.0, x / y)  # type: ignore[no-any-return]
    whole: float = op("floor", quotient)
    return whole + 1.0 if quotient - whole > 0.5 else whole


_EXPONENT_BITS = 0x7FF << 52
_SPLITTER = 2.0**27 + 1
#: glibc's pow is within 0.52 units in the last place, so it rounds correctly unless this near to a tie.
_SAFE_FROM_TIE = 0.475 * 2.0**-52


@routine(reads=FROZEN, writes=())
def float_square(x: float) -> float:
    """`pow(x, 2)`, which is not always `x * x`. The product's rounding error tells when it must be."""
    square = x * x
    if square > 1e-250 and square < 1e250:
        scaled = x * _SPLITTER
        high = scaled - (scaled - x)
        low = x - high
        error = high * high - square + 2.0 * high * low + low * low
        binade = convert("bitcast", convert("bitcast", square, I64) & _EXPONENT_BITS, F64)
        if abs(error) < binade * _SAFE_FROM_TIE and (square != binade or error == 0.0):
            return square
    return c_double.pow(x, 2.0)


@cache
def _has_accurate_pow() -> bool:
    name, version = platform.libc_ver()
    return name == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 28)


def raw_power(c: Capture, x: Node, y: Node) -> Node:
    if y.constant == 2 and x.type is F64 and _has_accurate_pow():
        return c.b.call(float_square.callee, x)
    return c.b.call(c_math("pow", x.type), x, y)


def to_integer(c: Capture, x: Node) -> Node:
    """Truncate."""
    c.guard(c.b.op("flt", c.b.op("fabs", x), 2.0**63), "a float that is not finite or does not fit 64 bits")
    return c.b.convert("fptosi", x, I64)
