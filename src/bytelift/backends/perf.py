"""Names for machine code, in the file where Linux's `perf` looks for them."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from bytelift import settings
from bytelift.cpython.observers import has_perf_support


def is_wanted() -> bool:
    return sys.platform == "linux" and (settings.current.perf_map or has_perf_support())


def announce(functions: Iterable[tuple[int, int, str]]) -> None:
    """Each has an address, a size and a name. Python may be appending to the same file."""
    lines = (
        f"{address:x} {size:x} bytelift::{' '.join(name.split())}\n" for address, size, name in functions
    )
    # The folder is shared, so another user may have put something under this name.
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), os.fdopen(os.open(f"/tmp/perf-{os.getpid()}.map", flags, 0o600), "wb") as file:
        if os.fstat(file.fileno()).st_uid == os.geteuid():
            file.write("".join(lines).encode(errors="backslashreplace"))
