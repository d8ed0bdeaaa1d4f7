"""Runs a kernel over a whole job, so that overlap and floating-point errors end as they do in NumPy.

A small result goes to a buffer, and is stored only if no flag was raised. A large one is written in place when
that can be undone by running the statement again; strip by strip through the buffer when it overwrites its own
operand; and through a temporary when it overlaps an operand in any other way, or when a warning could raise.
"""

from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import (
    c_word,
    call,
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
from bytelift.ir.routines import routine
from bytelift.library.numpy import jobs
from bytelift.library.numpy.errors import MAY_RAISE, take_own_flags, warning_may_raise
from bytelift.library.numpy.scalars import FAILED

_BYTES_DATA = bytes.__basicsize__ - 1
#: Nanoseconds of work from which the GIL is released. A plan's cost is in sixteenths of one per element.
_WORTH_RELEASING = 40_000
_APART, _SAME_PLACE, _ENTANGLED = range(3)


@routine()
def plan_of(job: int) -> int:
    return load(load(job + jobs.PLAN) + layout().tuple_items) + _BYTES_DATA


@routine()
def coalesce(job: int, plan: int) -> int:
    """Merge axes into the fastest while every operand runs on evenly. Returns the number of rows."""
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


@routine()
def _overlap(job: int, plan: int) -> int:
    """How the output lies to the inputs, judged by the ranges of addresses that they span."""
    ndim, shape = load(plan + jobs.NDIM), job + jobs.SHAPE
    addresses = shape + 8 * ndim * (1 + load(plan + jobs.GROUPS))
    verdict, output_low, output_high = _APART, 0, 0
    for operand in range(load(plan + jobs.OPERANDS)):
        entry = plan + jobs.OPERAND_TABLE + jobs.OPERAND_SIZE * operand
        strides, low = shape + 8 * ndim * (1 + load(entry)), load(addresses + 8 * operand)
        high = low + load(entry + 8)
        differs = low ^ load(addresses) | load(entry + 8) ^ load(plan + jobs.OPERAND_TABLE + 8)
        for axis in range(0, 8 * ndim, 8):
            span = load(strides + axis) * (load(shape + axis) - 1)
            low, high = low + min(span, 0), high + max(span, 0)
            differs |= span ^ load(shape + 8 * ndim + axis) * (load(shape + axis) - 1)
        if operand == 0:
            output_low, output_high = low, high
        elif low < output_high and output_low < high:
            if differs:
                return _ENTANGLED
            verdict = _SAME_PLACE
    return verdict


@routine()
def scatter(
    job: int, plan: int, source: int, first_row: int, rows: int, first_column: int, columns: int
) -> None:
    """Copy dense results to their places in operand 0."""
    ndim, shape, size = load(plan + jobs.NDIM), job + jobs.SHAPE, load(plan + jobs.OPERAND_TABLE + 8)
    strides = shape + 8 * ndim
    step = load(strides)
    for row in range(first_row, first_row + rows):
        target, rest = load(shape + 8 * ndim * (1 + load(plan + jobs.GROUPS))) + first_column * step, row
        for axis in range(8, 8 * ndim - 8, 8):
            target += rest % load(shape + axis) * load(strides + axis)
            rest //= load(shape + axis)
        target += rest * load(strides + 8 * ndim - 8)
        end = source + columns * size
        if step == size:
            c_word.memcpy(target, source, columns * size)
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


@routine()
def _through_buffer(job: int, plan: int, rows: int, start: int, reported: int) -> int:
    """From the element numbered `start`. Stops at the first strip with a reported flag, and returns its start."""
    buffer, columns = scratch(jobs.BUFFER), load(job + jobs.SHAPE)
    room = jobs.BUFFER // load(plan + jobs.OPERAND_TABLE + 8)
    row, column = start // columns, start % columns
    while row < rows:
        width = min(columns - column, room)
        height = min(rows - row, max(room // columns, 1))
        if (
            call(load(job + jobs.KERNEL), job, buffer, row, height, column, width) | take_own_flags()
        ) & reported:
            return row * columns + column
        scatter(job, plan, buffer, row, height, column, width)
        column += width
        if column == columns:
            row, column = row + height, 0
    return rows * columns


@routine()
def _let_others_run(plan: int, total: int) -> int:
    is_long = total * load(plan + jobs.COST) >= 16 * _WORTH_RELEASING
    return c_word.PyEval_SaveThread() if is_long and not load(plan + jobs.TRAITS) & jobs.NEEDS_GIL else 0


@routine()
def _take_turn(thread: int) -> None:
    if thread:
        c_word.PyEval_RestoreThread(thread)


@routine()
def _warn_of_rest(job: int, start: int) -> None:
    """NumPy computes the elements from `start` on, only to issue its warnings at the user's lines."""
    args = scratch(24)
    store(args, load(job + jobs.GLOBALS))
    store(args + 8, c_word.PyLong_FromLongLong(job))
    store(args + 16, c_word.PyLong_FromLongLong(start))
    result = 0
    if load(args + 8) and load(args + 16):
        result = c_word.PyObject_Vectorcall(
            load(load(job + jobs.PLAN) + layout().tuple_items + 8), args, 3, 0
        )
    if not result:
        c_word.PyErr_WriteUnraisable(0)
    release(result)
    release(load(args + 8))
    release(load(args + 16))


@routine()
def _run_large(job: int, plan: int, rows: int, reported: int) -> int:
    traits, columns = load(plan + jobs.TRAITS), load(job + jobs.SHAPE)
    total, overlap = rows * columns, _APART
    if not traits & jobs.FRESH:
        overlap = _overlap(job, plan)
        if traits & jobs.FRAGILE or (
            traits & jobs.FLAGGING and (reported & MAY_RAISE or warning_may_raise())
        ):
            overlap = _ENTANGLED
    thread = _let_others_run(plan, total)
    if overlap == _ENTANGLED:
        temporary, failed = c_word.malloc(total * load(plan + jobs.OPERAND_TABLE + 8)), 1
        if temporary:
            failed = (
                call(load(job + jobs.KERNEL), job, temporary, 0, rows, 0, columns) | take_own_flags()
            ) & reported
        if not failed:
            scatter(job, plan, temporary, 0, rows, 0, columns)
        c_word.free(temporary)
    elif overlap == _APART and traits & jobs.ADJACENT:
        failed = (call(load(job + jobs.KERNEL), job, 0, 0, rows, 0, columns) | take_own_flags()) & reported
    else:
        done = _through_buffer(job, plan, rows, 0, reported)
        failed = total - done
        if failed and overlap == _SAME_PLACE and done:
            _take_turn(thread)
            _warn_of_rest(job, done)
            _through_buffer(job, plan, rows, done, 0)
            return 0
    _take_turn(thread)
    return failed


@routine()
def run_job(job: int, count: int) -> int:
    """Nonzero if the statement must be left to NumPy, which then finds all as it needs it."""
    plan = load(load(job + jobs.PLAN) + layout().tuple_items) + _BYTES_DATA
    rows = coalesce(job, plan) if load(plan + jobs.NDIM) > 1 else 1
    columns, traits = load(job + jobs.SHAPE), load(plan + jobs.TRAITS)
    size, reported = load(plan + jobs.OPERAND_TABLE + 8), 0
    if rows * columns == 0:
        return 0
    if traits & jobs.FLAGGING:
        reported = load(job + jobs.POLICY) | FAILED
        take_own_flags()
    if rows * columns * size > jobs.BUFFER:
        return _run_large(job, plan, rows, reported)
    buffer = 0 if traits & jobs.FRESH and traits & jobs.ADJACENT else scratch(jobs.BUFFER)
    flags = call(load(job + jobs.KERNEL), job, buffer, 0, rows, 0, columns)
    if reported and (flags | take_own_flags()) & reported:
        return 1
    if buffer:
        scatter(job, plan, buffer, 0, rows, 0, columns)
    return 0
