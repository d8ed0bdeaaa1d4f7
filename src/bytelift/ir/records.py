"""How the compiler declares its plain data."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass that is compared by identity, and that the type checker keeps frozen.

    Every method that `dataclass` writes is compiled at import, and a missing docstring is made up from the
    signature. Without those, a class is declared four times as fast, and an instance is made twice as fast.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclass(eq=False, repr=False)(cls)
