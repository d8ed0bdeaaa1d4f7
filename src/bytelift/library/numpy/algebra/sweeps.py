"""Multiplies a large matrix by one vector from the right and by another from the left, reading it only once.

`passes.products` calls it.
"""

from bytelift.ir.intrinsics import c_word, call, entry_point, load, scratch, store
from bytelift.ir.nodes import FROZEN
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi
from bytelift.library.numpy.algebra.driver import MOST_PARTIALS
from bytelift.library.numpy.algebra.kernels import (
    A_K,
    A_M,
    HEIGHT,
    JOB_SIZE,
    OUT,
    OUT_M,
    A,
    B,
    K,
    M,
)
from bytelift.library.workers import share_work

#: The words: a job for DOTS, one for ROWS, and these.
_ROWS_JOB = JOB_SIZE
_DOTS_KERNEL, _ROWS_KERNEL, _COLLECTOR, _ITEM_SIZE, _COST, _PIECES = range(2 * JOB_SIZE, 2 * JOB_SIZE + 48, 8)
#: The bytes of a block of rows that stays in the cache.
_BLOCK = 1 << 16
#: The fewest rows that are worth a partial sum of their own.
_PIECE_HEIGHT = 32


@routine()
def _run_piece(words: int, piece: int) -> int:
    dots, height, row_size = (
        scratch(2 * JOB_SIZE),
        load(words + M),
        load(words + K) * load(words + _ITEM_SIZE),
    )
    rows, pieces = dots + _ROWS_JOB, load(words + _PIECES)
    c_word.memcpy(dots, words, 2 * JOB_SIZE)
    store(rows + OUT, load(rows + OUT) + piece * row_size)
    c_word.memset(load(rows + OUT), 0, row_size)
    row, end = piece * height // pieces, (piece + 1) * height // pieces
    while row < end:
        count = min(end - row, max(_BLOCK // (row_size + 1) & -HEIGHT, HEIGHT))
        store(dots + A, load(words + A) + row * load(words + A_M))
        store(dots + OUT, load(words + OUT) + row * load(words + OUT_M))
        store(dots + M, count)
        call(load(words + _DOTS_KERNEL), dots)
        store(rows + A, load(words + _ROWS_JOB + A) + row * load(rows + A_K))
        store(rows + B, load(dots + A))
        store(rows + K, count)
        call(load(words + _ROWS_KERNEL), rows)
        row += count
    return 0


@routine(reads=FROZEN, writes=())
def data_of(array: int) -> int:
    return load(array + abi.DATA) if array else 0


@routine()
def multiply_both(words: int, count: int) -> int:
    """Nonzero if an output is null or memory runs out. Whether results are finite is asked later."""
    height, width, out = load(words + M), load(words + K), load(words + _ROWS_JOB + OUT)
    pieces = max(min(height // _PIECE_HEIGHT, MOST_PARTIALS), 1)
    partials = (
        c_word.malloc(pieces * width * load(words + _ITEM_SIZE) + 1) if out and load(words + OUT) else 0
    )
    if not partials:
        return 1
    store(words + _ROWS_JOB + OUT, partials)
    store(words + _PIECES, pieces)
    share_work(entry_point(_run_piece), words, pieces, height * width * load(words + _COST) >> 4)
    call(load(words + _COLLECTOR), out, partials, pieces, width)
    c_word.free(partials)
    return 0
