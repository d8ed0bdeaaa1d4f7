"""The disk cache: bytes, stored under a hash of everything that they were made from.

An entry is a checksum of its key and its payload, followed by the payload. Entries are spread over 256
subfolders, each with a size limit of its own, so a writer enforces the bound by looking at only one.
Whatever goes wrong here is a miss.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from bytelift import settings

SIZE_LIMIT = 256 << 20
_FORMAT = "bytelift cache 2"
_SUBFOLDERS = [f"{number:02x}" for number in range(256)]
_SUFFIX = ".bytelift"
#: An entry, or what is left of one whose writer was killed.
_OWN_NAME = r"[0-9a-f]{64}(\.\w+)?\.bytelift"
_CHECKSUM_SIZE = 32


def folder() -> Path:
    return _folder(settings.current.cache_folder)


@cache
def _folder(chosen: str | None) -> Path:
    if chosen:
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("bytelift", appauthor=False)


def is_private(status: os.stat_result) -> bool:
    """Entries are machine code, so whoever can write to them can run anything."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def lookup(source: str) -> bytes | None:
    with suppress(OSError):
        return _read(_key(source))
    return None


def store(source: str, payload: bytes) -> bytes:
    """Returns the payload, which must depend on nothing but the source."""
    with suppress(OSError):
        _write(_key(source), payload)
    return payload


def _key(source: str) -> str:
    return hashlib.sha256(f"{_FORMAT}\n{source}".encode()).hexdigest()


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _read(key: str) -> bytes | None:
    root = folder()
    if not is_private(root.stat()):
        return None
    path = root.joinpath(key[:2], key + _SUFFIX)
    with path.open("rb", buffering=0) as file:
        if not is_private(os.fstat(file.fileno())):
            return None
        entry = file.read()
    payload = entry[_CHECKSUM_SIZE:]
    if entry[:_CHECKSUM_SIZE] != _checksum(key, payload):
        return None
    with suppress(OSError):
        os.utime(path)
    return payload


def _write(key: str, payload: bytes) -> None:
    root = folder()
    if not root.is_dir():
        root.mkdir(0o700, parents=True, exist_ok=True)
    if not is_private(root.stat()):
        return
    subfolder = root / key[:2]
    is_new = not subfolder.is_dir()
    if is_new:
        subfolder.mkdir(0o700, exist_ok=True)
    draft = subfolder / f"{key}.{os.urandom(8).hex()}{_SUFFIX}"
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_checksum(key, payload) + payload)
        draft.replace(subfolder / (key + _SUFFIX))
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if not is_new or len(payload) + _CHECKSUM_SIZE > _room():
        _trim(subfolder)


def _entries_in(subfolder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in subfolder.iterdir():
            # Another process may remove one at any moment.
            with suppress(FileNotFoundError):
                if re.fullmatch(_OWN_NAME, path.name):
                    yield path, path.lstat()


def _room() -> int:
    return SIZE_LIMIT // len(_SUBFOLDERS)


def _trim(subfolder: Path) -> None:
    """Keep the entries that were used last."""
    room = _room()
    for path, status in sorted(_entries_in(subfolder), key=lambda entry: -entry[1].st_mtime_ns):
        if status.st_size <= room:
            room -= status.st_size
        else:
            path.unlink(missing_ok=True)


def entries() -> dict[Path, int]:
    """The size of each entry."""
    root = folder()
    return {path: status.st_size for name in _SUBFOLDERS for path, status in _entries_in(root / name)}


def clear() -> int:
    """Delete the entries and nothing else. Returns how many there were."""
    found = entries()
    for path in found:
        path.unlink(missing_ok=True)
    for subfolder in {path.parent for path in found}:
        with suppress(OSError):
            subfolder.rmdir()
    return len(found)
