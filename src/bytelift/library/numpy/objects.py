"""Routines that check, allocate and build NumPy's objects."""

import numpy as np

from bytelift.capture.makers import MAKER
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import (
    address,
    c_word,
    call,
    call_int,
    linked,
    load,
    load8,
    load32,
    release,
    retain,
    scratch,
    store,
)
from bytelift.ir.nodes import FROZEN
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi

_SWAPPED = ord(">")
#: An order of axes is packed four bits to an axis, the fastest lowest.
MOST_AXES = 12
NO_ORDER = -1
#: Together these bound the memory that a loop keeps beyond what the program holds.
_POOL_SIZE, _LARGEST_RECYCLED = 12, 4 << 20


@routine(reads=FROZEN, writes=())
def array_fits(array: int, type_number: int, ndim: int, order: int, unit_axis: int) -> int:
    """Whether an array has this type, rank and order of axes, and adjacent items on the unit axis.

    In order means that each axis steps over all that the faster ones span, so that no item occurs twice.
    """
    descr, flags = load(array + abi.DESCR), load32(array + abi.FLAGS)
    # The sign bit of the flags asks for a warning on a write.
    if load32(descr + abi.TYPE_NUMBER) != type_number or load32(array + abi.NDIM) != ndim or flags < 0:
        return 0
    if load8(descr + abi.BYTE_ORDER) == _SWAPPED or load(descr + abi.METADATA) or not flags & abi.ALIGNED:
        return 0
    strides, shape, span = load(array + abi.STRIDES), load(array + abi.SHAPE), load(descr + abi.ITEM_SIZE)
    if unit_axis >= 0 and load(strides + 8 * unit_axis) != span:
        return 0
    if order != NO_ORDER:
        for position in range(ndim):
            axis = 8 * (order >> 4 * position & 15)
            if load(shape + axis) == 0:
                return 1
            if load(shape + axis) > 1:
                if abs(load(strides + axis)) < span:
                    return 0
                span += abs(load(strides + axis)) * (load(shape + axis) - 1)
    return 1


@routine()
def edge_of(array: int, is_end: int) -> int:
    """Where the memory of an array starts or ends."""
    edge = load(array + abi.DATA) + is_end * load(load(array + abi.DESCR) + abi.ITEM_SIZE)
    for axis in range(0, 8 * load32(array + abi.NDIM), 8):
        span = load(load(array + abi.STRIDES) + axis) * (load(load(array + abi.SHAPE) + axis) - 1)
        edge += max(span, 0) if is_end else min(span, 0)
    return edge


@routine(reads=FROZEN, writes=())
def lie_apart(one: int, other: int) -> int:
    """Whether two objects are arrays that share no memory."""
    for_arrays = load(one + layout().object_type) == address(np.ndarray)
    if not for_arrays or load(other + layout().object_type) != address(np.ndarray) or one == other:
        return 0
    if load32(one + abi.FLAGS) & load32(other + abi.FLAGS) & abi.OWNS_DATA:
        return 1
    return (edge_of(one, 1) <= edge_of(other, 0)) | (edge_of(other, 1) <= edge_of(one, 0))


@routine(**MAKER)
def make_scalar(words: int, count: int) -> int:
    """From the dtype and the parts."""
    descr, data = load(words), scratch(48)
    for index in range(count - 1):
        store(data + index * (load(descr + abi.ITEM_SIZE) >> (count - 1) // 2), load(words + 8 + 8 * index))
    return call(linked(abi.NEW_SCALAR), data, descr, 0)


@routine(**MAKER)
def make_view(words: int, count: int) -> int:
    """From the dtype, the array viewed, the address, whether it is writeable, the shape and the strides."""
    descr, owner, ndim, shape = load(words), load(words + 8), (count - 4) // 2, words + 32
    retain(descr)
    flags = load(words + 24) * abi.WRITEABLE
    view = call(
        linked(abi.NEW_ARRAY),
        address(np.ndarray),
        descr,
        ndim,
        shape,
        shape + 8 * ndim,
        load(words + 16),
        flags,
        0,
    )
    if view:
        retain(owner)
        if call_int(linked(abi.SET_BASE), view, owner):
            release(view)
            return 0
    return view


@routine()
def _new_array(words: int, count: int, strides: int) -> int:
    descr = load(words)
    retain(descr)
    return call(linked(abi.NEW_ARRAY), address(np.ndarray), descr, count - 2, words + 16, strides, 0, 0, 0)


@routine()
def _lay_out(words: int, count: int, strides: int) -> int:
    """Returns the size in bytes."""
    span = load(load(words) + abi.ITEM_SIZE)
    for position in range(count - 2):
        axis = 8 * (load(words + 8) >> 4 * position & 15)
        store(strides + axis, span)
        span *= load(words + 16 + axis)
    return span


@routine(**MAKER)
def make_pool() -> int:
    """Null, if memory has run out, serves as a pool that is always empty."""
    return c_word.PyList_New(_POOL_SIZE)


@routine(**MAKER)
def recycle_array(words: int, count: int) -> int:
    """An idle array of the pool, if one fits. Otherwise a new array takes an idle one's place."""
    pool, strides = load(words), scratch(8 * MOST_AXES)
    size = _lay_out(words + 8, count - 1, strides)
    if size <= 0 or size > _LARGEST_RECYCLED or not pool:
        return _new_array(words + 8, count - 1, strides if size else 0)
    items, vacant = load(pool + layout().list_items), 0
    for place in range(items, items + 8 * _POOL_SIZE, 8):
        array = load(place)
        if not array:
            vacant = place
            break
        if load32(array) == 1:
            vacant = place
            differs = load(array + abi.DESCR) ^ load(words + 8) | load32(array + abi.NDIM) ^ count - 3
            for axis in range(0, 0 if differs else 8 * (count - 3), 8):
                differs |= load(load(array + abi.SHAPE) + axis) ^ load(words + 24 + axis)
                differs |= load(load(array + abi.STRIDES) + axis) ^ load(strides + axis)
            if not differs:
                retain(array)
                return array
    array = _new_array(words + 8, count - 1, strides)
    if vacant and array:
        release(load(vacant))
        retain(array)
        store(vacant, array)
    return array


@routine(**MAKER, recycling=(make_pool.callee, recycle_array.callee))
def make_array(words: int, count: int) -> int:
    """From the dtype, the order of the axes, and the shape. NumPy gives an empty one strides of its own."""
    strides = scratch(8 * MOST_AXES)
    return _new_array(words, count, strides if _lay_out(words, count, strides) else 0)


@routine(**MAKER)
def make_zeros(words: int, count: int) -> int:
    """From the dtype, whether the order is Fortran's, and the shape. Untouched pages are free."""
    retain(load(words))
    return call(linked(abi.NEW_ZEROS), count - 2, words + 16, load(words), load(words + 8))
