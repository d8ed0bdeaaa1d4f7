"""Runs a stencil that overwrites its own operand, with no temporary of its size: stores lag behind.

Each thread computes its part in chunks that are longer than the stencil reaches, and stores one when it has
computed the next. Its first and last chunks, which its neighbours read, wait until all have finished.

The words are a job, and then how many bytes its operands lie from operand 0 at most. That is negative if they
may overlap it in any other way than by such a shift.
"""

from bytelift.ir.intrinsics import entry_point, load, scratch, store
from bytelift.ir.routines import routine
from bytelift.library.numpy import blocks, driver, jobs
from bytelift.library.numpy.errors import MAY_RAISE
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.workers import MOST_PIECES, pieces_for, share_work, threads_allowed

#: What the threads share. The last is the start and the end of each piece's remaining elements.
_JOB, _REPORTED, _SIZE, _CHUNK, _CHUNKS, _PIECES, _AREAS, _SPANS = range(0, 64, 8)
#: The fewest bytes in a chunk, and the fewest chunks in a piece.
_SMALLEST, _FEWEST = 8192, 8
#: A thread has room for its first chunk and for two more. The very last chunk may be twice as long.
_ROOM = 5


@routine()
def _move(order: int, piece: int, chunk: int, mode: int) -> int:
    """Compute a chunk into the thread's area, or store it from there."""
    length, size, inner = load(order + _CHUNK), load(order + _SIZE), scratch(driver.SPANS + 16)
    is_first = chunk == load(order + _CHUNKS) * piece // load(order + _PIECES)
    slot = _ROOM * piece + (0 if is_first else 1 + 2 * (chunk & 1))
    store(inner + driver.JOB, load(order + _JOB))
    store(inner + driver.MODE, mode)
    store(inner + driver.REPORTED, load(order + _REPORTED))
    store(inner + driver.TEMPORARY, load(order + _AREAS) + (slot - chunk) * length * size)
    store(inner + driver.SPANS, chunk * length)
    end = load(order + _SPANS + 16 * piece + 8)
    store(inner + driver.SPANS + 8, end if end < (chunk + 2) * length else (chunk + 1) * length)
    return driver.run_piece(inner, 0)


@routine()
def _run_piece(order: int, piece: int) -> int:
    """It stops before a chunk that raises a reported flag, all of whose operands are then as they were."""
    span, length = order + _SPANS + 16 * piece, load(order + _CHUNK)
    first = load(order + _CHUNKS) * piece // load(order + _PIECES)
    for chunk in range(load(span) // length, load(span + 8) // length):
        if _move(order, piece, chunk, driver.TO_TEMPORARY):
            store(span, chunk * length)
            return 1
        if chunk > first + 1:
            _move(order, piece, chunk - 1, driver.COPY_OUT)
    store(span, load(span + 8))
    return 0


@routine(rare=True)
def _chunk_length(job: int, plan: int, reach: int) -> int:
    """Elements further apart than this do not read each other's places. Zero if that cannot be told."""
    shape, ndim, length, row = job + jobs.SHAPE, load(plan + jobs.NDIM), 0, 1
    for axis in range(shape, shape + 8 * ndim, 8):
        stride = load(axis + 8 * ndim)
        if load(axis) > 1 and stride <= 0:
            return 0
        length = (reach // stride + 2) * row if load(axis) > 1 else length
        row *= load(axis)
    return max(length, _SMALLEST // load(plan + jobs.OPERAND_TABLE + 8))


@routine()
def run_lagging(job: int, count: int) -> int:
    """Like `run_job`."""
    plan, reach, policy = load(job + jobs.PLAN), load(job + 8 * count - 8), load(job + jobs.POLICY)
    total = driver.coalesce(job) * load(job + jobs.SHAPE)
    length = _chunk_length(job, plan, reach) if reach >= 0 and not policy & MAY_RAISE else 0
    if not length or total < _FEWEST * length or load(plan + jobs.WARY_RUNS):
        return driver.run_job(job, count)
    order, chunks, size = (
        scratch(_SPANS + 16 * MOST_PIECES),
        total // length,
        load(plan + jobs.OPERAND_TABLE + 8),
    )
    nanoseconds = total * load(plan + jobs.COST) >> 4
    pieces = min(min(pieces_for(nanoseconds), chunks // _FEWEST), threads_allowed())
    store(order + _AREAS, blocks.take(pieces * _ROOM * length * size))
    if not load(order + _AREAS):
        return 1
    store(order + _JOB, job)
    store(order + _REPORTED, policy | FAILED if load(plan + jobs.TRAITS) & jobs.FLAGGING else 0)
    store(order + _SIZE, size)
    store(order + _CHUNK, length)
    store(order + _CHUNKS, chunks)
    store(order + _PIECES, pieces)
    for piece in range(pieces):
        store(order + _SPANS + 16 * piece, chunks * piece // pieces * length)
        store(
            order + _SPANS + 16 * piece + 8,
            total if piece + 1 == pieces else chunks * (piece + 1) // pieces * length,
        )
    if share_work(entry_point(_run_piece), order, pieces, nanoseconds):
        driver.warn_of_rest(job, order + _SPANS, pieces)
        store(order + _REPORTED, 0)
        share_work(entry_point(_run_piece), order, pieces, nanoseconds)
    for piece in range(pieces):
        _move(order, piece, chunks * piece // pieces, driver.COPY_OUT)
        _move(order, piece, chunks * (piece + 1) // pieces - 1, driver.COPY_OUT)
    blocks.give_back(0, load(order + _AREAS), pieces * _ROOM * length * size)
    return 0
