"""The loops that move items by index. Each is a template over the size of an item.

Those that start with `start, stop, args` are run by `call_in_pieces`.
"""

import numpy as np

from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import Intrinsic, c_word, load, op, store
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.types import I1, I64, INTEGERS, Type, vector
from bytelift.library.numpy.dtypes import facts, load_element, store_element
from bytelift.library.numpy.elements import inline_rule

#: Indexes that are checked at a time.
_LANES = 16
#: Bytes from which a row is worth a call of `memcpy`.
_LONG_ROW = 128
_BAND = 32


def _bytes(size: int) -> Type:
    return INTEGERS[8 * size] if size <= 8 else vector(I64, size // 8)


@Intrinsic
def move(b: Builder, target: Node, source: Node, size: int) -> None:
    b.store(target, 0, b.load(_bytes(size), source, 0, ARRAY_DATA), ARRAY_DATA)


@Intrinsic
def move_copies(b: Builder, target: Node, source: Node, size: int) -> None:
    """As many copies of one item as fill 64 bytes."""
    item = b.load(_bytes(size), source, 0, ARRAY_DATA)
    if size <= 8:
        copies = b.convert("splat", item, vector(item.type, 64 // size))
    else:
        copies = b.pure("shuffle", vector(I64, 8), (item, item), tuple(n % (size // 8) for n in range(8)))
    b.store(target, 0, copies, ARRAY_DATA)


@Intrinsic
def _raw_index(b: Builder, place: Node, kind: type, lanes: int = 1) -> Node:
    form = facts(kind)
    index = b.load(vector(form.part, lanes), place, 0, ARRAY_DATA)
    return b.resize(index, vector(I64, lanes), signed=form.family == "i")


@Intrinsic
def _index_at(b: Builder, place: Node, length: Node, kind: type) -> Node:
    """Counted from the start, and unchecked."""
    index = _raw_index.expand(b, place, kind)
    assert index
    return b.add(index, b.op("and", b.op("ashr", index, 63), length))


@Intrinsic
def _all_in_range(b: Builder, place: Node, length: Node, kind: type) -> Node:
    indexes = _raw_index.expand(b, place, kind, _LANES)
    assert indexes
    lengths = b.convert("splat", length, indexes.type)
    return b.pure("all_lanes", I1, (b.op("ult", b.add(indexes, lengths), b.add(lengths, lengths)),))


@Intrinsic
def _apply(b: Builder, item: Node, value: Node, action: np.ufunc | str, kind: type) -> None:
    """The action is to "load" the item, to "store" the value, or to combine them by a ufunc."""
    if isinstance(action, str):
        move.expand(b, *((value, item) if action == "load" else (item, value)), facts(kind).size)
        return
    rule, here = inline_rule(action, (kind, kind)), b.const(0)
    assert rule
    operands = (load_element(b, kind, place, here, ARRAY_DATA) for place in (item, value))
    store_element(b, kind, item, here, rule(b, *operands), ARRAY_DATA)


def repeat_items(start: int, stop: int, args: int, *, size: int) -> None:
    stride, run = load(args + 16), load(args + 24) * size
    out, end, data = load(args) + start * run, load(args) + stop * run, load(args + 8) + start * stride
    # Each run of copies is written in whole blocks, and the next one overwrites the excess.
    while out + run + 64 <= end:
        move_copies(out, data, size)
        for offset in range(64, run, 64):
            move_copies(out + offset, data, size)
        out, data = out + run, data + stride
    while out < end:
        for offset in range(0, run & -64, 64):
            move_copies(out + offset, data, size)
        for offset in range(run & -64, run, size):
            move(out + offset, data, size)
        out, data = out + run, data + stride


# Integer indexes. `indexes`, `step` and `count` describe the array that holds them, and `length` and `stride`
# the axis that they index.


def are_in_range(indexes: int, step: int, count: int, length: int, *, kind: type) -> int:
    while step == facts(kind).size and count >= _LANES:
        if not _all_in_range(indexes, length, kind):
            return 0
        indexes, count = indexes + _LANES * step, count - _LANES
    for _ in range(count):
        if op("ule", length, _index_at(indexes, length, kind)):
            return 0
        indexes += step
    return 1


def add_offsets(
    offsets: int, indexes: int, step: int, count: int, length: int, stride: int, *, kind: type, is_first: bool
) -> int:
    """False if an index is out of range."""
    for place in range(offsets, offsets + 8 * count, 8):
        index: int = _index_at(indexes, length, kind)
        if op("ule", length, index):
            return 0
        store(place, index * stride + (0 if is_first else load(place)))
        indexes += step
    return 1


def spread_offsets(out: int, offsets: int, count: int, length: int, stride: int) -> None:
    """Each offset becomes those of all the layers along one more axis."""
    for place in range(offsets, offsets + 8 * count, 8):
        for index in range(length):
            store(out, load(place) + index * stride)
            out += 8


def gather(start: int, stop: int, args: int, *, kind: type, size: int) -> int:
    """True if an index is out of range."""
    out, data, stride = load(args), load(args + 8), load(args + 16)
    step, length = load(args + 32), load(args + 40)
    indexes = load(args + 24) + start * step
    for place in range(out + start * size, out + stop * size, size):
        index: int = _raw_index(indexes, kind)
        if op("ule", length, index):
            index += length
            if op("ule", length, index):
                return 1
        move(place, data + index * stride, size)
        indexes += step
    return 0


def scatter(
    data: int,
    indexes: int,
    step: int,
    count: int,
    length: int,
    stride: int,
    values: int,
    value_step: int,
    *,
    kind: type,
    item: type,
    action: np.ufunc | str,
) -> None:
    """Apply the action to each value and its item, by indexes that are in range."""
    wrap = length * stride
    for _ in range(count):
        index: int = _raw_index(indexes, kind)
        place = data + index * stride
        if index < 0:
            place += wrap
        _apply(place, values, action, item)
        indexes, values = indexes + step, values + value_step


def move_rows(start: int, stop: int, args: int, *, item: type, action: np.ufunc | str) -> None:
    """Apply the action to rows of `width` items, which start at the offsets, and to the values."""
    data, offsets, width, stride = load(args), load(args + 8), load(args + 16), load(args + 24)
    row_step, value_step = load(args + 40), load(args + 48)
    size, is_store = facts(item).size, action != "load"
    span, dense = width * size, 0
    if action == "load" or action == "store":
        dense = span if (stride == size) & (value_step == size) else 0
    # Rows that lie across memory share its cache lines, so all of them take a few items at a time.
    column, band = 0, _BAND if abs(stride) > _LONG_ROW else width
    while column < width:
        values = load(args + 32) + start * row_step + column * value_step
        for place in range(offsets + 8 * start, offsets + 8 * stop, 8):
            here, there = data + load(place) + column * stride, values
            target, source = here if is_store else there, there if is_store else here
            if dense >= _LONG_ROW:
                c_word.memcpy(target, source, span)
            elif dense >= 16:
                for offset in range(0, span - 16, 16):
                    move(target + offset, source + offset, 16)
                move(target + span - 16, source + span - 16, 16)
            else:
                for _ in range(min(band, width - column)):
                    _apply(here, there, action, item)
                    here, there = here + stride, there + value_step
            values += row_step
        column += band


def split_positions(positions: int, remainders: int, step: int, count: int, length: int) -> None:
    """Divide each position by the length of an axis. They do not decrease."""
    quotient, start = 0, 0
    for offset in range(count):
        position = load(positions + offset * step)
        if position - start >= length:
            quotient = position // length
            start = quotient * length
        store(positions + offset * step, quotient)
        store(remainders + offset * step, position - start)
