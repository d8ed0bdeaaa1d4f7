"""Where a generator object keeps its frame, and where in its code that frame stands."""

import dis
import functools
from collections.abc import Generator
from types import GeneratorType
from typing import Any, NamedTuple

from bytelift.cpython.frames import slots_address
from bytelift.cpython.instructions import Listing
from bytelift.cpython.layout import layout, require
from bytelift.cpython.memory import WORD, read_byte, read_word


class GeneratorFields(NamedTuple):
    """Offsets from the start of a generator."""

    frame: int
    #: A pointer into its code.
    instruction: int
    #: One byte that tells whether it is new, suspended, running or closed.
    state: int


def _sample() -> Generator[None]:
    yield
    yield


@functools.cache
def generator_fields() -> GeneratorFields:
    sample: Any = _sample()
    start, code = id(sample), id(_sample.__code__)
    frame = slots_address(sample.gi_frame) - layout().frame_slots - start
    states = [[read_byte(start + offset) for offset in range(frame - WORD, frame)]]
    next(sample)
    states.append([read_byte(start + offset) for offset in range(frame - WORD, frame)])
    words = range(frame, frame + layout().frame_slots, WORD)
    pointers = [at for at in words if code < read_word(start + at) < code + _sample.__code__.__sizeof__()]
    sample.close()
    states.append([read_byte(start + offset) for offset in range(frame - WORD, frame)])
    changing = [offset for offset, seen in enumerate(zip(*states, strict=True)) if len(set(seen)) == 3]
    require(len(pointers) == len(changing) == 1, "to find a generator's state")
    return GeneratorFields(frame, pointers[0], frame - WORD + changing[0])


def suspended_at(generator: "GeneratorType[Any, Any, Any]", listing: Listing) -> int | None:
    """The index of the `yield` at which a generator stands, if its position in the source tells.

    Its code may be a host or a resumer, in which offsets mean nothing.
    """
    assert generator.gi_frame
    steps = dis.get_instructions(generator.gi_code)
    passed = [
        step for step in steps if step.opname == "YIELD_VALUE" and step.offset <= generator.gi_frame.f_lasti
    ]
    matches = [
        index
        for index, step in enumerate(listing.instructions)
        if step.op == "yield" and step.position == passed[-1].positions
    ]
    return matches[0] if len(matches) == 1 else None
