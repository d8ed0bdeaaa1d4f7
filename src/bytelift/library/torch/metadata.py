"""Sizes, dtypes and the like. They are taken to be those of the sample, and the stretch checks that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from bytelift.capture.context import Capture, Result
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Value
from bytelift.ir.exits import Bet
from bytelift.library.torch import stretches
from bytelift.library.torch.arguments import argument
from bytelift.library.torch.operations import Target, try_out, value_of
from bytelift.library.torch.sequences import Size
from bytelift.library.torch.stretches import SAME_FORM, SAME_SIZES, Operation, Role
from bytelift.library.torch.values import usual_modes

#: The attributes, methods and functions whose answers follow from a signature.
BETS: dict[str, Bet] = {
    **dict.fromkeys(("shape", "size", "numel", "nelement", "stride", "is_contiguous", "len"), SAME_SIZES),
    **dict.fromkeys(
        (
            *("ndim", "dim", "ndimension", "dtype", "is_floating_point", "is_complex", "element_size"),
            *("device", "is_cpu", "is_cuda", "is_meta", "layout", "is_sparse", "is_nested", "requires_grad"),
        ),
        SAME_FORM,
    ),
}


def ask(
    c: Capture, name: str, target: Target, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Result:
    usual_modes(c)
    given = tuple([argument(c, arg, {}) if not number else c.known(arg) for number, arg in enumerate(args)])
    named = {key: c.known(value) for key, value in keywords.items()}
    answer, bet = try_out(c, target, given, named).result, BETS[name]
    if bet in c.profile.lost_bets:
        return read(c, target, given, named, answer)
    question = Operation(target, given, named, Role.CHECK, c.site)
    expected = tuple(answer) if isinstance(answer, tuple) else answer
    stretches.defer(c, question)
    stretches.defer(c, Operation(stretches.expect, (question, expected), {}, Role.CHECK, c.site, bet))
    return (
        Size(torch.Size, tuple(map(c.constant, answer))) if type(answer) is torch.Size else c.constant(answer)
    )


def read(c: Capture, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any], sample: Any) -> Result:
    operation = Operation(target, args, kwargs, Role.VARYING, c.site)
    stretches.defer(c, operation)
    return value_of(c, operation, sample)


def gradient_of(tensor: torch.Tensor) -> torch.Tensor | None:
    if not (tensor.is_leaf or tensor.retains_grad):
        raise Unsupported("PyTorch warns of this")
    return tensor.grad
