"""Starts watching in a process that has already run some of the user's code."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from bytelift.auto.importing import watch_imports
from bytelift.auto.watching import watched
from bytelift.cpython.functions import set_code
from bytelift.cpython.originals import original_of
from bytelift.cpython.packages import is_users_file


def watch_from_now(namespace: Mapping[str, Any] | None = None) -> None:
    """What is imported later, and the functions that a namespace leads to, by default `__main__`'s."""
    watch_imports()
    for function in _functions_in(vars(sys.modules["__main__"]) if namespace is None else namespace, set()):
        code = function.__code__
        if is_users_file(code.co_filename) and original_of(code) is code:
            set_code(function, watched(code))


def _functions_in(namespace: Mapping[str, Any], seen: set[int]) -> Iterator[FunctionType]:
    for value in list(namespace.values()):
        kind = type(value)
        if kind in (staticmethod, classmethod, property):
            value = value.fget if kind is property else value.__func__
        if type(value) is FunctionType:
            yield value
        elif id(value) not in seen and _is_users(value):
            seen.add(id(value))
            yield from _functions_in(vars(value), seen)


def _is_users(value: Any) -> bool:
    """Whether it is a module or a class of the user's."""
    if issubclass(type(value), type):
        name = vars(value).get("__module__")
        return isinstance(name, str) and (name == "__main__" or _is_users(sys.modules.get(name)))
    file = vars(value).get("__file__") if type(value) is ModuleType else None
    return bool(file and is_users_file(file))
