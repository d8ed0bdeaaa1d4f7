"""Runs a script or a module in this process as `python` would, with its code watched."""

# Importing pathlib would be slow.
# ruff: noqa: PTH109, PTH118, PTH120, PTH123

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import BuiltinImporter, PathFinder, SourceFileLoader, SourcelessFileLoader
from types import CodeType, FunctionType, ModuleType, TracebackType
from typing import Any

from bytelift.auto.importing import watch_imports
from bytelift.auto.watching import is_enabled, watched
from bytelift.cpython.packages import BYTELIFT

Program = Callable[[], object]


class MissingProgram(Exception):
    """There is nothing to run. The message says why."""


def script(path: str, arguments: Sequence[str]) -> Program:
    """A source file, a `.pyc`, a folder or an archive with a `__main__.py`, or `-` for standard input."""
    sys.argv[:] = path, *arguments
    if path == "-":
        return partial(_run_source, _new_main(""), "<stdin>", sys.stdin.buffer.read())
    file = os.path.join(os.getcwd(), path) if path != "." else os.getcwd()
    if _is_importable(file):
        _new_main(file, is_required=True)
        if not PathFinder.find_spec("__main__", [file]):
            raise MissingProgram(f"{path} has no __main__.py")
        return partial(_run_module, "__main__", False)
    try:
        with open(file, "rb") as stream:
            source = stream.read()
    except OSError as error:
        raise MissingProgram(f"cannot read {path}: {error.strerror}") from None
    namespace = _new_main(os.path.dirname(os.path.realpath(file)))
    loader = SourcelessFileLoader if file.endswith(".pyc") else SourceFileLoader
    namespace["__loader__"] = loader("__main__", file)
    return partial(_run_source, namespace, file, source)


def module(name: str, arguments: Sequence[str]) -> Program:
    """Looking for a module inside a package runs that package, so `run` reports one that is missing."""
    sys.argv[:] = "-m", *arguments
    _new_main(os.getcwd())
    return partial(_run_module, name, True)


def run(program: Program) -> None:
    """What the program raises is left to the interpreter, which prints it and chooses the exit status."""
    try:
        program()
    except (SystemExit, MissingProgram):
        raise
    except BaseException:
        if hasattr(sys, "excepthook"):
            sys.excepthook = partial(_report_uncaught, sys.excepthook)
        raise


def _is_importable(path: str) -> bool:
    for hook in sys.path_hooks:
        with suppress(ImportError):
            hook(path)
            return True
    return False


def _new_main(folder: str, *, is_required: bool = False) -> dict[str, Any]:
    """Make the program's `__main__`, with its folder first on the path."""
    if not sys.flags.safe_path:
        del sys.path[0]
    if is_required or not sys.flags.safe_path:
        sys.path.insert(0, folder)
        # A module of the program's wins over a standard one that only the launcher has imported.
        names = list(sys.modules)
        for name in names[names.index("site" if "site" in names else "__main__") + 1 :]:
            is_from_file = getattr(getattr(sys.modules[name], "__spec__", None), "has_location", False)
            if is_from_file and name in sys.stdlib_module_names and _has_module(folder, name):
                del sys.modules[name]
    main, launcher = ModuleType("__main__"), vars(sys.modules["__main__"])
    namespace = vars(main)
    namespace["__loader__"] = BuiltinImporter
    if "__annotations__" in launcher:
        namespace["__annotations__"] = {}
    namespace["__builtins__"] = builtins
    sys.modules["__main__"] = main
    if is_enabled():
        watch_imports()
    return namespace


def _has_module(folder: str, name: str) -> bool:
    spec = PathFinder.find_spec(name, [folder])
    return bool(spec and spec.loader)


def _run_source(namespace: dict[str, Any], file: str, source: bytes) -> None:
    namespace["__file__"] = file
    if "__cached__" in globals():
        namespace["__cached__"] = None
    if isinstance(namespace["__loader__"], SourcelessFileLoader):
        code = namespace["__loader__"].get_code("__main__")
    else:
        code = compile(source, file, "exec", dont_inherit=True)
    assert isinstance(code, CodeType)
    _call_as_first_frame(FunctionType(watched(code) if is_enabled() else code, namespace))


def _run_module(name: str, sets_argv: bool) -> None:
    import runpy

    try:
        _call_as_first_frame(runpy._run_module_as_main, name, sets_argv)  # type: ignore[attr-defined]
    except SystemExit as error:
        if isinstance(error.__context__, runpy._Error):  # type: ignore[attr-defined]
            raise MissingProgram(error.__context__) from None
        raise


def _call_as_first_frame(function: Callable[..., object], *arguments: object) -> None:
    """The launcher's frames do not count towards the recursion limit."""
    if not is_enabled():
        function(*arguments)
        return
    from bytelift.cpython.depth import remaining_frames

    remaining = remaining_frames()
    used = sys.getrecursionlimit() - remaining.value
    remaining.value += used
    try:
        function(*arguments)
    finally:
        remaining.value -= used


def _report_uncaught(
    hook: Callable[..., object], kind: type[BaseException], error: BaseException, entry: TracebackType | None
) -> None:
    """Call the program's `excepthook` with a traceback that has only the program's frames."""
    sys.excepthook = hook
    entries = []
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    last = max(index for index, each in enumerate(entries) if each.tb_frame.f_globals is globals())
    entries = entries[last + 1 :]
    if issubclass(kind, KeyboardInterrupt):
        # It may have come while the compiler was at work.
        for each in entries:
            if each.tb_next and each.tb_next.tb_frame.f_code.co_filename.startswith(BYTELIFT):
                each.tb_next = None
    sys.last_traceback = error.__traceback__ = entries[0] if entries else None
    hook(kind, error, error.__traceback__)
