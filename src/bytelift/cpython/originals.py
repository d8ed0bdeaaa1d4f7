"""Finds the user's own code behind what a jitted function runs, for those who analyse it."""

import weakref
from types import CodeType

from bytelift.cpython.stubs import behind_stub

# By identity: equal code objects may come from different files.
_originals: dict[int, CodeType] = {}


def note_original(derived: CodeType, original: CodeType) -> None:
    _originals[id(derived)] = original
    weakref.finalize(derived, _originals.pop, id(derived), None).atexit = False


def original_of(code: CodeType) -> CodeType:
    return behind_stub(_originals.get(id(code), code))
