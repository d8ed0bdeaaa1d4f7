"""A quick run of the fuzzer, and checks that it would notice and shrink a fault."""

import contextlib
import ctypes

import pytest

from tests.fuzz.checking import check, first_difference
from tests.fuzz.editing import count_statements, shrink
from tests.fuzz.execution import observe
from tests.fuzz.generate import generate
from tests.fuzz.grammar import EXTRAS, THEMES

PROGRAMS_PER_THEME = 16


@pytest.mark.parametrize("theme", THEMES)
def test_same_as_cpython(theme):
    first = list(THEMES).index(theme) * PROGRAMS_PER_THEME
    features, verdicts = [theme, *EXTRAS], []
    for seed in range(first, first + PROGRAMS_PER_THEME):
        verdicts.append(verdict := check(generate(seed, features)))
        command = f"python -m tests.fuzz --seed {seed} --count 1 --features {' '.join(features)}"
        assert not verdict.kind, f"{verdict.detail}\nshrink it: {command}"
    assert sum(verdict.finished for verdict in verdicts) > 0.7 * len(verdicts)
    assert sum(verdict.native for verdict in verdicts) > 0.7 * len(verdicts)


def test_planted_fault_is_found_and_shrunk():
    def fails(source):
        try:
            return first_difference(observe(source), observe(source.replace(" - ", " + ")))[0] == "result"
        except Exception:
            return False

    sources = (generate(seed, {"mathematics"}).source for seed in range(5000))
    source = next(source for source in sources if count_statements(source) > 7 and fails(source))
    shrunk = shrink(source, fails, attempts=2000)
    assert fails(shrunk)
    assert count_statements(shrunk) <= 5


def test_planted_leak_is_found():
    source = "def program(items):\n    return len(items)\ndef inputs0():\n    return {'items': [1]}"

    def leaking(items):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(items))
        return len(items)

    kind, _ = first_difference(observe(source), observe(source, lambda _: contextlib.nullcontext(leaking)))
    assert kind == "holdings"
