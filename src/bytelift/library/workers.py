"""Native worker threads, and the one routine by which long work is shared out and lets go of the GIL.

The caller publishes a task. Whoever is awake claims its pieces one at a time, and the caller
takes part, so a worker that is slow to wake delays nothing. Workers spin briefly and then sleep, since BLAS
has threads of its own. One caller has the pool at a time; another runs its work by itself.

Whether short tasks gain by sharing depends on how far apart the cores are, on what else runs on them, and on
which of them the code around the tasks leaves the data with. So the pool times the program's progress, now
and then tries the other way for a moment, and keeps the faster.
"""

import ctypes
import os
import sys
import time

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from bytelift import settings
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import (
    atomic_add,
    c_int,
    c_word,
    call,
    call_int,
    entry_point,
    linked,
    load,
    load32,
    pause,
    scratch,
    store,
    store8,
    swap_if,
)
from bytelift.ir.nodes import Symbol
from bytelift.ir.routines import routine
from bytelift.library.sharing import CURRENT_FLAG

#: Nanoseconds of work from which it may be shared with workers that are awake, from which it always is, from
#: which sleeping ones are woken, and from which the GIL is released.
_LEAST_SHARED, _ALWAYS_SHARED, _WORTH_WAKING, _WORTH_RELEASING = 1_500, 250_000, 120_000, 50_000
#: Progress is timed in laps of this much short work. A way is judged by the best of a few, and the other is
#: tried after a number of laps that grows, within limits, each time it loses.
_LAP, _LAPS_JUDGED, _FEWEST_LAPS, _MOST_LAPS = 400_000, 3, 6, 192
#: The nanoseconds of a piece, where work is long enough for threads to even it out, and the most pieces.
_PIECE, MOST_PIECES = 100_000, 64
#: How often an idle worker looks for work before it sleeps: some tens of microseconds.
_SPINS = 2500

