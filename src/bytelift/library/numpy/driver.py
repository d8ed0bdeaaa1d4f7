"""Runs a kernel over a whole job, so that overlap and floating-point errors end as they do in NumPy.

A result that lies apart from its operands is written in place. From then on there is no going back, since an
earlier statement may have read what is now overwritten, so `replay` issues any warnings. One that overwrites
its own operand is written in place for as long as it is finite, and then strip by strip through a buffer.
When it overlaps an operand in any other way, or when a warning could raise, it goes to the buffer or a
temporary, and is stored only if no flag was raised. So does a statement that has warned lately: a replay is
slow, and only a guard that keeps failing makes the runtime leave the statement to NumPy.
"""

from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import (
    Intrinsic,
    c_word,
    call,
    copy_block,
    entry_point,
    float_flags,
    load,
    load8,
    load16,
    load32,
    release,
    scratch,
    store,
    store8,
    store16,
    store32,
)
from bytelift.ir.nodes import ARRAY_DATA, FROZEN, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64
from bytelift.library.interruptions import postpone, take_error
from bytelift.library.numpy import blocks, jobs
from bytelift.library.numpy.abi import UNDERFLOW
from bytelift.library.numpy.errors import MAY_RAISE, take_own_flags
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.workers import MOST_PIECES, pieces_for, share_work

#: What the threads of a large job share. The last is the start and the end of each piece's remaining
#: elements.
JOB, MODE, REPORTED, TEMPORARY, SPANS = (8 * index for index in range(5))
_DIRECT, TO_TEMPORARY, _BUFFERED, COPY_OUT = range(4)
_BLOCK = 32
#: The runs of a statement for which it is wary after a replay.
_WARY_RUNS = 64
_ITEM_SIZE = jobs.OPERAND_TABLE + 8
_APART, _SAME_PLACE, _ENTANGLED = range(3)


def _address_table(b: Builder, job: Node, plan: Node) -> Node:
    ndim, groups = (b.load(I64, plan, field) for field in (jobs.NDIM, jobs.GROUPS))
    return b.add(b.add(job, jobs.SHAPE), b.mul(b.mul(ndim, 8), b.add(groups, 1)))


#: Where a job lists the addresses of its operands.
_addresses = Intrinsic[int](_address_table)


@routine()
def coalesce(job: int) -> int:
    """Merge axes into the fastest while every operand runs on evenly. Returns the number of rows."""
    plan = load(job + jobs.PLAN)
    ndim, shape = load(plan + jobs.NDIM), job + jobs.SHAPE
    end, rows, merging = shape + 8 * ndim * (1 + load(plan + jobs.GROUPS)), 1, 1
    for axis in range(8, 8 * ndim, 8):
        strides = shape + 8 * ndim
        while merging and strides < end and load(shape + axis) != 1:
            merging = load(strides + axis) == load(strides) * load(shape)
            strides += 8 * ndim
        if merging:
            store(shape, load(shape) * load(shape + axis))
            store(shape + axis, 1)
        rows *= load(shape + axis)
    return rows


@routine(rare=True)
def _interleave(job: int, plan: int, operand: int) -> int:
    """Whether an input's items all lie in the gaps between the output's, as with two columns of a matrix."""
    ndim, entry = load(plan + jobs.NDIM), plan + jobs.OPERAND_TABLE + jobs.OPERAND_SIZE * operand
    strides = job + jobs.SHAPE + 8 * ndim
    addresses, period = _addresses(job, plan), abs(load(strides))
    if period == 0:
        return 0
    for axis in range(0, 8 * ndim, 8):
        if load(strides + axis) % period or load(strides + 8 * ndim * load(entry) + axis) % period:
            return 0
    phase = ((load(addresses + 8 * operand) - load(addresses)) % period + period) % period
    return (phase >= load(plan + _ITEM_SIZE)) & (phase + load(entry + 8) <= period)


