"""The interpreter's count of how many more frames a thread may have.

It is apart from `layout`, since `bytelift run` needs it before it knows that anything will be compiled.
"""

import ctypes
import sys
from functools import cache

from bytelift.cpython.memory import c_function

#: The count lies among the first 32-bit fields of the thread's state.
_FIELDS = 32

_thread_state = c_function("PyThreadState_Get", ctypes.c_void_p)


@cache
def remaining_frames_offset() -> int:
    def fields(deeper: int) -> list[int]:
        if deeper:
            return fields(deeper - 1)
        return (ctypes.c_int32 * _FIELDS).from_address(_thread_state())[:]

    near, far = fields(0), fields(3)
    for index in range(_FIELDS - 1):
        if near[index] - far[index] == 3 and near[index + 1] == sys.getrecursionlimit():
            return 4 * index
    raise RuntimeError(
        "this Python is not supported: expected a count of remaining frames, and then its limit"
    )


def remaining_frames() -> ctypes.c_int32:
    return ctypes.c_int32.from_address(_thread_state() + remaining_frames_offset())
