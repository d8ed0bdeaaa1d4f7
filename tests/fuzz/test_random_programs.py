"""A quick run of the fuzzer, and checks that it would notice and shrink a fault."""

import functools

import pytest

from tests.fuzz.checking import check
from tests.fuzz.editing import shrink
from tests.fuzz.execution import observe
from tests.fuzz.generate import generate
from tests.oracle import differences

SEEDS = range(40)


@functools.cache
def verdict_on(seed):
    source = generate(seed)
    return check(source, observe(source))


@pytest.mark.parametrize("seed", SEEDS)
def test_same_as_cpython(seed):
    verdict = verdict_on(seed)
    assert not verdict.kind, f"{verdict.detail}\nshrink it: python -m tests.fuzz --seed {seed} --count 1"


def test_most_programs_finish_and_run_native_code():
    verdicts = [verdict_on(seed) for seed in SEEDS]
    assert sum(verdict.finished for verdict in verdicts) > 0.75 * len(SEEDS)
    assert sum(verdict.native for verdict in verdicts) > 0.75 * len(SEEDS)


def test_planted_fault_is_found_and_shrunk():
    def fails(source):
        try:
            return any(differences(observe(source), observe(source.replace(" - ", " + "))))
        except Exception:
            return False

    source = next(filter(fails, (generate(seed, {"edges", "scalars"}) for seed in SEEDS)))
    shrunk = shrink(source, fails, seconds=600)
    assert fails(shrunk)
    assert len(shrunk.splitlines()) <= 12 < len(source.splitlines())
