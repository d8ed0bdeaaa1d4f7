"""Decides whether an engine left the same values behind as the undecorated function."""

import array
import collections
import functools
import inspect

import numpy as np

SAME, CLOSE, WRONG = VERDICTS = "same bits", "close", "wrong"
NUMBERS = (np.ndarray, np.generic, int, float, complex)


def leaves(root):
    """Every number, string and array that `root` holds, in a fixed order."""
    found, pending, visited = [], [root], {}
    while pending:
        value = pending.pop()
        if value is None or isinstance(value, (*NUMBERS, str, bytes, set, frozenset)):
            found.append(value)
        elif isinstance(value, array.array):
            found.append(np.asarray(value))
        elif isinstance(value, tuple):
            pending.extend(value)
        elif not is_code(value) and id(value) not in visited:
            visited[id(value)] = value  # kept alive, so that its id is not used again
            pending.extend(contents(value))
    return found


def is_code(value):
    return inspect.isclass(value) or inspect.isroutine(value)


def contents(value):
    if isinstance(value, list | collections.deque):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    return [value.__getstate__()]


def worst(verdicts):
    return max(verdicts, key=VERDICTS.index, default=SAME)


def verdict(expected, actual, tolerance):
    if len(expected) != len(actual):
        return WRONG
    return worst(map(functools.partial(leaf_verdict, tolerance=tolerance), expected, actual))


def leaf_verdict(expected, actual, tolerance):
    # Not at the top, since importing bytelift is among the things that are timed.
    from bytelift.report.agreement import same_bits

    if type(expected) is type(actual) and not isinstance(expected, np.ndarray) and expected == actual != 0:
        return SAME
    if not (isinstance(expected, NUMBERS) and isinstance(actual, NUMBERS)):
        return WRONG
    if np.shape(expected) != np.shape(actual):
        return WRONG
    if np.ma.isMaskedArray(expected):
        expected, actual = expected.compressed(), np.asarray(actual)[~expected.mask]
    expected, actual = np.asarray(expected), np.asarray(actual)
    if expected.dtype == actual.dtype and same_bits(expected, actual):
        return SAME
    if expected.dtype.kind not in "fc":
        return CLOSE if np.array_equal(expected, actual) else WRONG
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return WRONG
    expected, actual = expected[finite], actual[finite]
    scale = np.abs(expected).max(initial=0) or 1  # keeps the norms from overflowing
    error = np.linalg.norm((expected - actual) / scale)
    return CLOSE if error <= tolerance * np.linalg.norm(expected / scale) else WRONG


def mask_differences(first, second):
    """The leaves of one run, with the array elements masked that another run disagrees on."""
    return [
        np.ma.array(a, mask=(a != b) & ((a == a) | (b == b))) if isinstance(a, np.ndarray) else a
        for a, b in zip(first, second, strict=True)
    ]
