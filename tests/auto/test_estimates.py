"""The guess, made without the compiler, of what one iteration of a loop would save."""

import pytest

from bytelift.auto.estimates import saved_per_tick
from bytelift.flow import analyze

PROGRAM = """
import json, math, re
from decimal import Decimal
import numpy as np

class Loud(type):
    def __getattribute__(cls, name):
        touched.append(name)
        return super().__getattribute__(name)

class Body(metaclass=Loud):
    rows = [np.ones((100, 100))]
    def __getattr__(self, name):
        touched.append(name)
    @property
    def mass(self):
        touched.append("mass")
    def move(self): ...

def case(x=1.5, big=1 << 99, exact=Decimal(1), a=np.ones((1000, 1000)), body=Body(), pattern=re.compile("a")):
    yield
    for i in range(10):
        {}
"""


def nanoseconds(statement):
    namespace = {"__name__": "__main__", "touched": []}
    exec(PROGRAM.replace("{}", statement), namespace)
    namespace["touched"].clear()
    running = namespace["case"]()
    next(running)
    flow = analyze(namespace["case"])
    saved = saved_per_tick(flow, flow.loops.loops[0].header.start, running.gi_frame, is_repeated=False)
    assert namespace["touched"] == []
    return 1e9 * saved


@pytest.mark.parametrize(
    ("statement", "low", "high"),
    [
        ("x = math.sqrt(x * x + i)", 50, 200),
        ("body.move(); body.mass; body.other", 50, 200),
        ("a[i, i] = a[i, 0] + body.rows[0][i, i]", 200, 600),
        ("x = x * x + i * x - 1\n        if i == 5: print(x)", 50, 200),
        ("a[1:] = (a[:-1] + a[1:]) / 2", 1e6, 5e6),
        ("a += 1", 0, 2000),
        ("a = a @ a", 0, 2000),
    ],
)
def test_what_compiling_speeds_up(statement, low, high):
    assert low < nanoseconds(statement) < high


@pytest.mark.parametrize(
    "statement",
    ["json.dumps(x)", "pattern.match('a')", "print(x + 1)", "big * i", "exact + 1", "yield i + 1"],
)
def test_what_only_breaks(statement):
    assert nanoseconds(statement) < 0
