"""Signal handlers run inside Python code and built-ins such as `str`. What they raise must not be lost."""

from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_int, c_word, entry_point, load, release, retain, scratch
from bytelift.ir.routines import routine


@routine(rare=True)
def take_error() -> int:
    """The exception that is being raised, with its traceback, as a new reference."""
    error = scratch(24)
    c_int.PyErr_Fetch(error, error + 8, error + 16)
    c_int.PyErr_NormalizeException(error, error + 8, error + 16)
    if load(error + 16):
        c_int.PyException_SetTraceback(load(error + 8), load(error + 16))
    release(load(error))
    release(load(error + 16))
    return load(error + 8)


@routine(rare=True)
def _raise(error: int) -> int:
    c_word.PyErr_SetObject(load(error + layout().object_type), error)
    release(error)
    return -1


@routine(rare=True)
def postpone(error: int) -> None:
    """Have the interpreter raise it at the next poll. Off the main thread it can only be given a class."""
    if c_int._PyOS_IsMainThread():
        retain(error)
        c_int.Py_AddPendingCall(entry_point(_raise), error)
    else:
        cls = load(error + layout().object_type)
        c_int.PyThreadState_SetAsyncExc(c_word.PyThread_get_thread_ident(), cls)


@routine(rare=True)
def keep_interruption() -> None:
    """Clear the error of a function that runs no Python code. If a signal handler raised it, postpone it."""
    is_ordinary = c_int.PyErr_ExceptionMatches(address(Exception))
    error = take_error()
    traceback = c_word.PyException_GetTraceback(error)
    if traceback or not is_ordinary:
        postpone(error)
    release(traceback)
    release(error)
