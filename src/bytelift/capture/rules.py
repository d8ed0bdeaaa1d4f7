"""The tables through which the library gives meaning to calls and to objects.

Operators are calls too: `a + b` asks for the rules of `operator.add`, `a.x` for `getattr`, `if a` for
`bool`, and a call of anything without rules of its own for `operator.call`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from bytelift.capture import index
from bytelift.capture.values import Value
from bytelift.ir.nodes import Node
from bytelift.ir.records import record

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

F = TypeVar("F", bound=Callable[..., Any])


@record
class Rule:
    """`function(c, *args, **kwargs)` returns a Result, or None to let the next rule try."""

    function: Callable[..., Any]
    #: What the leading arguments must be: a class of Value, a Python type, or a tuple of either.
    patterns: tuple[Any, ...]
    #: The function is plain Python over other operations, and is inlined like the user's code.
    inlined: bool
    #: The module whose import registers it, and its place among the other rules.
    module: str
    rank: int

    def accepts(self, args: tuple[Value, ...]) -> bool:
        return len(args) >= len(self.patterns) and all(map(_matches, self.patterns, args))


@record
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


def _importing() -> str:
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _register(
    callables: Any, patterns: tuple[Any, ...], *, inlined: bool, first: bool = False
) -> Callable[[F], F]:
    def register(function: F) -> F:
        module = _importing()
        new = Rule(function, patterns, inlined, module, index.FIRST_RANK if first else index.rank_of(module))
        for target in callables if isinstance(callables, tuple) else (callables,):
            rules = [new, *_registered(target)] if first else [*_registered(target), new]
            RULES[id(target)] = target, sorted(rules, key=attrgetter("rank"))
        return function

    return register


def rule(callables: Any, *patterns: Any, first: bool = False) -> Callable[[F], F]:
    """Give a callable, or each of a tuple of them, a rule that builds IR.

    Rules are tried in the index's order of modules, and then as they were given. One that is `first`
    overrides more general ones.
    """
    return _register(callables, patterns, inlined=False, first=first)


def implements(callables: Any, *patterns: Any) -> Callable[[F], F]:
    """Define a callable in plain Python. Whatever may fail must come before its first side effect."""
    return _register(callables, patterns, inlined=True)


def _registered(target: Any) -> list[Rule]:
    return RULES.get(id(target), (None, []))[1]


def rules_for(target: Any) -> list[Rule]:
    """Some of a callable's rules, unless it has none."""
    for module in index.ruling(target):
        if not _registered(target):
            import_module(module)
    return _registered(target)


def rules_accepting(target: Any, args: tuple[Value, ...]) -> Iterator[Rule]:
    """A module is imported only once the rules that come before its own have declined."""
    low = index.FIRST_RANK
    for high, module in (*index.accepting(target, args), (index.LAST_RANK + 1, "")):
        yield from (each for each in _registered(target) if low <= each.rank < high and each.accepts(args))
        if module:
            import_module(module)
        low = high


def refused_arguments(error: TypeError) -> bool:
    """Whether a call failed in binding its arguments, before the function ran."""
    return error.__traceback__ is not None and error.__traceback__.tb_next is None


Recognizer = Callable[["Capture", Node, type, Any], Value | None]
RECOGNIZERS: dict[type, Recognizer] = {}
#: The module whose import registers each.
RECOGNIZER_MODULES: dict[type, str] = {}


def recognizer_for(cls: type) -> Recognizer | None:
    for module in index.recognizing(cls):
        import_module(module)
    return RECOGNIZERS.get(cls)


class Distinction(NamedTuple):
    """For a class whose objects become values of different forms, as arrays do by dtype and rank."""

    form_of: Callable[[Any], Hashable]
    #: Whether an object of the class has the form of an example.
    is_like: Callable[[Capture, Node, Any], Node]
    #: An object of the class, which is tested in place of one that is not.
    stand_in: object


DISTINCTIONS: dict[type, Distinction] = {}


def distinction_for(cls: type) -> Distinction | None:
    return DISTINCTIONS.get(cls) if type(cls) is type and recognizer_for(cls) else None


def recognizes(*classes: type) -> Callable[[F], F]:
    """`function(c, node, cls, example)` turns an object of exactly such a class into a value.

    It guards what else it needs, and returns None to leave the object opaque. The example is NO_EXAMPLE
    when only the class has been seen.
    """

    def register(function: F) -> F:
        RECOGNIZERS.update(dict.fromkeys(classes, function))
        RECOGNIZER_MODULES.update(dict.fromkeys(classes, _importing()))
        return function

    return register
