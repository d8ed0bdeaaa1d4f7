"""Other compilers read a function's bytecode, and must find it as it was written."""

from __future__ import annotations

import sys
from functools import cache
from types import FunctionType

_READERS = ("numba", "torch._dynamo")


def on_import(name: str) -> None:
    if name in _READERS:
        _listen()


@cache
def _listen() -> None:
    """Not before it is needed, since a hook slows down everything that is audited."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[object, ...]) -> None:
    """Reading `__code__` is audited before it happens."""
    if event != "object.__getattr__" or type(function := arguments[0]) is not FunctionType:
        return
    reader = sys._getframe().f_back
    if reader and str(reader.f_globals.get("__name__")).startswith(_READERS):
        from bytelift.cpython.originals import original_of

        code = function.__code__
        if (written := original_of(code)) is not code:
            function.__code__ = written
