"""The tables through which the library gives meaning to calls and to objects.

Operators are calls too: `a + b` asks for the rules of `operator.add`, `a.x` for `getattr`, `if a` for
`bool`, and a call of anything without rules of its own for `operator.call`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from bytelift.capture.values import Value
from bytelift.ir.nodes import Node

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    """`function(c, *args, **kwargs)` returns a Result, or None to let the next rule try."""

    function: Callable[..., Any]
    #: What the leading arguments must be: a class of Value, a Python type, or a tuple of either.
    patterns: tuple[Any, ...]
    #: The function is plain Python over other operations, and is inlined like the user's code.
    inlined: bool

    def accepts(self, args: tuple[Value, ...]) -> bool:
        return len(args) >= len(self.patterns) and all(map(_matches, self.patterns, args))


@dataclass(frozen=True, eq=False)
class Forward(Value):
    """What a rule returns if its call is no more than another, which may then be resumed as any call can."""

    callee: Value
    args: tuple[Value, ...]
    keywords: dict[str, Value]


def _matches(pattern: Any, value: Value) -> bool:
    if isinstance(pattern, tuple):
        return any(_matches(choice, value) for choice in pattern)
    return isinstance(value, pattern) or value.python_type is pattern


# By identity, since not every callable can be hashed. The callable is kept so that its id stays its own.
RULES: dict[int, tuple[Any, list[Rule]]] = {}


def _register(
    callables: Any, patterns: tuple[Any, ...], *, inlined: bool, first: bool = False
) -> Callable[[F], F]:
    def register(function: F) -> F:
        for target in callables if isinstance(callables, tuple) else (callables,):
            rules = RULES.setdefault(id(target), (target, []))[1]
            rules.insert(0 if first else len(rules), Rule(function, patterns, inlined))
        return function

    return register


def rule(callables: Any, *patterns: Any, first: bool = False) -> Callable[[F], F]:
    """Give a callable, or each of a tuple of them, a rule that builds IR.

    Rules are tried in the order in which they were given. One that is `first` overrides more general ones.
    """
    return _register(callables, patterns, inlined=False, first=first)


def implements(callables: Any, *patterns: Any) -> Callable[[F], F]:
    """Define a callable in plain Python. Whatever may fail must come before its first side effect."""
    return _register(callables, patterns, inlined=True)


def rules_for(target: Any) -> list[Rule]:
    return RULES.get(id(target), (None, []))[1]


def refused_arguments(error: TypeError) -> bool:
    """Whether a call failed in binding its arguments, before the function ran."""
    return error.__traceback__ is not None and error.__traceback__.tb_next is None


RECOGNIZERS: dict[type, Callable[[Capture, Node, type, Any], Value | None]] = {}


def recognizes(*classes: type) -> Callable[[F], F]:
    """`function(c, node, cls, example)` turns an object of exactly such a class into a value.

    It guards what else it needs, and returns None to leave the object opaque. The example is NO_EXAMPLE
    when only the class has been seen.
    """

    def register(function: F) -> F:
        RECOGNIZERS.update(dict.fromkeys(classes, function))
        return function

    return register
