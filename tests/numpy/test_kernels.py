"""Kernels on rows of every length and stride, in place or not, with and without an error on the way."""

import signal
import threading
import warnings
from unittest import mock

import numpy as np
import pytest

import bytelift
from bytelift.library.numpy import replay
from tests.oracle import differences, fresh_compiler, ran_native_code

LENGTHS = (21, 1, 9, 1031, 20_011)


def outcome(function, arrays, action):
    arrays = [array.copy() for array in arrays]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action)
        try:
            result = function(*arrays)
        except RuntimeWarning as error:
            result = str(error)
    return result, arrays, [(str(each.message), each.lineno) for each in caught]


def agree(function, jitted, *arrays, action="always"):
    assert list(differences(outcome(function, arrays, action), outcome(jitted, arrays, action))) == []


def update(a, b):
    a[:] += 2 / b


def strided_update(a, b):
    a[::-2] += 2 / b[::2]


def strided_store(a, b):
    a[::3] = 2 / b[::3]


def shifted(a, b):
    a[1:] = a[:-1] + 2 / b[1:]


@pytest.mark.parametrize("function", [update, strided_update, strided_store, shifted])
@pytest.mark.parametrize("action", ["always", "error"])
def test_an_error_anywhere_in_a_store_ends_as_in_numpy(function, action):
    rng = np.random.default_rng(0)
    for length in LENGTHS:
        for place in (None, 0, length // 12 * 6, (length - 1) // 6 * 6):
            jitted, (a, b) = bytelift.jit(function), 1 + rng.random((2, length))
            agree(function, jitted, a, b, action=action)
            if place is not None:
                b[place] = 0
                a[length // 3] = np.nan
            agree(function, jitted, a, b, action=action)
            assert ran_native_code(jitted)


def repeated(a, b, count):
    for _ in range(count):
        a += 2 / b


def repeated_under_mask(a, b, count):
    for _ in range(count):
        a[b < 2] = 2 / b[b < 2]


@pytest.mark.parametrize("function", [repeated, repeated_under_mask])
@pytest.mark.parametrize("length", [100, 20_011])
@fresh_compiler()
def test_a_statement_that_keeps_warning_is_seldom_replayed(function, length):
    jitted, (a, b) = bytelift.jit(function), np.ones((2, length))
    b[length // 2] = 0
    with mock.patch.object(replay, "FunctionType", wraps=replay.FunctionType) as replayed:
        agree(lambda a, b: function(a, b, 30), lambda a, b: jitted(a, b, 30), a, b)
    assert ran_native_code(jitted)
    assert replayed.call_count < 20


@pytest.mark.parametrize("on_main_thread", [True, False])
@fresh_compiler()
def test_what_is_raised_during_a_replay_is_not_lost(on_main_thread):
    jitted, (a, b), caught = bytelift.jit(repeated), np.ones((2, 20_011)), []
    jitted(a, b, 2)
    b[5] = 0

    def call():
        try:
            jitted(a, b, 1000)
        except KeyboardInterrupt:
            caught.append(a[0])

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda *_: signal.default_int_handler(signal.SIGINT, None)
        if on_main_thread:
            call()
        else:
            (thread := threading.Thread(target=call)).start()
            thread.join()
    assert caught == [7]


def relax(a, b):
    a[2:-1, 1:-1] = a[:-3, 1:-1] + a[3:, 2:] + 2 / a[2:-1, :-2] + b[2:-1, 1:-1]


@pytest.mark.parametrize("shape", [(700, 203), (90, 41, 40)])
def test_a_large_stencil_on_its_own_operand(shape):
    jitted, rng = bytelift.jit(relax), np.random.default_rng(0)
    a, b = 1 + rng.random((2, *shape))
    agree(relax, jitted, a, b)
    for row in (2, len(a) // 2, len(a) // 3, -2):
        broken = a.copy()
        broken[row, 5] = 0
        agree(relax, jitted, broken, b)
    agree(relax, jitted, broken, b, action="error")
    agree(relax, jitted, a[:9], b[:9])
    agree(lambda a: relax(a, a[::-1]), lambda a: jitted(a, a[::-1]), a)
    assert ran_native_code(jitted)


def short_rows(x, m):
    return np.exp(x - m[..., :1]) / m[0], np.tanh(x[..., 1:]) + 1


def crosswise(x, m):
    x[...] = m.T.copy().T * 2
    return np.ascontiguousarray(m.T)


def eliminate(x, m):
    x[1:, 1:] -= x[1:, :1] * x[:1, 1:]
    m /= m[:, :1]


@pytest.mark.parametrize("function", [short_rows, crosswise, eliminate])
@pytest.mark.parametrize("shapes", [[(700, 10), (3, 2), (90, 1100), (5, 16)], [(9, 70, 6), (70, 3, 33)]])
def test_blocks_of_rows(function, shapes):
    jitted, rng = bytelift.jit(function), np.random.default_rng(0)
    for shape in shapes:
        agree(function, jitted, *(1 + rng.random((2, *shape), np.float32)))
    assert ran_native_code(jitted)
