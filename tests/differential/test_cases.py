"""Every case in cases/ observes the same under `jit` as undecorated, however it is compiled.

A case is a function `case_NAME(jit)` that returns its observations. Floats must have the same bits unless
its docstring says "approx".
"""

import functools
import importlib
import random
from pathlib import Path

import pytest

import bytelift
import bytelift.passes
from tests.oracle import differences, fresh_compiler, unoptimised, unverified

# Cases in which no native code is expected to run, each with its reason.
INTERPRETED: dict[str, str] = {}

SAMPLED_EXITS = 2
CASES = {
    f"{path.stem}.{name.removeprefix('case_')}": case
    for path in sorted(Path(__file__).with_name("cases").glob("*.py"))
    for name, case in vars(importlib.import_module(f"tests.differential.cases.{path.stem}")).items()
    if name.startswith("case_")
}
each_case = pytest.mark.parametrize("name", CASES)


@functools.lru_cache(maxsize=1)
def undecorated(name):
    return CASES[name](lambda function: function)


def compare(name, **settings):
    """Assert that a case behaves as undecorated, and return the entry and check counts of its regions."""
    case, jitted = CASES[name], []

    def recording_jit(function):
        jitted.append(bytelift.jit(function))
        return jitted[-1]

    expected = undecorated(name)
    with fresh_compiler(**settings):
        actual = case(recording_jit)
        regions = [region for function in jitted for region in bytelift.explain(function).regions]
        entries, checks = [region.entries for region in regions], [region.checks for region in regions]
    difference = next(differences(expected, actual, approximate="approx" in case.__doc__), None)
    assert difference is None, f"{difference} with {settings or 'default settings'}"
    return entries, checks


compare_by_default = functools.cache(compare)


@each_case
def test_same_as_undecorated(name):
    entries, _ = compare_by_default(name)
    if name in INTERPRETED:
        assert not any(entries), "native code ran: take this case off the INTERPRETED list"
    else:
        assert any(entries), "no native code ran"


@each_case
def test_without_optional_passes(name):
    compare(name, disabled_passes=frozenset(bytelift.passes.OPTIONAL))


@each_case
def test_with_forced_exits(name, pytestconfig):
    _, checks = compare_by_default(name)
    exits = range(max(checks, default=0))
    if not pytestconfig.getoption("all_exits"):
        exits = random.Random(name).sample(exits, min(SAMPLED_EXITS, len(exits)))
    with unoptimised(), unverified():
        for check in exits:
            compare(name, forced_exit=check)


def test_interpreted_list_names_real_cases():
    assert INTERPRETED.keys() <= CASES.keys()
