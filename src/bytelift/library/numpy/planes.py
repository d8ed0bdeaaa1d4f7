"""Runs many iterations of a loop's kernel on one tile of its elements, and then on the next.

The words are the header below, a list, and the job, of which each thread patches a copy. For each word of the
job that varies, the list has where it is, and its column in a table with a row for each iteration.
"""

from bytelift.ir.intrinsics import c_word, call, entry_point, load, scratch, store
from bytelift.ir.routines import routine
from bytelift.library.numpy import jobs
from bytelift.library.numpy.driver import coalesce
from bytelift.library.numpy.errors import take_own_flags
from bytelift.library.workers import pieces_for, share_work

#: The grain is a power of two that the kernel's lanes divide. The two last are offsets.
_TRIPS, _TOTAL, _TILE, _GRAIN, _NANOSECONDS, _TABLE, _PIECES, _JOB, _END, HEADER = range(0, 80, 8)
#: The bytes of a row of the table, and the fewest elements for a thread.
ROW_SIZE, FEWEST = 256, 32


@routine()
def _run_tile(words: int, job: int, row: int, height: int, column: int, width: int) -> int:
    table, flags = load(words + _TABLE), 0
    for values in range(table, table + ROW_SIZE * load(words + _TRIPS), ROW_SIZE):
        for entry in range(words + HEADER, words + load(words + _JOB), 16):
            store(job + load(entry), load(values + load(entry + 8)))
        flags |= call(load(job + jobs.KERNEL), job, 0, row, height, column, width) | take_own_flags()
    return flags


@routine()
def _run_piece(words: int, piece: int) -> int:
    """It chooses widths that the lanes divide or exceed, since with others a kernel repeats positions."""
    job, flags = scratch(jobs.IMAGE_SIZE), 0
    c_word.memcpy(job, words + load(words + _JOB), load(words + _END) - load(words + _JOB))
    position = load(words + _TOTAL) * piece // load(words + _PIECES)
    end, columns = load(words + _TOTAL) * (piece + 1) // load(words + _PIECES), load(job + jobs.SHAPE)
    take_own_flags()
    while position < end:
        count, column = min(end - position, load(words + _TILE)), position % columns
        width = min(columns - column, count)
        height, done, grain = count // columns if width == columns else 1, 0, load(words + _GRAIN)
        while done < width:
            part = width - done & -grain
            if part:
                flags |= _run_tile(words, job, position // columns, height, column + done, part)
            done, grain = done + part, grain >> 1
        position += width * height
    return flags


@routine()
def run_planes(words: int, count: int) -> int:
    """Returns the flags that were raised."""
    coalesce(words + load(words + _JOB))
    pieces = min(pieces_for(load(words + _NANOSECONDS)), load(words + _TOTAL) // FEWEST)
    store(words + _PIECES, pieces)
    return share_work(entry_point(_run_piece), words, pieces, load(words + _NANOSECONDS))