@routine(rare=True)
def _overlap(job: int, plan: int) -> int:
    """How the output lies to the inputs, judged by the ranges of addresses that they span."""
    ndim, shape = load(plan + jobs.NDIM), job + jobs.SHAPE
    addresses = _addresses(job, plan)
    verdict, output_low, output_high = _APART, 0, 0
    for operand in range(load(plan + jobs.OPERANDS)):
        entry = plan + jobs.OPERAND_TABLE + jobs.OPERAND_SIZE * operand
        strides, low = shape + 8 * ndim * (1 + load(entry)), load(addresses + 8 * operand)
        high = low + load(entry + 8)
        differs = low ^ load(addresses) | load(entry + 8) ^ load(plan + _ITEM_SIZE)
        for axis in range(0, 8 * ndim, 8):
            span = load(strides + axis) * (load(shape + axis) - 1)
            low, high = low + min(span, 0), high + max(span, 0)
            differs |= span ^ load(shape + 8 * ndim + axis) * (load(shape + axis) - 1)
        if operand == 0:
            output_low, output_high = low, high
        elif low < output_high and output_low < high:
            if not differs:
                verdict = _SAME_PLACE
            elif not _interleave(job, plan, operand):
                return _ENTANGLED
    return verdict


@routine(reads=FROZEN, writes=())
def cross(count: int, target: int, target_step: int, source: int, source_step: int) -> int:
    """Whether two vectors that run the same way at different steps share an item, at different indexes."""
    if count < 2 or target_step == source_step or source_step == 0 or target_step ^ source_step < 0:
        return 0
    reach, distance = (count - 1) * target_step, source - target
    far = distance + (count - 1) * source_step
    if max(distance, far) < min(reach, 0) or min(distance, far) > max(reach, 0):
        return 0
    for index in range(count):
        place = distance + index * source_step
        is_within = (place >= min(reach, 0)) & (place <= max(reach, 0))
        if is_within and place % target_step == 0 and place != index * target_step:
            return 1
    return 0


@routine()
def _copy(target: int, source: int, size: int) -> None:
    """The C library's memcpy is slow to start at the sizes of a buffer."""
    if size < _BLOCK:
        c_word.memcpy(target, source, size)
        return
    for offset in range(0, size - 2 * _BLOCK + 1, 2 * _BLOCK):
        copy_block(target + offset, source + offset, 2 * _BLOCK)
    before_last = max(size - 2 * _BLOCK, 0)
    copy_block(target + before_last, source + before_last, _BLOCK)
    copy_block(target + size - _BLOCK, source + size - _BLOCK, _BLOCK)


@routine()
def scatter(
    job: int, plan: int, source: int, first_row: int, rows: int, first_column: int, columns: int
) -> None:
    """Copy dense results to their places in operand 0."""
    ndim, shape, size = load(plan + jobs.NDIM), job + jobs.SHAPE, load(plan + _ITEM_SIZE)
    strides = shape + 8 * ndim
    step = load(strides)
    for row in range(first_row, first_row + rows):
        target, rest = load(_addresses(job, plan)) + first_column * step, row
        for axis in range(8, 8 * ndim - 8, 8):
            target += rest % load(shape + axis) * load(strides + axis)
            rest //= load(shape + axis)
        target += rest * load(strides + 8 * ndim - 8)
        end = source + columns * size
        if step == size and columns * size >= _BLOCK:
            _copy(target, source, columns * size)
            source = end
        while source < end and size == 8:
            store(target, load(source))
            target, source = target + step, source + 8
        while source < end:
            if size == 4:
                store32(target, load32(source))
            elif size == 1:
                store8(target, load8(source))
            else:
                for part in range(0, size, 2):
                    store16(target + part, load16(source + part))
            target, source = target + step, source + size


