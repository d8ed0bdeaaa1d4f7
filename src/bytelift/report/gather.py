"""Puts a report together from the state of a jitted function."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any

from bytelift import settings
from bytelift.cpython.versions import SUPPORTED
from bytelift.report.model import Report
from bytelift.runtime.jit import lifted_state

if TYPE_CHECKING:
    from bytelift.runtime.lifted import Lifted


def report_on(subject: object) -> Report:
    function = underlying_function(subject)
    if callable(subject) and (settings.current.disabled or not SUPPORTED):
        why = "BYTELIFT_DISABLE is set" if SUPPORTED else "this Python is not supported"
        name = getattr(function, "__qualname__", type(subject).__name__)
        return Report(name, notes=[f"Nothing is compiled, because {why}."])
    if function is not None and (lifted := lifted_state(function)):
        return report_of(lifted, function.__globals__)
    found = type(subject).__name__
    if function is not None:
        found = f"{function.__qualname__}, which is not jitted: decorate it, call it, and then explain it"
    raise TypeError(f"bytelift.explain expects a function that bytelift.jit returned, not {found}")


def is_jitted(function: object) -> bool:
    return SUPPORTED and lifted_state(function) is not None


def underlying_function(subject: object) -> FunctionType | None:
    """The Python function that a call of the subject runs, and under other decorators the jitted one."""
    if not isinstance(subject, type | FunctionType) and not hasattr(subject, "__wrapped__"):
        # A partial, a torch.nn.Module, or another object with a method to call.
        parts = (getattr(subject, name, None) for name in ("__func__", "func", "forward", "__call__"))
        subject = next(filter(callable, parts), None)
    if callable(subject):
        subject = inspect.unwrap(subject, stop=is_jitted)
    subject = getattr(subject, "__func__", subject)
    return subject if isinstance(subject, FunctionType) else None


def report_of(lifted: Lifted, namespace: Mapping[str, Any]) -> Report:
    """`namespace` holds the function's globals, by which the calls in code that never got hot are named."""
    from bytelift.report.costs import rank_costs
    from bytelift.report.history import describe_regions, notes_on
    from bytelift.report.marks import mark_source
    from bytelift.runtime import compiling

    # Another thread may be compiling.
    with compiling.exclusively():
        family = [lifted]
        for member in family:
            family += [callee for callee in member.resumed if callee not in family]
        breaks, cold = rank_costs(family, namespace)
        regions = describe_regions(family)
        excerpts = mark_source(family, regions, breaks + cold)
        notes = notes_on(lifted, regions)
    return Report(lifted.source.code.co_qualname, regions, breaks, cold, excerpts, notes)
