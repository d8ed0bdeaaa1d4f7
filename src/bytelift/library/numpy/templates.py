"""Routines that are compiled once for each item size or type."""

from collections.abc import Callable, Hashable
from functools import cache
from types import FunctionType
from typing import Any

from bytelift.capture.context import Capture
from bytelift.ir.builder import Operand
from bytelift.ir.nodes import ARRAY_DATA, Callee, Node
from bytelift.ir.routines import Routine
from bytelift.ir.types import VOID
from bytelift.library.numpy.values import Array


@cache
def specialised(template: Callable[..., Any], **constants: Hashable) -> Callee:
    """The routine in which the template's keyword-only parameters have these values."""
    source = FunctionType(template.__code__, template.__globals__ | constants)
    source.__annotations__ = template.__annotations__
    return Routine(source, {"reads": ARRAY_DATA, "writes": (ARRAY_DATA,)}).callee


def call_template(
    c: Capture, template: Callable[..., Any], *args: Array | Operand, **constants: Hashable
) -> Node:
    """An array is passed as the address of its first item."""
    words = [arg.data if isinstance(arg, Array) else arg for arg in args]
    result = c.b.call(specialised(template, **constants), *words)
    c.b.append("keep", VOID, tuple(dict.fromkeys(arg.owner for arg in args if isinstance(arg, Array))))
    return result
