"""Ufuncs and operators whose operands are all scalars.

NumPy gives operators on scalars code of their own, which differs from the ufunc's loop: it warns when an
integer overflows, and computes powers and complex products in another way.
"""

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.ir.intrinsics import c_word, call_int, load, scratch, store
from bytelift.ir.nodes import ALLOCATOR, EVERYTHING, FROZEN, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64
from bytelift.library import floats, integers
from bytelift.library.numbers import complex_product
from bytelift.library.numpy import abi, errors
from bytelift.library.numpy.conversions import convert
from bytelift.library.numpy.dtypes import Parts, facts, is_nonzero, load_element, store_element
from bytelift.library.numpy.elements import inline_rule
from bytelift.library.numpy.errors import take_flags, take_own_flags
from bytelift.library.numpy.values import NumpyScalar

_OPERATOR_GAIN, _UFUNC_GAIN = 40, 200
_CHECKED = {np.add: "add", np.subtract: "sub", np.multiply: "mul"}
#: The inline ufuncs that can raise a flag. All but underflow leave a result that is not finite.
_FLAGGING = frozenset({np.add, np.subtract, np.multiply, np.divide, np.square, np.reciprocal, np.sqrt})
_ORDERINGS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal})
_SLOT, _MOST_OPERANDS = 32, 6
FAILED = 32


def apply_to_scalars(
    c: Capture, ufunc: np.ufunc, kinds: tuple[type, ...], args: list[NumpyScalar], *, as_operator: bool
) -> list[NumpyScalar]:
    """`kinds` are those of the loop's inputs, which the arguments have, and then of its outputs."""
    c.gain(_OPERATOR_GAIN if as_operator else _UFUNC_GAIN)
    family, operands = facts(kinds[0]).family, [arg.parts for arg in args]
    result = _operator(c, ufunc, family, args) if as_operator else None
    if result is None and family in "iu" and ufunc in (np.floor_divide, np.remainder):
        result = (
            integers.floor_divmod(c, args[0].node, args[1].node, signed=family == "i")[ufunc is np.remainder],
        )
    rule = inline_rule(ufunc, kinds[: ufunc.nin])
    if result is None and rule:
        result = rule(c.b, *operands)
        if family in "fc" and ufunc in _FLAGGING:
            _check_result(c, result, operands)
    return _borrow(c, ufunc, kinds, args) if result is None else [NumpyScalar(kinds[-1], result)]


def _operator(c: Capture, ufunc: np.ufunc, family: str, args: list[NumpyScalar]) -> Parts | None:
    """The result where it differs from the ufunc's, and checks where only the warnings do."""
    b, x, y = c.b, args[0].node, args[-1].node
    if family in "iu":
        sign = "s" if family == "i" else "u"
        if ufunc in _CHECKED:
            _unless_ignored(c, b.op(f"{sign}{_CHECKED[ufunc]}_overflows", x, y))
        elif ufunc is np.negative or (ufunc is np.absolute and family == "i"):
            _unless_ignored(c, b.op(f"{sign}sub_overflows", 0, x))
        elif ufunc is np.power:
            base, exponent = (arg.as_python(c).node for arg in args)
            return convert(c, c.integer(integers.power(c, base, exponent)), args[0].kind).parts
        return None
    result: Parts
    if family == "f" and ufunc is np.power:
        result = (floats.raw_power(c, x, y),)
    elif family == "c" and ufunc is np.multiply:
        result = complex_product(c, args[0].parts, args[1].parts)
    elif family == "c" and ufunc is np.absolute:
        result = (b.call(floats.c_math("hypot", x.type), *args[0].parts),)
    elif family == "c" and ufunc is np.power and (y.constant, args[1].parts[1].constant) == (2, 0):
        is_zero = b.negate(is_nonzero(b, args[0].parts))
        result = tuple(
            b.select(is_zero, 0.0, part) for part in complex_product(c, args[0].parts, args[0].parts)
        )
    elif (
        ufunc is np.power
        or (family == "c" and ufunc in _ORDERINGS)
        or (facts(args[0].kind).dtype.kind == "c" and family == "raw")
    ):
        raise Unsupported(f"{ufunc.__name__} of {args[0].describe()} scalars")
    else:
        return None
    c.guard(errors.ignores(c, abi.UNDERFLOW), errors.FLOATING_POINT_ERROR)
    return tuple(floats.finite(c, part) for part in result)


