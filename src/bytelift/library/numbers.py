"""Operators and built-in functions on Python's int, float, bool and complex."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import recognizes, rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NONE, Made, Scalar, Tuple, Value
from bytelift.cpython.layout import layout
from bytelift.cpython.versions import MIXED_COMPLEX
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Node
from bytelift.ir.ops import is_new_reference
from bytelift.ir.types import F64, I64
from bytelift.library import floats, integers
from bytelift.library.evaluation import evaluate

INTEGRAL = (int, bool)
REAL = (int, bool, float)
NUMBER = (int, bool, float, complex)
_EXACT = 1 << 53
_MOST_FOLDED_EXPONENT = 256
_GROWING = (operator.add, operator.sub, operator.mul, operator.lshift)


class HeldNaN(Scalar):
    """A NaN that keeps its object: containers find a NaN only by identity, so a copy would not do."""

    __match_args__ = ("kind", "parts", "holder")
    holder: Node

    def __init__(self, kind: type, parts: tuple[Node, ...], holder: Node) -> None:
        vars(self).update(kind=kind, parts=parts, holder=holder)

    def recipe(self, b: Builder, made: Made) -> Node:
        return self.holder


@recognizes(float)
def _recognize_float(c: Capture, node: Node, cls: type, example: Any) -> Any:
    value = c.b.load(F64, node, layout().float_value)
    number, nan = Scalar(float, (value,), node), HeldNaN(float, (value,), node)
    is_number = c.b.op("feq", value, value)
    if is_new_reference(node) or node.block is None:
        return number
    if c.b.block is not c.b.entry and not c.may_bet("NaN or not"):
        return c.choose(is_number, lambda: number, lambda: nan, protects=False)
    was_nan = example != example
    c.guard(c.b.negate(is_number) if was_nan else is_number, "a NaN has come or gone", "NaN or not")
    return nan if was_nan else number


@recognizes(complex)
def _recognize_complex(c: Capture, node: Node, cls: type, example: Any) -> Value:
    return Scalar(cls, tuple(c.b.load(F64, node, layout().complex_value + offset) for offset in (0, 8)), node)


@recognizes(bool)
def _recognize_bool(c: Capture, node: Node, cls: type, example: Any) -> Value:
    test = c.b.op("eq", node, c.b.object(True))
    test.hint = None if example is NO_EXAMPLE else int(example)
    return Scalar(bool, (test,))


def as_int(c: Capture, value: Scalar) -> Node:
    return c.b.resize(value.node, I64, signed=True)


def as_float(c: Capture, value: Value) -> Node:
    """What `float(value)` gives for a real number of Python's or NumPy's."""
    number = value.as_python(c) if isinstance(value, Scalar) else None
    if number is None or number.kind is complex:
        raise Unsupported(f"converting {value.describe()} to float")
    return number.node if number.kind is float else c.b.convert("sitofp", as_int(c, number), F64)


def as_index(c: Capture, value: Value) -> Node:
    result = c.try_rules(operator.index, (value,))
    if not isinstance(result, Scalar):
        raise Unsupported(f"{value.describe()} as an integer")
    return result.node


def _exact_float(c: Capture, value: Scalar) -> Node:
    if value.kind is int:
        c.guard(integers.within(c.b, value.node, -_EXACT, _EXACT), "an int that no float equals")
    return as_float(c, value)


def real(node: Node) -> Scalar:
    return Scalar(float, (node,))


def _on_integers(function: Any, compute: Callable[[Capture, Node, Node], Node]) -> None:
    @rule(function, INTEGRAL, INTEGRAL)
    def operate(c: Capture, x: Scalar, y: Scalar) -> Result:
        first, second = as_int(c, x), as_int(c, y)
        if function in _GROWING and _overflows(c, function, first.hint or 0, second.hint or 0):
            return c.apply(function, integers.Wide((first, c.b.op("ashr", first, 63))), y)
        return c.integer(compute(c, first, second))


def _overflows(c: Capture, function: Any, x: int, y: int) -> bool:
    """Whether it does for these operands, or often has."""
    y = min(max(y, 0), 64) if function is operator.lshift else y
    return not I64.low <= function(x, y) <= I64.high or c.site in c.profile.overflows


def _on_reals(function: Any, compute: Callable[[Capture, Node, Node], Node]) -> None:
    rule(function, REAL, REAL)(lambda c, x, y: real(compute(c, as_float(c, x), as_float(c, y))))


def _divisor(c: Capture, y: Node) -> Node:
    c.guard(c.b.op("fne", y, 0.0), "division by zero")
    return y


@rule(operator.truediv, INTEGRAL, INTEGRAL)
def _divide_integers(c: Capture, x: Scalar, y: Scalar) -> Value:
    if (y.node.constant or 0).bit_count() == 1:
        return real(c.b.op("fdiv", as_float(c, x), as_float(c, y)))
    return real(c.b.op("fdiv", _exact_float(c, x), _divisor(c, _exact_float(c, y))))


@rule(operator.pow, INTEGRAL, INTEGRAL)
def _integer_power(c: Capture, x: Scalar, y: Scalar) -> Result:
    base, exponent = as_int(c, x), as_int(c, y)

    def natural() -> Result:
        if base.constant == 2:
            return c.apply(operator.lshift, c.integer(1), y)
        if base.op == exponent.op == "const" and exponent.attr < _MOST_FOLDED_EXPONENT:
            return c.constant(base.attr**exponent.attr)
        return c.integer(integers.power(c, base, exponent))

    is_natural = c.b.op("le", 0, exponent)
    if c.bet("natural power", is_natural, "a negative power"):
        return natural()
    return c.choose(is_natural, natural, lambda: real(_power(c, as_float(c, x), as_float(c, y))))


def _power(c: Capture, x: Node, y: Node) -> Node:
    return floats.finite(c, floats.raw_power(c, x, y))


def _register_operators() -> None:
    for function, name in ((operator.add, "add"), (operator.sub, "sub"), (operator.mul, "mul")):
        _on_integers(function, lambda c, x, y, name=name: integers.checked(c, name, x, y))  # type: ignore[misc]
        _on_reals(function, lambda c, x, y, name=name: c.b.op(f"f{name}", x, y))  # type: ignore[misc]
    for function, name in ((operator.and_, "and"), (operator.or_, "or"), (operator.xor, "xor")):
        rule(function, bool, bool)(lambda c, x, y, name=name: c.boolean(c.b.op(name, x.node, y.node)))
        _on_integers(function, lambda c, x, y, name=name: c.b.op(name, x, y))  # type: ignore[misc]
    _on_integers(operator.floordiv, lambda c, x, y: integers.floor_divmod(c, x, y)[0])
    _on_integers(operator.mod, lambda c, x, y: integers.floor_divmod(c, x, y)[1])
    _on_integers(operator.lshift, integers.shift_left)
    _on_integers(operator.rshift, integers.shift_right)
    _on_reals(operator.truediv, lambda c, x, y: c.b.op("fdiv", x, _divisor(c, y)))
    _on_reals(
        operator.floordiv, lambda c, x, y: c.b.call(floats.float_floor_divide.callee, x, _divisor(c, y))
    )
    _on_reals(operator.mod, lambda c, x, y: c.b.call(floats.float_modulo.callee, x, _divisor(c, y)))
    _on_reals(operator.pow, _power)


_register_operators()

#: The test that each comparison is, and whether its operands are swapped.
COMPARISONS = {
    operator.lt: ("lt", False),
    operator.le: ("le", False),
    operator.eq: ("eq", False),
    operator.gt: ("lt", True),
    operator.ge: ("le", True),
    operator.ne: ("ne", False),
}


def _comparison(name: str, swapped: bool) -> Callable[[Capture, Scalar, Scalar], Value]:
    def compare(c: Capture, *operands: Scalar) -> Value:
        x, y = operands[::-1] if swapped else operands
        if float in (x.kind, y.kind):
            return c.boolean(c.b.op(f"f{name}", _exact_float(c, x), _exact_float(c, y)))
        return c.boolean(c.b.op(name, as_int(c, x), as_int(c, y)))

    return compare


for _function, _how in COMPARISONS.items():
    rule(_function, REAL, REAL)(_comparison(*_how))


# Complex numbers


def _parts(c: Capture, value: Scalar) -> tuple[Node, Node | None]:
    if value.kind is complex:
        return value.parts[0], value.parts[1]
    return as_float(c, value), None if MIXED_COMPLEX else c.b.const(0.0, F64)


def complex_product(c: Capture, x: tuple[Node, ...], y: tuple[Node, ...]) -> tuple[Node, Node]:
    op = c.b.op
    return (
        op("fsub", op("fmul", x[0], y[0]), op("fmul", x[1], y[1])),
        op("fadd", op("fmul", x[0], y[1]), op("fmul", x[1], y[0])),
    )


@rule(operator.add, NUMBER, NUMBER)
def _add_complex(c: Capture, x: Scalar, y: Scalar) -> Value:
    (a, b), (p, q) = _parts(c, x), _parts(c, y)
    imaginary = c.b.op("fadd", b, q) if b and q else b or q
    assert imaginary
    return Scalar(complex, (c.b.op("fadd", a, p), imaginary))


@rule(operator.sub, NUMBER, NUMBER)
def _subtract_complex(c: Capture, x: Scalar, y: Scalar) -> Value:
    (a, b), (p, q) = _parts(c, x), _parts(c, y)
    imaginary = (c.b.op("fsub", b, q) if b else c.b.op("fneg", q)) if q else b
    assert imaginary
    return Scalar(complex, (c.b.op("fsub", a, p), imaginary))


@rule(operator.mul, NUMBER, NUMBER)
def _multiply_complex(c: Capture, x: Scalar, y: Scalar) -> Value:
    (a, b), (p, q) = _parts(c, x), _parts(c, y)
    if not (b and q):
        factor, number = (p, x) if b else (a, y)
        return Scalar(complex, tuple(c.b.op("fmul", part, factor) for part in number.parts))
    result = complex_product(c, (a, b), (p, q))
    if MIXED_COMPLEX:
        # These versions recover infinities from a product that is all NaN.
        c.guard(c.b.op("feq", result[0], result[0]), floats.NOT_FINITE)
    return Scalar(complex, result)


@rule(operator.pow, complex, int)
def _small_complex_power(c: Capture, z: Scalar, exponent: Scalar) -> Value | None:
    """By the same products as CPython, which starts from 1."""
    count = exponent.node.constant
    if count not in range(1, 9):
        return None
    result, square = (c.b.const(1.0, F64), c.b.const(0.0, F64)), z.parts
    for bit in range(count.bit_length()):
        result = complex_product(c, result, square) if count >> bit & 1 else result
        square = complex_product(c, square, square)
    return Scalar(complex, tuple(floats.finite(c, part) for part in result))


@rule(operator.truediv, complex, complex)
def _divide_complex(c: Capture, x: Scalar, y: Scalar) -> Value:
    """Smith's method, which divides by the larger part of the divisor."""
    b, op = c.b, c.b.op
    is_flat = op("fle", op("fabs", y.parts[1]), op("fabs", y.parts[0]))
    larger, smaller = b.select(is_flat, *y.parts), b.select(is_flat, *y.parts[::-1])
    ratio = op("fdiv", smaller, floats.finite(c, larger))
    scale = op("fadd", larger, op("fmul", smaller, ratio))
    (p, q), (scaled_p, scaled_q) = x.parts, (op("fmul", part, ratio) for part in x.parts)
    real_part = b.select(is_flat, op("fadd", p, scaled_q), op("fadd", scaled_p, q))
    imaginary = b.select(is_flat, op("fsub", q, scaled_p), op("fsub", scaled_q, p))
    return Scalar(
        complex, tuple(floats.finite(c, op("fdiv", part, scale)) for part in (real_part, imaginary))
    )


