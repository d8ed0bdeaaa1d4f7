"""The ufuncs that are computed inline, on scalars and vectors alike. Any other borrows NumPy's own loop.

A rule gives the same bits and raises the same floating-point flags as NumPy's loop.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy._core.umath import clip  # type: ignore[attr-defined]

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Node
from bytelift.ir.target import ARCHITECTURE
from bytelift.ir.types import INTEGERS, vector
from bytelift.library.numpy.dtypes import Parts, facts, is_nonzero

#: `rule(builder, *operands)`, where each operand and the result is the parts of an element.
ElementRule = Callable[..., Parts]
_RULES: dict[tuple[np.ufunc, str], ElementRule] = {}


def inline_rule(ufunc: np.ufunc, inputs: tuple[type, ...]) -> ElementRule | None:
    forms = {(facts(kind).family, facts(kind).size) for kind in inputs}
    return _RULES.get((ufunc, facts(inputs[0]).family)) if len(forms) == 1 else None


def _whole(ufunc: np.ufunc, families: str, rule: Callable[..., Node | Parts]) -> None:
    def apply(b: Builder, *operands: Parts) -> Parts:
        result = rule(b, *operands)
        return result if isinstance(result, tuple) else (result,)

    _RULES.update({(ufunc, family): apply for family in families})


def _each(ufunc: np.ufunc, families: str, rule: str | Callable[..., Node]) -> None:
    """A rule, or the name of an operation, that applies to each part."""
    compute = (lambda b, *nodes: b.op(rule, *nodes)) if isinstance(rule, str) else rule
    _whole(
        ufunc,
        families,
        lambda b, *operands: tuple(compute(b, *nodes) for nodes in zip(*operands, strict=True)),
    )


def _same(b: Builder, x: Node) -> Node:
    return x


_ufunc: np.ufunc
for _ufunc, _on_bools, _on_integers, _on_floats in (
    (np.add, "or", "add", "fadd"),
    (np.multiply, "and", "mul", "fmul"),
    (np.subtract, None, "sub", "fsub"),
    (np.divide, None, None, "fdiv"),
    (np.bitwise_and, "and", "and", None),
    (np.bitwise_or, "or", "or", None),
    (np.bitwise_xor, "xor", "xor", None),
    (np.invert, lambda b, x: b.negate(x), lambda b, x: b.op("xor", x, -1), None),
    (np.negative, None, lambda b, x: b.sub(0, x), "fneg"),
    (np.positive, None, _same, _same),
    (np.conjugate, None, _same, _same),
    (np.square, None, lambda b, x: b.mul(x, x), lambda b, x: b.op("fmul", x, x)),
    (np.reciprocal, None, None, lambda b, x: b.op("fdiv", 1.0, x)),
    (np.sqrt, None, None, "sqrt"),
    (np.fabs, None, None, "fabs"),
    (np.copysign, None, None, "copysign"),
    (np.floor, _same, _same, "floor"),
    (np.ceil, _same, _same, "ceil"),
    (np.trunc, _same, _same, "ftrunc"),
    (np.rint, None, None, "rint"),
    (np.isnan, None, None, lambda b, x: b.op("fne", x, x)),
    (np.isinf, None, None, lambda b, x: b.op("feq", b.op("fabs", x), math.inf)),
    (np.isfinite, None, None, lambda b, x: b.op("flt", b.op("fabs", x), math.inf)),
):
    for _families, _rule in (("b", _on_bools), ("iu", _on_integers), ("f", _on_floats)):
        if _rule:
            _each(_ufunc, _families, _rule)

_each(np.absolute, "bu", _same)
_each(np.absolute, "i", lambda b, x: b.op("smax", x, b.sub(0, x)))
_each(np.absolute, "f", "fabs")
for _ufunc, _name in ((np.add, "fadd"), (np.subtract, "fsub"), (np.negative, "fneg")):
    _each(_ufunc, "c", _name)
_whole(np.conjugate, "c", lambda b, z: (z[0], b.op("fneg", z[1])))

_whole(np.logical_not, "biufc", lambda b, x: b.negate(is_nonzero(b, x)))
for _ufunc, _name in ((np.logical_and, "and"), (np.logical_or, "or"), (np.logical_xor, "xor")):
    _whole(_ufunc, "biufc", lambda b, x, y, name=_name: b.op(name, is_nonzero(b, x), is_nonzero(b, y)))

for _families, _less, _at_most in (("i", "lt", "le"), ("bu", "ult", "ule"), ("f", "flt", "fle")):
    for _ufunc, _mirror, _name in ((np.less, np.greater, _less), (np.less_equal, np.greater_equal, _at_most)):
        _each(_ufunc, _families, _name)
        _each(_mirror, _families, lambda b, x, y, name=_name: b.op(name, y, x))
_each(np.equal, "biu", "eq")
_each(np.not_equal, "biu", "ne")
_whole(np.equal, "fc", lambda b, x, y: b.all(*map(b.op, ["feq"] * 2, x, y)))
_whole(np.not_equal, "fc", lambda b, x, y: b.any(*map(b.op, ["fne"] * 2, x, y)))

_each(np.maximum, "i", "smax")
_each(np.minimum, "i", "smin")
_each(np.maximum, "bu", lambda b, x, y: b.select(b.op("ult", y, x), x, y))
_each(np.minimum, "bu", lambda b, x, y: b.select(b.op("ult", x, y), x, y))


def _extreme(b: Builder, x: Node, y: Node, *, is_maximum: bool) -> Node:
    """Of two zeros NumPy returns whichever the instruction does: on x86-64 the second, on aarch64 by sign."""
    wins = b.any(b.op("flt", *((y, x) if is_maximum else (x, y))), b.op("fne", x, x))
    if ARCHITECTURE == "aarch64":
        words = vector(INTEGERS[x.type.bits], x.type.lanes)
        tied = b.op("and" if is_maximum else "or", *(b.convert("bitcast", each, words) for each in (x, y)))
        y = b.select(b.op("feq", x, y), b.convert("bitcast", tied, x.type), y)
    return b.select(wins, x, y)


_each(np.maximum, "f", partial(_extreme, is_maximum=True))
_each(np.minimum, "f", partial(_extreme, is_maximum=False))
for _family in "iu":
    _whole(
        clip,
        _family,
        lambda b, x, low, high, f=_family: _RULES[np.minimum, f](b, _RULES[np.maximum, f](b, x, low), high),
    )


def _shift(name: str) -> Callable[[Builder, Node, Node], Node]:
    """A count that is negative or too large shifts everything out."""

    def shift(b: Builder, x: Node, count: Node) -> Node:
        in_range, top = b.op("ult", count, x.type.bits), x.type.bits - 1
        shifted = b.op(name, x, b.select(in_range, count, top))
        return shifted if name == "ashr" else b.select(in_range, shifted, 0)

    return shift


_each(np.left_shift, "iu", _shift("shl"))
_each(np.right_shift, "i", _shift("ashr"))
_each(np.right_shift, "u", _shift("lshr"))
