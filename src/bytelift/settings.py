"""Process-wide settings, read from the environment once.

A bad value does not fail the import, which the `bytelift` command could not catch. It makes every use of
`current` raise SettingError.
"""

import os

#: The instruction sets that code may be limited to.
PROCESSORS = ("host", "avx2", "baseline")


class SettingError(ValueError):
    """An environment variable of bytelift's has a bad value."""


class Settings:
    def __init__(self) -> None:
        self.disabled = _choice("BYTELIFT_DISABLE", "0", "1") == "1"
        self.debug = _choice("BYTELIFT_DEBUG", "0", "1") == "1"
        self.perf_map = _choice("BYTELIFT_PERF_MAP", "0", "1") == "1"
        self.processor = _choice("BYTELIFT_CPU", *PROCESSORS)
        self.threads = _count("BYTELIFT_NUM_THREADS")
        self.cache_folder = _folder("BYTELIFT_CACHE_DIR")
        # For finding miscompiles: passes to skip, and the number of a check that is made to fail.
        self.disabled_passes: frozenset[str] = frozenset()
        self.forced_exit: int | None = None


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _choice(name: str, *choices: str) -> str:
    """The first choice is the default."""
    text = os.environ.get(name) or choices[0]
    if text not in choices:
        raise SettingError(f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {text!r}")
    return text


def _count(name: str) -> int | None:
    text = os.environ.get(name, "")
    if text and not (text.isdecimal() and len(text) < 20 and int(text) > 0):
        raise SettingError(f"{name} must be a positive whole number, not {text!r}")
    return int(text) if text else None


def _folder(name: str) -> str | None:
    """Absolute, since the program may change its working directory. Importing pathlib would be slow."""
    text = os.environ.get(name)
    return os.path.abspath(text) if text else None  # noqa: PTH100


try:
    current = Settings()
except SettingError as error:
    _problem = str(error)

    def __getattr__(name: str) -> object:
        raise SettingError(_problem) if name == "current" else AttributeError(name)
