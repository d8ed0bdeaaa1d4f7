"""The routines through which a compiled piece meets its tensors and its caller."""

import torch

from bytelift.backends.llvm.leaving import DECLINED
from bytelift.capture.makers import make_tuple
from bytelift.cpython.containers import BYTES_DATA
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import (
    address,
    c_word,
    call,
    call_int,
    entry_point,
    linked,
    load,
    load32,
    release,
    scratch,
    store,
    swap_if,
)
from bytelift.ir.nodes import ALLOCATOR, FROZEN, Callee
from bytelift.ir.routines import routine
from bytelift.library.torch import internals
from bytelift.library.workers import use_other_pool

READ_INT = Callee("PyLong_AsLongLong", reads=FROZEN, writes=())
#: Nanoseconds of work.
_WORTH_SHARING = 6_000
# DLPack's numbers.
_CPU, _INT, _FLOAT, _BOOL = 1, 0, 2, 6


def type_word(dtype: torch.dtype, ndim: int) -> int:
    """The word of a DLTensor that holds these."""
    code = _BOOL if dtype is torch.bool else _FLOAT if dtype.is_floating_point else _INT
    return ndim | (code | 8 * dtype.itemsize << 8 | 1 << 16) << 32


@routine()
def _data(tensor: int, description: int) -> int:
    if call_int(linked(internals.DESCRIBE), tensor, description):
        c_word.PyErr_Clear()
        return 0
    return load(description + internals.DATA) + load(description + internals.BYTE_OFFSET)


@routine(reads=FROZEN, writes=(ALLOCATOR,))
def data_of(tensor: int) -> int:
    return _data(tensor, scratch(internals.DESCRIPTION_SIZE))


@routine(reads=FROZEN, writes=(ALLOCATOR,))
def data_if_like(words: int, count: int) -> int:
    """From a tensor, and the type word, shape and strides that it must have. Otherwise null."""
    description, rank_bytes = scratch(internals.DESCRIPTION_SIZE), 4 * (count - 2)
    data = _data(load(words), description)
    if not data or load32(description + internals.DEVICE) != _CPU:
        return 0
    if load(description + internals.NDIM) != load(words + 8):
        return 0
    for axis in range(0, rank_bytes, 8):
        length = load(load(description + internals.SHAPE) + axis)
        if length != load(words + 16 + axis):
            return 0
        if length != 1 and load(load(description + internals.STRIDES) + axis) != load(
            words + 16 + rank_bytes + axis
        ):
            return 0
    return data


@routine(reads=FROZEN, writes=(ALLOCATOR,))
def hand_over(words: int, count: int) -> int:
    """The tuple of the results, as a plain word, since the caller owns it."""
    return make_tuple(words, count)


@routine()
def _run_pieces(first: int, end: int, work: int) -> None:
    results = 0
    for piece in range(first, end):
        results |= call(load(work), load(work + 8), piece)
    while results & ~load(work + 16):
        known = load(work + 16)
        swap_if(work + 16, known, known | results)


@routine()
def _share_among_torch_threads(task: int, context: int, pieces: int, nanoseconds: int) -> int:
    """They spin for a long time after PyTorch's own kernels, and are as many as the program has set."""
    work = scratch(24)
    store(work, task)
    store(work + 8, context)
    store(work + 16, 0)
    if pieces > 1 and nanoseconds >= _WORTH_SHARING:
        call_int(linked(internals.PARALLEL_FOR), 0, pieces, 1, entry_point(_run_pieces), work)
    else:
        _run_pieces(0, pieces, work)
    return load(work + 16)


@routine()
def enter(state: int, arguments: int, count: int) -> int:
    """`state` holds the bytes of the code's address and numbers, and what to call if the code gives up."""
    table = load(state + layout().tuple_items) + BYTES_DATA
    use_other_pool(entry_point(_share_among_torch_threads))
    result = call(load(table), c_word.PyThreadState_Get(), arguments, table + 8)
    use_other_pool(0)
    if result == address(None):
        release(result)
    elif result != DECLINED:
        return result
    return c_word.PyObject_Vectorcall(load(state + layout().tuple_items + 8), arguments, count, 0)