def _unless_ignored(c: Capture, overflows: Node) -> None:
    b = c.b
    if not c.bet("no overflow", b.negate(overflows), "an integer overflow"):
        c.guard(b.any(b.negate(overflows), errors.ignores(c, abi.OVERFLOW)), "an integer overflow")


def _check_result(c: Capture, result: Parts, operands: list[Parts]) -> None:
    b = c.b
    c.guard(errors.ignores(c, abi.UNDERFLOW), errors.FLOATING_POINT_ERROR)
    for part, *inputs in zip(result, *operands, strict=True):
        if c.bet("finite", b.op("finite", part), floats.NOT_FINITE):
            continue
        # A NaN or an infinity that only passes through raises no flag.
        is_nan = b.op("fne", part, part)
        from_nan = b.any(*(b.op("fne", x, x) for x in inputs))
        from_infinity = b.negate(b.all(*(b.op("finite", x) for x in inputs)))
        quiet = b.select(
            is_nan,
            b.any(from_nan, errors.ignores(c, abi.INVALID)),
            b.any(b.op("finite", part), from_infinity, errors.ignores(c, abi.OVERFLOW | abi.DIVIDE)),
        )
        c.guard(quiet, errors.FLOATING_POINT_ERROR)


@routine()
def call_loop(info: int, pointers: int, sizes: int, strides: int) -> int:
    """Run one of NumPy's loops. Some clear the flags, so those raised before must have been taken."""
    status = call_int(load(info), load(info + 8), pointers, sizes, strides, load(info + 16))
    return take_flags() | (FAILED if status < 0 else 0)


@routine()
def _unless_raised(flags: int) -> int:
    if not c_word.PyErr_Occurred():
        return flags
    c_word.PyErr_Clear()
    return flags | FAILED


@routine()
def call_loop_with_gil(info: int, pointers: int, sizes: int, strides: int) -> int:
    """For a loop that may raise. The exception is dropped, since NumPy will run the loop again."""
    return _unless_raised(call_loop(info, pointers, sizes, strides))


@routine(reads=FROZEN, writes=(ALLOCATOR,), concurrent=True)
def call_loop_once(info: int, slots: int, inputs: int, output_size: int) -> int:
    words = scratch(16 * _MOST_OPERANDS + 8)
    for index in range(_MOST_OPERANDS):
        store(words + 8 * index, slots + _SLOT * index)
        store(words + 8 * (_MOST_OPERANDS + index), 0 if index < inputs else output_size)
    store(words + 16 * _MOST_OPERANDS, 1)
    take_own_flags()
    return call_loop(info, words, words + 16 * _MOST_OPERANDS, words + 8 * _MOST_OPERANDS)


@routine()
def call_loop_once_with_gil(info: int, slots: int, inputs: int, output_size: int) -> int:
    return _unless_raised(call_loop_once(info, slots, inputs, output_size))


def _borrow(
    c: Capture, ufunc: np.ufunc, kinds: tuple[type, ...], args: list[NumpyScalar]
) -> list[NumpyScalar]:
    if ufunc.nargs > _MOST_OPERANDS:
        raise Unsupported(f"{ufunc.__name__} of scalars")
    b, slots = c.b, c.b.append("scratch", I64, (), _SLOT * _MOST_OPERANDS)
    for index, arg in enumerate(args):
        store_element(b, arg.kind, slots, b.const(_SLOT * index), arg.parts, "operands")
    loop = abi.inner_loop(ufunc, kinds)
    caller = call_loop_once_with_gil if loop.needs_gil else call_loop_once
    flags = b.call(caller.callee, b.symbol(loop.info), slots, ufunc.nin, facts(kinds[-1]).size)
    c.guard(
        b.op("eq", b.op("and", flags, b.op("or", errors.policy(c), FAILED)), 0), errors.FLOATING_POINT_ERROR
    )
    return [
        NumpyScalar(kind, load_element(b, kind, slots, b.const(_SLOT * index), EVERYTHING))
        for index, kind in enumerate(kinds)
        if index >= ufunc.nin
    ]
