"""The loops that count a mask's true items, and that read, write or locate the items which it selects.

A mask is adjacent bools or, if a kernel has produced it, bits. Either is read 64 items at a time, as a word,
so the work has one branch that is hard to predict for each word. A table has the number of true items before
each block, by which a walk can start at any selected item.
"""

from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import (
    Intrinsic,
    c_word,
    call,
    entry_point,
    load,
    load8,
    op,
    scratch,
    store,
    word,
)
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I8, I64, vector
from bytelift.library.numpy import jobs
from bytelift.library.numpy.driver import is_wary, warn_of_rest
from bytelift.library.numpy.errors import take_own_flags
from bytelift.library.numpy.moves import move, move_copies
from bytelift.library.numpy.producers import CONTEXT, PREPARE, PRODUCE
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.workers import MOST_PIECES, pieces_for, share_work

#: The items of a word and of a block.
WORD, BLOCK = 64, 4096


@Intrinsic
def _word_of(b: Builder, bools: Node) -> Node:
    return word(b, b.convert("bitcast", b.op("ne", b.load(vector(I8, WORD), bools, 0, ARRAY_DATA), 0), I64))


@routine()
def _last_word(bools: int, count: int) -> int:
    bits = 0
    for bit in range(count):
        bits |= (load8(bools + bit) != 0) << bit
    return bits


# An order to count. Without a producer the mask is bools in memory, and with one it is where the bits go.
_MASK, _LENGTH, _TABLE, _TIME, _REPORTED, _PIECES, _PRODUCER = (8 * index for index in range(7))


