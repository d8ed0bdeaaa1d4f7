"""Routines that check, allocate and build NumPy's objects."""

import numpy as np

from bytelift.capture.makers import MAKER
from bytelift.ir.intrinsics import (
    address,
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


@routine(reads=FROZEN, writes=())
def array_fits(array: int, type_number: int, ndim: int, order: int, unit_axis: int) -> int:
    """Whether an array has this type and rank, lies in memory in this order, and has adjacent items on an axis.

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


@routine(**MAKER)
def make_array(words: int, count: int) -> int:
    """From the dtype, the order of the axes, and the shape."""
    descr, order, ndim, shape = load(words), load(words + 8), count - 2, words + 16
    strides, span = scratch(8 * MOST_AXES), load(descr + abi.ITEM_SIZE)
    for position in range(ndim):
        axis = 8 * (order >> 4 * position & 15)
        store(strides + axis, span)
        span *= load(shape + axis)
    retain(descr)
    # NumPy gives an empty array strides of its own choosing.
    return call(
        linked(abi.NEW_ARRAY), address(np.ndarray), descr, ndim, shape, strides if span else 0, 0, 0, 0
    )


@routine(**MAKER)
def make_zeros(words: int, count: int) -> int:
    """From the dtype, whether the order is Fortran's, and the shape. Pages that are never touched cost nothing."""
    retain(load(words))
    return call(linked(abi.NEW_ZEROS), count - 2, words + 16, load(words), load(words + 8))
