"""What a reduction does with two elements, and what it starts from."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bytelift.ir.builder import Builder
from bytelift.ir.types import vector
from bytelift.library.numpy.dtypes import Parts, facts, kind_of
from bytelift.library.numpy.elements import inline_rule

#: The ufuncs that are reduced. On bools, each is one of three.
_ON_BOOLS: dict[np.ufunc, np.ufunc] = {
    **dict.fromkeys((np.add, np.maximum, np.logical_or, np.bitwise_or), np.bitwise_or),
    **dict.fromkeys((np.multiply, np.minimum, np.logical_and, np.bitwise_and), np.bitwise_and),
    **dict.fromkeys((np.logical_xor, np.bitwise_xor), np.bitwise_xor),
}


class Reducer(NamedTuple):
    ufunc: np.ufunc
    kind: type
    #: The result is the position of the first extreme.
    finds_index: bool = False
    #: An extreme passes over a NaN, and is the identity if it finds nothing else.
    skips_nan: bool = False
    #: What a sum or a product of floats starts from, in place of its identity.
    start: float | None = None

    @property
    def is_float(self) -> bool:
        return facts(self.kind).part.is_float

    @property
    def is_extreme(self) -> bool:
        return self.ufunc in (np.minimum, np.maximum)

    @property
    def is_pairwise(self) -> bool:
        return self.is_float and self.ufunc is np.add

    @property
    def is_sequential(self) -> bool:
        return self.is_float and self.ufunc is np.multiply

    @property
    def is_rounded(self) -> bool:
        """Whether the order of the elements matters."""
        return self.is_pairwise or self.is_sequential

    def first(self, b: Builder, lanes: int = 1) -> Parts:
        identity = self.identity(b, lanes)
        return identity if self.start is None else (b.const(self.start, identity[0].type), *identity[1:])

    def identity(self, b: Builder, lanes: int = 1) -> Parts:
        form, number = facts(self.kind), self.ufunc.identity
        if self.is_extreme:
            limits = np.iinfo(form.dtype) if form.is_integer else None
            low, high = (limits.min, limits.max) if limits else (-math.inf, math.inf)
            number = low if self.ufunc is np.maximum else high
        return (b.const(number, vector(form.part, lanes)),) * form.count

    def combine(self, b: Builder, x: Parts, y: Parts) -> Parts:
        """`x` is the total so far."""
        if self.skips_nan:
            return (b.select(b.op("flt", *(x + y if self.ufunc is np.maximum else y + x)), *y, *x),)
        rule = inline_rule(self.ufunc, (self.kind, self.kind))
        assert rule
        return rule(b, x, y)


@cache
def reducer_for(ufunc: np.ufunc, source: type, asked: type | None) -> Reducer | None:
    """NumPy says what the type of the result is. None if no code is generated for it."""
    if ufunc in _ON_BOOLS and "raw" not in (facts(source).family, facts(asked or source).family):
        options: Any = {"signature": (np.dtype(asked), None, None), "casting": "unsafe"} if asked else {}
        try:
            kind = kind_of(ufunc.resolve_dtypes((None, np.dtype(source), None), reduction=True, **options)[0])
        except TypeError:
            pass
        else:
            if inline_rule(ufunc, (kind, kind)):
                return Reducer(_ON_BOOLS[ufunc] if kind is np.bool_ else ufunc, kind)
    return None
