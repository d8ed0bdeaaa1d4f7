"""Exits that have been compiled to straight-line code do what their programs do."""

import random
import sys
from unittest import mock

import bytelift
from bytelift.backends.llvm import leaving, linker
from bytelift.runtime.jit import lifted_state
from tests.differential.test_cases import CASES, compare
from tests.oracle import fresh_compiler


def took_a_shortcut(function):
    return any(
        region.table[region.word(number, leaving.SHORTCUT)] and region.taken(number) > 2500
        for region in lifted_state(function).regions
        if region.table
        for number in range(len(region.exits))
    )


def test_a_number_that_something_else_holds_is_not_overwritten():
    def function(keep, marker):
        x, y, k, big = 0.5, 1.5, -3000, 2**30 - 3000
        for step in range(16_000):
            old, x, y, k, big = x, y + 1.0, x, k + 1, big + 1
            held = marker if step % 2 else None
            sys.getswitchinterval()
            if step % 3 == 0:
                keep((old, x, y, k, big, held))
        return x, y, k, big

    def observe(function):
        kept, marker = [], object()
        return (
            function(lambda row: kept.append(eval("row")), marker),
            [row[:-1] for row in kept],
            sys.getrefcount(marker),
        )

    with fresh_compiler():
        fast = bytelift.jit(function)
        assert observe(fast) == observe(function)
        assert took_a_shortcut(fast)


def test_an_argument_is_not_overwritten():
    def function(x, n):
        x, n = x + 1.0, n + 1
        sys.getswitchinterval()
        return x, n

    with fresh_compiler():
        fast = bytelift.jit(function)
        for number in range(1000, 4000):
            x, n = number / 2, number * 3
            assert (fast(x, n), x, n) == ((number / 2 + 1, number * 3 + 1), number / 2, number * 3)
        assert took_a_shortcut(fast)


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        is_all = metafunc.config.getoption("all_exits")
        metafunc.parametrize("name", CASES if is_all else random.Random(0).sample(list(CASES), 5))


def test_cases_with_a_shortcut_at_every_exit(name):
    def with_shortcuts(region):
        for number, exit_ in enumerate(region.exits):
            if exit_.kind != "check":
                linker.add_shortcut(region, number)
        return region

    def begin(*arguments, begin_region=linker.begin_region, **options):
        finish = begin_region(*arguments, **options)
        return lambda: with_shortcuts(finish())

    with mock.patch.object(linker, "begin_region", begin):
        compare(name)
