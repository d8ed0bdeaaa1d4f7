"""The operations: one row each, with the properties that passes ask about.

`fold` computes an operation on constants. `bounds` gives the interval of an integer result as if it
could not wrap; the builder ignores an interval that does not fit the type.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from typing import Any, Literal

from bytelift.ir.nodes import EVERYTHING, FROZEN, Node
from bytelift.ir.records import record
from bytelift.ir.types import F32, OBJECT, Type

Bounds = tuple[int, int]


@record
class Op:
    #: "same": operands and result share a type. "test": operands share one, the result is a truth value.
    shape: Literal["same", "test", "free"] = "free"
    #: The result depends on the operands alone.
    pure: bool = True
    #: Only valid after the guards that precede it.
    guarded: bool = False
    commutes: bool = False
    ends_block: bool = False
    fold: Callable[..., Any] | None = None
    bounds: Callable[..., Bounds | None] | None = None


def _unsigned(type_: Type, number: int) -> int:
    return number & (1 << type_.bits) - 1


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _type, *numbers: function(*numbers)


def _as_unsigned(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda type_, *numbers: function(*(_unsigned(type_, number) for number in numbers))


def _truncating_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _corners(function: Callable[[int, int], int]) -> Callable[[Node, Node], Bounds]:
    def bounds(a: Node, b: Node) -> Bounds:
        results = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        return min(results), max(results)

    return bounds


def _sum_bounds(a: Node, b: Node) -> Bounds:
    return a.low + b.low, a.high + b.high


def _difference_bounds(a: Node, b: Node) -> Bounds:
    return a.low - b.high, a.high - b.low


def _and_bounds(a: Node, b: Node) -> Bounds | None:
    limits = [node.high for node in (a, b) if node.low >= 0]
    return (0, min(limits)) if limits else None


def _or_bounds(a: Node, b: Node) -> Bounds | None:
    return (0, (1 << max(a.high, b.high).bit_length()) - 1) if min(a.low, b.low) >= 0 else None


def _shift_bounds(shift: Callable[[int, int], int]) -> Callable[[Node, Node], Bounds | None]:
    return lambda a, b: _corners(shift)(a, b) if b.low >= 0 and b.high < a.type.bits else None


def _remainder_bounds(a: Node, b: Node) -> Bounds:
    limit = max(-b.low, b.high) - 1
    return 0 if a.low >= 0 else -limit, limit


def _decided(always: bool, never: bool) -> Bounds:
    return int(always), int(not never)


def _less_bounds(a: Node, b: Node) -> Bounds:
    return _decided(a.high < b.low, a.low >= b.high)


def _at_most_bounds(a: Node, b: Node) -> Bounds:
    return _decided(a.high <= b.low, a.low > b.high)


def _if_natural(bounds: Callable[[Node, Node], Bounds]) -> Callable[[Node, Node], Bounds | None]:
    return lambda a, b: bounds(a, b) if min(a.low, b.low) >= 0 else None


def _apart(a: Node, b: Node) -> bool:
    return a.high < b.low or b.high < a.low


def _overflow(function: Callable[[int, int], int], *, signed: bool) -> Op:
    def fold(type_: Type, a: int, b: int) -> bool:
        if signed:
            return not type_.low <= function(a, b) <= type_.high
        return function(_unsigned(type_, a), _unsigned(type_, b)) >> type_.bits != 0

    def bounds(a: Node, b: Node) -> Bounds | None:
        low, high = _corners(function)(a, b)
        fits = high <= a.type.high and (low >= a.type.low if signed else min(low, a.low, b.low) >= 0)
        return (0, 0) if fits else None

    return Op("test", fold=fold, bounds=bounds)


def _arithmetic(fold: Callable[..., Any] | None = None, bounds: Any = None, **traits: bool) -> Op:
    return Op("same", fold=fold and _plain(fold), bounds=bounds, **traits)


def _test(fold: Callable[..., Any], bounds: Any = None, **traits: bool) -> Op:
    return Op("test", fold=_plain(fold), bounds=bounds, **traits)


def round_float(type_: Type, number: float) -> float:
    """Raises OverflowError where a finite number does not fit."""
    return float(struct.unpack("f", struct.pack("f", number))[0] if type_.element is F32 else number)


def _exact_in_double(number: int) -> float | None:
    return float(number) if abs(number) <= 1 << 53 else None


_EFFECT = Op(pure=False)
_END = Op(pure=False, ends_block=True)

OPS: dict[str, Op] = {
    "const": Op(),
    "symbol": Op(),
    "param": Op(),
    # Integers wrap. Shift counts are below the width, and divisors neither zero nor overflowing.
    "add": _arithmetic(operator.add, _sum_bounds, commutes=True),
    "sub": _arithmetic(operator.sub, _difference_bounds),
    "mul": _arithmetic(operator.mul, _corners(operator.mul), commutes=True),
    "sdiv": _arithmetic(
        _truncating_quotient,
        lambda a, b: _corners(_truncating_quotient)(a, b) if b.low > 0 else None,
        guarded=True,
    ),
    "srem": _arithmetic(lambda a, b: a - b * _truncating_quotient(a, b), _remainder_bounds, guarded=True),
    "udiv": Op("same", guarded=True, fold=_as_unsigned(operator.floordiv)),
    "urem": Op("same", guarded=True, fold=_as_unsigned(operator.mod)),
    "and": _arithmetic(operator.and_, _and_bounds, commutes=True),
    "or": _arithmetic(operator.or_, _or_bounds, commutes=True),
    "xor": _arithmetic(operator.xor, _or_bounds, commutes=True),
    "shl": _arithmetic(lambda a, b: a << (b & 255), _shift_bounds(operator.lshift)),
    "ashr": _arithmetic(operator.rshift, _shift_bounds(operator.rshift)),
    "lshr": Op("same", fold=_as_unsigned(operator.rshift)),
    "smin": _arithmetic(min, _corners(min), commutes=True),
    "smax": _arithmetic(max, _corners(max), commutes=True),
    "popcount": Op("same", fold=_as_unsigned(int.bit_count), bounds=lambda a: (0, a.type.bits)),
    "sadd_overflows": _overflow(operator.add, signed=True),
    "ssub_overflows": _overflow(operator.sub, signed=True),
    "smul_overflows": _overflow(operator.mul, signed=True),
    "uadd_overflows": _overflow(operator.add, signed=False),
    "usub_overflows": _overflow(operator.sub, signed=False),
    "umul_overflows": _overflow(operator.mul, signed=False),
    "eq": _test(operator.eq, lambda a, b: _decided(a is b, _apart(a, b)), commutes=True),
    "ne": _test(operator.ne, lambda a, b: _decided(_apart(a, b), a is b), commutes=True),
    "lt": _test(operator.lt, _less_bounds),
    "le": _test(operator.le, _at_most_bounds),
    "ult": Op("test", fold=_as_unsigned(operator.lt), bounds=_if_natural(_less_bounds)),
    "ule": Op("test", fold=_as_unsigned(operator.le), bounds=_if_natural(_at_most_bounds)),
    # IEEE arithmetic, each operation rounded on its own.
    "fadd": _arithmetic(operator.add),
    "fsub": _arithmetic(operator.sub),
    "fmul": _arithmetic(operator.mul),
    "fdiv": _arithmetic(operator.truediv),
    # fma(a, b, c) is a * b + c, rounded once where the processor can. No user's sum is fused by it
    # outside a matrix product.
    "fma": _arithmetic(),
    "fneg": _arithmetic(operator.neg),
    "fabs": _arithmetic(abs),
    "sqrt": _arithmetic(math.sqrt),
    "copysign": _arithmetic(math.copysign),
    "floor": _arithmetic(),
    "ceil": _arithmetic(),
    "ftrunc": _arithmetic(),
    "rint": _arithmetic(),
    "feq": _test(operator.eq),
    "fne": _test(operator.ne),
    "flt": _test(operator.lt),
    "fle": _test(operator.le),
    "finite": _test(math.isfinite),
    "select": Op(
        fold=_plain(lambda test, a, b: a if test else b),
        bounds=lambda _test, a, b: (min(a.low, b.low), max(a.high, b.high)),
    ),
    # Conversions: `fold` is given the type of the operand.
    "sext": Op(fold=_plain(int), bounds=lambda a: (a.low, a.high)),
    "zext": Op(
        fold=_unsigned, bounds=lambda a: (a.low, a.high) if a.low >= 0 else (0, (1 << a.type.bits) - 1)
    ),
    "trunc": Op(fold=_plain(int), bounds=lambda a: (a.low, a.high)),
    "sitofp": Op(fold=_plain(_exact_in_double)),
    "uitofp": Op(fold=_as_unsigned(_exact_in_double)),
    "fptosi": Op(fold=_plain(int)),
    "fpext": Op(fold=_plain(float)),
    "fptrunc": Op(fold=_plain(float)),
    "bitcast": Op(),
    # Vectors: a scalar in every lane, one lane replaced, and lanes chosen from two vectors.
    "splat": Op(),
    "insert": Op(),
    "shuffle": Op(),
    # extract(vector, lane), and whether a test holds in every lane.
    "extract": Op(),
    "all_lanes": Op(),
    # load(base, offset[, owner]) and store(base, offset, value[, owner]); attr is the memory class. The owner
    # is the object that keeps the memory alive. A loaded object is borrowed from the owner, or the base.
    "load": Op(pure=False, guarded=True),
    "store": _EFFECT,
    # attr is a Callee. call_words passes its arguments as (address of an array of them, count).
    "call": Op(pure=False, guarded=True),
    "call_words": Op(pure=False, guarded=True),
    "call_address": _EFFECT,
    "address_of": Op(),
    # attr bytes on the native stack, aligned for vectors.
    "scratch": _EFFECT,
    "atomic_add": _EFFECT,
    "swap_if": _EFFECT,
    "pause": _EFFECT,
    # prefetch(address) asks for a cache line, and never faults.
    "prefetch": _EFFECT,
    # The IEEE flags raised since they were last cleared, as NumPy numbers them.
    "float_flags": _EFFECT,
    # keep(*objects) does nothing but use them, so that their memory lives until here.
    "keep": _EFFECT,
    "retain": _EFFECT,
    "release": _EFFECT,
    # guard(condition[, witness], *snapshot) leaves by its Exit unless the condition holds.
    "guard": _EFFECT,
    # anchor(*snapshot) marks a loop header, and does nothing: guards hoisted from the loop leave by it.
    "anchor": _EFFECT,
    # spill parks a variable of a frame, shadows names all that it parked, and unspill forgets them.
    "spill": _EFFECT,
    "shadows": Op(),
    "unspill": _EFFECT,
    "jump": _END,
    "branch": _END,
    "return": _END,
    "exit": _END,
}


def reads(node: Node) -> str | None:
    """The memory class that decides the node's result, or None if the node is run for its effect."""
    if OPS[node.op].pure:
        return FROZEN
    if node.op == "load":
        return str(node.attr)
    if node.op in ("call", "call_words") and not node.attr.writes:
        return str(node.attr.reads)
    return None


def writes(node: Node) -> tuple[str, ...]:
    if node.op == "store":
        return (node.attr,)
    if node.op in ("call", "call_words"):
        return tuple(node.attr.writes)
    return (EVERYTHING,) if node.op in ("call_address", "atomic_add") else ()


def is_new_reference(node: Node) -> bool:
    return node.type is OBJECT and node.op in ("call", "call_words") and not node.attr.borrows
