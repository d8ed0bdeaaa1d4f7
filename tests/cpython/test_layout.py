"""The layout against the live interpreter, in the states that its own checks must not bring about."""

import ctypes
import functools
import gc
import operator
import sys
import threading
import weakref

import numpy as np
import pytest

from bytelift.cpython import layout as layout_module
from bytelift.cpython.layout import LayoutError, layout
from bytelift.cpython.memory import c_function, read_uint32, read_word

probe = layout.__wrapped__
thread_state = c_function("PyThreadState_Get", ctypes.c_void_p)


def test_every_thread_finds_the_same_layout():
    found = []
    thread = threading.Thread(target=lambda: found.append(probe()))
    thread.start()
    thread.join()
    assert found == [layout()]


def test_probing_keeps_nothing_of_its_callers_alive():
    def caller():
        local = set()
        probe()
        return weakref.ref(local)

    gc.disable()
    try:
        assert caller()() is None
    finally:
        gc.enable()


def test_an_unexpected_interpreter_is_refused(monkeypatch):
    monkeypatch.setattr(layout_module, "_VERSION", (3, 13) if sys.version_info >= (3, 14) else (3, 14))
    with pytest.raises(LayoutError, match="not supported"):
        probe()


def test_the_thread_state_leads_to_the_running_frame():
    offsets, marker = layout(), object()
    frame = thread_state()
    for offset in offsets.thread_frame:
        frame = ctypes.c_uint64.from_address(frame + offset).value
    assert read_word(frame + offsets.frame_globals) == id(globals())
    assert read_word(frame + offsets.frame_slots + 8) == id(marker)


def test_tracing_is_seen_and_survives_probing():
    def tracing():
        return any(read_word(thread_state() + offset) for offset in layout().thread_tracing)

    def tracer(frame, event, argument):
        return tracer

    previous = sys.gettrace()
    try:
        sys.settrace(None)
        assert not tracing()
        sys.settrace(tracer)
        assert tracing()
        assert probe() == layout()
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(previous)


def test_the_eval_breaker_shows_a_pending_call():
    *loads, last = layout().eval_breaker
    address = functools.reduce(lambda base, offset: read_word(base + offset), loads, thread_state())
    read = functools.partial(getattr, ctypes.c_uint32.from_address(address + last), "value")
    add_pending = c_function("Py_AddPendingCall", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    harmless = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p)
    # `map` makes the calls with no bytecode between them, so that the interpreter cannot react.
    before, _, after = map(operator.call, [read, functools.partial(add_pending, harmless, id(False)), read])
    mask = layout().eval_breaker_mask
    assert (bool(before & mask), bool(after & mask), bool(read() & mask)) == (False, True, False)


def test_the_recursion_count_says_how_deep_calls_can_go():
    def descend():
        try:
            return 1 + descend()
        except RecursionError:
            return 1

    remaining = ctypes.c_int32.from_address(thread_state() + layout().recursion_remaining).value
    assert descend() == remaining


def test_arrays_use_the_sequence_iterator():
    array = np.arange(5)
    iterator = iter(array)
    next(iterator), next(iterator)
    offsets = layout().sequence_iterator
    assert read_word(id(iterator) + offsets.it_index) == 2
    assert read_word(id(iterator) + offsets.it_seq) == id(array)


@pytest.mark.parametrize("text", ["plain", "caf\xe9", "\u20ac 5", "\U0001f600!"])
def test_characters_can_be_reached(text):
    offsets = layout()
    state = read_uint32(id(text) + offsets.str_state)
    size = state >> offsets.str_kind_shift & 7
    start = id(text) + (
        offsets.str_ascii_data if state & offsets.str_ascii_mask else offsets.str_compact_data
    )
    data = ctypes.string_at(start, size * read_word(id(text) + offsets.str_length))
    assert data.decode({1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}[size]) == text
