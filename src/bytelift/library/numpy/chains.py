"""Runs a chain of jobs band by band along their slowest axis, with only a band of each temporary in memory.

For some rows of the result, a stage computes the same rows of its own array, and as many more as that array
is longer. Whichever slices the later stages take of it, they find their rows among those.

The words are the header below, two lists, and an image of the jobs, of which each thread patches a copy. The
lists have: for each stage, where its job starts, the elements of a row and the rows beyond the result's; and
for each address in a temporary, which the image holds as an offset, where it is, where that temporary's band
starts in a thread's area, and the bytes of a row.
"""

from bytelift.ir.intrinsics import c_word, call, entry_point, load, scratch, store
from bytelift.ir.routines import routine
from bytelift.library.numpy import blocks, jobs
from bytelift.library.numpy.driver import coalesce
from bytelift.library.numpy.errors import take_own_flags
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.workers import share_work, threads_allowed

#: The three last are the offsets at which the lists and the image end.
_ROWS, _BAND, _NANOSECONDS, _AREA_SIZE, _AREAS, _PIECES, _STAGES, _ADDRESSES, _IMAGE, HEADER = range(0, 80, 8)


@routine(rare=True)
def _run_span(job: int, start: int, count: int) -> int:
    """Store so many elements in operand 0. Returns the flags, all of which it takes."""
    columns, row, flags = load(job + jobs.SHAPE), 0, 0
    if start >= columns:
        row, start = start // columns, start % columns
    while count:
        width = min(columns - start, count)
        height = count // columns if width == columns else 1
        flags |= call(load(job + jobs.KERNEL), job, 0, row, height, start, width) | take_own_flags()
        row, start, count = row + height, 0, count - width * height
    return flags


@routine(rare=True)
def _run_piece(words: int, piece: int) -> int:
    image, area = scratch(jobs.IMAGE_SIZE), load(words + _AREAS) + piece * load(words + _AREA_SIZE)
    addresses, original, flags = words + load(words + _STAGES), words + load(words + _ADDRESSES), 0
    c_word.memcpy(image, original, words + load(words + _IMAGE) - original)
    row = load(words + _ROWS) * piece // load(words + _PIECES)
    end = load(words + _ROWS) * (piece + 1) // load(words + _PIECES)
    take_own_flags()
    while True:
        height = min(load(words + _BAND), end - row)
        for entry in range(addresses, original, 24):
            band = area + load(entry + 8) - row * load(entry + 16)
            store(image + load(entry), band + load(original + load(entry)))
        for entry in range(words + HEADER, addresses, 24):
            count = (height + load(entry + 16)) * load(entry + 8)
            flags |= _run_span(image + load(entry), row * load(entry + 8), count) if count > 0 else 0
        row += height
        if row == end:
            return flags
    return 0


@routine(rare=True)
def run_chain(words: int, count: int) -> int:
    """Returns the flags that were raised, or FAILED."""
    for entry in range(words + HEADER, words + load(words + _STAGES), 24):
        coalesce(words + load(words + _ADDRESSES) + load(entry))
    pieces = max(min(threads_allowed(), load(words + _ROWS) // load(words + _BAND)), 1)
    size = pieces * load(words + _AREA_SIZE) + 1
    store(words + _PIECES, pieces)
    store(words + _AREAS, blocks.take(size))
    if not load(words + _AREAS):
        return FAILED
    flags = share_work(entry_point(_run_piece), words, pieces, load(words + _NANOSECONDS))
    blocks.give_back(0, load(words + _AREAS), size)
    return flags
