"""A piece as PyTorch's kernels see it: operators that read and write strided views of buffers.

View operators leave nothing in such a trace, so none needs a lowering. Every number in it is set aside, so
that traces for different sizes are equal and can share their machine code.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from bytelift.backends.fx.lowerings.table import LOWERINGS, Family, Lowering
from bytelift.library.torch import internals
from bytelift.library.torch.recording import Step, tensors_in

KINDS: dict[torch.dtype, type] = {
    torch.float32: np.float32,
    torch.float64: np.float64,
    torch.int64: np.int64,
    torch.int32: np.int32,
    torch.bool: np.bool_,
}
#: They only decide the layout of the result, which the trace has.
_LAYOUT_OPTIONS = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")
_UNLISTED_VIEWS = ("aten::_unsafe_view", "aten::unsafe_split", "aten::unsafe_split_with_sizes")
_MOST_AXES = 8


class Untraceable(Exception):
    pass


@dataclass(frozen=True)
class Slot:
    """Stands for a number of the trace."""

    index: int
    is_float: bool


Number = int | Slot


@dataclass(frozen=True)
class View:
    """Strides and the offset count elements. An axis of length 1 has the stride 0."""

    buffer: int
    dtype: torch.dtype
    shape: tuple[Number, ...]
    strides: tuple[Number, ...]
    offset: Number
    #: The axes that are longer than 1, the slowest first. None if an element may occur twice.
    order: tuple[int, ...] | None
    #: It is the buffer, as that was first seen; or it has all the buffer's elements, and no gaps.
    is_whole: bool
    covers: bool


class Call(NamedTuple):
    lowering: Lowering
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]
    results: tuple[View | None, ...]
    #: The type in which a pointwise operator computes.
    dtype: torch.dtype | None


class Output(NamedTuple):
    view: View
    #: The strides of the tensor that is made for it, or the type of the Python number.
    form: tuple[Number, ...] | type


class Trace(NamedTuple):
    buffers: tuple[View, ...]
    #: For each argument its buffer, and the type if it is a Python number. None for one that is not read.
    inputs: tuple[tuple[int, type | None] | None, ...]
    calls: tuple[Call, ...]
    outputs: tuple[Output, ...]


class Work(NamedTuple):
    """Of one node: how many operators it runs that compute, and the bytes of its largest operand."""

    operators: int
    size: int


def is_view(step: Step) -> bool:
    name = internals.name_of(step.op)
    # Its offset is absolute, and a stand-in's is not that of the real tensor.
    if name in ("aten::as_strided", "aten::as_strided_", "aten::set_", "aten::resize_", "aten::lift_fresh"):
        return False
    is_listed = step.op.is_view or name in _UNLISTED_VIEWS or torch.Tag.inplace_view in step.op.tags
    storages = set(map(internals.storage_of, tensors_in((step.args, step.result))))
    return (
        is_listed and len(storages) == 1 and len({x.dtype for x in tensors_in((step.args, step.result))}) == 1
    )


def _exceeds_int32(item: Any) -> bool:
    return type(item) is int and not -(1 << 31) <= item < 1 << 31


def lowering_of(step: Step) -> Lowering | None:
    name = internals.name_of(step.op).removeprefix("aten::")
    overloads = (
        name.removesuffix("_") + str(step.op).removeprefix(f"aten.{name}"),
        name.removesuffix("_"),
        name,
    )
    lowering = next((LOWERINGS[each] for each in overloads if each in LOWERINGS), None)
    tensors = list(tensors_in((step.args, step.result)))
    # PyTorch wraps a number that is too large for the tensor's type, and NumPy does not.
    if any(each.dtype is torch.int32 for each in tensors) and any(map(_exceeds_int32, step.args)):
        return None
    is_lowered = "out" not in step.kwargs and len(step.written) <= name.endswith("_")
    is_lowered &= all(each.numel() for each in tensors_in(step.args))
    return lowering if is_lowered and lowering and lowering.accepts(step, tensors) else None


def _fits(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype in KINDS and tensor.ndim <= _MOST_AXES


def _computes(step: Step) -> bool:
    has_elements = any(each.numel() for each in tensors_in(step.result))
    return has_elements and not is_view(step)


def _lifts_constant(step: Step) -> bool:
    return internals.name_of(step.op) == "aten::lift_fresh"


def work_of(steps: Sequence[Step], is_differentiable: bool) -> Work | None:
    tensors = (tensor for step in steps for tensor in tensors_in((step.args, step.result)))
    if not all(_fits(tensor) or not tensor.numel() for tensor in tensors):
        return None
    # Only as the value in `x[key] = 0` is a constant sure to hold the same number when it is traced.
    if any(map(_lifts_constant, steps)) and not steps[-1].written:
        return None
    lowerings = [lowering_of(step) for step in steps if _computes(step)]
    if not all(each and (each.has_backward or not is_differentiable) for each in lowerings):
        return None
    sizes = (x.numel() * x.itemsize for step in steps if _computes(step) for x in tensors_in(step.result))
    read = (x.numel() * x.itemsize for step in steps if _computes(step) for x in tensors_in(step.args[:1]))
    return Work(len(lowerings), max((*sizes, *read), default=0))


def _geometry(tensor: torch.Tensor) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    shape = tuple(tensor.shape)
    strides = tuple(stride * (length != 1) for length, stride in zip(shape, tensor.stride(), strict=True))
    return shape, strides, int(tensor.storage_offset())


def _order_and_span(shape: Sequence[int], strides: Sequence[int]) -> tuple[tuple[int, ...] | None, int]:
    fastest_first = sorted(
        (axis for axis, length in enumerate(shape) if length != 1), key=strides.__getitem__
    )
    span, is_apart = 1, True
    for axis in fastest_first:
        is_apart &= strides[axis] >= span
        span += strides[axis] * (shape[axis] - 1)
    return tuple(reversed(fastest_first)) if is_apart else None, span


class Tracer:
    """Builds one trace. The tensors that it is shown must stay alive meanwhile."""

    def __init__(self) -> None:
        self.numbers: list[int | float] = []
        self._buffers: list[View] = []
        self._known: dict[int, tuple[int, torch.Tensor]] = {}
        self._inputs: list[tuple[int, type | None] | None] = []
        self._calls: list[Call] = []

    def _number(self, value: Any) -> Any:
        """Rules tell 0 and 1 from other integers, so those stay."""
        if type(value) is not float and (type(value) is not int or value in (0, 1)):
            return value
        self.numbers.append(value)
        return Slot(len(self.numbers) - 1, type(value) is float)

    @property
    def number_inputs(self) -> list[int]:
        return [position for position, each in enumerate(self._inputs) if each and each[1]]

    def knows(self, tensor: torch.Tensor) -> bool:
        return internals.storage_of(tensor) in self._known

    def whole_of(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._known[internals.storage_of(tensor)][1]

    def covers(self, tensor: torch.Tensor) -> bool:
        shape, strides, offset = _geometry(tensor)
        order, span = _order_and_span(shape, strides)
        return order is not None and offset == 0 and span == tensor.numel() == self.whole_of(tensor).numel()

    def view(self, tensor: torch.Tensor) -> View:
        if not self.knows(tensor) or not _fits(tensor) or not tensor.numel():
            raise Untraceable("a tensor that no operator made, or of a type that is not compiled")
        buffer, whole = self._known[internals.storage_of(tensor)]
        shape, strides, offset = geometry = _geometry(tensor)
        order, _ = _order_and_span(shape, strides)
        lengths, steps = (tuple(map(self._number, each)) for each in (shape, strides))
        is_whole = geometry == _geometry(whole)
        return View(
            buffer, tensor.dtype, lengths, steps, self._number(offset), order, is_whole, self.covers(tensor)
        )

    def _define(self, tensor: torch.Tensor) -> View:
        if self.knows(tensor) or tensor.storage_offset():
            raise Untraceable("a result that is not new")
        self._known[internals.storage_of(tensor)] = len(self._buffers), tensor
        self._buffers.append(self.view(tensor))
        return self._buffers[-1]

    def add_input(self, tensor: torch.Tensor | None, number_type: type | None = None) -> None:
        self._inputs.append(None if tensor is None else (self._define(tensor).buffer, number_type))

    def _argument(self, item: Any) -> Any:
        if isinstance(item, list | tuple):
            return tuple(map(self._argument, item))
        if isinstance(item, torch.Tensor):
            return self.view(item)
        if type(item) not in (bool, int, float, str, type(None), torch.dtype):
            raise Untraceable(f"a {type(item).__name__} as an argument")
        return None if isinstance(item, torch.dtype) else self._number(item)

    def _restrides_own_buffer(self, step: Step) -> bool:
        """Unlike an input, such a buffer starts where its stand-in does."""
        if internals.name_of(step.op) != "aten::as_strided" or not self.knows(step.result):
            return False
        buffer, _ = self._known[internals.storage_of(step.result)]
        return all(each[0] != buffer for each in self._inputs if each)

    def add_step(self, step: Step) -> None:
        if not _computes(step) or self._restrides_own_buffer(step):
            return
        lowering = lowering_of(step)
        if lowering is None:
            raise Untraceable(f"the operator {step.op}")
        args = self._argument((step.result.item(),) if _lifts_constant(step) else step.args)
        kwargs = tuple((k, self._argument(v)) for k, v in step.kwargs.items() if k not in _LAYOUT_OPTIONS)
        made = step.result if isinstance(step.result, tuple | list) else (step.result,)
        define = self.view if step.written else self._define
        results = tuple(define(each) if each is not None and each.numel() else None for each in made)
        if not all(each.order is not None and (step.written or each.covers) for each in results if each):
            raise Untraceable("a result with gaps")
        dtype = made[0].dtype if lowering.family is Family.POINTWISE else None
        if lowering.family is Family.TEST:
            dtype = torch.result_type(*step.args[:2]) if len(step.args) > 1 else step.args[0].dtype
        self._calls.append(Call(lowering, args, kwargs, results, dtype))

    def output(self, tensor: torch.Tensor, number_type: type | None = None) -> Output:
        """A tensor with gaps or repeats comes out dense."""
        view = self.view(tensor)
        _, span = _order_and_span(*_geometry(tensor)[:2])
        dense = tensor if view.order is not None and span == tensor.numel() else tensor.contiguous()
        return Output(view, number_type or tuple(map(self._number, dense.stride())))

    def finish(self, outputs: Sequence[Output]) -> Trace:
        return Trace(tuple(self._buffers), tuple(self._inputs), tuple(self._calls), tuple(outputs))
