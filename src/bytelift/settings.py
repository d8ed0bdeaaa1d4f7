"""Process-wide settings, read from the environment once."""

import os
from dataclasses import dataclass


@dataclass
class Settings:
    disabled: bool = False
    debug: bool = False
    threads: int | None = None
    cache_folder: str | None = None
    # For finding miscompiles: passes to skip, and the number of a check that is made to fail.
    disabled_passes: frozenset[str] = frozenset()
    forced_exit: int | None = None


def _switch(name: str) -> bool:
    text = os.environ.get(name, "")
    if text not in ("", "0", "1"):
        raise ValueError(f"{name} must be 0 or 1, not {text!r}")
    return text == "1"


def _count(name: str) -> int | None:
    text = os.environ.get(name, "")
    if text and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"{name} must be a positive whole number, not {text!r}")
    return int(text) if text else None


def _folder(name: str) -> str | None:
    """Absolute, since the program may change its working directory. Importing pathlib would be slow."""
    text = os.environ.get(name)
    return os.path.abspath(text) if text else None  # noqa: PTH100


current = Settings(
    disabled=_switch("BYTELIFT_DISABLE"),
    debug=_switch("BYTELIFT_DEBUG"),
    threads=_count("BYTELIFT_NUM_THREADS"),
    cache_folder=_folder("BYTELIFT_CACHE_DIR"),
)
