"""`np.roll`, which waits to be computed.

A periodic stencil rolls one array several ways. A kernel then reads them all as views of one copy, which has
the opposite edges wrapped round it.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Scalar, Value
from bytelift.ir.builder import Operand
from bytelift.ir.nodes import Node
from bytelift.ir.types import VOID
from bytelift.library.integers import floor_divmod
from bytelift.library.numbers import as_index
from bytelift.library.numpy.attributes import axis_numbers
from bytelift.library.numpy.broadcasting import in_memory, result_order
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, Expression, Operation
from bytelift.library.numpy.indexing import is_same_view
from bytelift.library.numpy.pieces import PYTHON_GAIN, c_order, fill, is_c_ordered, section
from bytelift.library.numpy.reshaping import flat, laid_out
from bytelift.library.numpy.steps import become, discharge
from bytelift.library.numpy.tiling import padded
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array, allocate

#: The farthest shift that waits, and so the widest border.
_FARTHEST = 4
_ROLL = Operation(lambda b: (), np.roll)


def _rolled(c: Capture, array: Array, shifts: list[tuple[int, Operand]]) -> Array:
    """A new array, from a shift for each of some axes. Each axis cuts it in two."""
    b, result = c.b, allocate(c, array.kind, array.shape, result_order(array.shape, [array]))
    parts = [(result, array)]
    for axis, shift in shifts:
        length = array.shape[axis]
        moved = floor_divmod(c, b.node(shift), b.op("smax", length, 1))[1]
        kept = b.sub(length, moved)
        parts = [
            (section(c, target, axis, to, count), section(c, source, axis, start, count))
            for target, source in parts
            for to, start, count in ((moved, 0, kept), (0, kept, moved))
        ]
    for target, source in parts:
        fill(c, target, source)
    return result


@dataclass(eq=False)
class _Family:
    """The rolls of one array, with nothing written between them."""

    array: Array
    members: list[tuple[int, ...]] = field(default_factory=list)


@dataclass(eq=False)
class Rolled(Expression):
    family: _Family
    shifts: tuple[int, ...]
    is_elementwise: ClassVar[bool] = False

    def compute(self, c: Capture) -> None:
        result = _rolled(c, self.family.array, [pair for pair in enumerate(self.shifts) if pair[1]])
        become(c, self, result if self.owns_items else result.view())

    def as_operand(self, c: Capture) -> Value:
        b, array, members = c.b, self.family.array, self.family.members
        if len(members) < 2:
            return c.concrete(self)
        widths = tuple((max(0, *shifts), -min(0, *shifts)) for shifts in zip(*members, strict=True))
        known = b.recall((self.family, widths))
        if known:
            copy: Array = known.attr
        else:
            fits = (b.op("le", max(pair), length) for pair, length in zip(widths, array.shape, strict=True))
            if not c.bet("short shifts", b.all(*fits), "a shift that is longer than its axis"):
                return c.concrete(self)
            copy = padded(c, array, widths, "wrap")
            b.remember((self.family, widths), b.block.nodes[-1], Node("param", VOID, (), copy))
        for axis, ((before, _), shift) in enumerate(zip(widths, self.shifts, strict=True)):
            copy = section(c, copy, axis, before - shift, array.shape[axis])
        return copy


@dataclass(eq=False)
class _RolledFlat(Rolled):
    owns_items: ClassVar[bool] = False


def _small(c: Capture, shift: Value) -> int | None:
    """Only a constant, since a loop over shifts would lose any bet."""
    number = as_index(c, shift).constant
    return number if number is not None and abs(number) <= _FARTHEST else None


def _deferred(c: Capture, a: ArrayLike, shifts: list[tuple[int, int]], form: type[Rolled]) -> Value:
    totals = [0] * len(a.shape)
    if isinstance(a, Rolled):
        family, totals = a.family, list(a.shifts)
        discharge(c, a, family.array)
    else:
        array = in_memory(c, a)
        families = (each.family for each in c.path.pending if isinstance(each, Rolled))
        family = next((each for each in families if is_same_view(each.array, array)), _Family(array))
    for axis, shift in shifts:
        totals[axis] += shift
    family.members.append(tuple(totals))
    return c.defer(form(a.kind, a.shape, c_order(a.shape), _ROLL, (), c.site, family, tuple(totals)))


@rule(np.roll, ARRAYS)
def _roll(c: Capture, a: ArrayLike, shift: Value, axis: Value = NONE) -> Value:
    c.gain(3 * PYTHON_GAIN)
    if axis is NONE and len(a.shape) != 1:
        return laid_out(c, _rolled(c, flat(c, a), [(0, as_index(c, shift))]), a.shape, facts(a.kind).size)
    named = c.integer(0) if axis is NONE else axis
    axes = axis_numbers(c, named, len(a.shape))
    shifts: Any = (shift,) * len(axes) if isinstance(shift, Scalar) else unpack(c, shift)
    if len(shifts) != len(axes) or not axes:
        raise Unsupported("shifts that do not match the axes")
    small = [
        (number, steps)
        for number, each in zip(axes, shifts, strict=True)
        if (steps := _small(c, each)) is not None
    ]
    if len(small) == len(axes) and is_c_ordered(a):
        return _deferred(c, a, small, _RolledFlat if axis is NONE else Rolled)
    result = _rolled(
        c, in_memory(c, a), [(n, as_index(c, each)) for n, each in zip(axes, shifts, strict=True)]
    )
    return result.view() if axis is NONE else result
