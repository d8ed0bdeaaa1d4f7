"""The items of `array.array`, `bytes` and `bytearray`, whose memory a NumPy array may share."""

import array
import operator
from typing import Any, NamedTuple

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpacked
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NONE, ListDisplay, Object, Scalar, Slice, Value
from bytelift.cpython.containers import BYTES_DATA, containers
from bytelift.cpython.memory import read_word
from bytelift.ir.nodes import ARRAY_DATA, FROZEN, Callee, Node, Symbol
from bytelift.ir.types import F32, F64, I8, I64, INTEGERS, VOID, Type
from bytelift.library.evaluation import made_by
from bytelift.library.integers import OVERFLOW, within
from bytelift.library.iterators import iterates_by_index
from bytelift.library.numbers import INTEGRAL, REAL, as_float, as_index, real
from bytelift.library.positions import position, span
from bytelift.library.tuples import heap_length, unpack_sequence

BUFFER = (array.array, bytes, bytearray)
#: The memory class of a buffer's length and address, which no region changes.
_EXTENTS = "buffer extents"

_MOVE = Callee("memmove", I64, ARRAY_DATA, (ARRAY_DATA,))


class _Items(NamedTuple):
    base: Node
    start: int
    type: Type
    signed: bool
    memory: str


def _items(c: Capture, buffer: Object) -> _Items:
    b, fields, example = c.b, containers(), buffer.example(c)
    if buffer.cls is bytes:
        return _Items(buffer.node, BYTES_DATA, I8, False, FROZEN)
    if buffer.cls is bytearray:
        return _Items(b.load(I64, buffer.node, fields.bytearray_items, _EXTENTS), 0, I8, False, ARRAY_DATA)
    if example is NO_EXAMPLE or example.typecode not in tuple("bBhHiIlLqQfd"):
        raise Unsupported("an array.array whose type is not known, or is no number")
    code = example.typecode
    descriptor = b.symbol(Symbol(f"array {code}", read_word(id(example) + fields.array_descriptor)))
    is_same = b.op("eq", b.load(I64, buffer.node, fields.array_descriptor), descriptor)
    c.guard(is_same, "an array.array of another type", "type code")
    type_ = {"f": F32, "d": F64}.get(code) or INTEGERS[8 * example.itemsize]
    return _Items(
        b.load(I64, buffer.node, fields.array_items, _EXTENTS), 0, type_, code.islower(), ARRAY_DATA
    )


def _length(c: Capture, buffer: Object) -> Node:
    return heap_length(c, buffer, _EXTENTS)


def _offset(c: Capture, buffer: Object, items: _Items, key: Value) -> Node:
    index = position(c, as_index(c, key), _length(c, buffer))
    return c.b.add(c.b.mul(index, items.type.bits // 8), items.start)


rule(len, BUFFER)(lambda c, buffer, /: c.integer(_length(c, buffer)))
rule(bool, BUFFER)(lambda c, buffer, /: c.boolean(c.b.op("ne", _length(c, buffer), 0)))
rule(unpacked, BUFFER)(unpack_sequence)
iterates_by_index(*BUFFER)


@rule(operator.getitem, BUFFER, Scalar)
def _get_item(c: Capture, buffer: Object, key: Value) -> Value:
    b, items = c.b, _items(c, buffer)
    node = b.load(items.type, items.base, _offset(c, buffer, items, key), items.memory, buffer.node)
    if items.type.is_float:
        return real(b.convert("fpext", node, F64))
    if items.type is I64 and not items.signed:
        c.guard(b.op("le", 0, node), OVERFLOW)
    return c.integer(b.resize(node, I64, signed=items.signed))


@rule(operator.setitem, (array.array, bytearray), Scalar, REAL)
def _set_item(c: Capture, buffer: Object, key: Value, value: Scalar) -> Value | None:
    b, items = c.b, _items(c, buffer)
    offset, type_ = _offset(c, buffer, items, key), items.type
    if type_.is_float:
        node = b.convert("fptrunc", as_float(c, value), type_)
        if type_ is F32:
            c.guard(b.op("finite", node), "a float that does not fit 32 bits")
    elif value.kind in INTEGRAL:
        number = as_index(c, value)
        low, high = (type_.low, type_.high) if items.signed else (0, type_.high - type_.low)
        c.guard(within(b, number, low, high), "a number that does not fit the buffer")
        node = b.resize(number, type_, signed=True)
    else:
        return None
    with c.effect():
        b.store(items.base, offset, node, items.memory, buffer.node)
    return NONE


def _like(c: Capture, function: Any, buffer: Object, other: Value) -> Value | None:
    example = buffer.example(c)
    return None if example is NO_EXAMPLE else made_by(c, function, (buffer, other), example[:64])


rule(operator.mul, BUFFER, int)(lambda c, buffer, count: _like(c, operator.mul, buffer, count))
rule(bytearray, int)(lambda c, size, /: made_by(c, bytearray, (size,), bytearray(1)))


@rule(operator.getitem, BUFFER, Slice)
def _get_slice(c: Capture, buffer: Object, key: Slice) -> Value | None:
    is_plain = all(bound.python_type in (int, type(None)) for bound in (key.start, key.stop, key.step))
    return _like(c, operator.getitem, buffer, key) if is_plain else None


@rule(operator.setitem, array.array, Slice, array.array)
@rule(operator.setitem, bytearray, Slice, (bytes, bytearray))
def _set_slice(c: Capture, buffer: Object, key: Slice, source: Object) -> Value | None:
    b, target, origin = c.b, _items(c, buffer), _items(c, source)
    part = span(c, key, _length(c, buffer))
    codes = {getattr(each.example(c), "typecode", None) for each in (buffer, source)}
    if part.step.constant != 1 or len(codes) > 1:
        return None
    c.guard(b.op("eq", part.length, _length(c, source)), "a slice assignment that resizes a buffer")
    size = target.type.bits // 8
    start = b.add(b.convert("bitcast", origin.base, I64), origin.start)
    with c.effect():
        b.call(_MOVE, b.add(target.base, b.mul(part.start, size)), start, b.mul(part.length, size))
        b.append("keep", VOID, (buffer.node, source.node))
    return NONE


@rule(array.array, str, ListDisplay)
def _array(c: Capture, code: Value, numbers: ListDisplay, /) -> Value | None:
    if c.known(code) not in tuple("bBhHiIlLqQfd") or any(n.python_type not in REAL for n in numbers.items):
        return None
    return made_by(c, array.array, (code, numbers), array.array(c.known(code), [0]))
