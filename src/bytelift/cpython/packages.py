"""Tells the user's own files from those of Python and of installed packages."""

import os

# Importing pathlib would be slow, and `bytelift run` asks about each module that a program imports.
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep  # noqa: PTH120
BYTELIFT = os.path.dirname(os.path.dirname(__file__)) + os.sep  # noqa: PTH120
_INSTALLED = f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}"


def package_of(filename: str) -> str | None:
    """The name of the standard or installed package that a file belongs to."""
    if filename.startswith("<frozen "):
        return filename.removeprefix("<frozen ").removesuffix(">")
    if filename.startswith(BYTELIFT):
        return "bytelift"
    # The folder of installed packages may lie within the standard library's.
    for folder in _INSTALLED:
        if folder in filename:
            return _first_name(filename.rpartition(folder)[2])
    if filename.startswith(_STANDARD_LIBRARY):
        return _first_name(filename.removeprefix(_STANDARD_LIBRARY))
    return None


def is_users_file(filename: str) -> bool:
    """An editable install is the user's."""
    return package_of(filename) is None


def _first_name(path: str) -> str:
    return path.partition(os.sep)[0].removesuffix(".py")
