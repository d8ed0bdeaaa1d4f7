"""Routines that check and build NumPy's objects."""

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
_C_ORDER, _C_CONTIGUOUS = 0x0123456789AB, 1
_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_ARE_BARE = np.float64.__basicsize__ == np.int64.__basicsize__ == object.__basicsize__ + 8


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
    if unit_axis >= 0 and load(load(array + abi.STRIDES) + 8 * unit_axis) != load(descr + abi.ITEM_SIZE):
        return 0
    if order == NO_ORDER or (flags & _C_CONTIGUOUS and order == _C_ORDER >> 4 * (MOST_AXES - ndim)):
        return 1
    return _is_in_order(array, order)


@routine(glue=True)
def _is_in_order(array: int, order: int) -> int:
    strides, shape = load(array + abi.STRIDES), load(array + abi.SHAPE)
    span = load(load(array + abi.DESCR) + abi.ITEM_SIZE)
    for position in range(load32(array + abi.NDIM)):
        axis = 8 * (order >> 4 * position & 15)
        if load(shape + axis) == 0:
            return 1
        if load(shape + axis) > 1:
            if abs(load(strides + axis)) < span:
                return 0
            span += abs(load(strides + axis)) * (load(shape + axis) - 1)
    return 1


@routine(glue=True)
def edge_of(array: int, is_end: int) -> int:
    """Where the memory of an array starts or ends."""
    edge = load(array + abi.DATA) + is_end * load(load(array + abi.DESCR) + abi.ITEM_SIZE)
    for axis in range(0, 8 * load32(array + abi.NDIM), 8):
        span = load(load(array + abi.STRIDES) + axis) * (load(load(array + abi.SHAPE) + axis) - 1)
        edge += max(span, 0) if is_end else min(span, 0)
    return edge


@routine(reads=FROZEN, writes=(), rare=True)
def lies_within(owner: int, first: int, reach: int, other_reach: int, size: int) -> int:
    """Whether an object is an array whose memory holds all items that two axes reach from the first."""
    if load(owner + layout().object_type) != address(np.ndarray):
        return 0
    low, high = first + min(reach, 0) + min(other_reach, 0), first + max(reach, 0) + max(other_reach, 0)
    return (edge_of(owner, 0) <= low) & (high + size <= edge_of(owner, 1))


@routine(reads=FROZEN, writes=(), glue=True)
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
    if _ARE_BARE and (descr == address(_FLOAT64) or descr == address(_INT64)):
        scalar: int = c_word._PyObject_New(
            address(np.int64) if descr == address(_INT64) else address(np.float64)
        )
        if scalar:
            store(scalar + object.__basicsize__, load(words + 8))
        return scalar
    for index in range(count - 1):
        store(data + index * (load(descr + abi.ITEM_SIZE) >> (count - 1) // 2), load(words + 8 + 8 * index))
    return call(linked(abi.NEW_SCALAR), data, descr, 0)


@routine()
def new_view(cls: int, words: int, count: int) -> int:
    """A view that has no base yet, from the words of `make_view`."""
    descr, ndim, shape = load(words), (count - 4) // 2, words + 32
    retain(descr)
    flags = load(words + 24) * abi.WRITEABLE
    return call(linked(abi.NEW_ARRAY), cls, descr, ndim, shape, shape + 8 * ndim, load(words + 16), flags, 0)


@routine()
def with_base(view: int, owner: int) -> int:
    if view:
        retain(owner)
        if call_int(linked(abi.SET_BASE), view, owner):
            release(view)
            return 0
    return view


@routine(**MAKER)
def make_view(words: int, count: int) -> int:
    """From the dtype, the array viewed, the address, whether it is writeable, the shape and the strides."""
    return with_base(new_view(address(np.ndarray), words, count), load(words + 8))
