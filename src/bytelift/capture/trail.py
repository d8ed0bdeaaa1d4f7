"""The user's instructions in the order in which they were captured.

Nodes are numbered as they are made, so the trail tells which instruction made a node, at no cost per node.
"""

from __future__ import annotations

from bisect import bisect_left
from operator import itemgetter
from typing import TYPE_CHECKING

from bytelift.ir.nodes import serial_numbers

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.capture.state import Path

#: A serial number from just before the instruction; its code and index; the operations then deferred.
Footprint = tuple[int, "Source", int, int]


class Trail(list[Footprint]):
    def tread(self, path: Path) -> int:
        """Note the instruction at which a path stands. Returns the length to cut back to if it is undone."""
        length, frame = len(self), path.frame
        if not frame.activation.trusted:
            self.append((next(serial_numbers), frame.activation.source, frame.index, len(path.pending)))
        return length

    def before(self, serial: int) -> int:
        """How many instructions had been begun when a node was made."""
        return bisect_left(self, serial, key=itemgetter(0))
