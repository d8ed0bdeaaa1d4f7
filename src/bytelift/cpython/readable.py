"""CPython's own opcodes as `dis` shows them, matched with the instructions that they decode to."""

import dis
from collections.abc import Iterator
from typing import NamedTuple

from bytelift.cpython.instructions import Listing

_LONGEST_ARGUMENT = 80


class Opcode(NamedTuple):
    offset: int
    name: str
    argument: str
    line: int | None
    #: The first instruction of the listing that stands for it, if one does.
    instruction: int | None


def opcodes_of(listing: Listing) -> Iterator[Opcode]:
    code = listing.code
    # `repr` refuses a very long int.
    constants = tuple(
        ... if type(each) is int and each.bit_length() > 2000 else each for each in code.co_consts
    )
    shown = dis.get_instructions(code.replace(co_consts=constants))
    indexes = {each.origin: index for index, each in enumerate(listing.instructions)}
    for number, each in enumerate(each for each in shown if each.opname != "EXTENDED_ARG"):
        argument = each.argrepr or ("" if each.arg is None else str(each.arg))
        line = each.positions.lineno if each.positions else None
        yield Opcode(each.offset, each.opname, argument[:_LONGEST_ARGUMENT], line, indexes.get(number))