for _function in (operator.truediv, operator.pow):
    rule(_function, NUMBER, NUMBER)(
        lambda c, x, y, function=_function: evaluate(c, function, (x, y), complex)
    )


@rule(operator.eq, NUMBER, NUMBER)
def _equal_complex(c: Capture, x: Scalar, y: Scalar) -> Scalar:
    zero = c.b.const(0.0, F64)
    one, other = (v.parts if v.kind is complex else (_exact_float(c, v), zero) for v in (x, y))
    return c.boolean(c.b.all(*(c.b.op("feq", *pair) for pair in zip(one, other, strict=True))))


@rule(operator.ne, NUMBER, NUMBER)
def _unequal_complex(c: Capture, x: Scalar, y: Scalar) -> Value:
    return c.boolean(c.b.negate(_equal_complex(c, x, y).node))


@rule(abs, complex)
def _magnitude(c: Capture, z: Scalar) -> Value:
    return real(floats.finite(c, c.b.call(floats.c_math("hypot"), *z.parts)))


rule(complex.real, complex)(lambda c, z: real(z.parts[0]))
rule(complex.imag, complex)(lambda c, z: real(z.parts[1]))
rule(complex.conjugate, complex)(lambda c, z: Scalar(complex, (z.parts[0], c.b.op("fneg", z.parts[1]))))
rule((float.real, float.conjugate), float)(lambda c, x: x)
rule((int.real, int.conjugate, operator.index), INTEGRAL)(
    lambda c, x: x if x.kind is int else c.integer(as_int(c, x))
)
rule(float.imag, float)(lambda c, x: c.constant(0.0))
rule(int.imag, INTEGRAL)(lambda c, x: c.constant(0))
rule(int.bit_length, int)(lambda c, x: evaluate(c, int.bit_length, (x,), int))
rule(float.is_integer, float)(
    lambda c, x: c.boolean(c.b.all(c.b.op("finite", x.node), c.b.op("feq", c.b.op("floor", x.node), x.node)))
)


