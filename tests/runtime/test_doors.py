"""A function with a door gives what it gave without, however its calls end."""

import gc
import sys
import weakref

import cloudpickle
import numpy as np
import pytest

import bytelift
from bytelift.runtime.doors import Door
from tests.oracle import fresh_compiler

ENOUGH = 6000


@pytest.fixture(autouse=True)
def compiler():
    with fresh_compiler():
        yield


def has_door(function):
    return any(isinstance(constant, Door) for constant in function.__code__.co_consts)


def varied(k, thing):
    if k % 64 == 0:
        return thing, [k, False], repr(thing.__sizeof__() > 0)
    if k % 8 == 0:
        return None
    if k % 8 == 1:
        return False
    if k % 8 == 2:
        return k > 3000
    if k % 8 == 3:
        return thing
    if k % 8 == 4:
        return "constant"
    try:
        return 1000 // (k % 100 - 13) * 0.5, thing
    except ZeroDivisionError:
        return "caught"


def test_every_way_to_end_gives_the_same_result_and_counts_its_references():
    def observe(function):
        return all(repr(function(k, thing)) == repr(varied(k, thing)) for k in range(5 * ENOUGH))

    fast, thing = bytelift.jit(varied), object()
    assert observe(fast) and has_door(fast) and observe(fast)
    gc.collect()
    watched = thing, False, True, None, "constant"
    before = list(map(sys.getrefcount, watched))
    assert observe(fast)
    assert np.allclose(list(map(sys.getrefcount, watched)), before, rtol=0, atol=20)


def test_other_types_errors_and_tracers_get_past_a_door():
    def function(a, i):
        a[i] += 1.0

    fast, a = bytelift.jit(function), np.zeros(3)
    assert {fast(a, 1) for _ in range(ENOUGH)} == {None} and has_door(fast)
    with pytest.raises(IndexError) as caught:
        fast(a, 3)
    assert caught.traceback[-1].lineno == function.__code__.co_firstlineno
    fast(table := {"key": 0}, "key")
    assert (a.tolist(), table) == ([0, ENOUGH, 0], {"key": 1})

    def events(function):
        log, previous = [], sys.gettrace()

        def tracer(frame, event, _):
            if frame.f_code.co_name == "function":
                log.append((event, frame.f_lineno))
                return tracer
            return None

        sys.settrace(tracer)
        function(a, 0)
        sys.settrace(previous)
        return log

    assert events(fast) == events(function)


def test_a_function_with_a_door_is_hashed_pickled_and_collected():
    scale = 3.0
    fast = bytelift.jit(eval("lambda scale: lambda x: x * scale + 1.0")(scale))
    assert {fast(2.0) for _ in range(ENOUGH)} == {7.0} and has_door(fast)
    assert hash(fast.__code__) and cloudpickle.loads(cloudpickle.dumps(fast))(1.0) == 4.0
    door = weakref.ref(next(each for each in fast.__code__.co_consts if isinstance(each, Door)))
    del fast
    gc.collect()
    assert not door() or door()[1] is None


def test_a_function_that_mostly_breaks_gets_no_door():
    def function(k):
        return k * 2 if k % 4 == 0 else sys.getswitchinterval()

    fast = bytelift.jit(function)
    assert all(fast(k) == function(k) for k in range(3 * ENOUGH)) and not has_door(fast)
