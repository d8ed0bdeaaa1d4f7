"""Local rewrites, tried as each node is built.

A rule returns a node of the same type with the same bits for all operands, or None. It only
simplifies, so rewriting ends. There is no algebra on floats beyond exact powers of two: `x + 0.0`
and `x * 0.0` are not identities.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from bytelift.ir.nodes import Node

if TYPE_CHECKING:
    from bytelift.ir.builder import Builder


def split_offset(node: Node) -> tuple[Node, int]:
    """The node as `base + constant`."""
    if node.op == "add" and node.args[1].op == "const":
        return node.args[0], node.args[1].attr
    return node, 0


def _add(b: Builder, x: Node, y: Node) -> Node | None:
    if y.constant == 0:
        return x
    (x_base, x_offset), (y_base, y_offset) = split_offset(x), split_offset(y)
    if y.op == "const":
        return b.add(x_base, x_offset + y.attr) if x_offset else None
    # Constants move outwards, where they meet each other and end up in addressing modes.
    return b.add(b.add(x_base, y_base), x_offset + y_offset) if x_offset or y_offset else None


def _sub(b: Builder, x: Node, y: Node) -> Node | None:
    if y.op == "const":
        return b.add(x, -y.attr)
    if x is y:
        return b.const(0, x.type)
    (x_base, x_offset), (y_base, y_offset) = split_offset(x), split_offset(y)
    if x_offset or y_offset:
        return b.add(b.sub(x_base, y_base), x_offset - y_offset)
    if x.op == "add" and y in x.args:
        return x.args[x.args[0] is y]
    return None


def _mul(b: Builder, x: Node, y: Node) -> Node | None:
    if y.op != "const":
        return None
    return x if y.attr == 1 else y if y.attr == 0 else None


def _and(b: Builder, x: Node, y: Node) -> Node | None:
    if x is y or y.constant == x.type.wrap(-1):
        return x
    return y if y.constant == 0 else None


def _or(b: Builder, x: Node, y: Node) -> Node | None:
    if x is y or y.constant == 0:
        return x
    return y if y.constant == x.type.wrap(-1) else None


def _xor(b: Builder, x: Node, y: Node) -> Node | None:
    if x.op == "xor" and x.args[1] is y:
        return x.args[0]
    return x if y.constant == 0 else None


def _unless_zero(b: Builder, x: Node, y: Node) -> Node | None:
    return x if y.constant == 0 else None


def _smin(b: Builder, x: Node, y: Node) -> Node | None:
    return x if x is y or x.high <= y.low else y if y.high <= x.low else None


def _smax(b: Builder, x: Node, y: Node) -> Node | None:
    return x if x is y or x.low >= y.high else y if y.low >= x.high else None


def _ne(b: Builder, x: Node, y: Node) -> Node | None:
    return x.args[0] if x.op == "zext" and x.args[0].type.bits == 1 and y.constant == 0 else None


def _le(b: Builder, x: Node, y: Node) -> Node | None:
    (x_base, x_offset), (y_base, y_offset) = split_offset(x), split_offset(y)
    if x_base is y_base:
        reach = max(abs(x_offset), abs(y_offset))
        if x.type.low <= x_base.low - reach and x_base.high + reach <= x.type.high:
            return b.truth(x_offset <= y_offset, x.type.lanes)
    return None


def _select(b: Builder, test: Node, x: Node, y: Node) -> Node | None:
    if test.op == "const":
        return x if test.attr else y
    return x if x is y else None


def _fdiv(b: Builder, x: Node, y: Node) -> Node | None:
    if y.op == "const" and abs(math.frexp(y.attr)[0]) == 0.5 and 2.0**-100 < abs(y.attr) < 2.0**100:
        return b.op("fmul", x, 1 / y.attr)
    return None


REWRITES: dict[str, Callable[..., Node | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "shl": _unless_zero,
    "ashr": _unless_zero,
    "lshr": _unless_zero,
    "smin": _smin,
    "smax": _smax,
    "ne": _ne,
    "le": _le,
    "select": _select,
    "fdiv": _fdiv,
}
