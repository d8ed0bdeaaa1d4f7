"""Issues the warnings of a fused statement that has already overwritten part of its own operand.

Such a statement cannot be run again. Instead NumPy evaluates the elements that are left, one operation at a
time and each from a frame at the user's line, and its results are dropped.
"""

import ctypes
import struct
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from bytelift.cpython.memory import read_words
from bytelift.ir.types import I64
from bytelift.library.numpy import jobs
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.kernels import Kernel, Step


class Call(NamedTuple):
    """What the user's program calls for one step, and where."""

    function: Callable[..., Any]
    filename: str
    line: int


class _Memory:
    def __init__(self, address: int, kind: type, shape: list[int], strides: list[int]) -> None:
        layout = {"shape": tuple(shape), "strides": tuple(strides), "typestr": facts(kind).dtype.str}
        self.__array_interface__ = {"version": 3, "data": (address, True), **layout}


_CALLER = (lambda function, args: function(*args)).__code__


def warner(kernel: Kernel, calls: tuple[Call | None, ...]) -> Callable[[dict[str, Any], int, bytes], None]:
    def warn(namespace: dict[str, Any], job: int, spans: bytes) -> None:
        ndim, groups = kernel.ndim, len(kernel.strides)
        count = ndim * (1 + groups) + len(kernel.groups)
        words = [I64.wrap(word) for word in read_words(job + jobs.SHAPE, count)]
        values: list[Any] = []
        for step, call in zip(kernel.steps, calls, strict=True):
            if step.op == "operand":
                strides = words[ndim * (1 + kernel.groups[step.attr]) :][:ndim]
                memory = _Memory(
                    words[ndim * (1 + groups) + step.attr], step.kind, words[:ndim][::-1], strides[::-1]
                )
                array = np.asarray(memory)
                values.append(np.concatenate([_items(array, *x) for x in struct.iter_unpack("qq", spans)]))
            elif call is None:
                values.append(_scalar(step, job + jobs.SHAPE + 8 * count))
            else:
                code = _CALLER.replace(co_filename=call.filename, co_firstlineno=call.line)
                values.append(FunctionType(code, namespace)(call.function, [values[n] for n in step.inputs]))

    return warn


def _items(array: np.ndarray[Any, Any], start: int, end: int) -> np.ndarray[Any, Any]:
    """`array.flat[start:end]`, which would go item by item."""
    row = array.size // len(array)
    return array[start // row : -(-end // row)].reshape(-1)[start % row :][: end - start]


def _scalar(step: Step, scalars: int) -> Any:
    form = facts(step.kind)
    if step.op == "scalar":
        return np.frombuffer(ctypes.string_at(scalars + step.attr, form.size), step.kind)[0]
    numbers = [float.fromhex(part) if form.part.is_float else int(part, 16) for part in step.attr]
    return np.array(numbers, f"{'f' if form.part.is_float else 'i'}{form.stored.bits // 8}").view(step.kind)[
        0
    ]
