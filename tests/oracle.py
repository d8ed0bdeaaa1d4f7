"""Comparison with the undecorated function, which is the oracle for every test of the JIT."""

import contextlib
from unittest import mock

import bytelift
import bytelift.settings
from bytelift.capture.source import SOURCES
from bytelift.report import agreement


@contextlib.contextmanager
def fresh_compiler(**settings):
    """Compile from scratch under these settings, and leave no compiled code behind."""
    with contextlib.ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(mock.patch.object(bytelift.settings.current, name, value))
        stack.callback(SOURCES.clear)
        SOURCES.clear()
        yield


def unoptimised():
    """Have LLVM treat all code as it does a huge region, which takes a quarter of the time."""
    return mock.patch("bytelift.backends.llvm.machine.MOST_OPTIMISED_LINES", 0)


def unverified():
    return mock.patch("bytelift.passes.verify", lambda function, ownership=False: None)


def ran_native_code(function):
    return any(region.entries for region in bytelift.explain(function).regions)


def differences(expected, actual, approximate=False, path="result"):
    """Yield a line for each place where two observations differ in type, layout or bits."""
    for difference in agreement.differences(expected, actual, path):
        if not (approximate and difference.error <= 2 * difference.epsilon**0.7):
            yield difference.text
