"""Double arithmetic as CPython does it, on the C library that CPython uses."""

import platform
from functools import cache

from bytelift.capture.context import Capture
from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import c_double, op
from bytelift.ir.nodes import FROZEN, Callee, Node
from bytelift.ir.routines import routine
from bytelift.ir.target import HAS_FMA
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


#: Between these, glibc's pow is within 0.514 units in the last place.
_ACCURATE_POWERS = 1e-28, 1e28
_TIE_MARGIN = 0.5 / 0.484


@cache
def _has_accurate_pow() -> bool:
    name, version = platform.libc_ver()
    return HAS_FMA and name == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 28)


def _square(b: Builder, x: Node) -> Node:
    """`pow(x, 2)` is not always `x * x`. It must be, unless the exact square is close to a tie."""
    square = b.op("fmul", x, x)
    error = b.op("fma", x, x, b.op("fneg", square))
    in_range = b.all(b.op("flt", _ACCURATE_POWERS[0], square), b.op("flt", square, _ACCURATE_POWERS[1]))
    is_clear = b.op("feq", b.op("fma", error, _TIE_MARGIN, square), square)
    is_exact = b.any(b.all(is_clear, in_range), b.op("feq", x, 0.0))
    return b.usually(is_exact, square, lambda: b.call(c_math("pow"), x, 2.0))


def raw_power(c: Capture, x: Node, y: Node) -> Node:
    if y.constant == 2 and x.type is F64 and _has_accurate_pow():
        return _square(c.b, x)
    return c.b.call(c_math("pow", x.type), x, y)


def to_integer(c: Capture, x: Node) -> Node:
    """Truncate."""
    c.guard(c.b.op("flt", c.b.op("fabs", x), 2.0**63), "a float that is not finite or does not fit 64 bits")
    return c.b.convert("fptosi", x, I64)
