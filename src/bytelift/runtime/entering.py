"""The built-in functions through which a host enters native code."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache

from bytelift.backends.llvm import leaving, linker
from bytelift.capture.handover import fill_frame, running_frame
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import c_function
from bytelift.ir.intrinsics import address, c_word, call, load, retain
from bytelift.ir.nodes import Callee
from bytelift.ir.routines import routine

_METH_FASTCALL = 0x80
_BYTES_DATA = bytes.__basicsize__ - 1


@routine()
def try_regions(versions: int, arguments: int, count: int) -> int:
    """`versions` is a tuple whose first item is bytes: the entry and the table of each region."""
    thread = c_word.PyThreadState_Get()
    # A debugger or a coverage tool must see every line.
    if not load(thread + layout().thread_tracing[0]):
        frame, words = running_frame(thread), load(versions + layout().tuple_items)
        for region in range(words + _BYTES_DATA, words + _BYTES_DATA + load(words + layout().var_size), 16):
            if load(load(region + 8) + 8 * leaving.ATTENTION):
                break
            result = call(load(region), thread, frame)
            if result != leaving.DECLINED:
                return result
    retain(address(False))
    return address(False)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = c_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)


@cache
def _definition(callee: Callee) -> int:
    """The address of a method definition that is never freed, since its functions may outlive this module."""
    definition = _MethodDefinition(callee.name.encode(), linker.address_of(callee), _METH_FASTCALL)
    c_function("Py_IncRef", None, ctypes.py_object)(definition)
    return ctypes.addressof(definition)


def entry_function(regions: Sequence[linker.NativeRegion]) -> Callable[[], bool]:
    """Runs the first region that fits its caller's frame. It keeps the regions alive while it runs."""
    words = b"".join(struct.pack("qq", region.entry, ctypes.addressof(region.table)) for region in regions)
    function: Callable[[], bool] = _new_builtin(_definition(try_regions.callee), (words, *regions), None)
    return function


class Filler:
    """What a resumer calls to get its frame."""

    __slots__ = ("enter",)

    def __init__(self) -> None:
        self.enter = _new_builtin(_definition(fill_frame.callee), None, None)
