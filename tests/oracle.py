"""Comparison with the undecorated function, which is the oracle for every test of the JIT."""

import contextlib
from unittest import mock

import numpy as np

import bytelift
import bytelift.runtime.registry
import bytelift.settings
from benchmarks.agreement import same_bits


@contextlib.contextmanager
def fresh_compiler(**settings):
    """Compile from scratch under these settings, and leave no compiled code behind."""
    with contextlib.ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(mock.patch.object(bytelift.settings.current, name, value))
        stack.callback(bytelift.runtime.registry.forget)
        bytelift.runtime.registry.forget()
        yield


def ran_native_code(function):
    return any(region.entries for region in bytelift.explain(function).regions)


def differences(expected, actual, approximate=False, path="result"):
    """Yield a line for each place where two observations differ in type, layout or bits."""
    # Classes that a case defines are made anew in each run, so only their names can agree.
    if type(expected).__qualname__ != type(actual).__qualname__:
        yield f"{path} is {type(actual).__name__} {brief(actual)}, not {type(expected).__name__}"
    elif isinstance(expected, dict):
        yield from differences(list(expected), list(actual), approximate, f"list({path})")
        for key, *pair in zip(expected, expected.values(), actual.values(), strict=False):
            yield from differences(*pair, approximate, f"{path}[{key!r}]")
    elif isinstance(expected, list | tuple):
        for index, pair in enumerate(zip(expected, actual, strict=False)):
            yield from differences(*pair, approximate, f"{path}[{index}]")
        if len(expected) != len(actual):
            shared = min(len(expected), len(actual))
            yield f"{path}[{shared}:] is {brief(actual[shared:])}, not {brief(expected[shared:])}"
    elif isinstance(expected, np.ndarray) and layout(expected) != layout(actual):
        yield f"{path} has {layout(actual)}, not {layout(expected)}"
    elif not same_value(expected, actual, approximate):
        yield f"{path} is {brief(actual)}, not {brief(expected)}"


def brief(value):
    with np.printoptions(floatmode="unique", threshold=12):
        return " ".join(repr(value).split())[:300]


def layout(array):
    flags = [flag for flag in ("C", "F", "WRITEABLE") if array.flags[flag]]
    return array.dtype, array.shape, flags


def same_value(expected, actual, approximate):
    if not isinstance(expected, np.ndarray | np.generic | float | complex):
        return expected == actual
    expected, actual = np.asarray(expected), np.asarray(actual)
    if not approximate or expected.dtype.kind not in "fc":
        return same_bits(expected, actual)
    tolerance = float(np.finfo(expected.dtype).eps) ** 0.7
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
