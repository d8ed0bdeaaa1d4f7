"""Routines that allocate arrays. Their words are the dtype, the order of the axes, and the shape.

In a loop they have twins, whose first two words are a pool and a place in it: see `passes.recycling`. A pool
is a list of arrays, and one that nothing else refers to is idle.
"""

import numpy as np

from bytelift.capture.makers import MAKER
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import (
    address,
    c_word,
    call,
    linked,
    load,
    load32,
    release,
    retain,
    scratch,
    store,
)
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi, blocks
from bytelift.library.numpy.objects import MOST_AXES

#: Larger arrays are left to `blocks`, which gives them the memory that died last, whatever its shape was.
SHARED_PLACES, _LARGEST_RECYCLED = 12, blocks.LEAST_KEPT - 1
#: An allocation whose shape stays the same has places of its own, which it uses up to so many bytes.
OWN_PLACES, SMALL = 3, 2048
#: The bytes that a vector may have to spare however short it is, and up to which zeros are written.
_SLACK, _CLEARED = 256, 32 << 10
#: From these bytes on, the C library always maps fresh pages for zeros, which cost nothing until touched.
_MAPPED = 32 << 20


@routine()
def _lay_out(words: int, count: int, strides: int) -> int:
    """Returns the size in bytes."""
    span = load(load(words) + abi.ITEM_SIZE)
    for position in range(count - 2):
        axis = 8 * (load(words + 8) >> 4 * position & 15)
        store(strides + axis, span)
        span *= load(words + 16 + axis)
    return span


@routine()
def _new_array(words: int, count: int, is_zeroed: int) -> int:
    """NumPy gives an empty array strides of its own, and zeros as pages that are free until touched."""
    descr, strides, shape = load(words), scratch(8 * MOST_AXES), words + 16
    size = _lay_out(words, count, strides)
    block = blocks.take_kept(size) if size >= blocks.LEAST_KEPT and not (is_zeroed and size >= _MAPPED) else 0
    retain(descr)
    if is_zeroed and not block:
        array = call(linked(abi.NEW_ZEROS), count - 2, shape, descr, load(words + 8) & 15 < count - 3)
    else:
        strides, flags = strides if size else 0, abi.WRITEABLE if block else 0
        array = call(
            linked(abi.NEW_ARRAY), address(np.ndarray), descr, count - 2, shape, strides, block, flags, 0
        )
    if is_zeroed and block and array:
        c_word.memset(block, 0, size)
    return blocks.adopt(array, block, size) if size >= blocks.LEAST_KEPT else array


@routine(**MAKER)
def make_pool(places: int) -> int:
    """Null, if memory has run out, serves as a pool that is always empty.

    Past its end the list has the size of the memory of each array in a shared place.
    """
    pool = c_word.PyList_New(places + SHARED_PLACES)
    if pool:
        store(pool + layout().var_size, places)
    return pool


@routine()
def _enter(place: int, array: int) -> None:
    release(load(place))
    retain(array)
    store(place, array)


@routine()
def _recycle(words: int, count: int, is_zeroed: int) -> int:
    """An idle array of the pool, if one fits. Otherwise a new array takes an idle one's place."""
    pool, strides, shape = load(words), scratch(8 * MOST_AXES), words + 32
    size, ndim = _lay_out(words + 16, count - 2, strides), count - 4
    is_vector = 1 if ndim == 1 and load(shape) >= 0 and load(shape) <= size else 0
    if size < 1 - is_vector or size > (_CLEARED if is_zeroed else _LARGEST_RECYCLED) or not pool:
        return _new_array(words + 16, count - 2, is_zeroed)
    items, sizes, vacant = load(pool + layout().list_items), 8 * load(pool + layout().var_size), 0
    for place in range(items, items + 8 * SHARED_PLACES, 8):
        array = load(place)
        if not array:
            vacant = place
            break
        if load32(array) != 1:
            continue
        vacant, spare = place, load(place + sizes) - size
        differs = load(array + abi.DESCR) ^ load(words + 16) | load32(array + abi.NDIM) ^ ndim
        if is_vector and not differs and spare >= 0 and spare <= size + _SLACK:
            store(load(array + abi.SHAPE), load(shape))
            store(load(array + abi.STRIDES), load(strides))
        for axis in range(0, 0 if differs else 8 * ndim, 8):
            differs |= load(load(array + abi.SHAPE) + axis) ^ load(shape + axis)
            differs |= load(load(array + abi.STRIDES) + axis) ^ load(strides + axis)
        if not differs:
            if is_zeroed:
                c_word.memset(load(array + abi.DATA), 0, size)
            retain(array)
            return array
    array = _new_array(words + 16, count - 2, is_zeroed)
    if vacant and array:
        _enter(vacant, array)
        store(vacant + sizes, size)
    return array


@routine()
def _recycle_own(words: int, count: int, is_zeroed: int) -> int:
    """All the arrays in these places were made from the same words. If none is idle, they are being kept."""
    if not load(words):
        return _new_array(words + 16, count - 2, is_zeroed)
    place = load(load(words) + layout().list_items) + 8 * load(words + 8)
    last = place + 8 * OWN_PLACES - 8
    while place < last and load(place) and load32(load(place)) != 1:
        place += 8
    array = load(place)
    if not array or load32(array) != 1:
        if _lay_out(words + 16, count - 2, scratch(8 * MOST_AXES)) > SMALL:
            return _recycle(words, count, is_zeroed)
        array = _new_array(words + 16, count - 2, is_zeroed)
        _enter(place, array)
        return array
    if is_zeroed:
        c_word.memset(load(array + abi.DATA), 0, _lay_out(words + 16, count - 2, scratch(8 * MOST_AXES)))
    retain(array)
    return array


@routine(**MAKER)
def recycle_array(words: int, count: int) -> int:
    return _recycle_own(words, count, 0) if load(words + 8) else _recycle(words, count, 0)


@routine(**MAKER)
def recycle_zeros(words: int, count: int) -> int:
    return _recycle_own(words, count, 1) if load(words + 8) else _recycle(words, count, 1)


@routine(**MAKER, recycling=(make_pool.callee, recycle_array.callee))
def make_array(words: int, count: int) -> int:
    return _new_array(words, count, 0)


@routine(**MAKER, recycling=(make_pool.callee, recycle_zeros.callee))
def make_zeros(words: int, count: int) -> int:
    """The order is that of C or of Fortran."""
    return _new_array(words, count, 1)
