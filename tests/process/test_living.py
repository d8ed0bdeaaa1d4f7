"""Compiled code shares the process: signals, threads and fork work as they do without it."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import bytelift
from tests.oracle import fresh_compiler, ran_native_code

ENDLESS = """
import os, bytelift

def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def loop(n):
    x = 0.0
    for _ in range(10 ** (n // 5)):
        x += 1.0

def consumer(n):
    return sum(1.0 for _ in range(10 ** (n // 5)))

for function in (loop, consumer, fibonacci):
    jitted = bytelift.jit(function)
    jitted(5)
    assert bytelift.explain(jitted).regions
    try:
        os.write(1, b"running\\n")
        jitted(80)
    except KeyboardInterrupt:
        os.write(1, b"stopped\\n")
"""


@pytest.fixture(autouse=True)
def _fresh():
    with fresh_compiler():
        yield


def squares(n):
    total = 0
    for i in range(n):
        total += i * i
    return total


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_native_code():
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        [sys.executable, "-c", restore + ENDLESS], stdout=subprocess.PIPE, text=True
    ) as child:
        watchdog = threading.Timer(60, child.kill)
        watchdog.start()
        try:
            for _ in range(3):
                assert child.stdout.readline() == "running\n"
                threading.Event().wait(0.05)
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == "stopped\n"
        finally:
            watchdog.cancel()
            child.kill()


@pytest.mark.skipif(os.name != "posix", reason="sets a timer")
@pytest.mark.parametrize("work", ["len(str(i))", "len(f'{i / 3:.2f}')", "(i << 900) * (i << 900) % 7"])
def test_what_a_handler_raises_inside_a_built_in_is_not_lost(work):
    def ring(*_):
        raise TimeoutError

    function = bytelift.jit(eval(f"lambda n: sum({work} for i in range(n))"))
    function(5000)
    previous = signal.signal(signal.SIGALRM, ring)
    try:
        for _ in range(20):
            with pytest.raises(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, 0.003)
                function(10**7)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert ran_native_code(function)


def test_a_loop_sees_what_another_thread_sets():
    @bytelift.jit
    def spin(flags):
        rounds = 0
        while not flags[0]:
            flags[1] = True
            rounds += 1
        return rounds

    flags = [False, False]

    def stop():
        while not flags[1]:
            pass
        flags[0] = True

    with ThreadPoolExecutor(1) as pool:
        pool.submit(stop)
        assert spin(flags)
    assert ran_native_code(spin)


def test_many_threads_compile_and_call_one_function():
    @bytelift.jit
    def scaled(n, factor):
        return factor * squares(n)

    calls = [(50_000 + k, (2, 2.5, True)[k % 3]) for k in range(48)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda call: scaled(*call), calls))
    assert results == [
        factor * (n - 1) * n * (2 * n - 1) // 6 if factor != 2.5 else factor * squares(n)
        for n, factor in calls
    ]
    assert ran_native_code(scaled)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_runs_and_compiles():
    jitted, later = bytelift.jit(squares), bytelift.jit(lambda n: squares(n) + 0.5)
    assert jitted(100) == 328_350
    child = os.fork()
    if child == 0:
        is_right = False
        try:
            is_right = (jitted(100), later(100)) == (328_350, 328_350.5) and ran_native_code(later)
        finally:
            os._exit(not is_right)
    assert os.waitpid(child, 0)[1] == 0
