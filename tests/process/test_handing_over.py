"""What the interpreter sees when it takes over: frames, handlers, generators and coroutines."""

import asyncio
import contextlib
import sys

import pytest

import bytelift
from tests.capture.comparing import assert_same
from tests.oracle import fresh_compiler, ran_native_code


def inner(x, log):
    for step in range(3):
        x += step
    if x % 5 == 0:
        log.append(repr(type(x)))
    return 100 // (x - 40)


def middle(x, log):
    doubled = x * 2
    try:
        return doubled + inner(x, log)
    finally:
        log.append(doubled)


def outer(n, log):
    total = 0
    for i in range(n):
        total += middle(i, log)
    return total


def test_breaks_several_calls_down():
    assert_same(outer, lambda: (30, []), state=lambda n, log: log, breaks=True, calls=2)


def test_a_traceback_through_inlined_calls():
    def entries(function):
        with pytest.raises(ZeroDivisionError) as caught:
            function(50, [])
        return [(entry.name, entry.lineno, dict(entry.locals)) for entry in caught.traceback[1:]]

    with fresh_compiler():
        jitted = bytelift.jit(outer)
        assert entries(jitted) == entries(outer)
        assert ran_native_code(jitted)


def test_try_and_with():
    @contextlib.contextmanager
    def noting(log):
        try:
            yield
        except KeyError:
            log.append("swallowed")

    def run(n, log):
        total = 0
        for i in range(n):
            with noting(log):
                try:
                    for j in range(4):
                        total += 60 // (i - j)
                except ZeroDivisionError:
                    total += {0: 1, 2: 5}[i]
                else:
                    total -= 1
                finally:
                    log.append(total)
        return total

    assert_same(run, lambda: (8, []), state=lambda n, log: log, breaks=True, calls=2)


def test_breakpoint_sees_every_variable(monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.append(dict(sys._getframe(1).f_locals)))

    def run(n):
        total = 0
        for i in range(n):
            unused = i * 0.5  # noqa: F841
            total += i
            if i == 7:
                breakpoint()

    assert_same(run, lambda: (10,), state=lambda n: seen.pop(), breaks=True, calls=2)


def partial_sums(n):
    total = 0
    try:
        for i in range(n):
            for j in range(i):
                total += j
            total += (yield total) or 0
    except KeyError:
        yield -total
    return total


async def slow_sum(n):
    total = 0
    for i in range(n):
        for j in range(i):
            total += j
        await asyncio.sleep(0)
    return total


async def slow_sums(n):
    for i in range(n):
        total = 0
        for j in range(i):
            total += j
        yield total + await slow_sum(2)


def drive(sums):
    return [next(sums), sums.send(5), next(sums), next(sums), sums.throw(KeyError()), list(sums)]


async def gather(sums):
    return [total async for total in sums]


@pytest.mark.parametrize(
    ("function", "finish"),
    [(partial_sums, drive), (slow_sum, asyncio.run), (slow_sums, lambda sums: asyncio.run(gather(sums)))],
)
def test_functions_that_suspend(function, finish):
    with fresh_compiler():
        jitted = bytelift.jit(function)
        assert finish(jitted(9)) == finish(function(9))
        assert ran_native_code(jitted)
