"""Computes the products of a matrix with the vectors of many iterations at once, as one matrix product.

The loop changes neither the matrix nor the array that the vectors lie in. Which vectors will come is guessed
from those that have, and each call checks the guess. The matrix may lose lines from call to call, or gain
them evenly.
"""

import numpy as np

from bytelift.ir.intrinsics import c_word, load, scratch, store
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi
from bytelift.library.numpy.algebra.gufuncs import MATMUL_HEADER, run_matmul
from bytelift.library.numpy.algebra.kernels import (
    A_K,
    A_M,
    B_K,
    B_N,
    COUNT,
    JOB_SIZE,
    OUT,
    OUT_M,
    OUT_N,
    A,
    B,
    K,
    M,
    N,
)
from bytelift.library.numpy.objects import lies_within
from bytelift.library.numpy.scalars import FAILED

# The words. The matrix has so many lines, a distance apart, each of which gives one result.
_STATE, _SPACE, _LOOP, _SIZE, _MATRIX_OWNER, _VECTOR_OWNER = range(0, 48, 8)
_MATRIX, _LINES, _VECTOR, _DISTANCE, _LENGTH, _STRIDE, _VECTOR_STRIDE, _END = range(48, 112, 8)
# The state has the last call's words from `_MATRIX` on, but the matrix with which the batch began, and before
# them these. The first two must start as zero. A negative batch says that the guesses are of no use.
BATCH, LEFT, _STEP, _READY, _WIDTH = range(0, 40, 8)
STATE_SIZE = _END
#: The bytes for the results of a batch, and the vectors in the first batch, in the smallest and the largest.
SPACE, _FIRST_BATCH, _FEWEST, _MOST = 2 << 20, 16, 6, 96
KINDS = (np.float32, np.float64, np.complex64, np.complex128)


@routine(rare=True)
def _multiply(words: int, batch: int, step: int, lines: int) -> int:
    """Nonzero if it fails. Whether results are finite is asked when they are used."""
    job, size = scratch(MATMUL_HEADER + JOB_SIZE) + MATMUL_HEADER, load(words + _SIZE)
    c_word.memset(job, 0, JOB_SIZE)
    store(job + A, load(words + _VECTOR))
    store(job + B, load(words + _MATRIX))
    store(job + OUT, load(load(words + _SPACE) + abi.DATA))
    store(job + COUNT, 1)
    store(job + M, batch)
    store(job + K, load(words + _LENGTH))
    store(job + N, lines)
    store(job + A_M, step)
    store(job + A_K, load(words + _VECTOR_STRIDE))
    store(job + B_K, load(words + _STRIDE))
    store(job + B_N, load(words + _DISTANCE))
    store(job + OUT_M, lines * size)
    store(job + OUT_N, size)
    return run_matmul(job, load(words + _LOOP), batch * lines * load(words + _LENGTH)) & FAILED


@routine(rare=True)
def _begin_batch(words: int, state: int) -> int:
    size, step = load(words + _SIZE), load(words + _VECTOR) - load(state + _VECTOR)
    batch, lines, length = load(state + BATCH), load(words + _LINES), load(words + _LENGTH)
    growth = max(lines - load(state + _LINES), 0)
    if step <= 0 or (step != size and load(words + _VECTOR_STRIDE) != size) or lines * length == 0:
        return 0
    vector, matrix, owner = load(words + _VECTOR), load(words + _MATRIX), load(words + _MATRIX_OWNER)
    along, down = (length - 1) * load(words + _VECTOR_STRIDE), (length - 1) * load(words + _STRIDE)
    while batch >= _FEWEST:
        widest = lines + growth * (batch - 1)
        fits = lies_within(load(words + _VECTOR_OWNER), vector, (batch - 1) * step, along, size)
        fits &= lies_within(owner, matrix, (widest - 1) * load(words + _DISTANCE), down, size)
        if fits and batch * widest * size <= SPACE:
            if _multiply(words, batch, step, widest):
                return 0
            store(state + _STEP, step)
            store(state + LEFT, batch)
            store(state + BATCH, min(2 * batch, _MOST))
            return widest
        batch -= 1 + (batch >> 3)
    return 0


@routine(rare=True)
def look_ahead(words: int, count: int) -> int:
    """The address of this call's results, or null if they must be computed as usual."""
    state, lines = load(words + _STATE), load(words + _LINES)
    if not load(words + _SPACE) or load(state + BATCH) < 0:
        return 0
    differs = 0
    for field in range(_DISTANCE, _END, 8):
        differs |= load(words + field) ^ load(state + field)
    if not load(state + LEFT):
        widest = _begin_batch(words, state) if load(state + BATCH) and not differs else 0
        for field in range(_MATRIX, _END, 8):
            store(state + field, load(words + field))
        store(state + BATCH, max(load(state + BATCH), _FIRST_BATCH))
        if not widest:
            return 0
        store(state + _WIDTH, widest)
        store(state + _READY, load(load(words + _SPACE) + abi.DATA))
    elif differs or load(words + _VECTOR) != load(state + _VECTOR) + load(state + _STEP):
        store(state + BATCH, -1)
        return 0
    offset, ready = load(words + _MATRIX) - load(state + _MATRIX), load(state + _READY)
    first = offset // load(words + _DISTANCE) if load(words + _DISTANCE) else -1
    if first < 0 or first * load(words + _DISTANCE) != offset or first + lines > load(state + _WIDTH):
        store(state + BATCH, -1)
        return 0
    store(state + _VECTOR, load(words + _VECTOR))
    store(state + _LINES, lines)
    store(state + LEFT, load(state + LEFT) - 1)
    store(state + _READY, ready + load(state + _WIDTH) * load(words + _SIZE))
    return ready + first * load(words + _SIZE)