# The pool. Words that different threads write lie in different cache lines.
_LIMIT, _ALLOWED, _STARTED, _BLAS_THREADS, _DISMISS, _LEAVING = (8 * index for index in range(6))
#: A thread whose work goes to another library's pool, and what stands for `share_pieces` there.
_GUEST, _GUEST_POOL = 192, 200
_CALLERS, _DEMAND, _LAST_CALL = (64 + 8 * index for index in range(3))
#: `_LAPS_LEFT` is negative during a trial. A pace is the time for 256 ns of estimated work.
_ALONE, _LAP_WORK, _LAP_START, _LAPS_LEFT, _PATIENCE, _PACE, _TRIAL_PACE = range(320, 376, 8)
#: `_CLAIMS` holds the pieces not yet claimed: the first in its low half, and the one after the last above it.
_CLAIMS, _TASK, _CONTEXT = (128 + 8 * index for index in range(3))
_DONE, _RESULT = 256, 264
_SLEEPERS, _MUTEX, _CONDITION, _HANDLES = 384, 512, 640, 768
_MOST_THREADS = 256
_HALF = 32
_pool = (ctypes.c_int64 * (_HANDLES // 8 + _MOST_THREADS))()
# Workers may look at it after this module is gone.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_pool))
_POOL = Symbol("pool", ctypes.addressof(_pool))
_BLAS_THREAD_COUNTS = (
    *("scipy_openblas_get_num_threads64_", "scipy_openblas_get_num_threads", "openblas_get_num_threads"),
    "MKL_Get_Max_Threads",
)
_HAS_THREADS = sys.platform != "win32"
_MONOTONIC = getattr(time, "CLOCK_MONOTONIC", 0)


def default_thread_count() -> int:
    available = settings.available_cores()
    openmp = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    asked = settings.current.threads or (int(openmp) if openmp.isdecimal() else 0)
    return min(asked or available, available) if _HAS_THREADS else 1


def thread_count() -> int:
    return int(_pool[_LIMIT // 8])


def set_thread_count(count: int) -> None:
    """Use this many threads, whatever BLAS does."""
    _pool[_LIMIT // 8], _pool[_BLAS_THREADS // 8] = min(max(1, count), _MOST_THREADS), 0


def _follow_blas() -> None:
    """Use no more threads than NumPy's BLAS does at the time, which is what threadpoolctl sets."""
    numpy = ctypes.CDLL(_multiarray_umath.__file__)
    for name in _BLAS_THREAD_COUNTS:
        if hasattr(numpy, name):
            _pool[_BLAS_THREADS // 8] = ctypes.cast(numpy[name], ctypes.c_void_p).value or 0
            return


def _before_fork() -> None:
    """Python warns of a fork in a process with several threads. They start again when they are needed."""
    if address := _pool[_DISMISS // 8]:
        ctypes.CFUNCTYPE(ctypes.c_int64)(address)()


def _forget_workers() -> None:
    """A forked child has none of the threads, and starts its own when it needs them."""
    kept = {field: _pool[field // 8] for field in (_LIMIT, _BLAS_THREADS)}
    ctypes.memset(_pool, 0, ctypes.sizeof(_pool))
    for field, word in kept.items():
        _pool[field // 8] = word


set_thread_count(default_thread_count())
if settings.current.threads is None:
    _follow_blas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_forget_workers)


@routine(glue=True)
def _run_pieces(from_end: int) -> None:
    """The caller starts at the front and workers at the back, so each tends to meet its own data again."""
    pool, finished, results = linked(_POOL), 0, 0
    if not from_end:
        finished, results = 1, call(load(pool + _TASK), load(pool + _CONTEXT), 0)
    claims = load(pool + _CLAIMS)
    while claims >> _HALF != claims & (1 << _HALF) - 1:
        if swap_if(pool + _CLAIMS, claims, claims - (1 << _HALF) if from_end else claims + 1):
            piece = (claims >> _HALF) - 1 if from_end else claims & (1 << _HALF) - 1
            results |= call(load(pool + _TASK), load(pool + _CONTEXT), piece)
            finished += 1
        claims = load(pool + _CLAIMS)
    while results & ~load(pool + _RESULT):
        known = load(pool + _RESULT)
        swap_if(pool + _RESULT, known, known | results)
    if finished:
        atomic_add(pool + _DONE, finished)


@routine()
def _has_work(pool: int) -> int:
    claims = load(pool + _CLAIMS)
    return claims >> _HALF != claims & (1 << _HALF) - 1


@routine(glue=True)
def _work(number: int) -> int:
    pool, idle = linked(_POOL), 0
    while not load(pool + _LEAVING):
        if number < load(pool + _ALLOWED) and _has_work(pool):
            _run_pieces(1)
            idle = 0
        elif idle < _SPINS:
            pause()
            idle += 1
        else:
            c_int.pthread_mutex_lock(pool + _MUTEX)
            atomic_add(pool + _SLEEPERS, 1)
            if not load(pool + _LEAVING):
                c_int.pthread_cond_wait(pool + _CONDITION, pool + _MUTEX)
            atomic_add(pool + _SLEEPERS, -1)
            c_int.pthread_mutex_unlock(pool + _MUTEX)
            idle = 0
    return 0


@routine(rare=True)
def _dismiss() -> None:
    """End the workers, unless another thread is using them."""
    pool = linked(_POOL)
    if not atomic_add(pool + _CALLERS, 1) and load(pool + _STARTED):
        c_int.pthread_mutex_lock(pool + _MUTEX)
        store(pool + _LEAVING, 1)
        c_int.pthread_cond_broadcast(pool + _CONDITION)
        c_int.pthread_mutex_unlock(pool + _MUTEX)
        for number in range(load(pool + _STARTED)):
            c_int.pthread_join(load(pool + _HANDLES + 8 * number), 0)
        store(pool + _STARTED, 0)
        store(pool + _LEAVING, 0)
    atomic_add(pool + _CALLERS, -1)


@routine(rare=True)
def _wake(pool: int, work: int) -> None:
    if load(pool + _STARTED) == 0:
        c_int.pthread_mutex_init(pool + _MUTEX, 0)
        c_int.pthread_cond_init(pool + _CONDITION, 0)
        store(pool + _DISMISS, entry_point(_dismiss))
    while load(pool + _STARTED) + 1 < load(pool + _LIMIT):
        handle = pool + _HANDLES + 8 * load(pool + _STARTED)
        if c_int.pthread_create(handle, 0, work, load(pool + _STARTED) + 1):
            store(pool + _LIMIT, load(pool + _STARTED) + 1)
        else:
            store(pool + _STARTED, load(pool + _STARTED) + 1)
    c_int.pthread_cond_broadcast(pool + _CONDITION)


@routine()
def clock() -> int:
    """Nanoseconds."""
    reading = scratch(16)
    c_int.clock_gettime(_MONOTONIC, reading)
    return load(reading) * 1_000_000_000 + load(reading + 8)


@routine()
def is_awaited() -> int:
    """Whether a signal or another thread waits for the caller, which holds the GIL."""
    place, path = c_word.PyThreadState_Get(), layout().eval_breaker
    if len(path) > 1:
        place = load(place + path[0])
    return load32(place + path[-1]) & layout().eval_breaker_mask != 0


@routine(glue=True)
def _is_in_demand(pool: int, nanoseconds: int) -> int:
    """Whether this work, with what came in quick succession before it, is worth waking the workers for."""
    now = clock()
    demand = nanoseconds + (load(pool + _DEMAND) if now - load(pool + _LAST_CALL) < 4 * nanoseconds else 0)
    store(pool + _LAST_CALL, now)
    store(pool + _DEMAND, demand if demand < _WORTH_WAKING else 0)
    return demand >= _WORTH_WAKING


@routine(rare=True)
def _end_lap(pool: int) -> None:
    now, left = clock(), load(pool + _LAPS_LEFT) - 1
    pace = 256 * (now - load(pool + _LAP_START)) // load(pool + _LAP_WORK)
    best = pool + (_PACE if left >= 0 else _TRIAL_PACE)
    is_first = (left == _LAPS_JUDGED - 1) | (left == -1)
    store(best, pace if is_first else min(pace, load(best)))
    if not load(pool + _PATIENCE):
        store(pool + _PATIENCE, _FEWEST_LAPS)
        left = _LAPS_JUDGED
    elif left == 0:
        store(pool + _ALONE, 1 - load(pool + _ALONE))
    elif left == -_LAPS_JUDGED:
        left = _FEWEST_LAPS
        if load(pool + _TRIAL_PACE) >= load(pool + _PACE):
            store(pool + _ALONE, 1 - load(pool + _ALONE))
            left = min(4 * load(pool + _PATIENCE), _MOST_LAPS)
        store(pool + _PATIENCE, left)
    store(pool + _LAPS_LEFT, left)
    store(pool + _LAP_START, now)
    store(pool + _LAP_WORK, 0)


@routine(glue=True)
def _run_on_pool(pool: int, task: int, context: int, pieces: int, nanoseconds: int) -> int:
    store8(load(linked(CURRENT_FLAG)), 1)
    store(pool + _TASK, task)
    store(pool + _CONTEXT, context)
    store(pool + _DONE, 0)
    store(pool + _RESULT, 0)
    swap_if(pool + _CLAIMS, load(pool + _CLAIMS), pieces << _HALF | 1)
    is_short_handed = load(pool + _SLEEPERS) | (load(pool + _STARTED) + 1 < load(pool + _LIMIT))
    if is_short_handed and _is_in_demand(pool, nanoseconds):
        _wake(pool, entry_point(_work))
    _run_pieces(0)
    spins = 0
    while load(pool + _DONE) != pieces:
        pause()
        spins += 1
        if spins > _SPINS:
            c_int.sched_yield()
    return atomic_add(pool + _RESULT, 0)


@routine(glue=True)
def threads_allowed() -> int:
    pool = linked(_POOL)
    allowed = load(pool + _LIMIT)
    if load(pool + _BLAS_THREADS):
        allowed = min(allowed, call_int(load(pool + _BLAS_THREADS)))
    if allowed != load(pool + _ALLOWED):
        store(pool + _ALLOWED, allowed)
    return allowed


@routine()
def _is_worth_sharing(nanoseconds: int) -> int:
    return nanoseconds >= (_ALWAYS_SHARED if load(linked(_POOL) + _ALONE) else _LEAST_SHARED)


@routine(glue=True)
def pieces_for(nanoseconds: int) -> int:
    """For work whose result does not depend on how it is cut. Short work gets one piece for each thread."""
    threads = threads_allowed() if _is_worth_sharing(nanoseconds) else 1
    if threads == 1:
        return 1
    pieces = max(nanoseconds // (_PIECE * threads), 1) * threads
    return min(min(pieces, 2 * nanoseconds // _LEAST_SHARED), MOST_PIECES)


@routine(glue=True)
def share_pieces(task: int, context: int, pieces: int, nanoseconds: int) -> int:
    """Call `task(context, piece)` for each piece, in any order and on any thread, and OR the results.

    `nanoseconds` estimates the time that one thread would take. A task must not touch Python objects, and
    finds the floating-point flags of its thread in any state.
    """
    pool, results = linked(_POOL), 0
    is_long = nanoseconds >= _LEAST_SHARED
    if is_long and load(pool + _GUEST) and load(pool + _GUEST) == c_word.PyThread_get_thread_ident():
        return call(load(pool + _GUEST_POOL), task, context, pieces, nanoseconds)
    has_pool = 1 if _HAS_THREADS and is_long and not atomic_add(pool + _CALLERS, 1) else 0
    if has_pool and _is_worth_sharing(nanoseconds) and min(pieces, threads_allowed()) > 1:
        results = _run_on_pool(pool, task, context, pieces, nanoseconds)
    else:
        for piece in range(pieces):
            results |= call(task, context, piece)
    if has_pool and nanoseconds < _ALWAYS_SHARED:
        store(pool + _LAP_WORK, load(pool + _LAP_WORK) + nanoseconds)
        if load(pool + _LAP_WORK) >= _LAP:
            _end_lap(pool)
    if _HAS_THREADS and is_long:
        atomic_add(pool + _CALLERS, -1)
    return results


@routine()
def use_other_pool(share: int) -> None:
    """Send this thread's work there, until this is called with null. Two pools would fight for the cores."""
    if share:
        store(linked(_POOL) + _GUEST_POOL, share)
    store(linked(_POOL) + _GUEST, c_word.PyThread_get_thread_ident() if share else 0)


@routine(glue=True)
def share_work(task: int, context: int, pieces: int, nanoseconds: int) -> int:
    """`share_pieces`, with the GIL released if the work is long."""
    thread = c_word.PyEval_SaveThread() if nanoseconds >= _WORTH_RELEASING else 0
    results = share_pieces(task, context, pieces, nanoseconds)
    if thread:
        c_word.PyEval_RestoreThread(thread)
    return results
