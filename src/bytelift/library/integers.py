"""Arithmetic on Python's and NumPy's integers of up to 64 bits. Larger ones are in `wide`."""

from typing import Any

from bytelift.capture.context import Capture
from bytelift.capture.makers import MAKER
from bytelift.capture.rules import recognizes
from bytelift.capture.values import NO_EXAMPLE, LargeInt, Made, Plain, Scalar, Value
from bytelift.cpython.layout import DIGIT_BITS, layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Bet, Recipe
from bytelift.ir.intrinsics import c_word, load, load32, op
from bytelift.ir.nodes import FROZEN, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import I32, I64

OVERFLOW = "an integer that does not fit 64 bits"
WIDE_OVERFLOW = "an integer that does not fit 128 bits"
SMALL = (1 << DIGIT_BITS) - 1
_LOWEST = I64.low


@routine(**MAKER)
def make_wide(words: int, count: int) -> int:
    return c_word._PyLong_FromByteArray(words, 8 * count, 1, 1)


@record
class Wide(Plain):
    """An int in two or four words, the lowest first. Like a LargeInt, it claims no type."""

    words: tuple[Node, ...]

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_wide.callee, self.words)

    def example(self, c: Capture) -> Any:
        return (1 << 64) - 1

    def describe(self) -> str:
        return "an int that does not fit 64 bits"


@routine(reads=FROZEN, writes=())
def read_int(number: int) -> int:
    """The value of an int object, or the lowest 64-bit number if it is not above that or does not fit."""
    size = load(number + layout().var_size)
    count = size >> 3 if layout().int_has_tag else abs(size)
    digits, value = number + layout().int_digits, 0
    if count > 3 or (count == 3 and load32(digits + 8) > 7):
        return _LOWEST
    for index in range(count - 1, -1, -1):
        value = value << DIGIT_BITS | load32(digits + 4 * index)
    negative = size & 2 if layout().int_has_tag else size < 0
    return -value if negative else value


@recognizes(int)
def _recognize_int(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    b, hint = c.b, None if example is NO_EXAMPLE else example
    size = b.load(I64, node, layout().var_size)
    if abs(hint or 0) <= SMALL and c.may_bet("small int"):
        # One digit. Knowing that removes most overflow checks from index arithmetic.
        has_tag = layout().int_has_tag
        c.guard(
            b.op("ult", size, 16) if has_tag else b.op("ule", b.add(size, 1), 2), "a large int", "small int"
        )
        sign = b.sub(1, b.op("and", size, 3)) if has_tag else size
        value = b.mul(sign, b.convert("zext", b.load(I32, node, layout().int_digits), I64)).narrow(
            -SMALL, SMALL
        )
    else:
        value, is_large = b.call(read_int.callee, node), not _LOWEST < (hint or 0) <= I64.high
        # A port gets a version for each size. A place on the heap that has held a large int is read as one.
        bet = None if b.block is b.entry else Bet("int size", c.site)
        if is_large and not bet:
            c.guard(b.op("eq", value, _LOWEST), "an int that fits 64 bits again")
        if is_large or bet in c.profile.lost_bets:
            return LargeInt(node, None)
        c.guard(b.op("ne", value, _LOWEST), OVERFLOW, bet)
    value.hint = hint
    return Scalar(int, (value,), node)


def within(b: Builder, x: Node, low: int, high: int) -> Node:
    """Whether a signed integer is in a range."""
    low, high = max(low, x.type.low), min(high, x.type.high)
    if x.low >= low or x.high <= high:
        return b.all(b.op("le", low, x), b.op("le", x, high))
    return b.op("ule", b.sub(x, low), high - low)


def checked(c: Capture, name: str, x: Node, y: Node) -> Node:
    """`add`, `sub` or `mul` of signed integers."""
    c.guard(c.b.negate(c.b.op(f"s{name}_overflows", x, y)), OVERFLOW)
    return c.b.op(name, x, y)


def floor_divmod(c: Capture, x: Node, y: Node, *, signed: bool = True) -> tuple[Node, Node]:
    """The quotient rounds down, and the remainder has the sign of the divisor."""
    b = c.b
    c.guard(b.op("ne", y, 0), "division by zero")
    if not signed:
        return b.op("udiv", x, y), b.op("urem", x, y)
    divisor = y.constant
    if divisor and divisor > 0 and divisor.bit_count() == 1:
        return b.op("ashr", x, divisor.bit_length() - 1), b.op("and", x, divisor - 1)
    c.guard(b.any(b.op("ne", x, x.type.low), b.op("ne", y, -1)), OVERFLOW)
    quotient, remainder = b.op("sdiv", x, y), b.op("srem", x, y)
    if y.low >= 0:
        adjust = b.op("lt", remainder, 0)
    else:
        adjust = b.all(b.op("ne", remainder, 0), b.op("lt", b.op("xor", remainder, y), 0))
    quotient = b.sub(quotient, b.resize(adjust, x.type, signed=False))
    remainder = b.select(adjust, b.add(remainder, y), remainder)
    return quotient, remainder.narrow(min(0, y.low + 1), max(0, y.high - 1))


@routine(reads=FROZEN, writes=())
def integer_power(base: int, exponent: int) -> int:
    """The lowest 64-bit number stands for a result that does not fit."""
    result = 1
    while exponent > 0:
        if exponent & 1:
            if op("smul_overflows", result, base):
                return _LOWEST
            result *= base
        exponent >>= 1
        if exponent and op("smul_overflows", base, base):
            return _LOWEST
        base *= base
    return result


def power(c: Capture, x: Node, y: Node) -> Node:
    b = c.b
    if y.op == "const" and 0 <= y.attr <= 4:
        result = b.const(1)
        for _ in range(y.attr):
            result = checked(c, "mul", result, x)
        return result
    c.guard(b.op("le", 0, y), "a negative power of an integer")
    result = b.call(integer_power.callee, x, y)
    c.guard(b.op("ne", result, _LOWEST), OVERFLOW)
    return result


def shift_left(c: Capture, x: Node, y: Node) -> Node:
    b = c.b
    c.guard(b.op("ult", y, 64), "a shift that is negative or does not fit 64 bits")
    result = b.op("shl", x, y)
    if not (y.low >= 0 and y.high < 63 and max(-x.low, x.high) << y.high <= I64.high):
        c.guard(b.op("eq", b.op("ashr", result, y), x), OVERFLOW)
    return result


def shift_right(c: Capture, x: Node, y: Node) -> Node:
    c.guard(c.b.op("le", 0, y), "a negative shift")
    return c.b.op("ashr", x, c.b.op("smin", y, 63))
