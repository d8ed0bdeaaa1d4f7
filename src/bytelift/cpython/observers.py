"""Debuggers and coverage tools. They must see every line, so nothing runs natively while there is one."""

import ctypes
import itertools
import mmap
import sys
from functools import cache
from typing import Any

from bytelift.cpython.memory import WORD, c_function, read_words

_monitoring: Any = getattr(sys, "monitoring", None)
HAS_MONITORING = _monitoring is not None
_TOOL_COUNT = 6
_NO_TOOLS = (ctypes.c_void_p * _TOOL_COUNT)()


def is_observed() -> bool:
    if sys.gettrace():
        return True
    tools = (_monitoring.DEBUGGER_ID, _monitoring.COVERAGE_ID) if _monitoring else ()
    return any(_monitoring.get_tool(tool) is not None for tool in tools)


def has_perf_support() -> bool:
    """Whether Python is naming its own functions for `perf`, as it does under `-X perf`."""
    return bool(getattr(sys, "is_stack_trampoline_active", bool)())


@cache
def tool_names() -> int:
    """The address of the names of the tools of `sys.monitoring`, the debugger and coverage first."""
    free = [tool for tool in range(_TOOL_COUNT) if _monitoring and _monitoring.get_tool(tool) is None]
    if not free:
        return ctypes.addressof(_NO_TOOLS)
    name, start = f"bytelift {free[-1]}", c_function("PyInterpreterState_Get", ctypes.c_void_p)()
    _monitoring.use_tool_id(free[-1], name)
    try:
        # The interpreter's state now holds the name, so the search ends in a page that belongs to it.
        for end in itertools.count(start - start % mmap.PAGESIZE + mmap.PAGESIZE, mmap.PAGESIZE):
            words = read_words(start, (end - start) // WORD)
            if id(name) in words:
                break
            start = end
        return int(start + WORD * (words.index(id(name)) - free[-1]))
    finally:
        _monitoring.free_tool_id(free[-1])
