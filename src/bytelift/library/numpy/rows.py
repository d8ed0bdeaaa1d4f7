"""Runs the iterations of a Python loop on several threads, when each writes only its own row of an array.

The task, `task(words, record, first, last, failed)`, runs a range of iterations and returns nonzero as soon
as one would leave the loop. Rows are saved before they are written, so such a piece and all after it are
undone, and the serial loop goes on from there. A piece also stops for a signal or another thread, and once
the word at `failed` says that another piece has: it may be in an iteration that the loop would never reach.
In `record` a piece notes the variables that it spills.

The words are the header below; then (array, origin, stride) of each array written, where iteration `n` may
touch `stride` bytes from `origin + n * stride`; then the other arrays read; then what the task needs.
"""

import numpy as np

from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_word, call, entry_point, load, load32, scratch, store
from bytelift.ir.nodes import ARRAY_DATA
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi
from bytelift.library.numpy.objects import edge_of, lie_apart
from bytelift.library.workers import clock, is_awaited, share_pieces, threads_allowed

#: STATE is the address of words that the loop keeps between runs; RECORD is where the records are merged.
TASK, STATE, TRIPS, RECORD, RECORD_SLOTS, WRITTEN, READ, ARRAYS = (8 * index for index in range(8))
#: A record has this many words for each variable: which spill ran last, or 0, and its arguments.
SLOT_WORDS, MOST_SLOTS = 4, 32
STATE_WORDS = 3
_PICOSECONDS, _SKIPS, _FAILURES = 0, 8, 16
_MOST_FAILURES, _SKIPS_BETWEEN_TRIALS = 4, 200

#: Nanoseconds: the least work that is shared, the least that is timed, and the length of a round.
_WORTH_SHARING, _MEASURABLE, _ROUND = 60_000, 3_000, 2_000_000
#: Picoseconds of work for each byte written, below which saving the rows eats the gain.
_PER_BYTE_SAVED = 200
_MOST_PIECES, _MOST_SAVED = 32, 4 << 20
_RECORD_SIZE = 8 * SLOT_WORDS * MOST_SLOTS
_WORDS, _FIRST, _COUNT, _PIECES, _FAILED, _SAVED, _STATUSES = (8 * index for index in range(7))
_RECORDS = _STATUSES + 8 * _MOST_PIECES
_C_CONTIGUOUS = 1


@routine()
def _row_bytes(words: int) -> int:
    """What one iteration may write in all, or 0 if a written array may overlap any other."""
    read, total = words + ARRAYS + 24 * load(words + WRITTEN), 0
    end = read + 8 * load(words + READ)
    for entry in range(words + ARRAYS, read, 24):
        array, other = load(entry), entry + 24
        if load(array + layout().object_type) != address(np.ndarray):
            return 0
        if not load32(array + abi.FLAGS) & _C_CONTIGUOUS or load(entry + 16) <= 0:
            return 0
        while other < end:
            if not lie_apart(array, load(other)):
                return 0
            other += 24 if other < read else 8
        total += load(entry + 16)
    return total


@routine()
def _piece_start(round_: int, piece: int) -> int:
    return load(round_ + _FIRST) + load(round_ + _COUNT) * piece // load(round_ + _PIECES)


@routine()
def _move_rows(round_: int, piece: int, restores: int) -> None:
    words, saved = load(round_ + _WORDS), load(round_ + _SAVED)
    for entry in range(words + ARRAYS, words + ARRAYS + 24 * load(words + WRITTEN), 24):
        origin, stride = load(entry + 8), load(entry + 16)
        start = max(origin + stride * _piece_start(round_, piece), edge_of(load(entry), 0))
        size = min(origin + stride * _piece_start(round_, piece + 1), edge_of(load(entry), 1)) - start
        copy = saved + start - origin - stride * load(round_ + _FIRST)
        if size > 0:
            c_word.memcpy(start if restores else copy, copy if restores else start, size)
        saved += stride * load(round_ + _COUNT)


