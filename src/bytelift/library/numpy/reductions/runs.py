"""Reduces along the fastest axes, where the source is a sequence of runs that each give one result.

The elements come straight from memory, or strip by strip from the kernel that produces them. A long run is
halved where NumPy halves it, so neither strips nor threads change a bit.
"""

from bytelift.ir.intrinsics import c_word, call, entry_point, load, load8, scratch, store
from bytelift.ir.routines import routine
from bytelift.library.numpy import jobs
from bytelift.library.numpy.errors import take_own_flags
from bytelift.library.numpy.producers import CONTEXT, PREPARE, PRODUCE
from bytelift.library.numpy.reductions.folds import SLOT
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.workers import MOST_PIECES, pieces_for, share_work

# The words of an order. `_SOURCE` is the address of the elements, or null if a producer follows.
_FOLD, _MERGE, _TARGET, _RUNS, _LENGTH, _SOURCE, _STRIDE, _REPORTED = (8 * index for index in range(8))
#: The cost of an element, as in a plan, or zero to stay on this thread; the size of a result; the longest run
#: that is folded whole; the multiple at which a longer one is halved; the bool that settles the result, or
#: UNDECIDED; and whether the result is an index.
_COST, _RESULT, _LONGEST, _GRAIN, _DECISIVE, _FINDS_INDEX = (8 * index for index in range(8, 14))
#: Two words for the routines' own use, and the producer.
_PIECES, _SLOTS, _PRODUCER = (8 * index for index in range(14, 17))
UNDECIDED = 256
#: Nanoseconds that each run costs apart from its elements.
_RUN_TIME = 3


@routine()
def _fold(order: int, start: int, length: int, runs: int, target: int, step: int, position: int) -> int:
    source, flags = load(order + _SOURCE) + start * load(order + _STRIDE), 0
    if not load(order + _SOURCE):
        source = scratch(jobs.BUFFER)
        produce = load(order + _PRODUCER + PRODUCE)
        flags = call(
            produce, order + _PRODUCER + CONTEXT, source, start, length * runs, load(order + _STRIDE)
        )
    return flags | call(
        load(order + _FOLD), source, load(order + _STRIDE), length, runs, target, step, position
    )


@routine()
def _halves(order: int, run: int, position: int, length: int, slot: int) -> int:
    """Reduce a part of the run that starts at the element numbered `run`."""
    if length <= load(order + _LONGEST):
        return _fold(order, run + position, length, 1, slot, SLOT, position)
    half, other = length >> 1 & -load(order + _GRAIN), scratch(SLOT)
    flags = _halves(order, run, position, half, slot)
    if load8(slot) == load(order + _DECISIVE):
        return flags
    flags |= _halves(order, run, position + half, length - half, other)
    return flags | call(load(order + _MERGE), slot, other)


@routine(rare=True)
def _finish(order: int, run: int, slot: int, target: int) -> int:
    """Of a search, the slot only says in which strip the extreme is."""
    if load(order + _FINDS_INDEX):
        length = min(load(order + _LONGEST), load(order + _LENGTH) - load(slot))
        return _fold(order, run + load(slot), length, 1, target, load(order + _RESULT), load(slot))
    c_word.memcpy(target, slot, load(order + _RESULT))
    return 0


@routine()
def _whole_runs(order: int, piece: int) -> int:
    runs, length, size = load(order + _RUNS), load(order + _LENGTH), load(order + _RESULT)
    run, end = runs * piece // load(order + _PIECES), runs * (piece + 1) // load(order + _PIECES)
    batch, slot, flags = load(order + _LONGEST) // max(length, 1), scratch(SLOT), 0
    take_own_flags()
    while run < end:
        target = load(order + _TARGET) + run * size
        if batch:
            flags |= _fold(order, run * length, length, min(batch, end - run), target, size, 0)
        else:
            flags |= _halves(order, run * length, 0, length, slot)
            flags |= _finish(order, run * length, slot, target)
        run += max(batch, 1)
    return flags | take_own_flags()


@routine(rare=True)
def _branch(order: int, piece: int) -> int:
    """The bits of the piece's number lead from the root of the only run's tree to one of its branches."""
    position, length, bit = 0, load(order + _LENGTH), load(order + _PIECES) >> 1
    while bit:
        half = length >> 1 & -load(order + _GRAIN)
        position, length = (
            position + half if piece & bit else position,
            length - half if piece & bit else half,
        )
        bit >>= 1
    take_own_flags()
    flags = _halves(order, 0, position, length, load(order + _SLOTS) + SLOT * piece)
    return flags | take_own_flags()


@routine(rare=True)
def _share_branches(order: int, nanoseconds: int) -> int:
    pieces, slots = 1, scratch(SLOT * MOST_PIECES)
    most = min(pieces_for(nanoseconds), load(order + _LENGTH) // load(order + _LONGEST))
    while 2 * pieces <= most:
        pieces *= 2
    store(order + _PIECES, pieces)
    store(order + _SLOTS, slots)
    flags, gap = share_work(entry_point(_branch), order, pieces, nanoseconds), SLOT
    while gap < pieces * SLOT:
        left = slots
        while left < slots + pieces * SLOT:
            flags |= call(load(order + _MERGE), left, left + gap)
            left += 2 * gap
        gap *= 2
    flags |= _finish(order, 0, slots, load(order + _TARGET))
    return flags | take_own_flags()


@routine()
def reduce_runs(order: int, count: int) -> int:
    """Nonzero if the reduction must be left to NumPy."""
    runs, length = load(order + _RUNS), load(order + _LENGTH)
    if count * 8 > _PRODUCER and load(order + _PRODUCER + PREPARE):
        call(load(order + _PRODUCER + PREPARE), order + _PRODUCER + CONTEXT)
    if runs * max(length, 1) <= min(load(order + _LONGEST), jobs.BUFFER):
        # Reading the flags takes as long as a short run does.
        flags_matter = load(order + _REPORTED) & ~FAILED
        if flags_matter:
            take_own_flags()
        flags = _fold(order, 0, length, runs, load(order + _TARGET), load(order + _RESULT), 0)
        return (flags | (take_own_flags() if flags_matter else 0)) & load(order + _REPORTED)
    nanoseconds = runs * ((length * load(order + _COST) >> 4) + _RUN_TIME) if load(order + _COST) else 0
    if runs == 1:
        return _share_branches(order, nanoseconds) & load(order + _REPORTED)
    pieces = max(1, min(pieces_for(nanoseconds), runs))
    store(order + _PIECES, pieces)
    return share_work(entry_point(_whole_runs), order, pieces, nanoseconds) & load(order + _REPORTED)
