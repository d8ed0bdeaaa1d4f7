"""Runs the iterations of a Python loop on several threads, when each writes only its own row of an array.

The task, `task(words, record, first, last, failed)`, runs a range of iterations and returns nonzero as soon
as one would leave the loop. Rows are saved before they are written, so such a piece and all after it are
undone, and the serial loop goes on from there. A piece also stops for a signal or another thread, and once
the word at `failed` says that another piece has: it may be in an iteration that the loop would never reach.
In `record` a piece notes the variables that it spills.

Once another thread has asked for the GIL, later runs release it. Any other thread may be writing other parts
of the same rows, which undoing would spoil. So if there is one, the task works on a copy, of which the
changes are kept.

The words are the header below; then (array, origin, stride, shift) of each array written, where iteration `n`
may touch `stride` bytes from `origin + n * stride`, and the task adds the shift to such addresses; then the
other arrays read; then what the task needs.
"""

import numpy as np

from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import (
    address,
    c_word,
    call,
    entry_point,
    load,
    load8,
    load32,
    scratch,
    store,
    store8,
)
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi
from bytelift.library.numpy.objects import edge_of, lie_apart
from bytelift.library.workers import clock, is_awaited, share_pieces, threads_allowed

#: STATE is the address of words that the loop keeps between runs; RECORD is where the records are merged.
TASK, STATE, TRIPS, RECORD, RECORD_SLOTS, WRITTEN, READ, MAY_RELEASE, ARRAYS = range(0, 72, 8)
ORIGIN, _STRIDE, SHIFT, ENTRY_SIZE = 8, 16, 24, 32
#: A record has this many words for each variable: which spill ran last, or 0, and its arguments.
SLOT_WORDS, MOST_SLOTS = 4, 32
STATE_WORDS = 4
_PICOSECONDS, _SKIPS, _FAILURES, _RELEASES = 0, 8, 16, 24
_MOST_FAILURES, _SKIPS_BETWEEN_TRIALS, _RELEASES_PER_REQUEST = 4, 200, 50

#: Nanoseconds: the least work that is shared, the least that is timed, a round, and a run without the GIL.
_WORTH_SHARING, _MEASURABLE, _ROUND, _RELEASED_RUN = 60_000, 3_000, 2_000_000, 50_000_000
#: Picoseconds of work for each byte written, below which saving the rows eats the gain.
_PER_BYTE_SAVED = 200
_MOST_PIECES, _MOST_SAVED = 32, 4 << 20
_RECORD_SIZE = 8 * SLOT_WORDS * MOST_SLOTS
_WORDS, _FIRST, _COUNT, _PIECES, _FAILED, _SAVED, _TO_COPY, _STATUSES = range(0, 64, 8)
_SAVE, _RESTORE, _KEEP_CHANGES = range(3)
_RECORDS = _STATUSES + 8 * _MOST_PIECES
_C_CONTIGUOUS = 1


@routine()
def _row_bytes(words: int) -> int:
    """What one iteration may write in all, or 0 if a written array may overlap any other."""
    read, total = words + ARRAYS + ENTRY_SIZE * load(words + WRITTEN), 0
    end = read + 8 * load(words + READ)
    for entry in range(words + ARRAYS, read, ENTRY_SIZE):
        array, other = load(entry), entry + ENTRY_SIZE
        if load(array + layout().object_type) != address(np.ndarray):
            return 0
        if not load32(array + abi.FLAGS) & _C_CONTIGUOUS or load(entry + _STRIDE) <= 0:
            return 0
        while other < end:
            if not lie_apart(array, load(other)):
                return 0
            other += ENTRY_SIZE if other < read else 8
        total += load(entry + _STRIDE)
    return total


@routine()
def _piece_start(round_: int, piece: int) -> int:
    return load(round_ + _FIRST) + load(round_ + _COUNT) * piece // load(round_ + _PIECES)


@routine()
def _keep_changes(target: int, old: int, new: int, size: int, item_size: int) -> None:
    if item_size % 8:
        for byte in range(size):
            if load8(old + byte) != load8(new + byte):
                store8(target + byte, load8(new + byte))
        return
    for word in range(0, size, 8):
        if load(old + word) != load(new + word):
            store(target + word, load(new + word))


