"""Guesses of what a place on the heap may hold, from a sample of the objects that the program has.

Each class that is guessed ahead saves compiling the region again when it turns up.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bytelift.capture.values import NO_EXAMPLE, class_of
from bytelift.cpython.attributes import attributes_of, is_builtin_class

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

#: How many objects are visited in all, and how many are taken of one container or one class.
_MOST_VISITS, SAMPLE = 1500, 12
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)


def spread(sequence: list[Any] | tuple[Any, ...]) -> list[Any]:
    """Some items from all over it. An odd stride does not keep step with items that alternate."""
    base: Any = list if issubclass(type(sequence), list) else tuple
    stride = base.__len__(sequence) // SAMPLE | 1
    return [
        *base.__getitem__(sequence, slice(None, None, stride)),
        *base.__getitem__(sequence, slice(-1, None)),
    ]


def contents(container: Any) -> list[Any]:
    """Some of the items or values, read without running any of the user's code."""
    base: Any = next((base for base in _CONTAINERS if issubclass(type(container), base)), None)
    if base in (list, tuple):
        return spread(container)
    items = () if base is None else dict.values(container) if base is dict else base.__iter__(container)
    return list(itertools.islice(items, SAMPLE))


def _is_instance(value: Any) -> bool:
    return not is_builtin_class(type(value)) and not issubclass(type(value), type) and value is not NO_EXAMPLE


class Census:
    def __init__(self) -> None:
        self.instances: dict[type, list[Any]] = {}
        self._seen: dict[int, Any] = {}

    def visit(self, roots: Iterable[Any]) -> None:
        pending = deque(roots)
        while pending and len(self._seen) < _MOST_VISITS:
            value = pending.popleft()
            if id(value) in self._seen or not (_is_instance(value) or issubclass(type(value), _CONTAINERS)):
                continue
            self._seen[id(value)] = value
            pending += contents(value)
            if _is_instance(value) and len(known := self.instances.setdefault(type(value), [])) < SAMPLE:
                known.append(value)
                pending += attributes_of(value).values()


def census(c: Capture) -> Census:
    """It covers what the port found, and what capture has met since."""
    found: Census = c.stored.setdefault((0, Census), Census())
    visited = c.stored.get((0, "visited"), 0)
    c.stored[0, "visited"] = len(c.examples)
    found.visit(itertools.chain(c.found, itertools.islice(c.examples.values(), visited, None)))
    return found


def peers(c: Capture, example: Any) -> list[Any]:
    """The example, and other objects of its class that may come in its place."""
    if example is NO_EXAMPLE:
        return []
    return [example, *c.stored.get((id(example), peers), ())]


def note_peers(c: Capture, examples: list[Any]) -> None:
    """One is kept for each way in which their first items differ in class."""
    first = examples[0]
    if type(first) in _CONTAINERS and (len(examples) > 1 or (id(first), peers) in c.stored):
        found = (each for example in examples for each in peers(c, example) if each is not first)
        unlike = {tuple(map(type, contents(each)[:SAMPLE])): each for each in found}
        c.stored[id(first), peers] = list(unlike.values())[:SAMPLE]


def note_stored(c: Capture, holder: object, place: object, example: Any) -> None:
    """Remember examples of what the region puts somewhere."""
    if example is not NO_EXAMPLE and holder is not NO_EXAMPLE:
        known = c.stored.setdefault((id(holder), ("examples", place)), [])
        known += [example] * (len(known) < SAMPLE or class_of(example) not in map(class_of, known))


def stored_in(c: Capture, holder: object, place: object) -> list[Any]:
    """The list grows with what the rest of the region stores."""
    known: list[Any] = c.stored.setdefault((id(holder), ("examples", place)), [])
    return known
