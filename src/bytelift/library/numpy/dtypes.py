"""How NumPy's numeric types are held in registers, and converted. A `kind` is a NumPy scalar class."""

import math
from functools import cache
from typing import Any

import numpy as np

from bytelift.capture.state import Unsupported
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.ir.target import ARCHITECTURE
from bytelift.ir.types import F32, FLOATS, I1, I8, I16, I32, I64, INTEGERS, Type, vector

#: The nodes of one element: two for a complex number.
Parts = tuple[Node, ...]

KINDS: tuple[type, ...] = tuple(dict.fromkeys(np.dtype(code).type for code in "?bBhHiIlLqQefdgFDG"))
_LEAST_HALF_EXPONENT = 1023 - 14


@record
class Facts:
    dtype: np.dtype[Any]
    #: "b", "i", "u", "f" or "c"; or "raw" for half and extended precision, which only NumPy's loops compute
    #: on.
    family: str
    size: int
    #: The type of each part in a register, and in memory.
    part: Type
    stored: Type
    count: int

    @property
    def is_integer(self) -> bool:
        return self.family in ("i", "u")


@cache
def facts(kind: type) -> Facts:
    dtype = np.dtype(kind)
    size, count = dtype.itemsize, 2 if dtype.kind == "c" else 1
    if dtype.kind == "b":
        return Facts(dtype, "b", size, I1, I8, 1)
    part = (INTEGERS if dtype.kind in "iu" else FLOATS).get(8 * size // count)
    if part:
        return Facts(dtype, dtype.kind, size, part, part, count)
    part = I16 if size == 2 else I64
    return Facts(dtype, "raw", size, part, part, 8 * size // part.bits)


def kind_of(dtype: np.dtype[Any]) -> type:
    if dtype.type not in KINDS or not dtype.isnative or dtype.metadata is not None:
        raise Unsupported(f"the dtype {dtype}")
    return dtype.type


def from_memory(b: Builder, kind: type, node: Node) -> Node:
    return b.op("ne", node, 0) if kind is np.bool_ else node


def to_memory(b: Builder, kind: type, node: Node) -> Node:
    return b.convert("zext", node, vector(I8, node.type.lanes)) if kind is np.bool_ else node


def load_element(
    b: Builder, kind: type, base: Node, offset: Node, memory: str, owner: Node | None = None
) -> Parts:
    form = facts(kind)
    offsets = (b.add(offset, index * form.size // form.count) for index in range(form.count))
    return tuple(from_memory(b, kind, b.load(form.stored, base, at, memory, owner)) for at in offsets)


def store_element(
    b: Builder, kind: type, base: Node, offset: Node, parts: Parts, memory: str, owner: Node | None = None
) -> None:
    for index, part in enumerate(parts):
        b.store(
            base,
            b.add(offset, index * facts(kind).size // len(parts)),
            to_memory(b, kind, part),
            memory,
            owner,
        )


def constant_parts(b: Builder, number: np.generic) -> Parts:
    form = facts(kind_of(number.dtype))
    code = f"{'f' if form.part.is_float else 'i'}{form.stored.bits // 8}"
    return tuple(b.const(part, form.part) for part in np.array([number]).view(code).tolist())


def is_nonzero(b: Builder, parts: Parts) -> Node:
    if parts[0].type.element is I1:
        return parts[0]
    return b.any(*(b.op("fne" if part.type.is_float else "ne", part, 0) for part in parts))


def can_cast(source: type, target: type) -> bool:
    old, new = facts(source), facts(target)
    if source is np.float16 and new.family != "raw":
        return True
    return source is target or not (
        "raw" in (old.family, new.family) or (old.family == "c" and new.family not in "cb")
    )


def is_exact_only_in_range(source: type, target: type) -> bool:
    """Out of range, such a cast depends on the instructions that a C compiler picked. Ours raises INVALID."""
    old, new = facts(source), facts(target)
    # aarch64 converts a vector to integers of the same size, and then cuts them short without a flag.
    is_narrow = new.size < (max(old.size, 4) if ARCHITECTURE == "aarch64" else 4)
    return old.dtype.kind == "f" and new.is_integer and (new.family == "u" or is_narrow)


def _widen_half(b: Builder, half: Node) -> Node:
    words, singles = (vector(type_, half.type.lanes) for type_ in (I32, F32))
    bits = b.convert("zext", half, words)
    magnitude = b.op("shl", b.op("and", bits, 0x7FFF), 13)
    # The product corrects the exponent's bias, and normalises a subnormal number.
    rescaled = b.convert("bitcast", b.op("fmul", b.convert("bitcast", magnitude, singles), 2.0**112), words)
    magnitude = b.select(b.op("lt", magnitude, 0x7C00 << 13), rescaled, b.op("or", magnitude, 0xFF << 23))
    return b.convert("bitcast", b.op("or", magnitude, b.op("shl", b.op("and", bits, 0x8000), 16)), singles)


def narrow_to_half(b: Builder, source: type, parts: Parts) -> Parts:
    """Raises the overflow flag as NumPy does, but not that of an underflow."""
    (x,) = cast(b, source, np.float64, parts)
    words, size = vector(I64, x.type.lanes), b.op("fabs", x)
    overflows = b.all(b.op("fle", 65520.0, size), b.op("flt", size, math.inf))
    b.op("fmul", b.select(overflows, b.const(1e300, x.type), 0.0), 1e300)
    size = b.select(b.op("flt", size, 65536.0), size, 65536.0)
    exponent = b.op("smax", b.op("lshr", b.convert("bitcast", size, words), 52), _LEAST_HALF_EXPONENT)
    # Adding a large number rounds the size to a half's precision, and leaves its digits in the lowest bits.
    large = b.convert("bitcast", b.op("shl", b.add(exponent, 52 - 10), 52), x.type)
    digits = b.op("and", b.convert("bitcast", b.op("fadd", size, large), words), 0xFFF)
    bits = b.add(b.op("shl", b.sub(exponent, _LEAST_HALF_EXPONENT), 10), digits)
    sign = b.op("and", b.op("lshr", b.convert("bitcast", x, words), 48), 0x8000)
    half = b.op("or", b.select(b.op("fne", x, x), 0x7E00, bits), sign)
    return (b.resize(half, vector(I16, x.type.lanes), signed=False),)


def _truncate_in_range(b: Builder, x: Node, target: type) -> Node:
    limits, lanes = np.iinfo(target), x.type.lanes
    fits = b.all(b.op("flt", limits.min - 1.0, x), b.op("flt", x, min(limits.max + 1.0, 2.0**63)))
    whole = b.convert("fptosi", b.select(fits, x, math.inf), vector(I32 if limits.bits < 32 else I64, lanes))
    return b.resize(whole, vector(facts(target).part, lanes), signed=True)


def cast(b: Builder, source: type, target: type, parts: Parts) -> Parts:
    old, new = facts(source), facts(target)
    if source is target:
        return parts
    if source is np.float16:
        return cast(b, np.float32, target, (_widen_half(b, parts[0]),))
    if is_exact_only_in_range(source, target):
        return (_truncate_in_range(b, parts[0], target),)
    if new.family == "b":
        return (is_nonzero(b, parts),)
    type_ = vector(new.part, parts[0].type.lanes)

    def convert(node: Node) -> Node:
        if not node.type.is_float:
            if not type_.is_float:
                return b.resize(node, type_, signed=old.family == "i")
            return b.convert("sitofp" if old.family == "i" else "uitofp", node, type_)
        if not type_.is_float:
            return b.convert("fptosi", node, type_)
        return b.convert("fpext" if type_.bits > node.type.bits else "fptrunc", node, type_)

    return (*map(convert, parts), b.const(0, type_))[: new.count]
