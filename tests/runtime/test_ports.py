"""When ports compile, and how they get out of the way. These run with the settings that users have."""

import gc
import os
import sys
import threading
from unittest import mock

import numpy as np
import pytest

import bytelift
from bytelift.runtime import ports, regions, reviews
from bytelift.runtime.jit import lifted_state
from tests.oracle import fresh_compiler, ran_native_code
from tests.runtime.processes import run

# A C function that the compiler has no rule for.
unknown = sys.getswitchinterval


@pytest.fixture(autouse=True)
def compiler():
    # No decision depends on how fast this machine is.
    with (
        fresh_compiler(debug=False),
        mock.patch.object(reviews, "_TOLERANCE", 1e-9),
        mock.patch.object(ports, "_SLOW", 1e18),
    ):
        yield


def entries(function):
    return sum(region.entries for region in bytelift.explain(function).regions)


def hosted_ports(function):
    return [each for each in function.__code__.co_consts if isinstance(each, ports.Port)]


def triangle(n):
    total = 0
    for i in range(n):
        total += i
    return total


def add(x, y):
    return x + y


def test_a_function_with_nothing_to_compile_gets_its_own_code_back():
    def function(x):
        unknown()
        if x:
            unknown()
            x += 1
        return x

    fast = bytelift.jit(function)
    assert [fast(0) for _ in range(400)] == [0] * 400
    assert fast.__code__.co_code == function.__code__.co_code
    assert bytelift.explain(fast).breaks


def test_only_useful_ports_stay_and_a_loop_that_has_not_run_is_one():
    def function(n):
        unknown()
        unknown()
        unknown()
        if n:
            total = 0
            for i in range(n):
                total += i
            return total
        return None

    fast = bytelift.jit(function)
    fast(0)
    before = len(hosted_ports(fast))
    for _ in range(400):
        fast(0)
    assert len(hosted_ports(fast)) <= before - 3
    assert fast(1000) == function(1000) and ran_native_code(fast)


class CountingPort(ports.Port):
    __slots__ = ()
    visits = 0

    def __getattribute__(self, name):
        CountingPort.visits += name == "awake"
        return super().__getattribute__(name)


def test_one_long_call_stops_visiting_ports_and_finds_them_again_after_the_loop():
    def function(n):
        while n:
            for i in range(1000):
                try:
                    if unknown() and i % 2:
                        continue
                    unknown(i) if i == 500 else unknown()
                except TypeError:
                    unknown()
            n -= 1
        unknown()
        total = 0.0
        for i in range(1000):
            total += i * 0.5
        return total

    def visits(n):
        with fresh_compiler(), mock.patch("bytelift.runtime.lifted.Port", CountingPort):
            CountingPort.visits, fast = 0, bytelift.jit(function)
            assert fast(n) == function(n)
            last = bytelift.explain(fast).regions[-1]
            assert last.line >= function.__code__.co_firstlineno + 11 and last.entries
            return CountingPort.visits

    assert visits(60) - visits(40) < 20 * 1000 / 10


def test_large_arrays_wake_a_port_whose_numbers_did_not_pay():
    fast, large = bytelift.jit(add), np.ones(5000)
    assert [fast(1.0, 2.0) for _ in range(100)] == [3.0] * 100 and not entries(fast)
    assert (fast(large, large) == 2).all() and entries(fast) == 1
    for _ in range(20_000):
        fast(1.0, 2.0)
    assert (fast(large, 1.0) == 2).all() and entries(fast) == 2


def test_new_types_wake_the_ports_of_a_loop_that_was_given_up():
    def function(items, total):
        unknown()
        for item in items:
            total += item
        return total

    fast = bytelift.jit(function)
    assert fast([b"a"] * 1000, bytearray()) == b"a" * 1000
    assert not all(port.awake for port in lifted_state(fast).ports.values())
    before = entries(fast)
    assert fast(range(1000), 0) == triangle(1000) and entries(fast) > before


@pytest.mark.parametrize(("length", "pays"), [(0, False), (100, True)])
def test_a_region_is_dropped_if_its_loop_is_always_short(length, pays):
    fast = bytelift.jit(triangle)
    assert {fast(length) for _ in range(30_000)} == {triangle(length)}
    before = entries(fast)
    fast(length)
    assert entries(fast) == before + pays
    assert not any(region.native and region.is_metered for region in lifted_state(fast).regions)


def test_too_many_types_are_interpreted_and_explained():
    def function(a):
        total = 0
        for x in a:
            total += x
        return total

    fast = bytelift.jit(function)
    with mock.patch.object(ports, "MOST_VERSIONS", 2):
        for kind in "qdfi":
            assert fast(np.ones(3, kind)) == 3
    assert any("too many different types" in each.reason for each in bytelift.explain(fast).breaks)


