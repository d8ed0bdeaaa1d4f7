"""Watches the user's own modules as they are imported."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, FrameType, ModuleType

from bytelift.auto import readers
from bytelift.auto.watching import watched
from bytelift.cpython.packages import BYTELIFT, is_users_file


def watch_imports() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
        for name in list(sys.modules):
            _on_import(name)


def _on_import(name: str) -> None:
    readers.on_import(name)
    if name == "multiprocessing.reduction":
        # Each process that is started gets a copy of this.
        sys.modules["multiprocessing.process"].current_process()._config["bytelift"] = _Heirloom()


class _Heirloom:
    """A process that is spawned unpickles it once it has imported the main module, and starts watching."""

    def __reduce__(self) -> tuple[object, ...]:
        from bytelift.auto.existing import watch_from_now

        return watch_from_now, ()


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        _on_import(name)
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and is_users_file(spec.loader.path):
            if name in sys.stdlib_module_names and _is_compiler(sys._getframe(1)):
                # Running it now, or for a second time, would change what the program does.
                raise ImportError(f"{spec.origin} hides the standard module {name}; give it another name")
            _watch_once(spec.loader)
        return spec


def _is_compiler(frame: FrameType | None) -> bool:
    """Whether the import is bytelift's doing, and not the program's."""
    while frame and not is_users_file(frame.f_code.co_filename):
        if frame.f_code.co_filename.startswith(BYTELIFT):
            return bool(frame.f_globals["__name__"] != "bytelift.auto.launching")
        frame = frame.f_back
    return False


def _watch_once(loader: SourceFileLoader) -> None:
    """The loader stays of Python's own class, and its cached bytecode stays as Python wrote it."""

    def get_code(name: str) -> CodeType | None:
        del loader.get_code
        try:
            code = loader.get_code(name)
        except BaseException as error:
            assert error.__traceback__
            error.__traceback__ = error.__traceback__.tb_next
            raise  # which, unlike `raise error`, does not add this frame again
        return code and watched(code)

    vars(loader)["get_code"] = get_code
