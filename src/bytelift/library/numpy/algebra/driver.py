"""Cuts a large product into pieces for the workers. The cuts depend on the shapes alone, and so do the sums.

Its words are a kernel's job, the header below, and then either the outer axes of a stack or, if a matrix is
computed on the way, the job of its elementwise kernel.
"""

from bytelift.ir.intrinsics import c_word, call, entry_point, load, scratch, store
from bytelift.ir.routines import routine
from bytelift.library.numpy import jobs
from bytelift.library.numpy.algebra.gufuncs import advance, stack_size
from bytelift.library.numpy.algebra.kernels import (
    A_K,
    A_M,
    A_STEP,
    B_K,
    B_N,
    B_STEP,
    COUNT,
    DOTS,
    HEIGHT,
    JOB_SIZE,
    OUT,
    OUT_M,
    OUT_N,
    OUT_STEP,
    ROWS,
    SLABS,
    TILES,
    A,
    B,
    K,
    M,
    N,
)
from bytelift.library.numpy.errors import take_own_flags
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.workers import share_work

#: `_COST` is in sixteenths of a nanosecond for each multiplication. `READY` is null, or where the result has
#: already been computed. `AXES` is FUSED where a job follows.
KERNEL, _COLLECTOR, _SCHEME, _ITEM_SIZE, _COST, _TILE_WIDTH, READY, AXES, _REST = range(
    JOB_SIZE, JOB_SIZE + 72, 8
)
FUSED = -1
#: In the status, beside the flags of an elementwise kernel.
NOT_FINITE = 2 * FAILED

# A plan. The numbers of parts lie where a job has the lengths that they divide.
_WORDS, _UNITS, _PIECES = A, B, OUT
_PARTIAL_SIZE, _PLAN_SIZE = A_STEP, A_STEP + 8
#: The fewest multiplications in a part, the most pieces, and the most partial sums of one result.
_GRAIN, _MOST_PIECES, MOST_PARTIALS = 32_768, 64, 16
#: Parts of these sizes reuse what they have brought into the cache.
_PART_HEIGHT, _PART_WIDTH = 64, 256
_STRIP = 8192
#: The rows of a slab, which are read side by side, and the bytes of each.
_SLAB_DEPTH, _SLAB_WIDTH = 12, 8192


