"""A function whose regions are thrown away one after another stops being compiled."""

from unittest import mock

import bytelift
from bytelift.runtime import lifted
from tests.oracle import fresh_compiler

NAMES = [f"item{number}" for number in range(14)]
SOURCE = (
    "def total(rows):\n s = 0.0\n for row in rows:\n"
    + "".join(f"  s += row[{n!r}]\n" for n in NAMES)
    + " return s"
)


def run(seconds):
    # Each row brings a new type to one more load.
    rows = [{name: 1 if name == odd else 0.5 for name in NAMES} for odd in ("", *NAMES) for _ in range(99)]
    namespace = {}
    exec(SOURCE, namespace)
    with fresh_compiler(debug=False), mock.patch.object(lifted, "_WASTED_SECONDS", seconds):
        compiled = bytelift.jit(namespace["total"])
        assert compiled(rows) == namespace["total"](rows)
        return bytelift.explain(compiled)


def test_it_gives_up_once_enough_is_wasted_and_says_so():
    patient, impatient = run(1000), run(0)
    assert any(region.in_use for region in patient.regions)
    assert 0 < len(impatient.regions) < len(patient.regions)
    assert any("keep changing" in each.reason for each in impatient.breaks)
