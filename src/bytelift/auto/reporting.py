"""Keeps what was compiled until the program ends, if it is to be reported on."""

from __future__ import annotations

import atexit
import os
import sys
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bytelift.runtime.lifted import Lifted

#: A state keeps its regions for as long as its code lives. None unless there is to be a report.
_kept: list[tuple[Lifted, CodeType, dict[str, Any]]] | None = None


def note(lifted: Lifted, code: CodeType, namespace: dict[str, Any]) -> None:
    if _kept is not None:
        _kept.append((lifted, code, namespace))


def write_at_exit(path: str, title: str) -> None:
    """After the program's own exit handlers, and not in a process that it has forked."""
    global _kept
    _kept = []
    atexit.register(_write, path, title, os.getpid())


def cancel() -> None:
    atexit.unregister(_write)


def _write(path: str, title: str, process: int) -> None:
    if os.getpid() != process:
        return
    from pathlib import Path

    from bytelift.report.gather import report_of
    from bytelift.report.page import render

    page = render([report_of(lifted, namespace) for lifted, _, namespace in _kept or ()], title=title)
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        print(f"bytelift run: cannot write {path}: {error.strerror}", file=sys.stderr)
