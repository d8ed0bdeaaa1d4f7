"""Reads the slots and the value stack of a frame that is waiting at a port."""

import enum
from types import FrameType, FunctionType
from typing import Final, NamedTuple

from bytelift.cpython.layout import INT_TAG, TAG_BITS, UNCOUNTED_TAG, layout
from bytelift.cpython.memory import object_at, read_word, read_words


class Null(enum.Enum):
    NULL = "NULL"

    def __repr__(self) -> str:
        return "NULL"


NULL: Final = Null.NULL
"""An unbound variable, or an empty place on the stack."""


class TaggedInt(NamedTuple):
    """An integer that the interpreter keeps on the stack without an object, such as a loop's position."""

    value: int


class FrameValues(NamedTuple):
    slots: list[object]
    stack: list[object]  # Bottom first.


def slots_address(frame: FrameType) -> int:
    """Where the frame's first slot lies. This changes when the frame finishes."""
    offsets = layout()
    return read_word(id(frame) + offsets.frame_data) + offsets.frame_slots


def function_of(frame: FrameType) -> FunctionType:
    """The function that a running frame belongs to."""
    offsets = layout()
    function = _decode(read_word(read_word(id(frame) + offsets.frame_data) + offsets.frame_function))
    assert isinstance(function, FunctionType)
    return function


def read_frame(frame: FrameType, slot_count: int, depth: int) -> FrameValues:
    """The values in `frame`, which must be in the middle of a call with at least `depth` values below it."""
    values = [_decode(word) for word in read_words(slots_address(frame), slot_count + depth)]
    return FrameValues(values[:slot_count], values[slot_count:])


def classes_in(frame: FrameType, slot_count: int) -> list[int]:
    """The addresses of the classes of a frame's variables, with 0 for one that is unbound."""
    addresses = [word & ~UNCOUNTED_TAG for word in read_words(slots_address(frame), slot_count)]
    return [address and read_word(address + layout().object_type) for address in addresses]


def _decode(word: int) -> object:
    if word & INT_TAG == INT_TAG:
        signed = word - 2**64 if word >= 2**63 else word
        return TaggedInt(signed >> TAG_BITS)
    address = word & ~UNCOUNTED_TAG
    return object_at(address) if address else NULL
