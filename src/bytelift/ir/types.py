"""The machine types of SSA values. Types are interned, so `is` compares them."""

from __future__ import annotations

from functools import cache


class Type:
    __slots__ = ("bits", "element", "high", "is_float", "lanes", "low", "name")

    def __init__(self, name: str, bits: int, element: Type | None = None, lanes: int = 1) -> None:
        self.name = name
        self.bits = bits
        self.lanes = lanes
        self.element: Type = element or self
        self.is_float: bool = self.element.name.startswith("f")
        # Integers are held as signed numbers, truth values as 0 and 1.
        self.low = -(1 << bits - 1) if bits > 1 else 0
        self.high = (1 << bits - 1) - 1 if bits > 1 else 1

    def __repr__(self) -> str:
        return self.name

    def wrap(self, number: int) -> int:
        return (number - self.low & (1 << self.bits) - 1) + self.low


VOID = Type("void", 0)
I1, I8, I16, I32, I64, I128, I256 = (Type(f"i{bits}", bits) for bits in (1, 8, 16, 32, 64, 128, 256))
F32, F64 = Type("f32", 32), Type("f64", 64)
#: A pointer to a Python object, or null. Other addresses are plain I64.
OBJECT = Type("object", 64)

INTEGERS = {type_.bits: type_ for type_ in (I1, I8, I16, I32, I64, I128)}
FLOATS = {32: F32, 64: F64}


@cache
def vector(element: Type, lanes: int) -> Type:
    return element if lanes == 1 else Type(f"{element.name}x{lanes}", element.bits, element, lanes)