@routine()
def _run_piece(round_: int, piece: int) -> int:
    words, record = load(round_ + _WORDS), round_ + _RECORDS + _RECORD_SIZE * piece
    for slot in range(load(words + RECORD_SLOTS)):
        store(record + 8 * SLOT_WORDS * slot, 0)
    _move_rows(round_, piece, 0)
    first, last = _piece_start(round_, piece), _piece_start(round_, piece + 1)
    status = call(load(words + TASK), words, record, first, last, round_ + _FAILED)
    if status:
        store(round_ + _FAILED, 1)
    store(round_ + _STATUSES + 8 * piece, status)
    return status


@routine()
def _commit(round_: int) -> int:
    """Keep the pieces before the first that failed. Returns the number of the first iteration not done."""
    words, kept = load(round_ + _WORDS), 0
    while kept < load(round_ + _PIECES) and not load(round_ + _STATUSES + 8 * kept):
        for offset in range(0, 8 * SLOT_WORDS * load(words + RECORD_SLOTS), 8 * SLOT_WORDS):
            slot = round_ + _RECORDS + _RECORD_SIZE * kept + offset
            if load(slot):
                c_word.memcpy(load(words + RECORD) + offset, slot, 8 * SLOT_WORDS)
        kept += 1
    for piece in range(kept, load(round_ + _PIECES)):
        _move_rows(round_, piece, 1)
    return _piece_start(round_, kept)


@routine(writes=(ARRAY_DATA,))
def run_rows(words: int, count: int) -> int:
    """Returns how many iterations are done. Short rounds come first, to find what an iteration costs."""
    state, trips = load(words + STATE), load(words + TRIPS)
    for slot in range(load(words + RECORD_SLOTS)):
        store(load(words + RECORD) + 8 * SLOT_WORDS * slot, 0)
    if load(state + _SKIPS) > 0 and load(state + _PICOSECONDS) * trips < 1000 * _WORTH_SHARING:
        store(state + _SKIPS, load(state + _SKIPS) - 1)
        return 0
    row_bytes = _row_bytes(words)
    if not row_bytes or load(state + _FAILURES) >= _MOST_FAILURES or threads_allowed() < 2:
        return 0
    round_, most = scratch(_RECORDS + _RECORD_SIZE * _MOST_PIECES), min(_MOST_SAVED // row_bytes, trips)
    store(round_ + _WORDS, words)
    store(round_ + _SAVED, c_word.malloc(most * row_bytes) if most > 1 else 0)
    done, size, picoseconds = 0, 1, 0
    while load(round_ + _SAVED) and done < trips and not is_awaited():
        size = min(min(size, most), trips - done)
        pieces, started = min(size, _MOST_PIECES) if picoseconds else 1, clock()
        store(round_ + _FIRST, done)
        store(round_ + _COUNT, size)
        store(round_ + _PIECES, pieces)
        store(round_ + _FAILED, 0)
        failed = share_pieces(entry_point(_run_piece), round_, pieces, picoseconds * size // 1000)
        done, elapsed = _commit(round_), clock() - started
        if failed:
            store(state + _FAILURES, load(state + _FAILURES) + 1 - is_awaited())
            break
        if picoseconds or elapsed >= _MEASURABLE or size == most or done == trips:
            picoseconds = 1000 * elapsed // size + 1
            store(state + _PICOSECONDS, picoseconds)
            if picoseconds < _PER_BYTE_SAVED * row_bytes and pieces == 1:
                store(state + _PICOSECONDS, 0)
            if pieces == 1 and load(state + _PICOSECONDS) * (trips - done) < 1000 * _WORTH_SHARING:
                store(state + _SKIPS, _SKIPS_BETWEEN_TRIALS)
                break
            size = max(1000 * _ROUND // picoseconds, 4 * threads_allowed())
        else:
            size *= 4
    c_word.free(load(round_ + _SAVED))
    return done
