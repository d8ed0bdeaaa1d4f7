"""The user's instructions in the order in which they were captured.

Nodes are numbered as they are made, so the trail tells which instruction made a node, at no cost per node.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from bytelift.ir.nodes import serial_numbers

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.capture.state import Path

#: A file's name and the number of a line.
Spot = tuple[str, int]


class Footprint(NamedTuple):
    #: A serial number from just before the instruction.
    serial: int
    source: Source
    instruction: int
    #: How many calls it lies within.
    depth: int
    is_compiled: bool
    #: The kernels begun at it: for each a serial number, and the lines whose operations it holds.
    kernels: tuple[tuple[int, frozenset[Spot]], ...]

    @property
    def spot(self) -> Spot | None:
        """None for the instructions that CPython adds between lines."""
        line = self.source.listing.instructions[self.instruction].position.lineno
        return (self.source.code.co_filename, line) if line else None


class Trail(list[Footprint]):
    def tread(self, path: Path) -> int:
        """Note the instruction at which a path stands. Returns what `undo` takes."""
        length, frame = len(self), path.frame
        if not frame.activation.trusted:
            place = next(serial_numbers), frame.activation.source, frame.index
            # The constructor of a named tuple takes several times as long.
            self.append(tuple.__new__(Footprint, (*place, len(path.callers), True, ())))
        return length

    def undo(self, length: int) -> None:
        """The instruction is a break, and what it had inlined is gone."""
        self[length:] = [each._replace(is_compiled=False, kernels=()) for each in self[length : length + 1]]

    def fuse(self, lines: Iterable[Spot]) -> None:
        """The operations of these lines go into a kernel, which is about to be called."""
        kernel = next(serial_numbers), frozenset(lines)
        self[-1:] = [each._replace(kernels=(*each.kernels, kernel)) for each in self[-1:]]

    def before(self, serial: int) -> int:
        """How many instructions had been begun when a node was made."""
        return bisect_left(self, serial, key=itemgetter(0))

    def maker(self, serial: int) -> Footprint:
        return self[max(0, self.before(serial) - 1)]

    def calls_at(self, serial: int) -> list[Footprint]:
        """The instruction that made a node, and then the calls within which it lies."""
        chain: list[Footprint] = []
        for footprint in reversed(self[: self.before(serial)]):
            if not chain or footprint.depth < chain[-1].depth:
                chain.append(footprint)
                if not footprint.depth:
                    break
        return chain
