"""Advice is found by the wording of a break, so it must keep step with the compiler."""

import dataclasses
import functools
import re
from pathlib import Path

import pytest

import bytelift
from tests.oracle import fresh_compiler
from tests.report.programs import called


@dataclasses.dataclass(frozen=True)
class Cell:
    row: int


@functools.lru_cache(typed=True)
def square(x):
    return x * x


@pytest.mark.parametrize(
    ("function", "argument", "advice"),
    [
        (lambda x: square(x), 3, "typed=True"),
        (lambda text: text + "!", "a" * 10_000, "join them"),
        (lambda table: table.get((Cell(1), 0)), {(Cell(1), 0): 2}, "as the key"),
        (lambda cells: Cell(1) in cells, [Cell(1)], "Compare or sort"),
    ],
    ids=["cache", "text", "key", "comparison"],
)
def test_a_break_gets_its_rewrite(function, argument, advice):
    with fresh_compiler(debug=True):
        assert advice in bytelift.explain(called(function, argument)).breaks[0].advice


def test_the_manual_shows_the_breaks_that_its_example_has():
    page = Path(__file__).parents[2].joinpath("docs", "faster.md").read_text(encoding="utf-8")
    program, output = re.findall(r"^```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[:2]
    namespace = {}
    with fresh_compiler(debug=False):
        exec(compile(program, "smooth.py", "exec"), namespace)
    found = {(str(each.line), each.reason) for each in bytelift.explain(namespace["smooth"]).breaks}
    assert found == set(re.findall(r"break at smooth\.py:(\d+): (.*)", output))
