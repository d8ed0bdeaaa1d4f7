"""The table of lowerings, and the words in which they are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import torch

from bytelift.capture.rules import implements, rules_for
from bytelift.library.torch.recording import Step

Test = Callable[[Step], bool]
F = TypeVar("F", bound=Callable[..., Any])
#: Several passes over memory beat one fused kernel of PyTorch's only while the data stays in a cache.
CACHED, IN_OUTER_CACHE = 1 << 14, 1 << 18
#: NumPy's loops for functions such as `sin` are slower than PyTorch's, and only save what a call costs.
FEW = 2048


class Family(Enum):
    #: Operands are broadcast, and cast to the result's type or, for a test, to their common type. One that is
    #: called `condition` or `unused` is not cast.
    POINTWISE, TEST = auto(), auto()
    #: A first operand without axes is given one.
    REDUCTION = auto()
    OTHER = auto()


class Lowering(NamedTuple):
    function: Callable[..., Any]
    family: Family
    #: With more elements than this in any operand, PyTorch's own kernel is as fast or faster.
    limit: float
    when: Test | None
    has_backward: bool

    def accepts(self, step: Step, tensors: Sequence[torch.Tensor]) -> bool:
        return all(each.numel() <= self.limit for each in tensors) and (self.when is None or self.when(step))


LOWERINGS: dict[str, Lowering] = {}


def inlined(function: F) -> F:
    return implements(function)(function)


def lowers(
    names: str,
    family: Family,
    *,
    limit: float = math.inf,
    when: Test | None = None,
    has_backward: bool = True,
) -> Callable[[F], F]:
    """Each name is that of an operator, with or without an overload. It covers the in-place form too."""

    def register(function: F) -> F:
        LOWERINGS.update(dict.fromkeys(names.split(), Lowering(function, family, limit, when, has_backward)))
        if isinstance(function, FunctionType) and not rules_for(function):
            inlined(function)
        return function

    return register


def pointwise(names: str, function: Any, **options: Any) -> None:
    lowers(names, Family.POINTWISE, **options)(function)


def reduction(names: str, function: Any, **options: Any) -> None:
    lowers(names, Family.REDUCTION, **options)(function)


def other(names: str, function: Any, **options: Any) -> None:
    lowers(names, Family.OTHER, **options)(function)


def on_floats(step: Step) -> bool:
    return (
        bool(step.args[0].is_floating_point())
        if isinstance(step.args[0], torch.Tensor)
        else gives_floats(step)
    )


def gives_floats(step: Step) -> bool:
    return bool(step.result.is_floating_point())


def in_single(step: Step) -> bool:
    return bool(step.result.dtype is torch.float32)


def kept(x: Any) -> Any:
    """Names the operation that computes a value now, because it is read more than once."""
    raise NotImplementedError


def require(condition: Any) -> None:
    """Names the operation that leaves the piece to PyTorch, which raises, unless the condition holds."""
    raise NotImplementedError
