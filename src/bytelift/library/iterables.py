"""Iteration over instances of the user's classes, by `__iter__` and `__next__`."""

from bytelift.capture import catching
from bytelift.capture.catching import RAISED
from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import Detour, finish_next, operands_of, through
from bytelift.capture.operations import stepping
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NULL, Iterating, Made, Method, Tuple, Value
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.library.classes import OWNER, special_method
from bytelift.library.objects import as_tuple, is_named_tuple


@record
class _Stepper(Iterating):
    owner: Value

    def recipe(self, b: Builder, made: Made) -> Node | Recipe:
        return made(self.owner)

    def advance(self, c: Capture) -> Result:
        def outcome(item: Value, owner: Value) -> Value:
            return NULL if item is RAISED else Tuple((item, _Stepper(owner)))

        owner = c.concrete(self.owner)
        method = _next_method(c, owner)
        is_direct = any(each in (self, owner) for each in operands_of(c, "for_iter")[:1])
        detour = Detour(finish_next, (owner,), StopIteration)
        return through(
            c, detour, lambda: c.then(c.call(method, (), resumable=is_direct), c.shareable), outcome
        )


def _next_method(c: Capture, owner: Value) -> Method:
    method = special_method(c, owner, "__next__")
    if method is None:
        raise Unsupported(f"iteration on {owner.describe()}")
    return method


@rule(stepping, OWNER)
def _step_through(c: Capture, owner: Value, /) -> Value | None:
    return special_method(c, owner, "__next__") and _Stepper(owner)


@rule(iter, OWNER)
def _iterate(c: Capture, owner: Value, /) -> Result | None:
    def checked(iterator: Value) -> Value:
        return iterator if isinstance(iterator, Iterating) else _Stepper(_next_method(c, iterator).owner)

    method = special_method(c, owner, "__iter__")
    if method:
        return c.then(c.call(method, ()), checked)
    return c.apply(iter, as_tuple(owner)) if is_named_tuple(owner) else None


@rule(next, OWNER)
def _next(c: Capture, owner: Value, default: Value | None = None, /) -> Result | None:
    method = special_method(c, owner, "__next__")
    if method is None:
        return None
    if default is None:
        is_awaited = catching.can_raise(c, StopIteration)
        return catching.attempt(c, StopIteration if is_awaited else None, method)
    detour = Detour(held=(default,), error=StopIteration)
    return through(c, detour, lambda: c.call(method, ()), lambda item, kept: kept if item is RAISED else item)
