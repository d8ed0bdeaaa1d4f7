"""The built-in functions through which a host enters native code."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache

from numpy import ndarray

from bytelift.backends.llvm import leaving, linker, loading
from bytelift.backends.llvm.builtins import builtin
from bytelift.capture.handover import fill_frame, running_frame
from bytelift.cpython.atomic_call import operator_type
from bytelift.cpython.containers import BYTES_DATA
from bytelift.cpython.layout import INT_TAG, UNCOUNTED_TAG, layout
from bytelift.cpython.observers import HAS_MONITORING, tool_names
from bytelift.ir.intrinsics import address, c_word, call, linked, load, load32, release, retain, store
from bytelift.ir.nodes import Symbol
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi
from bytelift.runtime.compiling import collect_if_due
from bytelift.runtime.stopwatch import LAP_OFFSET, Stopwatch

_TOOLS = Symbol("tools", tool_names())

#: The words of a gate: misses left until the alarm; the frame's slots and the array size that also raise it;
#: whether a region asks for attention; the number of regions; and then the entry and the table of each.
_COUNTDOWN, _SLOTS, _LARGE, _ATTENTION, _COUNT, _REGIONS = range(6)


@routine()
def try_regions(gate: int, unused: int) -> int:
    return run_regions(gate, c_word.PyThreadState_Get())


@routine()
def run_regions(gate: int, thread: int) -> int:
    """`gate` is a tuple: the bytes object that holds its words, a stopwatch, and what ends a lap of that."""
    if load(load(gate + layout().tuple_items + 8) + LAP_OFFSET) != address(None):
        ended = c_word.PyObject_CallNoArgs(load(gate + layout().tuple_items + 16))
        if not ended:
            return 0
        release(ended)
    is_observed = load(thread + layout().thread_tracing[0])
    if HAS_MONITORING:
        is_observed |= load(linked(_TOOLS)) | load(linked(_TOOLS) + 8)
    if not is_observed:
        frame, words = running_frame(thread), load(gate + layout().tuple_items) + BYTES_DATA
        first = words + 8 * _REGIONS
        for region in range(first, first + 16 * load(words + 8 * _COUNT), 16):
            if load(load(region + 8) + 8 * leaving.ATTENTION):
                store(words + 8 * _ATTENTION, 1)
                break
            result = call(load(region), thread, frame)
            if result != leaving.DECLINED:
                return result
    retain(address(False))
    return address(False)


@routine()
def count_miss(alarm: int, arguments: int, count: int) -> int:
    """`alarm` is a tuple of a gate's words and the function to call when something is worth a look."""
    words = load(alarm + layout().tuple_items) + BYTES_DATA
    store(words + 8 * _COUNTDOWN, load(words + 8 * _COUNTDOWN) - 1)
    is_due = load(words + 8 * _ATTENTION) | (load(words + 8 * _COUNTDOWN) <= 0)
    slots = running_frame(c_word.PyThreadState_Get()) + layout().frame_slots
    for slot in range(slots, slots + 8 * load(words + 8 * _SLOTS), 8):
        value = 0 if load(slot) & INT_TAG == INT_TAG else load(slot) & ~UNCOUNTED_TAG
        if value and load(value + layout().object_type) == address(ndarray):
            size = 1
            for axis in range(load32(value + abi.NDIM)):
                size *= load(load(value + abi.SHAPE) + 8 * axis)
            is_due |= size > load(words + 8 * _LARGE)
    if is_due:
        return c_word.PyObject_CallNoArgs(load(alarm + layout().tuple_items + 8))
    retain(address(False))
    return address(False)


def prepare() -> None:
    """Have the way in compiled at the same time as the first region, and not after it."""
    linker.wanted_with_regions.add(try_regions.callee)
    loading.chores.add(collect_if_due)


@cache
def _entrance_type() -> type:
    return operator_type({"@": linker.address_of(try_regions.callee)}, tuple)


class Gate:
    """The way into a port's regions."""

    def __init__(
        self, regions: Sequence[linker.NativeRegion], stopwatch: Stopwatch, end_lap: Callable[[], bool]
    ) -> None:
        pairs = [word for region in regions for word in (region.entry, ctypes.addressof(region.table))]
        # A bytes object of our own, which native code reaches without following a pointer.
        self._memory = struct.pack(f"{8 * _COUNT}x{1 + len(pairs)}q", len(regions), *pairs)
        self._words = (ctypes.c_int64 * _REGIONS).from_address(id(self._memory) + BYTES_DATA)
        #: Its `@` runs the first region that fits the frame. It keeps the regions alive while it runs.
        self.enter: object = _entrance_type()((self._memory, stopwatch, end_lap, *regions))

    @property
    def wants_attention(self) -> bool:
        return bool(self._words[_ATTENTION])

    def attend(self) -> None:
        self._words[_ATTENTION] = 0

    def alarm(self, look: Callable[[], bool], misses: int, slots: int, size: int) -> Callable[[], bool]:
        """A function that calls `look` after so many calls, or sooner if a slot holds a larger array."""
        self._words[:_ATTENTION] = [misses, slots, max(size, self._words[_LARGE])]
        return builtin(count_miss.callee, self._memory, look)


class Filler:
    """What a resumer calls to get its frame."""

    __slots__ = ("enter",)

    def __init__(self) -> None:
        self.enter = builtin(fill_frame.callee)