@routine(glue=True)
def run_piece(order: int, piece: int) -> int:
    """Returns the reported flags. In place, it stops before the first strip that raises one."""
    job, mode, span = load(order + JOB), load(order + MODE), order + SPANS + 16 * piece
    plan, buffer = load(job + jobs.PLAN), scratch(jobs.BUFFER)
    columns, size = load(job + jobs.SHAPE), load(plan + _ITEM_SIZE)
    position, end, flags = load(span), load(span + 8), 0
    take_own_flags()
    while position < end:
        row, column = position // columns, position % columns
        count = min(end - position, jobs.BUFFER // size if mode == _BUFFERED else end)
        width = min(columns - column, count)
        height = count // columns if width == columns else 1
        dense = buffer if mode == _BUFFERED else load(order + TEMPORARY) + position * size
        if mode != COPY_OUT:
            target = 0 if mode == _DIRECT else dense
            outcome = (
                call(load(job + jobs.KERNEL), job, target, row, height, column, width) | take_own_flags()
            )
            if outcome >= jobs.STOPPED:
                position, mode = position + outcome // jobs.STOPPED - 1, _BUFFERED
                continue
            flags = outcome & load(order + REPORTED)
            if flags:
                break
        if mode >= _BUFFERED:
            scatter(job, plan, dense, row, height, column, width)
        position += width * height
    store(span, position)
    return flags


@routine()
def _run_all(order: int, mode: int, pieces: int, nanoseconds: int) -> int:
    store(order + MODE, mode)
    return share_work(entry_point(run_piece), order, pieces, nanoseconds)


@routine(glue=True)
def _divide(order: int, first: int, total: int, pieces: int) -> None:
    for piece in range(pieces):
        start = first + ((total - first) * piece // pieces & -64)
        store(order + SPANS + 16 * piece, start)
        if piece:
            store(order + SPANS + 16 * piece - 8, start)
    store(order + SPANS + 16 * pieces - 8, total)


@routine(rare=True)
def warn_of_rest(job: int, spans: int, pieces: int) -> None:
    """NumPy computes the elements that are left, only to issue its warnings at the user's lines."""
    warner, args = load(load(job + jobs.PLAN) + jobs.WARNER), scratch(24)
    store(load(job + jobs.PLAN) + jobs.WARY_RUNS, _WARY_RUNS)
    store(args, load(job + jobs.GLOBALS))
    store(args + 8, c_word.PyLong_FromLongLong(job))
    store(args + 16, c_word.PyBytes_FromStringAndSize(spans, 16 * pieces))
    result = c_word.PyObject_Vectorcall(warner, args, 3, 0) if load(args + 8) and load(args + 16) else 0
    if not result:
        error = take_error()
        postpone(error)
        release(error)
    release(result)
    release(load(args + 8))
    release(load(args + 16))


@routine(rare=True)
def is_wary(job: int) -> int:
    """Whether this run of the statement must make sure that it will not warn before it stores anything."""
    left = load(job + jobs.PLAN) + jobs.WARY_RUNS
    was_wary = load(left) > 0
    store(left, max(load(left) - 1, 0))
    return was_wary


@routine(glue=True)
def _run_large(job: int, plan: int, first: int, total: int) -> int:
    traits, policy, overlap = load(plan + jobs.TRAITS), load(job + jobs.POLICY), _APART
    reported = policy | FAILED if traits & jobs.FLAGGING else 0
    if traits & jobs.FRESH:
        overlap = _APART
    elif traits & jobs.FRAGILE or policy & MAY_RAISE:
        overlap = _ENTANGLED
    elif not policy & jobs.APART:
        overlap = _overlap(job, plan)
    elif traits & jobs.IN_PLACE:
        overlap = _SAME_PLACE
    nanoseconds = 0 if traits & jobs.NEEDS_GIL else total * load(plan + jobs.COST) >> 4
    pieces, order = pieces_for(nanoseconds), scratch(SPANS + 16 * MOST_PIECES)
    store(order + JOB, job)
    store(order + REPORTED, reported)
    _divide(order, first, total, pieces)
    if overlap == _ENTANGLED:
        store(order + TEMPORARY, blocks.take(total * load(plan + _ITEM_SIZE)))
        if not load(order + TEMPORARY):
            return 1
        failed = _run_all(order, TO_TEMPORARY, pieces, nanoseconds)
        if not failed:
            _divide(order, first, total, pieces)
            _run_all(order, COPY_OUT, pieces, min(nanoseconds, total >> 1))
        blocks.give_back(0, load(order + TEMPORARY), total * load(plan + _ITEM_SIZE))
        return failed
    # An underflow is the one flag that leaves a finite result.
    may_update = traits & jobs.IN_PLACE if not reported & UNDERFLOW else 0
    mode = _DIRECT if overlap == _APART or may_update else _BUFFERED
    failed = _run_all(order, mode, pieces, nanoseconds)
    if failed and not traits & jobs.FRESH:
        warn_of_rest(job, order + SPANS, pieces)
        store(order + REPORTED, 0)
        return _run_all(order, mode, pieces, nanoseconds)
    return failed


@routine(glue=True)
def _is_quicker_moved(job: int, plan: int, size: int) -> int:
    """Threads that will go on to share the array had better each copy their own part of it."""
    if size <= jobs.BUFFER or pieces_for(size * load(plan + jobs.COST) // load(plan + _ITEM_SIZE) >> 4) == 1:
        return 1
    return _overlap(job, plan) != _APART


@routine(reads=ARRAY_DATA, writes=(ARRAY_DATA,))
def run_unprotected(job: int, count: int) -> int:
    """For a caller that needs no GIL, has ruled out overlap, and undoes the stores if this is nonzero."""
    plan, reported = load(job + jobs.PLAN), load(job + jobs.POLICY) | FAILED
    rows, traits = coalesce(job) if load(plan + jobs.NDIM) > 1 else 1, load(plan + jobs.TRAITS)
    if rows * load(job + jobs.SHAPE) == 0:
        return 0
    if (traits & jobs.IN_PLACE and not reported & UNDERFLOW) or not traits & jobs.FLAGGING:
        return call(load(job + jobs.KERNEL), job, 0, 0, rows, 0, load(job + jobs.SHAPE))
    take_own_flags()
    flags = call(load(job + jobs.KERNEL), job, 0, 0, rows, 0, load(job + jobs.SHAPE)) | take_own_flags()
    return flags & (reported | -jobs.STOPPED)


@routine()
def run_job(job: int, count: int) -> int:
    """Nonzero if the statement must be left to NumPy, which then finds all as it needs it."""
    plan = load(job + jobs.PLAN)
    if load(plan + jobs.WARY_RUNS) and is_wary(job):
        store(job + jobs.POLICY, load(job + jobs.POLICY) | MAY_RAISE)
    rows = coalesce(job) if load(plan + jobs.NDIM) > 1 else 1
    columns, traits, policy = load(job + jobs.SHAPE), load(plan + jobs.TRAITS), load(job + jobs.POLICY)
    size = load(plan + _ITEM_SIZE)
    if rows * columns == 0:
        return 0
    if traits & jobs.MOVES and rows == 1 and _is_quicker_moved(job, plan, columns * size):
        data = _addresses(job, plan)
        c_word.memmove(load(data), load(data + 8), columns * size)
        return 0
    if rows * columns * size > jobs.BUFFER:
        return _run_large(job, plan, 0, rows * columns)
    is_safe = policy & (jobs.APART | MAY_RAISE | UNDERFLOW) == jobs.APART
    buffer = 0 if is_safe | traits & jobs.FRESH else scratch(jobs.BUFFER)
    flags = call(load(job + jobs.KERNEL), job, buffer, 0, rows, 0, columns)
    if traits & jobs.IN_PLACE and not buffer:
        return _run_large(job, plan, flags // jobs.STOPPED - 1, rows * columns) if flags else 0
    reported = policy | FAILED if traits & jobs.FLAGGING else 0
    if reported and (flags | float_flags()) & reported:
        if not (buffer or traits & jobs.FRESH):
            return _run_large(job, plan, 0, rows * columns)
        # Reading the flags is slow, so only now is it asked whether they were there before.
        take_own_flags()
        if (call(load(job + jobs.KERNEL), job, buffer, 0, rows, 0, columns) | take_own_flags()) & reported:
            return 1
    if buffer and rows == 1 and load(job + jobs.SHAPE + 8 * load(plan + jobs.NDIM)) == size:
        _copy(load(_addresses(job, plan)), buffer, columns * size)
    elif buffer:
        scatter(job, plan, buffer, 0, rows, 0, columns)
    return 0
