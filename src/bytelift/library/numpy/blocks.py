"""Keeps the memory of a few large arrays that have died, since fresh pages cost more than filling them does.

Such an array is given a memory handler that is NumPy's default, but for how it frees. All of this needs the
GIL.
"""

import ctypes

from bytelift.cpython.memory import c_function
from bytelift.ir.intrinsics import (
    address,
    c_int,
    call,
    entry_point,
    linked,
    load,
    load32,
    release,
    retain,
    store,
    store32,
)
from bytelift.ir.nodes import Symbol
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi

#: The bytes of the smallest block that is kept, and of all of them together.
LEAST_KEPT, _MOST_KEPT = 256 << 10, 128 << 20
_MOST_BLOCKS = 16
# A PyDataMem_Handler; then the number of blocks, their size in all, and each one's address and size, oldest
# first.
_MALLOC, _FREE, _COUNT, _TOTAL, _BLOCKS = 136, 160, 168, 176, 184
_TRACE_DOMAIN = 389047

_store = (ctypes.c_char * (_BLOCKS + 16 * _MOST_BLOCKS))()
ctypes.memmove(_store, abi.DEFAULT_ALLOCATOR.address, _COUNT)
_NAME = b"mem_handler"
_new_capsule = c_function(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)
_HANDLER = _new_capsule(_store, _NAME, None)
# Arrays may outlive this module.
ctypes.pythonapi.Py_IncRef(ctypes.py_object((_store, _NAME)))
_STORE = Symbol("blocks", ctypes.addressof(_store))


@routine(rare=True)
def _remove(entry: int) -> int:
    kept, block = linked(_STORE), load(entry)
    store(kept + _COUNT, load(kept + _COUNT) - 1)
    store(kept + _TOTAL, load(kept + _TOTAL) - load(entry + 8))
    for word in range(entry, kept + _BLOCKS + 16 * load(kept + _COUNT), 8):
        store(word, load(word + 16))
    return block


@routine(rare=True)
def give_back(context: int, block: int, size: int) -> None:
    kept, free = linked(_STORE), load(linked(abi.DEFAULT_ALLOCATOR) + _FREE)
    if size < LEAST_KEPT or size > _MOST_KEPT:
        call(free, context, block, size)
        return
    while load(kept + _COUNT) == _MOST_BLOCKS or load(kept + _TOTAL) + size > _MOST_KEPT:
        oldest = load(kept + _BLOCKS + 8)
        call(free, context, _remove(kept + _BLOCKS), oldest)
    entry = kept + _BLOCKS + 16 * load(kept + _COUNT)
    store(entry, block)
    store(entry + 8, size)
    store(kept + _COUNT, load(kept + _COUNT) + 1)
    store(kept + _TOTAL, load(kept + _TOTAL) + size)


@routine(rare=True)
def take_kept(size: int) -> int:
    """A block that is hardly larger than this, unless there is none or the program has its own handler."""
    kept, handler = linked(_STORE), call(linked(abi.CURRENT_HANDLER))
    release(handler)
    for number in range(load(kept + _COUNT) - 1 if handler == address(abi.DEFAULT_HANDLER) else -1, -1, -1):
        spare = load(kept + _BLOCKS + 16 * number + 8) - size
        if spare >= 0 and spare <= size >> 3:
            return _remove(kept + _BLOCKS + 16 * number)
    return 0


@routine(rare=True)
def take(size: int) -> int:
    """Memory for a temporary, or null. It goes to `give_back` with a null context."""
    block = take_kept(size) if size >= LEAST_KEPT else 0
    return block or call(load(linked(_STORE) + _MALLOC), 0, size)


@routine(rare=True)
def adopt(array: int, block: int, size: int) -> int:
    """Have a new array, or null, give its memory back. `block` is what it was made from, if anything."""
    if not array:
        if block:
            give_back(0, block, size)
        return 0
    if block:
        store32(array + abi.FLAGS, load32(array + abi.FLAGS) | abi.OWNS_DATA)
        c_int.PyTraceMalloc_Track(_TRACE_DOMAIN, block, size)
    if block or load(array + abi.HANDLER) == address(abi.DEFAULT_HANDLER):
        store(linked(_STORE) + _FREE, entry_point(give_back))
        release(load(array + abi.HANDLER))
        retain(address(_HANDLER))
        store(array + abi.HANDLER, address(_HANDLER))
    return array
