"""Calls of the methods of a generator."""

import inspect
import operator
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import recognizes, rule, rules_for
from bytelift.capture.values import NONE, Known, Method, Object, Tuple, Value
from bytelift.ir.nodes import Node
from bytelift.library.identities import by_identity
from bytelift.library.numpy.draws import choices, legacy  # noqa: F401  They define methods.
from bytelift.library.numpy.draws.generators import METHODS, NO_SIZE, Draw, drawn, drawn_for_each


@rule(getattr, (Generator, RandomState), str)
def _bind(c: Capture, generator: Value, name: Value) -> Value | None:
    function = vars(generator.python_type).get(c.known(name))
    return Method(Known(function), generator) if callable(function) and function in METHODS else None


@recognizes(type(vars(Generator)["random"]))
def _recognize_function(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    return by_identity(c, node, cls, example) if example in METHODS or rules_for(example) else None


@rule(operator.call, Known, (Generator, RandomState))
def _call(
    c: Capture, function: Known, generator: Object, /, *args: Value, **keywords: Value
) -> Result | None:
    """Rules of the functions themselves would be taken for those of attributes."""
    name = getattr(function.value, "__name__", None)
    if vars(generator.cls).get(name or "") is not function.value or function.value not in METHODS:
        return None
    compile_, position = METHODS[function.value]
    size: Value = NONE
    if name in ("rand", "randn"):
        size, args = Tuple(args) if args else NONE, ()
    elif position != NO_SIZE and len(args) == position + 1:
        size, args = args[-1], args[:-1]
    elif position != NO_SIZE:
        size = keywords.pop("size", NONE)

    def plan(*values: Value) -> Draw | Result | None:
        named = dict(zip(keywords, values[len(args) :], strict=True))
        return compile_(c, generator, *values[: len(args)], **named)

    try:
        inspect.signature(compile_).bind(c, generator, *args, **keywords)
    except TypeError:
        return None
    parameters = (*args, *keywords.values())
    if position > 0 and any(each.python_type in (np.ndarray, list, tuple) for each in parameters):
        return drawn_for_each(c, generator, plan, parameters, size)
    result = plan(*parameters)
    return drawn(c, generator, result, size) if isinstance(result, Draw) else result
