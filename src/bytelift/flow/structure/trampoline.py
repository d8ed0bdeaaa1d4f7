"""Recursion without the interpreter's stack, for trees as deep as an `elif` chain is long."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, TypeVar

Result = TypeVar("Result")

#: A recursive function written as a generator: `value = yield call(...)` stands for `value = call(...)`.
Recursive = Generator[Any, Any, Result]


def run(call: Recursive[Result]) -> Result:
    calls: list[Recursive[Any]] = [call]
    value: Any = None
    while calls:
        try:
            calls.append(calls[-1].send(value))
            value = None
        except StopIteration as stop:
            calls.pop()
            value = stop.value
    result: Result = value
    return result
