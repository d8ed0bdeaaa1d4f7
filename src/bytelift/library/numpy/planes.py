"""Runs many iterations of a loop of array statements on one tile of their elements, and then on the next.

The words are the header below, three lists, and an image of the statements' jobs, of which each thread
patches a copy. The lists have: where each job starts; for each word that varies, where it is and its column
in a table with a row for each iteration; and for each address of a temporary, where it is, the bytes of the
temporaries before it for one element, and its own.
"""

from bytelift.ir.intrinsics import c_word, entry_point, load, scratch, store
from bytelift.ir.routines import routine
from bytelift.library.numpy import jobs
from bytelift.library.numpy.driver import coalesce, plan_of, run_span
from bytelift.library.numpy.errors import take_own_flags
from bytelift.library.workers import pieces_for, share_work

#: The four last are the offsets at which the lists and the image end.
TRIPS, TOTAL, TILE, NANOSECONDS, TABLE, _PIECES, JOBS, VARYING, TEMPORARIES, IMAGE, HEADER = range(0, 88, 8)
#: The bytes of a row of the table, and of a tile's temporaries.
ROW_SIZE, AREA_SIZE = 256, 64 << 10
#: The fewest elements for a thread.
FEWEST = 32


@routine()
def _run_piece(words: int, piece: int) -> int:
    image, area, tile, flags = scratch(jobs.IMAGE_SIZE), scratch(AREA_SIZE), load(words + TILE), 0
    varying, temporaries = words + load(words + JOBS), words + load(words + VARYING)
    original, table = words + load(words + TEMPORARIES), load(words + TABLE)
    c_word.memcpy(image, original, words + load(words + IMAGE) - original)
    start = load(words + TOTAL) * piece // load(words + _PIECES)
    end = load(words + TOTAL) * (piece + 1) // load(words + _PIECES)
    take_own_flags()
    while start < end:
        for entry in range(temporaries, original, 24):
            store(image + load(entry), area + load(entry + 8) * tile - start * load(entry + 16))
        for row in range(table, table + ROW_SIZE * load(words + TRIPS), ROW_SIZE):
            for entry in range(varying, temporaries, 16):
                store(image + load(entry), load(row + load(entry + 8)))
            for entry in range(words + HEADER, varying, 8):
                flags |= run_span(image + load(entry), start, min(tile, end - start))
        start += tile
    return flags


@routine()
def run_planes(words: int, count: int) -> int:
    """Returns the flags that were raised."""
    for entry in range(words + HEADER, words + load(words + JOBS), 8):
        job = words + load(words + TEMPORARIES) + load(entry)
        coalesce(job, plan_of(job))
    pieces = min(pieces_for(load(words + NANOSECONDS)), load(words + TOTAL) // FEWEST)
    store(words + _PIECES, pieces)
    return share_work(entry_point(_run_piece), words, pieces, load(words + NANOSECONDS))
