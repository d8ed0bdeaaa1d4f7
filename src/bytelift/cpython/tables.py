"""Encoders for a code object's exception table and location table."""

from __future__ import annotations

from collections.abc import Iterable
from dis import Positions
from itertools import groupby
from operator import itemgetter

_ENTRY = 0x80
_MORE = 0x40
_LONG_FORM = _ENTRY | 14 << 3
_NO_LOCATION = _ENTRY | 15 << 3
_LONGEST_RUN = 8


def exception_table(ranges: Iterable[tuple[int, int, int, int, bool]]) -> bytes:
    """Encode rows of (start, stop, target, depth, lasti), measured in code units."""
    table = bytearray()
    for start, stop, target, depth, lasti in ranges:
        entry = len(table)
        for value in (start, stop - start, target, depth << 1 | lasti):
            for shift in range((value.bit_length() - 1) // 6 * 6, 0, -6):
                table.append(value >> shift & 63 | _MORE)
            table.append(value & 63)
        table[entry] |= _ENTRY
    return bytes(table)


def location_table(positions: Iterable[Positions], sizes: Iterable[int], first_line: int) -> bytes:
    """Encode one position for each instruction, whose size in code units is in `sizes`."""
    table = bytearray()
    current = first_line
    spans: dict[Positions, bytes] = {}
    # Neighbours share entries, since a warning or a traceback finds its line by reading them in turn.
    for position, group in groupby(zip(positions, sizes, strict=True), key=itemgetter(0)):
        line, size = position.lineno, sum(map(itemgetter(1), group))
        while size > 0:
            run = min(size, _LONGEST_RUN) - 1
            size -= _LONGEST_RUN
            if line is None:
                table.append(_NO_LOCATION | run)
                continue
            table.append(_LONG_FORM | run)
            if line == current:
                table.append(0)
            else:
                table += _varint(abs(line - current) << 1 | (line < current))
                current = line
            span = spans.get(position)
            if span is None:
                span = spans[position] = _span(line, position)
            table += span
    return bytes(table)


def _span(line: int, position: Positions) -> bytes:
    _, end_line, column, end_column = position
    return (
        _varint((end_line or line) - line)
        + _varint(0 if column is None else column + 1)
        + _varint(0 if end_column is None else end_column + 1)
    )


def _varint(value: int) -> bytes:
    """Six bits a byte, low bits first (the exception table has the high bits first)."""
    return bytes((value,)) if value < 64 else bytes((value & 63 | _MORE,)) + _varint(value >> 6)
