"""The loops that move items by index or by mask. Each is a template over the size of an item."""

import numpy as np

from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import Intrinsic, c_word, load, load8, op, store, word
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.types import I8, I64, INTEGERS, Type, vector
from bytelift.library.numpy.dtypes import facts, load_element, store_element
from bytelift.library.numpy.elements import inline_rule

#: A mask is read this many items at a time, as the bits of a word.
_WORD = 64
#: Bytes from which a row is worth a call of `memcpy`.
_LONG_ROW = 128


def _bytes(size: int) -> Type:
    return INTEGERS[8 * size] if size <= 8 else vector(I64, size // 8)


@Intrinsic
def _move(b: Builder, target: Node, source: Node, size: int) -> None:
    b.store(target, 0, b.load(_bytes(size), source, 0, ARRAY_DATA), ARRAY_DATA)


@Intrinsic
def _move_copies(b: Builder, target: Node, source: Node, size: int) -> None:
    """As many copies of one item as fill 64 bytes."""
    item = b.load(_bytes(size), source, 0, ARRAY_DATA)
    if size <= 8:
        copies = b.convert("splat", item, vector(item.type, 64 // size))
    else:
        copies = b.pure("shuffle", vector(I64, 8), (item, item), tuple(n % (size // 8) for n in range(8)))
    b.store(target, 0, copies, ARRAY_DATA)


@Intrinsic
def _index_at(b: Builder, place: Node, length: Node, kind: type) -> Node:
    """Counted from the start, and unchecked."""
    form = facts(kind)
    index = b.resize(b.load(form.part, place, 0, ARRAY_DATA), I64, signed=form.family == "i")
    return b.add(index, b.op("and", b.op("ashr", index, 63), length))


@Intrinsic
def _combine(b: Builder, target: Node, source: Node, ufunc: np.ufunc, kind: type) -> None:
    rule, here = inline_rule(ufunc, (kind, kind)), b.const(0)
    assert rule
    operands = (load_element(b, kind, place, here, ARRAY_DATA) for place in (target, source))
    store_element(b, kind, target, here, rule(b, *operands), ARRAY_DATA)


@Intrinsic
def _is_small(b: Builder, place: Node, kind: type) -> Node:
    (number,) = load_element(b, kind, place, b.const(0), ARRAY_DATA)
    return b.op("flt", b.op("fabs", number), 2.0 ** (np.finfo(facts(kind).dtype).maxexp - 32))


@Intrinsic
def _mask_word(b: Builder, mask: Node) -> Node:
    return word(b, b.convert("bitcast", b.op("ne", b.load(vector(I8, _WORD), mask, 0, ARRAY_DATA), 0), I64))


def repeat_items(out: int, data: int, stride: int, length: int, count: int, *, size: int) -> None:
    run = count * size
    end = out + length * run
    # Each run of copies is written in whole blocks, and the next one overwrites the excess.
    while out + run + 64 <= end:
        _move_copies(out, data, size)
        for offset in range(64, run, 64):
            _move_copies(out + offset, data, size)
        out, data = out + run, data + stride
    while out < end:
        for offset in range(0, run & -64, 64):
            _move_copies(out + offset, data, size)
        for offset in range(run & -64, run, size):
            _move(out + offset, data, size)
        out, data = out + run, data + stride


# Integer indexes. `indexes`, `step` and `count` describe the array that holds them, and `length` and `stride`
# the axis that they index.


def are_in_range(indexes: int, step: int, count: int, length: int, *, kind: type) -> int:
    for _ in range(count):
        if op("ule", length, _index_at(indexes, length, kind)):
            return 0
        indexes += step
    return 1


def cannot_overflow(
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
) -> int:
    """Whether the values, and the items that checked indexes select, are small enough to add up freely."""
    for _ in range(count):
        if not _is_small(data + _index_at(indexes, length, kind) * stride, item) & _is_small(values, item):
            return 0
        indexes, values = indexes + step, values + value_step
    return 1


def add_offsets(
    offsets: int, indexes: int, step: int, count: int, length: int, stride: int, *, kind: type, is_first: bool
) -> int:
    """False if an index is out of range."""
    for place in range(offsets, offsets + 8 * count, 8):
        index = _index_at(indexes, length, kind)
        if op("ule", length, index):
            return 0
        store(place, index * stride + (0 if is_first else load(place)))
        indexes += step
    return 1


def gather(
    out: int,
    data: int,
    indexes: int,
    step: int,
    count: int,
    length: int,
    stride: int,
    *,
    kind: type,
    size: int,
) -> int:
    """False if an index is out of range."""
    for place in range(out, out + count * size, size):
        index = _index_at(indexes, length, kind)
        if op("ule", length, index):
            return 0
        _move(place, data + index * stride, size)
        indexes += step
    return 1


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
    ufunc: np.ufunc | None,
) -> None:
    """Store each value, or combine it by a ufunc with what is there. The indexes have been checked."""
    for _ in range(count):
        place = data + _index_at(indexes, length, kind) * stride
        if ufunc is None:
            _move(place, values, facts(item).size)
        else:
            _combine(place, values, ufunc, item)
        indexes, values = indexes + step, values + value_step


def move_at_offsets(
    data: int,
    offsets: int,
    count: int,
    width: int,
    stride: int,
    values: int,
    row_step: int,
    value_step: int,
    *,
    size: int,
    is_store: bool,
) -> None:
    """Copy rows of `width` items between the array, where they start at the offsets, and the values."""
    is_dense = (stride == size) & (value_step == size) & (width * size >= _LONG_ROW)
    for place in range(offsets, offsets + 8 * count, 8):
        here, there = data + load(place), values
        if is_dense:
            c_word.memcpy(here if is_store else there, there if is_store else here, width * size)
        else:
            for _column in range(width):
                _move(here if is_store else there, there if is_store else here, size)
                here, there = here + stride, there + value_step
        values += row_step


# Masks, whose items are adjacent. The work is in proportion to the number of true items, and has one branch
# that is hard to predict for each word.


def count_true(mask: int, length: int) -> int:
    count = 0
    for place in range(mask, mask + (length & -_WORD), _WORD):
        count += op("popcount", _mask_word(place))
    for place in range(mask + (length & -_WORD), mask + length):
        count += load8(place) != 0
    return count


def move_by_mask(
    data: int, stride: int, mask: int, length: int, values: int, value_step: int, *, size: int, action: str
) -> None:
    """ "read" the selected items into the values, "write" them from those, or "locate" them: store addresses."""
    for start in range(0, length, _WORD):
        bits, first = 0, data + start * stride
        if start + _WORD <= length:
            bits = _mask_word(mask + start)
        else:
            for bit in range(length - start):
                bits |= (load8(mask + start + bit) != 0) << bit
        if action != "locate" and bits == -1 and stride == size and value_step == size:
            for offset in range(0, _WORD * size, 64):
                here, there = first + offset, values + offset
                _move(here if action == "write" else there, there if action == "write" else here, 64)
            bits, values = 0, values + _WORD * size
        while bits:
            here = first + op("popcount", ~bits & bits - 1) * stride
            if action == "locate":
                store(values, here)
            else:
                _move(here if action == "write" else values, values if action == "write" else here, size)
            bits, values = bits & bits - 1, values + value_step


def split_positions(positions: int, remainders: int, step: int, count: int, length: int) -> None:
    """Divide each position by the length of an axis."""
    for offset in range(count):
        position = load(positions + offset * step)
        store(positions + offset * step, position // length)
        store(remainders + offset * step, position % length)
