"""Faults that random programs have found, each shrunk to its variables and a few lines."""

import textwrap

import pytest

from tests.fuzz.checking import check
from tests.fuzz.generate import written

FAULTS = {
    "a large store warns after its target was read": (
        "a = np.arange(1.0, 5001); b = np.zeros(5000)",
        "x = a[1]; a[:] = x / b; return x",
    ),
    "a small store warns after its target was read": (
        "a = np.arange(1.0, 9); b = np.zeros(8)",
        "old = a.copy(); a[:] = 1 / b; return old",
    ),
    "a store warns of its cast": (
        "a = np.ones(8, np.float32); b = np.full(8, 1e300)",
        "s = a.sum(); a[:] = b; return s",
    ),
    "an error inside the compiler keeps the arguments alive": (
        "items = [1, 2, 3, 4]",
        "one = iter(items); return list(zip(one, one))",
    ),
    "a reduction of a scalar along an axis": (
        "a = np.ones(3, np.float32)",
        "return np.nanargmax(a.mean(dtype=np.complex128), axis=1)",
    ),
    "a constant that overflows on a path that is not taken": (
        "x = np.float16(2); p = 3",
        "return p + 1 if p > 0 else x >= 2**62",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_same_as_cpython(name):
    variables, body = FAULTS[name]
    parameters = ", ".join(each.partition(" =")[0] for each in variables.split("; "))
    source = f"def program({parameters}):\n{textwrap.indent(body, '    ')}\n"
    verdict = check(written(f"{source}def inputs0():\n    {variables}\n    return locals()"))
    assert not verdict.kind, verdict.detail
    assert verdict.native
