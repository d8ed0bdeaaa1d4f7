"""Finds where two values differ in type, layout or bits."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

Pair = tuple[Any, Any, str]
_SCALARS = (int, float, str, bytes, bool)
_ATOMS = (*_SCALARS, set, frozenset, range, type(None))
_LONGEST_TEXT = 300


class Difference(NamedTuple):
    text: str
    #: If only floating-point values differ: by how much of the largest of them, and their precision.
    error: float = float("inf")
    epsilon: float = 0.0


def is_tensor(value: object) -> bool:
    """There are none unless the program has imported PyTorch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def same_bits(expected: np.ndarray, actual: np.ndarray) -> bool:
    """For arrays of one dtype and shape: equal down to the sign of a zero. Any NaN equals any other."""
    if expected.dtype.kind == "c":
        return same_bits(expected.real, actual.real) and same_bits(expected.imag, actual.imag)
    if expected.dtype.kind != "f":
        return np.array_equal(expected, actual, equal_nan=expected.dtype.kind in "mM")
    with np.errstate(all="ignore"):
        is_same = (expected == actual) & (np.signbit(expected) == np.signbit(actual))
        return bool((is_same | np.isnan(expected) & np.isnan(actual)).all())


def differences(expected: object, actual: object, path: str) -> Iterator[Difference]:
    """`path` is what to call the values. Objects are compared by what pickling them would store."""
    pending: list[Pair] = [(expected, actual, path)]
    # The pairs are kept, so that their ids are not used again.
    seen: dict[tuple[int, int], Pair] = {}
    while pending:
        expected, actual, path = pair = pending.pop()
        if expected is actual or seen.setdefault((id(expected), id(actual)), pair) is not pair:
            continue
        # A class that the function defines is made anew in each run, so only names can agree.
        if type(expected).__qualname__ != type(actual).__qualname__:
            yield Difference(
                f"{path} is {type(actual).__name__} {brief(actual)}, not {type(expected).__name__}"
            )
        elif _layout(expected) != _layout(actual):
            yield Difference(f"{path} has {_layout(actual)}, not {_layout(expected)}")
        elif _holds_numbers(expected):
            yield from _numeric_difference(expected, actual, path)
            if is_tensor(expected) and expected.is_leaf and actual.is_leaf:
                pending.append((expected.grad, actual.grad, f"{path}.grad"))
        elif (parts := _parts(expected, actual, path)) is not None:
            pending += reversed(parts)
        elif expected != actual:
            yield Difference(f"{path} is {brief(actual)}, not {brief(expected)}")


def brief(value: object) -> str:
    with np.printoptions(floatmode="unique", threshold=12):
        is_huge = isinstance(value, int) and value.bit_length() > 4 * _LONGEST_TEXT
        return " ".join((f"{value:#x}" if is_huge else repr(value)).split())[:_LONGEST_TEXT]


def _layout(value: Any) -> str | None:
    if isinstance(value, np.ndarray):
        flags = [flag for flag in ("C", "F", "WRITEABLE") if value.flags[flag]]
        return f"dtype {value.dtype}, shape {value.shape} and flags {flags}"
    if is_tensor(value):
        form = f"dtype {value.dtype}, shape {(*value.shape,)}"
        return f"{form} and requires_grad={value.requires_grad} on {value.device}"
    return None


def _holds_numbers(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return not (value.dtype.hasobject or value.dtype.names or hasattr(value, "mask"))
    return isinstance(value, float | complex) or is_tensor(value)


def _as_array(value: Any) -> np.ndarray:
    if is_tensor(value):
        dense = value.detach().to_dense()
        # NumPy has no bfloat16 or float8.
        value = (dense.float() if dense.is_floating_point() and dense.itemsize < 4 else dense).numpy(
            force=True
        )
    return np.asarray(value)


def _numeric_difference(expected: Any, actual: Any, path: str) -> Iterator[Difference]:
    wanted, found = _as_array(expected), _as_array(actual)
    if same_bits(wanted, found):
        return
    with np.errstate(all="ignore"):
        unequal = (wanted != found) & ((wanted == wanted) | (found == found))
        text = f"{path} is {brief(actual)}, not {brief(expected)}"
        if wanted.ndim and unequal.any():
            first = tuple(map(int, np.unravel_index(unequal.argmax(), unequal.shape)))
            text = (
                f"{path}{list(first)} is {found[first]}, not {wanted[first]}"
                f" ({unequal.sum():,} of {wanted.size:,} items differ)"
            )
        if wanted.dtype.kind not in "fc" or not np.isfinite([wanted[unequal], found[unequal]]).all():
            yield Difference(text)
            return
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=np.finfo(wanted.dtype).tiny)
        error = np.abs(wanted[unequal] - found[unequal]).max(initial=0) / scale
    yield Difference(text, float(error), float(np.finfo(wanted.dtype).eps))


def _parts(expected: Any, actual: Any, path: str) -> list[Pair] | None:
    """None for values that `==` compares."""
    if isinstance(expected, _ATOMS):
        return None
    if isinstance(expected, type | FunctionType):
        return [(expected.__qualname__, actual.__qualname__, f"{path}.__qualname__")]
    if isinstance(expected, dict):
        items = zip(expected, expected.values(), actual.values(), strict=False)
        values = [(one, other, f"{path}[{key!r}]") for key, one, other in items]
        return [(list(expected), list(actual), f"list({path})"), *values]
    if isinstance(expected, list | tuple | deque):
        return [(len(expected), len(actual), f"len({path})"), *_unequal_items(expected, actual, path)]
    if isinstance(expected, np.ma.MaskedArray):
        return [(expected.mask, actual.mask, f"{path}.mask"), (expected.data, actual.data, f"{path}.data")]
    if isinstance(expected, np.ndarray | np.void):
        return [(expected.tolist(), actual.tolist(), path)]
    return _pickled_parts(expected, actual, path)


def _unequal_items(expected: Any, actual: Any, path: str) -> Iterator[Pair]:
    """Most items of a long list are equal numbers, which are passed over quickly. A zero has a sign."""
    for index, (one, other) in enumerate(zip(expected, actual, strict=False)):
        if not (type(one) is type(other) and type(one) in _SCALARS and one == other != 0):
            yield one, other, f"{path}[{index}]"


def _pickled_parts(expected: Any, actual: Any, path: str) -> list[Pair] | None:
    try:
        recipes = [(*each.__reduce_ex__(4), None, None, None) for each in (expected, actual)]
    except TypeError:
        # Nothing can be seen of a file or a lock.
        return None if any("__eq__" in vars(each) for each in type(expected).__mro__[:-1]) else []
    if isinstance(recipes[0][0], str):
        return None
    (_, arguments, state, *items), (_, other_arguments, other_state, *other_items) = (
        each[:5] for each in recipes
    )
    parts: list[Pair] = [(arguments, other_arguments, f"{path} (as pickled)")]
    parts += [
        (list(one or ()), list(other or ()), path) for one, other in zip(items, other_items, strict=True)
    ]
    if isinstance(state, dict) and isinstance(other_state, dict) and state.keys() == other_state.keys():
        return parts + [(value, other_state[name], f"{path}.{name}") for name, value in state.items()]
    return [*parts, (state, other_state, f"{path}.__getstate__()")]
