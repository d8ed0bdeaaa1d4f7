"""No reference is leaked or held past its time, on any way out of compiled code."""

import contextlib
import gc
import mmap
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import bytelift
from tests.oracle import fresh_compiler, ran_native_code

ROW = np.arange(12.0)


class Token:
    weight = 0.5


def opaque(value):
    """Mentioning `vars` keeps it from being inlined."""
    return value if vars else None


def returning(token, numbers):
    held = token
    for number in numbers:
        held = (token, number)
    return held


def breaking(token, numbers):
    total = 0.0
    for number in numbers:
        pair = token, number * 1.5
        total += opaque(pair)[1]
    return total


def quotient(token, number):
    pair = token, number
    for _ in range(2):
        number -= 1
    return pair, 1 / number


def raising(token, numbers):
    for number in numbers:
        quotient(token, number)


def quotients(token, numbers):
    for number in numbers:
        yield token, 1 / (number - 2)


def generating(token, numbers):
    for last, _ in quotients(token, numbers):
        token = last


def descend(token, depth):
    pair = token, depth
    return pair if depth == 0 else descend(pair[0], depth - 1)


def recursing(token, numbers):
    return descend(token, len(numbers))


def plunge(token, depth):
    if depth == 0:
        raise ZeroDivisionError
    return plunge(token, depth - 1)


def unwinding(token, numbers):
    return plunge(token, len(numbers))


def overflowing(token, numbers):
    product = 1 << 58
    for number in numbers:
        pair = token, product
        product *= number
    return pair


def catching(token, numbers):
    kept = {}
    for number in numbers:
        try:
            kept[number] = [token, f"{12 // (number - 3)} left"]
        except ZeroDivisionError as error:
            kept[number] = error.args, token
    return kept


def building(token, numbers):
    made = []
    for number in numbers:
        fresh = Token()
        fresh.link = token, [number * token.weight]
        made.append(fresh)
    return made[len(numbers)]


def viewing(token, numbers):
    for number in numbers:
        view = ROW[number:]
        opaque(view)
    return token, view[::2]


def computing(token, numbers):
    row = ROW
    for number in numbers:
        row = (row * token.weight)[1:] + row[:-1]
        last = row[len(row) + 2 - number]
    return last


def overlapping(token, numbers):
    """Too large for the buffer, so the result goes through a temporary."""
    row = np.ones(1100)
    row[1:] = row[:-1] * token.weight
    return row.sum() / len(numbers)


def dividing(token, numbers):
    with np.errstate(divide="raise"):
        doubled = ROW * token.weight
        return len(numbers) / doubled


@pytest.fixture(autouse=True)
def _fresh():
    with fresh_compiler():
        yield


def resident_bytes():
    """Zero where the system does not tell."""
    statistics = Path("/proc/self/statm")
    return int(statistics.read_text().split()[1]) * mmap.PAGESIZE if statistics.exists() else 0


@pytest.mark.parametrize(
    "function",
    [
        *(returning, breaking, raising, generating, recursing, unwinding),
        *(overflowing, catching, building, viewing, computing, overlapping, dividing),
    ],
)
def test_counts_and_memory_are_flat(function):
    jitted, token, numbers = bytelift.jit(function), Token(), [5, 4, 3, 2]
    watched = token, numbers, ROW, ROW.dtype, Token, Token.weight, opaque, quotient

    def repeat(times):
        for _ in range(times):
            with contextlib.suppress(ArithmeticError, IndexError):
                jitted(token, numbers)
        # The code that earlier tests compiled becomes garbage only when their functions have been collected.
        while gc.collect():
            pass
        return list(map(sys.getrefcount, watched)), sys.getallocatedblocks(), resident_bytes()

    counts, blocks, resident = repeat(10_000)
    later_counts, later_blocks, later_resident = repeat(100_000)
    assert later_counts == counts
    assert later_blocks - blocks < 5000
    assert later_resident - resident < 2_000_000
    assert ran_native_code(jitted)


def test_a_million_breaks_grow_neither_stack_nor_memory():
    def probe(i, seen):
        if i % 250_000 == 0:
            seen.append((sys._getframe(2).f_code.co_name, sys.getallocatedblocks()))

    @bytelift.jit
    def run(seen):
        total = 0.0
        for i in range(1_000_001):
            total += i * 0.5
            probe(i, seen)
        return total

    seen = []
    assert run(seen) == 250_000_250_000.0
    callers, blocks = zip(*seen, strict=True)
    assert set(callers) == {sys._getframe().f_code.co_name}
    assert blocks[-1] - blocks[1] < 5000
    assert max(region.entries for region in bytelift.explain(run).regions) >= 1_000_000


@pytest.mark.parametrize("function", [returning, breaking, generating, recursing])
def test_compiling_keeps_no_argument_alive(function):
    jitted, token = bytelift.jit(function), Token()
    reference = weakref.ref(token)
    gc.disable()
    try:
        jitted(token, [5, 4, 3])
        del token
        assert reference() is None
    finally:
        gc.enable()


def test_objects_die_on_time():
    def drop(items, references, seen):
        for i in range(len(items)):
            item = items[i]
            items[i] = None
            seen.append(opaque(references[i])() is item)
            item = None
            seen.append(opaque(references[i])() is None)

    items, seen = [Token() for _ in range(5)], []
    jitted = bytelift.jit(drop)
    jitted(items, [weakref.ref(item) for item in items], seen)
    assert seen == [True] * 10
    assert ran_native_code(jitted)
