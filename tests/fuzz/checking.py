"""Compares one program under `jit` with plain CPython."""

import dataclasses
import re

import bytelift
from tests.fuzz.execution import observe
from tests.oracle import differences, fresh_compiler, ran_native_code


@dataclasses.dataclass(frozen=True)
class Verdict:
    kind: str = ""  # what went wrong, coarse enough to survive shrinking; empty if nothing did
    detail: str = ""
    native: bool = False
    finished: bool = False  # no call ended in an exception


def check(source, expected, **settings):
    jitted = []

    def recording_jit(function):
        jitted.append(bytelift.jit(function))
        return jitted[0]

    with fresh_compiler(**settings):
        actual = observe(source, recording_jit)
        native = ran_native_code(jitted[0])
    finished = not any(call["exception"] for call in expected)
    for number, (plain, compiled) in enumerate(zip(expected, actual, strict=True)):
        for aspect in plain:
            for detail in differences(plain[aspect], compiled[aspect], path=f"call {number}: {aspect}"):
                kind = aspect
                if aspect == "exception" and compiled[aspect]:
                    kind = re.sub(r"[%v]?\d+", "N", compiled[aspect]["text"])[:50]
                return Verdict(kind, detail, native, finished)
    return Verdict(native=native, finished=finished)
