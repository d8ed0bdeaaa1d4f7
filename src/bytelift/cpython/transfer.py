"""Moves a running frame from code with ticks into a host, and switches ticks off.

When a Python function returns to one that called it directly, the interpreter reads the caller's code and
position from its frame anew. So the function that a tick calls can change both. The two codes have the same
variables and the same stack at a loop header, and the frame was made with room for the host.
"""

import ctypes
import gc
import opcode
import sys
from functools import cache
from itertools import islice
from types import CodeType, FrameType, TracebackType

from bytelift.cpython.frames import slots_address
from bytelift.cpython.layout import INT_TAG, UNCOUNTED_TAG, field_of, layout, require
from bytelift.cpython.memory import WORD, c_function, read_byte, read_word, read_words
from bytelift.cpython.ticks import bypass


def switch_off(code: CodeType, site: object) -> None:
    """In every frame that runs the code, now or later."""
    offset, jump = bypass(code, site)
    address = id(code) + CodeType.__basicsize__ + offset
    if offset >= 0 and read_byte(address) == opcode.opmap["NOP"]:
        ctypes.memmove(address, jump, len(jump))


def move_to_port(level: int, host: CodeType, port: object, slot_count: int) -> object:
    """Make the frame that is `level` calls above the caller go on at a port of the host, if that can be done.

    The frame must be waiting in a tick, with `slot_count` variables and stack entries. The result must be
    returned to it at once: until then its position is one that no handler knows.
    """
    is_in_traceback = sys.getrefcount(sys._getframe(level + 1)) > 2
    frame = sys._getframe(level + 1)
    code, target = frame.f_code, _calls_directly() and _after_load_of(port, host)
    if not target:
        return None
    require(host.co_stacksize <= code.co_stacksize, "room for the host's stack")
    data = slots_address(frame) - layout().frame_slots
    words = read_words(data, layout().frame_slots // WORD)
    start = id(code) + CodeType.__basicsize__
    code_field = [word & ~UNCOUNTED_TAG for word in words].index(id(code))
    position_field = words.index(start + frame.f_lasti)
    after_call = code.co_code.index(bytes((opcode.opmap["POP_TOP"], 0)), frame.f_lasti + 2)
    _own_references(slots_address(frame), slot_count)
    if is_in_traceback:
        _move_tracebacks(frame, host)

    # The list gives its reference to the frame, and takes the frame's.
    exchange = [host]
    held = _word(read_word(id(exchange) + layout().list_items))
    running, position = _word(data + WORD * code_field), _word(data + WORD * position_field)
    onward = position.value + id(host) - id(code) + target - after_call
    # No signal handler and no other thread can run between these stores.
    held.value, running.value, position.value = id(code), id(host), onward
    return port


def _word(address: int) -> ctypes.c_uint64:
    return ctypes.c_uint64.from_address(address)


def _after_load_of(port: object, host: CodeType) -> int | None:
    """A port begins by loading itself, which the result of the tick's call stands in for."""
    number = next((index for index, each in enumerate(host.co_consts) if each is port), None)
    body, arg = b"" if number is None else host.co_code, 0
    for offset in range(0, len(body), 2):
        arg = arg << 8 | body[offset + 1]
        if body[offset] == opcode.opmap["LOAD_CONST"] and arg == number:
            return offset + 2
        if body[offset] != opcode.EXTENDED_ARG:
            arg = 0
    return None


def _calls_directly() -> bool:
    """Not while another evaluator of frames is installed, as under torch.compile."""
    interpreter = c_function("PyInterpreterState_Get", ctypes.c_void_p)()
    evaluator = c_function("_PyInterpreterState_GetEvalFrameFunc", ctypes.c_void_p, ctypes.c_void_p)
    default = ctypes.cast(ctypes.pythonapi["_PyEval_EvalFrameDefault"], ctypes.c_void_p)
    return bool(evaluator(interpreter) == default.value)


def _own_references(slots: int, count: int) -> None:
    """A borrowed reference would dangle once a region had replaced the variable that lends it."""
    if not layout().tagged_slots:
        return
    for address in range(slots, slots + WORD * count, WORD):
        word = read_word(address)
        target = word & ~UNCOUNTED_TAG
        if word & INT_TAG == UNCOUNTED_TAG and target and ctypes.c_int32.from_address(target).value >= 0:
            c_function("Py_IncRef", None, ctypes.c_void_p)(target)
            _word(address).value = target


def _move_tracebacks(frame: FrameType, host: CodeType) -> None:
    """Those of exceptions that the frame has caught hold offsets, which are looked up in its present code."""
    for entry in gc.get_referrers(frame):
        if isinstance(entry, TracebackType):
            position = next(islice(frame.f_code.co_positions(), entry.tb_lasti // 2, None))
            offset = 2 * list(host.co_positions()).index(position)
            ctypes.c_int32.from_address(id(entry) + _traceback_offset()).value = offset


@cache
def _traceback_offset() -> int:
    offset, line = 1234, 5678
    return field_of(TracebackType(None, sys._getframe(), offset, line), offset | line << 32)
