"""Compares one program under `jit` with plain CPython.

A program's own globals say how it is compiled, so that shrinking also shows which of them matter.

- FORCED_EXIT is the number of a check that is made to fail.
- With HOT_AFTER, what is done for frequent exits and for long loops is done almost at once.
- UNOPTIMISED has LLVM treat every region as it does a huge one, and UNVERIFIED skips the IR's verifier.
  A region ends after MOST_STEPS instructions, and after MOST_REGIONS no more are compiled. Without these
  four, a program takes several times as long.
"""

import contextlib
import dataclasses
import itertools
import re
from unittest import mock

import bytelift
from bytelift.capture.state import Unsupported
from bytelift.runtime.regions import compile_region
from tests.fuzz.editing import count_statements
from tests.fuzz.execution import observe
from tests.oracle import differences, fresh_compiler, ran_native_code, unoptimised, unverified

_THRESHOLDS = (
    "bytelift.runtime.reviews._REVIEW_INTERVAL",
    "bytelift.runtime.doors._FREQUENT",
    "bytelift.passes.threads._WORTH_COMPILING",
    "bytelift.passes.planes._WORTH_COMPILING",
)


@dataclasses.dataclass(frozen=True)
class Verdict:
    source: str
    kind: str = ""  # what went wrong, coarse enough to survive shrinking; empty if nothing did
    detail: str = ""
    native: bool = False
    finished: bool = False  # no call ended in an exception

    @property
    def statements(self):
        return count_statements(self.source)


def compiling_at_most(most):
    count = itertools.count()

    def compile_or_decline(*arguments, **options):
        if next(count) >= most:
            raise Unsupported("enough regions")
        return compile_region(*arguments, **options)

    return compile_or_decline


def check(program, disabled_passes=frozenset()):
    native = False

    @contextlib.contextmanager
    def jitted(names):
        nonlocal native
        with contextlib.ExitStack() as stack:
            enter = stack.enter_context
            enter(fresh_compiler(disabled_passes=disabled_passes, forced_exit=names.get("FORCED_EXIT")))
            if names.get("UNOPTIMISED"):
                enter(unoptimised())
            if names.get("UNVERIFIED"):
                enter(unverified())
            if most := names.get("MOST_REGIONS"):
                enter(mock.patch("bytelift.runtime.regions.compile_region", compiling_at_most(most)))
            if most := names.get("MOST_STEPS"):
                enter(mock.patch("bytelift.capture.walker.MOST_STEPS", most))
            for name in _THRESHOLDS if "HOT_AFTER" in names else ():
                enter(mock.patch(name, names["HOT_AFTER"]))
            yield (function := bytelift.jit(names["program"]))
            native = ran_native_code(function)

    actual = observe(program.source, jitted)
    finished = not any(call["exception"] for call in program.expected)
    return Verdict(program.source, *first_difference(program.expected, actual), native, finished)


def first_difference(expected, actual):
    """Its kind and its detail, both empty if there is none."""
    for number, (plain, compiled) in enumerate(zip(expected, actual, strict=True)):
        for aspect in plain:
            for detail in differences(plain[aspect], compiled[aspect], path=f"call {number}: {aspect}"):
                if aspect == "exception" and compiled[aspect]:
                    return re.sub(r"[%v]?\d+", "N", compiled[aspect]["text"])[:50], detail
                return aspect, detail
    return "", ""
