"""Checks a function against its undecorated self, and that it ran as native code."""

import copy
import gc
import sys

import bytelift
from tests.oracle import differences, fresh_compiler

#: Enough calls for every exit that only teaches a type to have done so.
_CALLS = 2


def _plain(value, depth=0):
    """Instances and containers as nested lists, so that order counts."""
    if depth > 8 or isinstance(value, str | bytes | type) or callable(value):
        return value if isinstance(value, str | bytes) else None
    if isinstance(value, dict):
        return type(value).__name__, [_plain(entry, depth + 1) for entry in value.items()]
    if type(value).__module__ in ("builtins", "collections", "array") or isinstance(value, tuple):
        if not hasattr(value, "__iter__"):
            return value
        return type(value).__name__, [_plain(item, depth + 1) for item in value]
    slots = {name: getattr(value, name, "unset") for name in getattr(value, "__slots__", ())}
    return type(value).__name__, _plain(slots | getattr(value, "__dict__", {}), depth + 1)


def _observe(function, make_arguments):
    arguments = make_arguments()
    # From Python 3.12 a collection that falls due is an exit, which would come at no fixed place.
    gc.disable()
    try:
        outcome = function(*arguments)
    except Exception as error:
        outcome = type(error).__name__, str(error)
    finally:
        gc.enable()
    return _plain((outcome, arguments))


def _maker(arguments):
    return arguments if callable(arguments) else lambda: copy.deepcopy(arguments)


def check_same(function, arguments=(), **settings):
    """`arguments` is a tuple, or a function that makes one. Returns the report."""
    expected = _observe(function, _maker(arguments))
    with fresh_compiler(**settings):
        jitted = bytelift.jit(function)
        for _ in range(_CALLS):
            found = list(differences(expected, _observe(jitted, _maker(arguments))))
            assert not found, found[:3]
        return bytelift.explain(jitted)


def check_native(function, arguments=()):
    report = check_same(function, arguments)
    assert any(region.entries for region in report.regions), report
    assert not report.breaks, str(report)
    _check_memory_is_flat(function, _maker(arguments))


def _check_memory_is_flat(function, make_arguments):
    def blocks_after(calls):
        for _ in range(calls):
            jitted(*make_arguments())
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(None), sys.getrefcount(1), sys.getrefcount(True)

    with fresh_compiler():
        jitted = bytelift.jit(function)
        blocks_after(30)
        before, after = blocks_after(10), blocks_after(100)
    assert all(late - early < 60 for early, late in zip(before, after, strict=True)), (before, after)
