"""Runs PyTorch's operations on trial: it notes the operators beneath them, and leaves no trace."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from bytelift.library.torch import internals


class Refusal(Exception):
    """The operation cannot be tried. The message says what it does."""


class Step(NamedTuple):
    op: internals.Overload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    written: list[torch.Tensor]


class Layout(NamedTuple):
    """All of a tensor but its values."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: torch.device
    requires_grad: bool

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Layout:
        return cls(tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.device, tensor.requires_grad)

    def zeros(self) -> torch.Tensor:
        span = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        memory = torch.zeros(max(span + 1, 0), dtype=self.dtype, device=self.device)
        return memory.as_strided(self.shape, self.strides).detach().requires_grad_(self.requires_grad)


def stand_in(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, without the hooks and the history."""
    detached = tensor.detach()
    return detached.requires_grad_() if tensor.requires_grad and not tensor.is_inference() else detached


def tensors_in(item: Any) -> Iterator[torch.Tensor]:
    if isinstance(item, torch.Tensor):
        yield item
    elif isinstance(item, tuple | list | dict):
        for part in item.values() if isinstance(item, dict) else item:
            yield from tensors_in(part)


def _frozen(item: Any) -> Any:
    """With tensors whose sizes and strides stay as they are now."""
    if isinstance(item, dict):
        return {name: _frozen(part) for name, part in item.items()}
    if isinstance(item, tuple | list):
        return (list if isinstance(item, list) else tuple)(map(_frozen, item))
    return item.detach() if isinstance(item, torch.Tensor) else item


@dataclass
class Recording:
    #: The storages that belong to the program.
    protected: set[int]
    steps: list[Step] = field(default_factory=list)
    drew_numbers: bool = False

    def run(self, op: internals.Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op.namespace not in ("aten", "prim"):
            raise Refusal(f"calls {op}, whose effects are not known")
        if any(tensor.layout is not torch.strided for tensor in tensors_in((args, kwargs))):
            raise Refusal("works on sparse tensors")
        written = internals.written_by(op, args, kwargs)
        if not self.protected.isdisjoint(map(internals.storage_of, written)):
            raise Refusal("writes to an argument")
        given, named = _frozen((args, kwargs))
        if torch.Tag.nondeterministic_seeded in op.tags:
            result = self._draw(op, args, kwargs)
        else:
            result = op(*args, **kwargs)
        self.steps.append(Step(op, given, named, _frozen(result), _frozen(written)))
        return result

    def _draw(self, op: internals.Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Attention carries the tag whether or not it drops anything, so the generators are watched."""
        devices = {tensor.device for tensor in tensors_in(args)} | {
            torch.device(kwargs.get("device") or "cpu")
        }
        given = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.Generator)]
        states = {generator: generator.get_state() for generator in (*given, *map(_generator_of, devices))}
        try:
            return op(*args, **kwargs)
        finally:
            for generator, state in states.items():
                if not torch.equal(generator.get_state(), state):
                    self.drew_numbers = True
                    generator.set_state(state)


def _generator_of(device: torch.device) -> torch.Generator:
    if device.type == "cuda":
        return torch.cuda.default_generators[
            torch.cuda.current_device() if device.index is None else device.index
        ]
    if device.type != "cpu":
        raise Refusal(f"draws numbers on the device {device.type}")
    return torch.default_generator


@contextmanager
def recorded(protected: Iterable[torch.Tensor] = ()) -> Iterator[Recording]:
    recording = Recording({internals.storage_of(tensor) for tensor in protected if tensor.numel()})
    with refusing_warnings(), internals.intercepting(recording.run):
        yield recording


class _Listener:
    """Stands where a warning filter has its pattern, and takes the warnings of one thread."""

    def __init__(self) -> None:
        self.thread, self.heard = threading.get_ident(), False

    def match(self, message: str) -> bool:
        is_mine = threading.get_ident() == self.thread
        self.heard |= is_mine
        return is_mine


@contextmanager
def refusing_warnings() -> Iterator[None]:
    """`warnings.catch_warnings` would make the program forget which warnings it has already shown."""
    listener, was_always = _Listener(), torch.is_warn_always_enabled()
    entry: Any = "ignore", listener, Warning, None, 0
    filters: Any = warnings.filters
    filters.insert(0, entry)
    # This also keeps a warning that is given once per process from being used up.
    torch.set_warn_always(True)
    try:
        yield
    finally:
        torch.set_warn_always(was_always)
        filters.remove(entry)
    if listener.heard:
        raise Refusal("warns")
