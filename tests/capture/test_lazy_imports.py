"""A lazy import is carried out when native code first reads its name."""

import types

import pytest

import bytelift
from tests.oracle import ran_native_code

PROGRAM = """
lazy import math
lazy from math import pi

def total(n):
    s, last = 0.0, None
    for i in range(n):
        if i > 200:
            s, last = s + math.sqrt(i), pi
    return s, last
"""


@pytest.mark.skipif(not hasattr(types, "LazyImportType"), reason="this Python has no lazy imports")
def test_a_name_that_is_first_read_in_a_compiled_loop():
    plain, other = {"__name__": "plain"}, {"__name__": "other"}
    exec(PROGRAM, plain)
    exec(PROGRAM, other)
    jitted = bytelift.jit(other["total"])
    assert jitted(300) == plain["total"](300)
    assert ran_native_code(jitted)