@routine(glue=True)
def _cut(job: int, plan: int, axis: int, unit: int) -> int:
    """Narrow one axis of a job to the part that a unit of work takes. Returns where that starts."""
    parts, length = load(plan + axis), load(job + axis)
    if parts == 1:
        return 0
    start = unit % parts * length // parts
    store(job + axis, (unit % parts + 1) * length // parts - start)
    return start


@routine(glue=True)
def _by_strips(words: int, job: int, first_row: int, first_column: int) -> int:
    """Compute the matrix into a buffer strip by strip, and add the share of each to the output."""
    buffer, size, is_left = scratch(_STRIP), load(words + _ITEM_SIZE), load(words + _SCHEME) == DOTS
    row_axis, column_axis, vector = (
        (M if is_left else K),
        (K if is_left else N),
        load(job + (B if is_left else A)),
    )
    rows, columns, out = load(job + row_axis), load(job + column_axis), load(job + OUT)
    c_word.memset(out, 0, (rows if is_left else columns) * size)
    store(job + (A if is_left else B), buffer)
    most_columns = max(min(columns, _STRIP // size // max(min(rows, HEIGHT), 1)), 1)
    most_rows = max(_STRIP // size // most_columns & -HEIGHT, min(rows, HEIGHT))
    producer, row, status = words + _REST, 0, 0
    take_own_flags()
    while row < rows:
        height, column = min(rows - row, most_rows), 0
        while column < columns:
            width = min(columns - column, most_columns)
            status |= call(
                load(producer + jobs.KERNEL),
                producer,
                buffer,
                first_row + row,
                height,
                first_column + column,
                width,
            )
            store(job + row_axis, height)
            store(job + column_axis, width)
            if is_left:
                store(job + A_M, width * size)
                store(job + B, vector + column * load(job + B_K))
                store(job + OUT, out + row * size)
            else:
                store(job + B_K, width * size)
                store(job + A, vector + row * load(job + A_K))
                store(job + OUT, out + column * size)
            call(load(words + KERNEL), job)
            column += width
        row += height
    return status | take_own_flags()


@routine(rare=True)
def _add_slabs(kernel: int, job: int, columns: int, depth: int) -> None:
    """Set the first columns of the output, with so many rows of `b` at a time."""
    slab = scratch(JOB_SIZE)
    c_word.memcpy(slab, job, JOB_SIZE)
    store(slab + N, columns)
    for row in range(load(job + M)):
        c_word.memset(load(job + OUT) + row * load(job + OUT_M), 0, columns * load(job + OUT_N))
    first = 0
    while first < load(job + K):
        store(slab + A, load(job + A) + first * load(job + A_K))
        store(slab + B, load(job + B) + first * load(job + B_K))
        store(slab + K, min(depth, load(job + K) - first))
        call(kernel, slab)
        first += depth


@routine(rare=True)
def _by_slabs(words: int, job: int) -> None:
    """A tile that overlaps another would add to it twice, so a ragged end is done apart."""
    width, columns = load(words + _TILE_WIDTH), load(job + N)
    _add_slabs(load(words + KERNEL), job, columns - columns % width, _SLAB_DEPTH)
    if columns % width:
        store(job + B, load(job + B) + (columns - width) * load(job + B_N))
        store(job + OUT, load(job + OUT) + (columns - width) * load(job + OUT_N))
        _add_slabs(load(words + KERNEL), job, width, load(job + K))


@routine(glue=True)
def _run_unit(plan: int, unit: int) -> int:
    words, job = load(plan + _WORDS), scratch(JOB_SIZE)
    c_word.memcpy(job, words, JOB_SIZE)
    column = _cut(job, plan, N, unit)
    unit //= load(plan + N)
    row = _cut(job, plan, M, unit)
    unit //= load(plan + M)
    depth, partial = _cut(job, plan, K, unit), unit % load(plan + K) * load(plan + _PARTIAL_SIZE)
    unit //= load(plan + K)
    first = _cut(job, plan, COUNT, unit)
    store(
        job + A, load(job + A) + first * load(job + A_STEP) + row * load(job + A_M) + depth * load(job + A_K)
    )
    store(
        job + B,
        load(job + B) + first * load(job + B_STEP) + depth * load(job + B_K) + column * load(job + B_N),
    )
    partial += first * load(job + OUT_STEP) + row * load(job + OUT_M) + column * load(job + OUT_N)
    store(job + OUT, load(job + OUT) + partial)
    if load(words + AXES) == FUSED:
        is_left = load(words + _SCHEME) == DOTS
        return _by_strips(words, job, row if is_left else depth, depth if is_left else column)
    if load(words + _SCHEME) == SLABS:
        _by_slabs(words, job)
        return 0
    advance(job, words + _REST, load(words + AXES), unit // load(plan + COUNT))
    return call(load(words + KERNEL), job) * NOT_FINITE


@routine(glue=True)
def _run_piece(plan: int, piece: int) -> int:
    units, pieces, status = load(plan + _UNITS), load(plan + _PIECES), 0
    for unit in range(piece * units // pieces, (piece + 1) * units // pieces):
        status |= _run_unit(plan, unit)
    return status


@routine()
def _parts(wanted: int, most: int) -> int:
    return max(min(wanted, most), 1)


@routine()
def _even(parts: int) -> int:
    """Two threads take as long for three parts as for four."""
    return parts + (parts & 1) if parts > 1 else parts


@routine(glue=True)
def multiply(words: int, count: int) -> int:
    """Returns NOT_FINITE, FAILED and the flags of a fused kernel."""
    m, k, n, scheme = load(words + M), load(words + K), load(words + N), load(words + _SCHEME)
    outer = stack_size(words + _REST, load(words + AXES))
    pairs, out, plan = outer * load(words + COUNT), load(words + OUT), scratch(_PLAN_SIZE)
    if pairs * m * n == 0:
        return 0
    if load(words + READY):
        return call(load(words + _COLLECTOR), out, load(words + READY), 1, m * n) * NOT_FINITE
    wanted = _parts(_even(m * k * n // (_GRAIN if m * n > 1 else _GRAIN // 4)), _MOST_PIECES // pairs)
    # Partial sums are kept for a single product only.
    m_parts, k_parts, n_parts, most_partials = 1, 1, 1, (MOST_PARTIALS if pairs == 1 else 1)
    if scheme == TILES:
        m_parts, n_parts = max(m // _PART_HEIGHT, 1), max(n // max(_PART_WIDTH, _GRAIN // (m * k + 1)), 1)
        m_parts = _parts(m * k * n // n_parts // _GRAIN, m_parts)
    elif scheme == SLABS:
        n_parts = _parts(wanted, n * load(words + _ITEM_SIZE) // _SLAB_WIDTH)
        k_parts = _parts(min(min(wanted, MOST_PARTIALS) // n_parts, k // (4 * _PART_HEIGHT)), most_partials)
    elif scheme == ROWS:
        k_parts = _parts(min(wanted, k // _PART_HEIGHT), most_partials)
        n_parts = _parts(wanted // k_parts, n // (8 * _PART_WIDTH))
    else:
        m_parts = _parts(wanted, m // (4 * HEIGHT))
        k_parts = _parts(min(wanted // m_parts, k // _PART_WIDTH), most_partials)
    store(plan + COUNT, _parts(load(words + COUNT) * m * k * n // _GRAIN, load(words + COUNT)))
    store(plan + M, m_parts)
    store(plan + K, k_parts)
    store(plan + N, n_parts)
    store(plan + _WORDS, words)
    store(plan + _UNITS, outer * load(plan + COUNT) * m_parts * k_parts * n_parts)
    store(plan + _PIECES, min(load(plan + _UNITS), _MOST_PIECES))
    store(plan + _PARTIAL_SIZE, m * n * load(words + _ITEM_SIZE))
    partials = c_word.malloc(k_parts * load(plan + _PARTIAL_SIZE)) if k_parts > 1 else out
    if not partials:
        return FAILED
    store(words + OUT, partials)
    nanoseconds = pairs * m * n * max(k, 1) * load(words + _COST) >> 4
    status = share_work(entry_point(_run_piece), plan, load(plan + _PIECES), nanoseconds)
    if k_parts > 1 or (scheme == ROWS) | (scheme == SLABS) or load(words + AXES) == FUSED:
        status |= call(load(words + _COLLECTOR), out, partials, k_parts, pairs * m * n) * NOT_FINITE
    if k_parts > 1:
        c_word.free(partials)
    return status
