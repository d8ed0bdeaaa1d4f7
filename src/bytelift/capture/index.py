"""Says which modules hold the rules for a call, so that only those have to be imported.

The index is text. A module's name starts a section, and modules are listed in the order in which their rules
are tried. A line in a section has the names of some callables, a colon, and the names of the classes that
each leading argument may have. Names need not be unique: a false match only imports a module early.
"""

from __future__ import annotations

import sys
from functools import lru_cache
from types import GetSetDescriptorType, MemberDescriptorType, MethodType
from typing import Any

from bytelift.capture.values import Value

#: In place of patterns: the line lists the classes that the module recognizes.
RECOGNIZED = "(classes)"
#: Before the patterns of rules that are tried ahead of all others, and the rank of those.
FIRST, FIRST_RANK = "(first)", -1
LAST_RANK = sys.maxsize

_ranks: dict[str, int] = {}
#: By the name of a callable or a class: the module, and the rest of the line.
_lines: dict[str, list[tuple[str, str]]] = {}
# These get past a metaclass.
_name_of_class, _bases_of, _members_of = (
    vars(type)[name].__get__ for name in ("__name__", "__mro__", "__dict__")
)


def install(text: str) -> None:
    module = ""
    for line in text.splitlines():
        if line.startswith(" "):
            names, _, patterns = line.partition(":")
            for name in names.split():
                _lines.setdefault(name, []).append((module, patterns.strip()))
        elif line and not line.startswith("#"):
            module = line
            _ranks[module] = len(_ranks)


def rank_of(module: str) -> int:
    return _ranks.get(module, LAST_RANK)


def name_of(target: Any) -> str:
    """Any object may be asked about, and none of the user's code runs."""
    cls = type(target)
    if issubclass(cls, type):
        return str(_name_of_class(target))
    if cls is MethodType:
        return name_of(target.__func__)
    tables = map(_members_of, _bases_of(cls))
    stored = next((table["__name__"] for table in tables if "__name__" in table), None)
    if stored is not None and type(stored) not in (GetSetDescriptorType, MemberDescriptorType):
        return "?"
    try:
        name = object.__getattribute__(target, "__name__")
    except AttributeError:
        return "?"
    return name if type(name) is str else "?"


def recognizing(cls: type) -> list[str]:
    return [module for module, patterns in _lines.get(name_of(cls), ()) if patterns == RECOGNIZED]


def ruling(target: Any) -> list[str]:
    """The modules that may have any rule for a callable."""
    return [module for module, patterns in _lines.get(name_of(target), ()) if patterns != RECOGNIZED]


def accepting(target: Any, args: tuple[Value, ...]) -> list[tuple[int, str]]:
    """The modules that may have a rule for a call and have not been imported, each with that rule's rank."""
    kinds: Any = tuple([(type(arg), _name_of_class(arg.python_type or object)) for arg in args])
    return [each for each in _accepting(name_of(target), kinds) if each[1] not in sys.modules]


@lru_cache(maxsize=4096)
def _accepting(name: str, kinds: tuple[tuple[type, str], ...]) -> list[tuple[int, str]]:
    names = [{python_type, *(base.__name__ for base in cls.__mro__)} for cls, python_type in kinds]
    found = set()
    for module, line in _lines.get(name, ()):
        patterns = line.removeprefix(FIRST).split()
        matches = [not have.isdisjoint(want.split("|")) for have, want in zip(names, patterns, strict=False)]
        if len(matches) == len(patterns) and all(matches):
            found.add((FIRST_RANK if line.startswith(FIRST) else _ranks[module], module))
    return sorted(found)
