"""Arithmetic on ints of up to 128 bits and their products, as in hashes and generators of random numbers.

A result is as wide as its bounds ask. The words that a mask then discards are never computed. Larger
ints stay objects, on which CPython's own functions are called.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import plainer
from bytelift.capture.rules import rule
from bytelift.capture.values import NO_EXAMPLE, LargeInt, Scalar, Value
from bytelift.cpython.layout import DIGIT_BITS, layout
from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import load, load32
from bytelift.ir.nodes import FROZEN, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import F64, I64, I128, I256, Type
from bytelift.library.evaluation import evaluate, made_by
from bytelift.library.integers import OVERFLOW, WIDE_OVERFLOW, Wide, within
from bytelift.library.numbers import COMPARISONS, INTEGRAL, as_int, real

LARGE = (Wide, LargeInt)
_WORD, _HUGE = 1 << 64, 1 << 256
#: The digits that hold 127 bits, and the bits of the last one.
_DIGITS, _LAST_BITS = 127 // DIGIT_BITS + 1, 127 % DIGIT_BITS


@routine(reads=FROZEN, writes=())
def signed_digits(number: int) -> int:
    size = load(number + layout().var_size)
    if layout().int_has_tag:
        return -(size >> 3) if size & 2 else size >> 3
    return size


@routine(reads=FROZEN, writes=())
def magnitude_word(number: int, first_bit: int) -> int:
    word = 0
    for index in range(min(abs(signed_digits(number)), _DIGITS)):
        digit, place = load32(number + layout().int_digits + 4 * index), DIGIT_BITS * index - first_bit
        if place > -DIGIT_BITS and place < 64:
            word |= digit << place if place >= 0 else digit >> -place
    return word


@routine(reads=FROZEN, writes=())
def fits_two_words(number: int) -> int:
    count = abs(signed_digits(number))
    if count != _DIGITS:
        return count < _DIGITS
    return load32(number + layout().int_digits + 4 * (_DIGITS - 1)) >> _LAST_BITS == 0


def _joined(b: Builder, words: tuple[Node, ...]) -> Node:
    if known := b.recall((_joined, words)):
        return known
    type_ = I128 if len(words) == 2 else I256
    total = b.convert("sext", words[-1], type_)
    for word in words[-2::-1]:
        total = b.add(b.op("shl", total, 64), b.convert("zext", word, type_))
    return total


def _read(c: Capture, value: Value) -> Node | None:
    """None for an object that is too large in the call being captured."""
    b = c.b
    if isinstance(value, Wide):
        return _joined(b, value.words)
    if isinstance(value, Scalar):
        return as_int(c, value)
    assert isinstance(value, LargeInt)
    example = value.example(c)
    hint = None if example is NO_EXAMPLE else example
    if hint is not None and value.node.op == "symbol" and abs(hint) <= I256.high:
        return b.const(hint, I128 if abs(hint) <= I128.high else I256)
    if abs(hint or 0) > I128.high:
        return None
    c.checked(b.call(fits_two_words.callee, value.node), WIDE_OVERFLOW)
    size = _joined(b, tuple([b.call(magnitude_word.callee, value.node, bit) for bit in (0, 64)]))
    number = b.select(b.op("lt", b.call(signed_digits.callee, value.node), 0), b.sub(0, size), size)
    number.hint = hint
    return number


def _narrowest(low: int, high: int) -> Type:
    return next(type_ for type_ in (I64, I128, I256) if type_.low <= low and high <= type_.high)


def _as_value(c: Capture, number: Node) -> Value:
    b, type_ = c.b, _narrowest(number.low, number.high)
    if type_ is I64:
        return c.integer(b.resize(number, I64, signed=True))
    words = tuple([b.convert("trunc", b.op("ashr", number, bit), I64) for bit in range(0, type_.bits, 64)])
    if number.block:
        b.remember((_joined, words), number, b.resize(number, type_, signed=True))
    return Wide(words)


def _fitted(c: Capture, number: Node, type_: Type = I128, reason: str = WIDE_OVERFLOW) -> Node:
    c.guard(within(c.b, number, type_.low, type_.high), reason)
    return c.b.resize(number, type_, signed=True)


def _alike(b: Builder, *numbers: Node) -> list[Node]:
    type_ = I256 if any(number.type is I256 for number in numbers) else I128
    return [b.resize(number, type_, signed=True) for number in numbers]


def _sum(name: str, c: Capture, x: Node, y: Node) -> Value:
    x, y = _alike(c.b, x, y)
    c.guard(c.b.negate(c.b.op(f"s{name}_overflows", x, y)), WIDE_OVERFLOW)
    return _as_value(c, c.b.op(name, x, y))


def _product(c: Capture, x: Node, y: Node) -> Value:
    return _as_value(c, c.b.mul(*(c.b.convert("sext", _fitted(c, factor), I256) for factor in (x, y))))


def _bitwise(name: str, c: Capture, x: Node, y: Node) -> Value:
    return _as_value(c, c.b.op(name, *_alike(c.b, x, y)))


def _shift_left(c: Capture, x: Node, count: Node) -> Value:
    b = c.b
    c.guard(within(b, count, 0, 127), WIDE_OVERFLOW)
    count = b.op("and", b.resize(count, I256, signed=True), 127)
    return _as_value(c, b.op("shl", b.convert("sext", _fitted(c, x), I256), count))


def _shift_right(c: Capture, x: Node, count: Node) -> Value:
    b = c.b
    c.guard(b.op("le", 0, count), "a negative shift")
    x, count = _alike(b, x, count)
    return _as_value(c, b.op("ashr", x, b.op("smax", b.op("smin", count, x.type.bits - 1), 0)))


def _exponent_of(c: Capture, divisor: Node) -> int | None:
    """If it is a power of two, as a modulus that is kept in a variable goes on being."""
    hint = divisor.hint or 0
    is_power = hint > 0 and hint.bit_count() == 1
    holds = is_power and c.bet("modulus", c.b.op("eq", divisor, hint), "a modulus has changed")
    return hint.bit_length() - 1 if holds else None


def _bit_length(b: Builder, word: Node) -> Node:
    for distance in (1, 2, 4, 8, 16, 32):
        word = b.op("or", word, b.op("lshr", word, distance))
    return b.op("popcount", word)


def _magnitude(c: Capture, number: Node) -> Node:
    """As 128 bits without a sign."""
    b = c.b
    c.guard(within(b, number, 1 - _WORD**2, _WORD**2 - 1), WIDE_OVERFLOW)
    return b.resize(b.select(b.op("lt", number, 0), b.sub(0, number), number), I128, signed=False)


def _high_word(b: Builder, number: Node) -> Node:
    return b.convert("trunc", b.op("lshr", number, 64), I64)


def _remainder(b: Builder, dividend: Node, divisor: Node) -> Node:
    """Of two words by one, without signs: long division in digits of 32 bits (Knuth's algorithm D)."""
    widen = partial(b.resize, type_=I128, signed=False)
    shift = b.op("and", b.sub(64, _bit_length(b, divisor)), 63)
    low, scaled = widen(b.convert("trunc", dividend, I64)), b.op("shl", divisor, shift)
    high = widen(b.op("urem", _high_word(b, dividend), divisor))
    dividend = b.op("shl", b.op("or", b.op("shl", high, 64), low), widen(shift))
    rest = _high_word(b, dividend)
    for place in (32, 0):
        guess = b.op("udiv", rest, b.op("lshr", scaled, 32))
        guess = b.select(b.op("ult", guess, 1 << 32), guess, (1 << 32) - 1)
        digit = b.op("and", b.op("lshr", dividend, place), (1 << 32) - 1)
        excess = b.sub(b.op("or", b.op("shl", widen(rest), 32), digit), b.mul(widen(guess), widen(scaled)))
        # The guess is at most two too large.
        for _ in range(2):
            excess = b.select(b.op("lt", excess, 0), b.add(excess, widen(scaled)), excess)
        rest = b.convert("trunc", excess, I64)
    return b.op("lshr", rest, shift)


def _modulo(c: Capture, x: Node, y: Node) -> Value | None:
    b = c.b
    x, y = _alike(b, x, y)
    if (exponent := _exponent_of(c, y)) is not None:
        return _as_value(c, b.op("and", x, (1 << exponent) - 1))
    if not 0 < (y.hint or 1) < _WORD or y.constant == 0:
        return None
    c.guard(within(b, y, 1, _WORD - 1), "a modulus that is not positive or does not fit 64 bits")
    divisor = b.convert("trunc", y, I64)
    rest = _remainder(b, _magnitude(c, x), divisor)
    rest = b.select(b.all(b.op("lt", x, 0), b.op("ne", rest, 0)), b.sub(divisor, rest), rest)
    return (
        c.integer(rest.narrow(0, y.high - 1))
        if y.high <= I64.high
        else _as_value(c, b.convert("zext", rest, I128))
    )


def _quotient(c: Capture, x: Node, y: Node) -> Value | None:
    exponent = _exponent_of(c, y)
    return None if exponent is None else _shift_right(c, x, c.b.const(exponent))


def _rounded(c: Capture, number: Node) -> Node:
    """The bits below the first 64 only decide a tie, so one bit stands for them all."""
    b, size = c.b, _magnitude(c, _alike(c.b, number)[0])
    excess = _bit_length(b, _high_word(b, size))
    count = b.convert("zext", excess, I128)
    first = b.op("lshr", size, count)
    is_inexact = b.convert("zext", b.op("ne", b.op("shl", first, count), size), I64)
    leading = b.convert("uitofp", b.op("or", b.convert("trunc", first, I64), is_inexact), F64)
    result = b.op("fmul", leading, b.convert("bitcast", b.op("shl", b.add(excess, 1023), 52), F64))
    return b.select(b.op("lt", number, 0), b.op("fneg", result), result)


def _ratio(c: Capture, x: Node, y: Node) -> Value | None:
    exponent = _exponent_of(c, y)
    return None if exponent is None else real(c.b.op("fmul", _rounded(c, x), 2.0**-exponent))


def _compare(name: str, is_swapped: bool, c: Capture, *numbers: Node) -> Value:
    return c.boolean(c.b.op(name, *_alike(c.b, *(numbers[::-1] if is_swapped else numbers))))


def _on_numbers(compute: Callable[..., Value | None], c: Capture, *operands: Value) -> Value | None:
    numbers = [_read(c, operand) for operand in operands]
    return None if None in numbers else compute(c, *numbers)


def _on_two(function: Any, compute: Callable[..., Value | None], c: Capture, x: Value, y: Value) -> Value:
    if WIDE_OVERFLOW not in c.profile.overflows.get(c.site, ()) and (result := _on_numbers(compute, c, x, y)):
        return result
    if function in COMPARISONS or function is operator.truediv:
        return evaluate(c, function, (x, y), bool if function in COMPARISONS else float)
    if function is operator.mod and isinstance(y, Scalar):
        return evaluate(c, function, (x, y), int)
    return LargeInt(made_by(c, function, (x, y), _HUGE).node, None)


def _on_one(compute: Callable[..., Value | None], c: Capture, *operands: Value) -> Value | None:
    return _on_numbers(compute, c, *operands) if len(operands) == 1 else None


def _with_float(function: Any, c: Capture, *operands: Value) -> Result | None:
    floats = [c.try_rules(float, (operand,)) for operand in operands]
    return c.apply(function, *(c.single(each) for each in floats if each)) if all(floats) else None


def _plainer(c: Capture, number: Node) -> Value | None:
    fits = I64.low <= (number.hint or 0) <= I64.high
    return c.integer(_fitted(c, number, I64, OVERFLOW)) if fits else None


_BINARY: dict[str, Callable[..., Value | None]] = {
    **{name: partial(_sum, name) for name in ("add", "sub")},
    **{name: partial(_bitwise, name) for name in ("and", "or", "xor")},
    "mul": _product,
    "lshift": _shift_left,
    "rshift": _shift_right,
    "mod": _modulo,
    "floordiv": _quotient,
    "truediv": _ratio,
}
_UNARY: dict[Any, Callable[..., Value | None]] = {
    int: _as_value,
    float: lambda c, x: real(_rounded(c, x)),
    bool: lambda c, x: c.boolean(c.b.op("ne", x, 0)),
    operator.neg: lambda c, x: _sum("sub", c, c.b.const(0), x),
    operator.invert: lambda c, x: _bitwise("xor", c, x, c.b.const(-1)),
    (plainer, operator.index): _plainer,
}


def _register() -> None:
    for first, second in ((LARGE, (*LARGE, *INTEGRAL)), (INTEGRAL, LARGE)):
        for name, compute in _BINARY.items():
            functions = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
            rule(functions, first, second)(partial(_on_two, functions[0], compute))
        for function, how in COMPARISONS.items():
            rule(function, first, second)(partial(_on_two, function, partial(_compare, *how)))
    for name in ("add", "sub", "mul", "truediv"):
        function = getattr(operator, name)
        for patterns in ((LARGE, float), (float, LARGE)):
            rule((function, getattr(operator, f"i{name}")), *patterns)(partial(_with_float, function))
    for function, compute in _UNARY.items():
        rule(function, LARGE)(partial(_on_one, compute))


_register()
