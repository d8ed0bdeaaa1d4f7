"""`exp`, `log`, `tanh` and their like as vector code, so that a kernel which uses them stays in registers.

They are within a few units in the last place, as PyTorch's own are. NumPy code never gets them, since it
must have NumPy's bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import Value
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Node
from bytelift.ir.ops import round_float
from bytelift.ir.types import INTEGERS, vector
from bytelift.library.numpy.expressions import Operation, defer
from bytelift.library.numpy.values import NumpyScalar

#: By the bits of a float: those of its fraction, and the degree at which the series of exp is exact enough.
_FRACTION, _DEGREE = {32: 23, 64: 52}, {32: 7, 64: 13}
#: The terms of the series of log that are exact enough.
_LOG_TERMS = {32: 4, 64: 10}
#: Beyond these `exp` is 0 or infinite.
_RANGE = {32: (-104.0, 89.0), 64: (-746.0, 710.0)}
#: ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058e-4
#: From here on `tanh` is 1, and so is `erf` in single precision.
_TANH_LIMIT, _ERF_LIMIT = 20.0, 4.0


def _constant(b: Builder, number: float, like: Node) -> Node:
    return b.const(round_float(like.type, number), like.type)


def _polynomial(b: Builder, x: Node, coefficients: Sequence[float]) -> Node:
    result = _constant(b, coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        result = b.op("fma", result, x, _constant(b, coefficient, x))
    return result


def _at_most(b: Builder, x: Node, limit: float) -> Node:
    """A NaN stays."""
    return b.select(b.op("flt", limit, x), limit, x)


def _bits_of(number: float, bits: int) -> int:
    return int(np.array(number, f"f{bits // 8}").view(f"i{bits // 8}"))


def _reduced(b: Builder, x: Node) -> tuple[Node, Node]:
    """An integer n and a float q, such that exp(x) is 2**n * (1 + q)."""
    bits = x.type.bits
    integer = vector(INTEGERS[bits], x.type.lanes)
    # Adding this leaves the rounded value in the lowest bits.
    shift = 1.5 * 2.0 ** _FRACTION[bits]
    shifted = b.op("fma", x, _constant(b, 1 / math.log(2), x), shift)
    whole = b.op("fsub", shifted, shift)
    rest = b.op("fma", whole, _constant(b, -_LN2_LOW, x), b.op("fma", whole, -_LN2_HIGH, x))
    series = _polynomial(b, rest, [1 / math.factorial(power) for power in range(2, _DEGREE[bits] + 1)])
    n = b.sub(b.convert("bitcast", shifted, integer), _bits_of(shift, bits))
    return n, b.op("fma", b.op("fmul", rest, rest), series, rest)


def _power_of_two(b: Builder, n: Node, like: Node) -> Node:
    fraction = _FRACTION[like.type.bits]
    bias = (1 << like.type.bits - fraction - 2) - 1
    return b.convert("bitcast", b.op("shl", b.add(n, bias), fraction), like.type)


def _exp(b: Builder, x: Node) -> Node:
    low, high = _RANGE[x.type.bits]
    # Masks are full of -inf, and must not go the slow way through subnormal numbers.
    vanishes = b.op("flt", x, low)
    n, q = _reduced(b, b.select(vanishes, 0.0, _at_most(b, x, high)))
    # In two steps, each by a normal number. The offset keeps the shift logical, which AVX2 has.
    half = b.sub(b.op("lshr", b.add(n, 2048), 1), 1024)
    first = _power_of_two(b, half, x)
    return b.select(
        vanishes, 0.0, b.op("fmul", b.op("fma", q, first, first), _power_of_two(b, b.sub(n, half), x))
    )


def _expm1(b: Builder, x: Node) -> Node:
    floor = -2 * _TANH_LIMIT
    n, q = _reduced(b, b.select(b.op("flt", x, floor), floor, _at_most(b, x, _RANGE[x.type.bits][1])))
    # The whole power of two may be infinite where the result is not.
    half = _power_of_two(b, b.sub(n, 1), x)
    return b.op("fmul", b.op("fma", q, half, b.op("fsub", half, 0.5)), 2.0)


def _log(b: Builder, x: Node) -> Node:
    """As e ln 2 + log(1 + f), where 1 + f lies between the roots of a half and of two."""
    bits, fraction = x.type.bits, _FRACTION[x.type.bits]
    info, unit, low = np.finfo(f"f{bits // 8}"), 2.0**fraction, _bits_of(0.5**0.5, bits)
    is_subnormal = b.op("flt", x, float(info.tiny))
    normal = b.select(is_subnormal, b.op("fmul", x, unit), x)
    word = b.convert("bitcast", normal, vector(INTEGERS[bits], x.type.lanes))
    word = b.add(word, _bits_of(1.0, bits) - low)
    f = b.op("fsub", b.convert("bitcast", b.add(b.op("and", word, (1 << fraction) - 1), low), x.type), 1.0)
    # As the lowest bits of a float, since AVX2 cannot convert integers of 64 bits.
    e = b.convert("bitcast", b.op("or", b.op("lshr", word, fraction), _bits_of(unit, bits)), x.type)
    e = b.op("fsub", e, unit + info.maxexp - 1)
    e = b.select(is_subnormal, b.op("fsub", e, float(fraction)), e)
    s = b.op("fdiv", f, b.op("fadd", f, 2.0))
    z = b.op("fmul", s, s)
    series = _polynomial(b, z, [2 / (2 * term + 3) for term in range(_LOG_TERMS[bits])])
    rest = b.op("fma", s, b.op("fsub", b.op("fmul", z, series), f), f)
    found = b.op("fma", e, _LN2_HIGH, b.op("fma", e, _constant(b, _LN2_LOW, x), rest))
    undefined = b.select(b.op("feq", x, 0.0), _constant(b, -math.inf, x), _constant(b, math.nan, x))
    return b.select(b.op("flt", x, math.inf), b.select(b.op("flt", 0.0, x), found, undefined), x)


def _log1p(b: Builder, x: Node) -> Node:
    rounded = b.op("fadd", x, 1.0)
    found = _log(b, rounded)
    lost = b.op("fdiv", b.op("fsub", x, b.op("fsub", rounded, 1.0)), rounded)
    return b.select(b.op("flt", b.op("fabs", found), math.inf), b.op("fadd", found, lost), found)


def _tanh(b: Builder, x: Node) -> Node:
    size = _at_most(b, b.op("fabs", x), _TANH_LIMIT)
    n, q = _reduced(b, b.op("fadd", size, size))
    scale = _power_of_two(b, n, x)
    grown = b.op("fma", q, scale, b.op("fsub", scale, 1.0))
    return b.op("copysign", b.op("fdiv", grown, b.op("fadd", grown, 2.0)), x)


@cache
def _erf_coefficients() -> list[float]:
    """Of the polynomial P for which erf(x) is tanh(x * P(x * x))."""
    x = np.linspace(1e-3, _ERF_LIMIT, 400)
    tail = np.array(list(map(math.erfc, x)))
    weights = x * tail * (2 - tail) / (1 - tail)
    fit = np.polynomial.Polynomial.fit(x * x, np.log((2 - tail) / tail) / (2 * x), 6, w=weights + 1e-6)
    return list(map(float, fit.convert().coef))


def _erf(b: Builder, x: Node) -> Node:
    size = b.op("fabs", x)
    inner = b.op("fmul", x, _polynomial(b, b.op("fmul", x, x), _erf_coefficients()))
    return _tanh(b, b.select(b.op("flt", _ERF_LIMIT, size), b.op("copysign", _TANH_LIMIT, x), inner))


def _inline(element: Callable[[Builder, Node], Node]) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        raise TypeError("it only exists in compiled code")

    operation = Operation(lambda b, parts: (element(b, parts[0]),), function)

    @rule(function, Value)
    def apply(c: Capture, x: Any) -> Value:
        if isinstance(x, NumpyScalar):
            return NumpyScalar(x.kind, (element(c.b, x.node),))
        return defer(c, x.kind, x.shape, x.order, operation, [x])

    return function


exp, expm1, log, log1p, tanh, erf = map(_inline, (_exp, _expm1, _log, _log1p, _tanh, _erf))