@routine()
def _move_rows(round_: int, piece: int, action: int) -> None:
    """`_TO_COPY` is the distance from the saved rows to the copy that the task works on, if there is one."""
    words, saved, to_copy = load(round_ + _WORDS), load(round_ + _SAVED), load(round_ + _TO_COPY)
    for entry in range(words + ARRAYS, words + ARRAYS + ENTRY_SIZE * load(words + WRITTEN), ENTRY_SIZE):
        origin, stride = load(entry + ORIGIN), load(entry + _STRIDE)
        start = max(origin + stride * _piece_start(round_, piece), edge_of(load(entry), 0))
        size = max(min(origin + stride * _piece_start(round_, piece + 1), edge_of(load(entry), 1)) - start, 0)
        shift = saved - origin - stride * load(round_ + _FIRST)
        if action == _KEEP_CHANGES:
            _keep_changes(
                start,
                start + shift,
                start + shift + to_copy,
                size,
                load(load(load(entry) + abi.DESCR) + abi.ITEM_SIZE),
            )
        elif action == _RESTORE:
            c_word.memcpy(start, start + shift, size)
        else:
            c_word.memcpy(start + shift, start, size)
            if to_copy:
                c_word.memcpy(start + shift + to_copy, start + shift, size)
                store(entry + SHIFT, shift + to_copy)
        saved += stride * load(round_ + _COUNT)


@routine()
def _run_piece(round_: int, piece: int) -> int:
    words, record = load(round_ + _WORDS), round_ + _RECORDS + _RECORD_SIZE * piece
    for slot in range(load(words + RECORD_SLOTS)):
        store(record + 8 * SLOT_WORDS * slot, 0)
    _move_rows(round_, piece, _SAVE)
    first, last = _piece_start(round_, piece), _piece_start(round_, piece + 1)
    status = call(load(words + TASK), words, record, first, last, round_ + _FAILED)
    if status:
        store(round_ + _FAILED, 1)
    store(round_ + _STATUSES + 8 * piece, status)
    return status


@routine()
def _keep_piece(round_: int, piece: int) -> None:
    _move_rows(round_, piece, _KEEP_CHANGES)


@routine()
def _has_company() -> int:
    return (
        c_word.PyThreadState_Next(c_word.PyInterpreterState_ThreadHead(c_word.PyInterpreterState_Get())) != 0
    )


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
    if kept and load(round_ + _TO_COPY):
        share_pieces(entry_point(_keep_piece), round_, kept, load(round_ + _COUNT) * _row_bytes(words) >> 4)
    for piece in range(kept, 0 if load(round_ + _TO_COPY) else load(round_ + _PIECES)):
        _move_rows(round_, piece, _RESTORE)
    return _piece_start(round_, kept)


@routine()
def run_rows(words: int, count: int) -> int:
    """Returns twice the number of iterations done, and one more if other threads may have run.

    At least one iteration is then left. Short rounds come first, to find what an iteration costs.
    """
    state, trips = load(words + STATE), load(words + TRIPS)
    for slot in range(load(words + RECORD_SLOTS)):
        store(load(words + RECORD) + 8 * SLOT_WORDS * slot, 0)
    if load(state + _SKIPS) > 0 and load(state + _PICOSECONDS) * trips < 1000 * _WORTH_SHARING:
        store(state + _SKIPS, load(state + _SKIPS) - 1)
        return 0
    row_bytes = _row_bytes(words)
    if not row_bytes or load(state + _FAILURES) >= _MOST_FAILURES or threads_allowed() < 2:
        return 0
    releases = load(words + MAY_RELEASE) & (load(state + _RELEASES) > 0)
    trips, copies = trips - releases, releases | _has_company()
    round_, most = scratch(_RECORDS + _RECORD_SIZE * _MOST_PIECES), min(_MOST_SAVED // row_bytes, trips)
    store(round_ + _WORDS, words)
    store(round_ + _SAVED, c_word.malloc(most * row_bytes << copies) if most > 1 else 0)
    store(round_ + _TO_COPY, most * row_bytes * copies)
    done, size, picoseconds, deadline = 0, 1, 0, clock() + _RELEASED_RUN
    thread = c_word.PyEval_SaveThread() if releases else 0
    while load(round_ + _SAVED) and done < trips and (clock() < deadline if releases else 1 - is_awaited()):
        size = min(min(size, most), trips - done)
        pieces, started = min(size, _MOST_PIECES) if picoseconds else 1, clock()
        store(round_ + _FIRST, done)
        store(round_ + _COUNT, size)
        store(round_ + _PIECES, pieces)
        store(round_ + _FAILED, 0)
        failed = share_pieces(entry_point(_run_piece), round_, pieces, picoseconds * size // 1000)
        done, elapsed = _commit(round_), clock() - started
        if failed:
            store(state + _FAILURES, load(state + _FAILURES) + (0 if releases or is_awaited() else 1))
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
    if releases:
        c_word.PyEval_RestoreThread(thread)
    store(state + _RELEASES, _RELEASES_PER_REQUEST if is_awaited() else load(state + _RELEASES) - releases)
    return 2 * done + releases