def test_threads_that_make_the_first_call_together_compile_once():
    fast, barrier, results = bytelift.jit(triangle), threading.Barrier(6), []

    def work():
        barrier.wait()
        results.append(fast(1000))

    threads = [threading.Thread(target=work) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [triangle(1000)] * 6 and len(bytelift.explain(fast).regions) == 1


def test_a_finalizer_may_call_a_jitted_function_during_a_compile():
    other, results = bytelift.jit(lambda n: triangle(n)), []
    gc.callbacks.append(lambda *_: results.append(other(10)))
    try:
        with mock.patch.object(regions, "optimize", wraps=regions.optimize) as optimize:
            optimize.side_effect = lambda *_: [gc.collect(0), mock.DEFAULT][1]
            assert bytelift.jit(triangle)(10) == 45
    finally:
        gc.callbacks.pop()
    assert set(results) == {45}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_compile_can_compile_and_a_first_call_at_exit_works():
    program = """
        import os, threading, warnings, bytelift
        warnings.simplefilter("ignore", DeprecationWarning)
        first, second, last = (bytelift.jit(eval(f"lambda n: n * {k} + 1")) for k in (2, 3, 4))
        thread = threading.Thread(target=first, args=(1,))
        thread.start()
        thread.join(0.1)
        if not os.fork():
            os._exit(second(2) * bytelift.explain(second).regions[0].entries)
        print(os.waitstatus_to_exitcode(os.wait()[1]))

        class Late:
            def __del__(self, last=last, write=os.write):
                write(1, b"%d" % last(2))

        late = Late()
    """
    assert run(program, PYTHONUNBUFFERED=1).split() == ["7", "9"]


def test_a_tracer_sees_every_line_of_a_compiled_function():
    def lines(function):
        seen = []

        def tracer(frame, event, _):
            seen.append((event, frame.f_lineno))
            return tracer

        previous = sys.gettrace()
        sys.settrace(lambda frame, *rest: tracer if frame.f_code.co_name == "triangle" else None)
        try:
            return function(100), seen
        finally:
            sys.settrace(previous)

    fast = bytelift.jit(triangle)
    assert lines(fast) == lines(triangle) and not entries(fast)
    fast(3), fast(3)
    assert lines(fast) == lines(triangle) and entries(fast)


@pytest.mark.skipif(not hasattr(sys, "monitoring"), reason="needs sys.monitoring")
@pytest.mark.parametrize("tool", ["DEBUGGER_ID", "COVERAGE_ID", "PROFILER_ID"])
def test_nothing_runs_natively_under_a_monitoring_debugger_or_coverage_tool(tool):
    fast, number = bytelift.jit(triangle), getattr(sys.monitoring, tool)
    fast(3)
    sys.monitoring.use_tool_id(number, "test")
    try:
        assert fast(100) == triangle(100)
    finally:
        sys.monitoring.free_tool_id(number)
    fast(3)
    assert entries(fast) == 2 + (tool == "PROFILER_ID")


def test_a_module_that_is_too_large_to_optimise_gives_the_same_results():
    def function(a, n):
        return [triangle(n), *(np.sqrt(a * 0.1 + 1.0) / 3.0)]

    with mock.patch("bytelift.backends.llvm.machine.MOST_OPTIMISED_LINES", 0):
        fast = bytelift.jit(function)
        assert fast(np.arange(40.0), 100) == function(np.arange(40.0), 100) and entries(fast)


def test_a_region_is_dropped_if_numpy_always_has_to_redo_its_work():
    fast, a = bytelift.jit(lambda a: np.log(a) * 2.0), np.arange(5000.0)
    for _ in range(10):
        with pytest.warns(RuntimeWarning, match="divide by zero"):
            fast(a)
    first = bytelift.explain(fast).regions[0]
    assert 0 < first.entries < 10 and not first.in_use


def test_a_large_array_that_is_not_used_does_not_keep_raising_the_alarm():
    fast, large = bytelift.jit(lambda x, y, unused: x + y), np.ones(5000)
    fast(large, large, None)
    with mock.patch.object(ports.Port, "_survey", autospec=True, side_effect=ports.Port._survey) as survey:
        assert {fast(1.0, 2.0, large) for _ in range(5000)} == {3.0}
    assert entries(fast) == 1 and survey.call_count < 50


def test_compiling_leaves_no_collection_pending():
    program = """
        import bytelift

        def total(n):
            s = 0
            for i in range(n):
                s += i
            return s

        fast = bytelift.jit(total)
        print(fast(10_000), len(bytelift.explain(fast).regions))
    """
    assert run(program) == "49995000 1"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_the_imports_of_a_first_call():
    program = """
        import os, signal, sys, threading, time, warnings, bytelift
        warnings.simplefilter("ignore", DeprecationWarning)
        first, second = (bytelift.jit(eval(f"lambda n: n * {k}")) for k in (2, 3))
        importing = threading.Event()

        def stall(event, arguments):
            if event == "import" and arguments[0] == "bytelift.cpython.layout":
                importing.set()
                time.sleep(0.2)

        sys.addaudithook(stall)
        threading.Thread(target=first, args=(1,)).start()
        importing.wait()
        if not os.fork():
            signal.alarm(60)
            os._exit(second(2))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(program) == "6"


def test_a_fork_during_a_compile_does_not_deadlock_with_logging():
    program = """
        import os, signal, threading, time, warnings, bytelift
        from bytelift.runtime import compiling
        warnings.simplefilter("ignore", DeprecationWarning)
        import logging  # Later than bytelift, so its lock is taken first at a fork.
        signal.alarm(60)
        thread = threading.Thread(target=bytelift.jit(lambda n: sum(i * i for i in range(n))), args=(9,))
        thread.start()
        while compiling._clock.compiler is None and thread.is_alive():
            time.sleep(0.0005)
        if not os.fork():
            os._exit(0)
        thread.join()
        print("done")
    """
    assert run(program) == "done"
