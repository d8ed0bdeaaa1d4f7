"""Every case observes the same under `jit` as undecorated."""

import pytest

import bytelift
from tests.oracle import fresh_compiler
from tests.pytorch import cases
from tests.pytorch.comparing import assert_close, graphs_of

CASES = {name.removeprefix("case_"): case for name, case in vars(cases).items() if name.startswith("case_")}


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("name", CASES)
def test_same_as_undecorated(name, backend):
    jitted = []

    def jit(function):
        jitted.append(bytelift.jit(function, backend=backend))
        return jitted[-1]

    expected = CASES[name](lambda function: function)
    with fresh_compiler():
        assert_close(expected, CASES[name](jit))
        assert any(map(graphs_of, jitted))
