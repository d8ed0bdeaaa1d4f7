"""A deep copy in which arrays that shared memory still do, each with its own strides and flags."""

from __future__ import annotations

import copy
import ctypes
import gc
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from bytelift.report.agreement import is_tensor

T = TypeVar("T")
_ALIGNMENT = 64


def copy_with_views(value: T) -> T:
    held = list(arrays_in(value))
    # `deepcopy` takes whatever this holds as already copied.
    copies: dict[int, Any] = {id(module): module for module in list(sys.modules.values())}
    plain = [each for each in held if type(each) in (np.ndarray, np.memmap)]
    for group in _overlapping([each for each in plain if each.size and not each.dtype.hasobject]):
        copies.update(zip(map(id, group), _copy_together(group), strict=True))
    for each in held:
        # PyTorch keeps views itself, but refuses a tensor that autograd has recorded.
        if is_tensor(each) and not each.is_leaf:
            copies[id(each)] = each.detach().clone().requires_grad_().clone()
    return copy.deepcopy(value, copies)


def arrays_in(root: object) -> Iterator[Any]:
    """The arrays and tensors that a value holds, at any depth."""
    pending, seen = [root], {id(root)}
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray) or is_tensor(value):
            yield value
        elif not isinstance(value, type | ModuleType | FunctionType | BuiltinFunctionType | FrameType):
            parts = {
                id(each): each for each in gc.get_referents(value) if type(each) not in (int, float, str)
            }
            pending += (each for key, each in parts.items() if key not in seen)
            seen.update(parts)


def _overlapping(arrays: list[np.ndarray]) -> list[list[np.ndarray]]:
    groups: list[list[np.ndarray]] = []
    end = 0
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if low >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, high)
    return groups


def _copy_together(group: list[np.ndarray]) -> list[np.ndarray]:
    low, high = byte_bounds(group[0])[0], max(byte_bounds(each)[1] for each in group)
    owner = next((each for each in group if each.flags.owndata and each.flags.forc), None)
    if owner is not None:
        memory, start = owner.copy("K"), 0
    else:
        memory = np.empty(high - low + _ALIGNMENT, np.uint8)
        start = (low - memory.ctypes.data) % _ALIGNMENT
        ctypes.memmove(memory.ctypes.data + start, low, high - low)
    copies = [
        memory
        if each is owner
        else np.ndarray.__new__(
            type(each), each.shape, each.dtype, memory, start + each.ctypes.data - low, each.strides
        )
        for each in group
    ]
    for each, twin in zip(group, copies, strict=True):
        if not each.flags.writeable:
            twin.flags.writeable = False
    return copies
