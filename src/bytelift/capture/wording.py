"""Names calls and operations as the user knows them, for the reasons of breaks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bytelift.capture.values import NO_EXAMPLE, Value

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Keywords

#: By the first word of an instruction's name.
_OPERATIONS = {
    "import": "an import",
    "match": "a match statement with a mapping pattern",
    "delete": "a del statement",
    "intrinsic": "a class or type definition, or other syntax for which CPython has a helper",
    "interpolate": "a template string",
    **dict.fromkeys(("check", "push", "pop", "exit"), "handling an exception"),
    "reraise": "an exception that is passed on",
    **dict.fromkeys(("get", "send", "end", "cleanup"), "await or yield from"),
}


def describe_operation(op: str) -> str:
    """For an instruction that has no handler."""
    return _OPERATIONS.get(op.partition("_")[0]) or f"the operation '{op.replace('_', ' ')}'"


def describe_call(c: Capture, callee: Value, args: Sequence[Value], keywords: Keywords) -> str:
    example = callee.example(c)
    name = (example is not NO_EXAMPLE and name_of(example)) or f"a {callee.describe()} object"
    named = (f"{keyword}={value.describe()}" for keyword, value in keywords.items())
    return f"a call of {name}({', '.join([*(arg.describe() for arg in args), *named])})"


def name_of(function: object) -> str | None:
    """With its public module, unless it is a built-in or a method."""
    name = _text_attribute(function, "__qualname__") or _text_attribute(function, "__name__")
    module = _text_attribute(function, "__module__")
    if not name or "." in name or module in (None, "builtins", "__main__"):
        return name
    assert module
    return f"{module.partition('._')[0].lstrip('_')}.{name}"


def _text_attribute(value: object, name: str) -> str | None:
    """Without running any `__getattr__` of the user's."""
    with suppress(AttributeError):
        base: Any = type if issubclass(type(value), type) else object
        found = base.__getattribute__(value, name)
        return found if type(found) is str else None
    return None