# Unary operators and conversions


@rule(operator.neg, NUMBER)
def _negative(c: Capture, x: Scalar) -> Scalar:
    if x.kind in INTEGRAL:
        return c.integer(integers.checked(c, "sub", c.b.const(0), as_int(c, x)))
    return Scalar(x.kind, tuple(c.b.op("fneg", part) for part in x.parts))


rule(operator.pos, NUMBER)(lambda c, x: c.integer(as_int(c, x)) if x.kind is bool else x)
rule(operator.invert, int)(lambda c, x: c.integer(c.b.sub(-1, x.node)))


@rule(abs, REAL)
def _absolute(c: Capture, x: Scalar) -> Scalar:
    if x.kind is float:
        return real(c.b.op("fabs", x.node))
    return c.integer(c.b.op("smax", as_int(c, x), _negative(c, x).node).narrow(0, I64.high))


rule(int.bit_count, int)(lambda c, x: c.integer(c.b.op("popcount", _absolute(c, x).node)))


@rule(bool, NUMBER)
def _is_nonzero(c: Capture, x: Scalar) -> Value:
    if x.kind is bool:
        return x
    return c.boolean(c.b.any(*(c.b.op("fne" if part.type.is_float else "ne", part, 0) for part in x.parts)))


@rule(int, Scalar)
def _to_int(c: Capture, x: Scalar) -> Value | None:
    number = x.as_python(c)
    if number.kind is complex:
        return None
    return c.integer(floats.to_integer(c, number.node) if number.kind is float else as_int(c, number))