@routine()
def _count_piece(order: int, piece: int) -> int:
    length, produce = load(order + _LENGTH), load(order + _PRODUCER + PRODUCE)
    blocks, pieces = (length + BLOCK - 1) // BLOCK, load(order + _PIECES)
    buffer, flags = scratch(BLOCK), 0
    flags_matter = load(order + _REPORTED) & ~FAILED
    if flags_matter:
        take_own_flags()
    for start in range(blocks * piece // pieces * BLOCK, blocks * (piece + 1) // pieces * BLOCK, BLOCK):
        mask, count, total = load(order + _MASK), min(length - start, BLOCK), 0
        bools = buffer if produce else mask + start
        if produce:
            flags |= call(produce, order + _PRODUCER + CONTEXT, buffer, start, count, 1)
        for at in range(0, count, WORD):
            bits = _word_of(bools + at) if at + WORD <= count else _last_word(bools + at, count - at)
            total += op("popcount", bits)
            if produce:
                store(mask + (start + at >> 3), bits)
        store(load(order + _TABLE) + start // BLOCK * 8, total)
    return flags | (take_own_flags() if flags_matter else 0)


@routine()
def count_truths(order: int, count: int) -> int:
    """Fills in the table. Returns the number of true items, or -1 if the mask must be left to NumPy."""
    blocks, nanoseconds = (load(order + _LENGTH) + BLOCK - 1) // BLOCK, load(order + _TIME)
    if load(order + _PRODUCER + PREPARE):
        call(load(order + _PRODUCER + PREPARE), order + _PRODUCER + CONTEXT)
    pieces = min(pieces_for(nanoseconds), blocks) if blocks > 1 else 1
    store(order + _PIECES, pieces)
    flags = (
        share_work(entry_point(_count_piece), order, pieces, nanoseconds)
        if blocks > 1
        else _count_piece(order, 0)
    )
    table, total = load(order + _TABLE), 0
    for entry in range(table, table + 8 * blocks, 8):
        found = load(entry)
        store(entry, total)
        total += found
    return -1 if flags & load(order + _REPORTED) else total


# A walk over an array that has the mask's shape. It starts like an order to count. Then come its own size in
# bytes, its mover, the size of an item, where a job keeps the address of the items that it has read, the
# array's address, and the length and stride of each axis, fastest first.
_WALK_SIZE, MOVER, _ITEM_SIZE, _SLOT, _DATA, _AXES = (8 * index for index in range(3, 9))
WALK_HEADER = _AXES // 8


@routine()
def _block_of(walk: int, number: int) -> int:
    """The last block before which there are no more than so many true items."""
    table, block, blocks = load(walk + _TABLE), 0, (load(walk + _LENGTH) + BLOCK - 1) // BLOCK
    while blocks > 1:
        half = blocks >> 1
        block += half & -(load(table + 8 * (block + half)) <= number)
        blocks -= half
    return block


def mover(
    walk: int, values: int, first: int, count: int, step: int, *, size: int, action: str, is_packed: bool
) -> None:
    """Read `count` selected items into the values, write them from those, or locate them there."""
    mask, length, stride = load(walk + _MASK), load(walk + _LENGTH), load(walk + _AXES + 8)
    block = _block_of(walk, first)
    position, end, data = block * BLOCK, 0, 0
    skipped = first - load(load(walk + _TABLE) + 8 * block)
    # The length is tested too, since another thread may have changed the mask after it was counted.
    while count and position < length:
        if position >= end:
            row, data = position // load(walk + _AXES), load(walk + _DATA)
            end = (row + 1) * load(walk + _AXES)
            data -= row * load(walk + _AXES) * stride
            for axis in range(walk + _AXES + 16, walk + load(walk + _WALK_SIZE), 16):
                data, row = data + row % load(axis) * load(axis + 8), row // load(axis)
        base = position & -WORD
        if is_packed:
            bits = load(mask + (base >> 3))
            while not bits and base + WORD < end:
                base += WORD
                position, bits = base, load(mask + (base >> 3))
        else:
            bits = _word_of(mask + base) if base + WORD <= length else _last_word(mask + base, length - base)
        bits &= -1 << position - base
        position = base + WORD
        if end < position:
            position, bits = end, bits & (1 << end - base) - 1
        found = op("popcount", bits)
        if found <= skipped:
            skipped -= found
            continue
        for _ in range(skipped):
            bits &= bits - 1
        found, skipped, start = min(found - skipped, count), 0, data + base * stride
        count -= found
        if found == WORD and action == "locate":
            for here in range(start, start + WORD, 2):
                store(values, here)
                store(values + step, here + 1)
                values += 2 * step
        elif action != "locate" and found == WORD and stride == size and step == size:
            for offset in range(0, WORD * size, 64):
                here, there = start + offset, values + offset
                move(here if action == "write" else there, there if action == "write" else here, 64)
            values += WORD * size
        elif action == "write" and found == WORD and stride == size and step == 0:
            for offset in range(0, WORD * size, 64):
                move_copies(start + offset, values, size)
        else:
            for _ in range(found):
                here = start + op("popcount", ~bits & bits - 1) * stride
                if action == "locate":
                    store(values, here)
                else:
                    move(here if action == "write" else values, values if action == "write" else here, size)
                bits, values = bits & bits - 1, values + step


def move_piece(start: int, stop: int, args: int) -> None:
    """The arguments are the address and the step of the values, and a walk."""
    values, step, walk = load(args), load(args + 8), args + 16
    call(load(walk + MOVER), walk, values + start * step, start, stop - start, step)


# The context in which a kernel works on selected items: the bytes that its walks take, the bytes of its job,
# the walks and the job.
_WALKS_SIZE, _JOB_SIZE, _WALKS = (8 * index for index in range(3))
#: The elements that such a kernel is given at a time, and the most bytes that its walks read for each.
_STRIP, MOST_READ = 1024, 32
MOST_JOB_WORDS = 256


@routine()
def _read_into(context: int, job: int, space: int, start: int, count: int) -> None:
    """Read a range of the selected items of each walk, and point the job at them."""
    walk = context + _WALKS
    while walk < context + _WALKS + load(context + _WALKS_SIZE):
        size = load(walk + _ITEM_SIZE)
        call(load(walk + MOVER), walk, space, start, count, size)
        store(job + load(walk + _SLOT), space - start * size)
        walk, space = walk + load(walk + _WALK_SIZE), space + (count * size + 15 & -16)


@routine()
def produce_selected(context: int, buffer: int, start: int, count: int, size: int) -> int:
    job, space, flags = scratch(8 * MOST_JOB_WORDS), scratch(_STRIP * MOST_READ), 0
    c_word.memcpy(job, context + _WALKS + load(context + _WALKS_SIZE), load(context + _JOB_SIZE))
    for done in range(0, count, _STRIP):
        width = min(count - done, _STRIP)
        _read_into(context, job, space, start + done, width)
        # A kernel may clear the flags as it starts.
        flags |= take_own_flags()
        flags |= call(load(job + jobs.KERNEL), job, buffer + done * size, 0, 1, start + done, width)
    return flags


# An order to store: the number of items, an estimate of the time, the flags that are reported, a word for
# the routines' own use, the target's walk, and the context of the kernel.
_TOTAL, _DURATION, _FLAGS, _SPANS, _TARGET = (8 * index for index in range(5))


@routine()
def _compute_piece(order: int, piece: int, stores: int) -> int:
    """Stops before the first strip that raises a flag which is reported. It notes how far it has stored."""
    walk, span = order + _TARGET, load(order + _SPANS) + 16 * piece
    buffer, size = scratch(jobs.BUFFER), load(walk + _ITEM_SIZE)
    take_own_flags()
    start = load(span)
    while start < load(span + 8):
        count = min(load(span + 8) - start, jobs.BUFFER // size)
        flags = produce_selected(walk + load(walk + _WALK_SIZE), buffer, start, count, size)
        if (flags | take_own_flags()) & load(order + _FLAGS):
            return 1
        if stores:
            call(load(walk + MOVER), walk, buffer, start, count, size)
            store(span, start + count)
        start += count
    return 0


@routine()
def _store_piece(order: int, piece: int) -> int:
    return _compute_piece(order, piece, 1)


@routine(rare=True)
def _try_piece(order: int, piece: int) -> int:
    return _compute_piece(order, piece, 0)


@routine()
def store_selected(order: int, count: int) -> int:
    """Nonzero if nothing has been stored, and the statement must be left to NumPy."""
    total, walk, nanoseconds = load(order + _TOTAL), order + _TARGET, load(order + _DURATION)
    is_one_strip = total * load(walk + _ITEM_SIZE) <= jobs.BUFFER
    pieces = 1 if is_one_strip else pieces_for(nanoseconds)
    spans = scratch(16 * MOST_PIECES)
    store(order + _SPANS, spans)
    for piece in range(pieces):
        store(spans + 16 * piece, total * piece // pieces)
        store(spans + 16 * piece + 8, total * (piece + 1) // pieces)
    context = walk + load(walk + _WALK_SIZE)
    job = context + _WALKS + load(context + _WALKS_SIZE)
    if is_wary(job) and share_work(entry_point(_try_piece), order, pieces, nanoseconds):
        return 1
    failed = share_work(entry_point(_store_piece), order, pieces, nanoseconds)
    if is_one_strip or not failed:
        return failed
    space = c_word.malloc((total + 16) * MOST_READ)
    if space:
        _read_into(context, job, space, 0, total)
        warn_of_rest(job, spans, pieces)
        c_word.free(space)
    store(order + _FLAGS, 0)
    return share_work(entry_point(_store_piece), order, pieces, nanoseconds)
