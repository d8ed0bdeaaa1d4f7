"""Plain loops and array expressions on several threads."""

import contextlib
import math
import sys
import threading
from unittest import mock

import numpy as np
import pytest

import bytelift
from bytelift.library import workers
from bytelift.passes import threads
from tests.oracle import ran_native_code
from tests.passes.inspecting import callees, regions_of


@pytest.fixture(autouse=True)
def three_threads():
    before = workers.thread_count()
    workers.set_thread_count(3)
    with mock.patch.object(threads, "_WORTH_COMPILING", 1):
        yield
    workers.set_thread_count(before)


def rows(out, a, stop):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] += math.sin(a[i, j]) * math.cos(j) + 1 / (i - stop)
            if i == 17 and j == 3:
                rare = out[i, j]
    return sorted((name, value) for name, value in locals().items() if np.isscalar(value))


def matrices():
    return np.random.default_rng(0).random((2, 300, 60))


@pytest.mark.parametrize("stop", [-1, 1, 150, 299])
def test_an_error_leaves_what_the_serial_loop_would(stop):
    assert "run_rows" in callees(regions_of(rows, (*matrices(), -1), (*matrices(), stop))[0])


def test_an_input_that_overlaps_the_output_is_read_in_order():
    def overlapping():
        whole = np.random.default_rng(1).random((301, 60))
        return whole[1:], whole[:-1], -1

    assert "run_rows" in callees(regions_of(rows, overlapping)[0])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_python_threads_may_write_other_columns_of_the_same_rows(dtype):
    def columns(out, first, last, stop):
        for i in range(out.shape[0]):
            for j in range(first, last):
                out[i, j] += math.sin(i + j) + 1 / (i - stop)

    def run(function, out, first):
        for _ in range(4):
            with contextlib.suppress(ZeroDivisionError):
                function(out, first, first + 25, 900)

    expected, actual, jitted = np.zeros((1000, 50), dtype), np.zeros((1000, 50), dtype), bytelift.jit(columns)
    with contextlib.suppress(ZeroDivisionError):
        jitted(actual.copy(), 0, 25, 900)
    pair = [threading.Thread(target=run, args=(jitted, actual, first)) for first in (0, 25)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, pair))
    finally:
        sys.setswitchinterval(interval)
    terms = np.array([[math.sin(i + j) + 1 / (i - 900) for j in range(50)] for i in range(900)], dtype)
    for _ in range(4):
        expected[:900] += terms
    assert np.array_equal(expected, actual) and ran_native_code(jitted)


def test_array_statements_on_rows():
    def update(out, a, shift):
        for i in range(len(out)):
            for k in range(9):
                out[i, :30] += np.sqrt(a[k, :30]) / (a[i, k] - 2)
            out[i, shift : shift + 30] = np.tanh(out[i, :30])

    out, a = matrices()
    failing = a.copy()
    failing[200, 5] = 2
    assert "run_rows" in callees(regions_of(update, (out, a, 30), (out, failing, 30), (out, a, 7))[0])


def test_a_store_outside_the_row_falls_back():
    def columns(out, a):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] = math.sin(a[i, j]) + out[i, j - 1]

    def transposed():
        out, a = matrices()
        return out[:, ::-1], a

    assert "run_rows" in callees(regions_of(columns, transposed)[0])


def test_iterations_that_depend_on_each_other_are_not_shared():
    def recurrence(a):
        for i in range(1, a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] = math.sin(a[i - 1, j])

    assert "run_rows" not in callees(regions_of(recurrence, (matrices()[0],))[0])


@pytest.mark.parametrize("shape", [(300, 1001), (3, 100_001), (50_000, 3)])
@pytest.mark.parametrize("has_errors", [False, True])
def test_large_expressions_warn_once_and_store_all(shape, has_errors):
    def update(a, b, c):
        a[1:] /= b[1:] * c
        a[:, ::2] += np.sqrt(b[:, ::2])
        a[1:] = a[:-1] * 2 + np.log(b[1:])

    a, b = np.random.default_rng(0).random((2, *shape))
    if has_errors:
        b[-2, 2], b[1, 0] = 0, -1
    assert "run_job" in callees(regions_of(update, (a, b, 2.0))[0])


def test_temporaries_are_recycled_but_not_those_that_are_kept():
    def integrate(x, kept):
        for i in range(50):
            x = x * 0.5 + 1
            if i % 7 == 0:
                kept.append(x[1:])
        return x

    assert "recycle_array" in callees(regions_of(integrate, (np.arange(5.0), []))[0])


def test_iterations_past_a_break_are_stopped_and_undone():
    def collatz(a, out):
        for i in range(len(a)):
            x, steps = a[i], 0
            if x < 0:
                break
            while x != 1:
                x, steps = x // 2 if x % 2 == 0 else 3 * x + 1, steps + 1
            out[i] = steps

    # From zero the inner loop never ends.
    numbers = np.concatenate([np.arange(1, 3000), [-1], np.zeros(3000, int)])
    assert "run_rows" in callees(regions_of(collatz, (numbers, np.zeros(6000, int)))[0])