rule(float, Scalar)(lambda c, x: x if x.kind is float else real(as_float(c, x)))


for _class in (int, float, complex, bool):
    rule(_class)(partial(lambda cls, c: c.constant(cls()), _class))


@rule(float, str)
def _parse_float(c: Capture, text: Value) -> Value:
    return evaluate(c, float, (text,), float)


@rule(complex, Scalar)
def _to_complex(c: Capture, x: Scalar, /, imag: Value | None = None) -> Value:
    if imag is None and x.as_python(c).kind is complex:
        return x.as_python(c)
    return Scalar(complex, (as_float(c, x), as_float(c, imag or c.constant(0.0))))


@rule(round, Scalar)
def _round(c: Capture, x: Scalar, ndigits: Value = NONE) -> Value | None:
    if ndigits is not NONE:
        return (
            evaluate(c, round, (x, ndigits), x.kind)
            if x.kind in (int, float) and ndigits.python_type is int
            else None
        )
    number = x.as_python(c)
    if number.kind is float:
        return c.integer(floats.to_integer(c, c.b.op("rint", number.node)))
    return c.integer(as_int(c, number)) if int in (x.kind, number.kind) else None


@rule(divmod, REAL, REAL)
def _divmod(c: Capture, x: Scalar, y: Scalar) -> Value:
    return Tuple((c.single(c.apply(operator.floordiv, x, y)), c.single(c.apply(operator.mod, x, y))))


@rule(pow, Value, Value)
def _pow(c: Capture, x: Value, y: Value, /, mod: Value = NONE) -> Result | None:
    if mod is NONE:
        return c.try_rules(operator.pow, (x, y))
    return evaluate(c, pow, (x, y, mod), int) if {v.python_type for v in (x, y, mod)} == {int} else None
