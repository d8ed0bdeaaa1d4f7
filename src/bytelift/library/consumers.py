"""The builtins that run through an iterable: `sum`, `any`, `all`, and those that collect its items."""

import operator
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import answering
from bytelift.capture.draining import drain
from bytelift.capture.makers import make_tuple
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Iterating, ListDisplay, Made, Plain, Scalar, Tuple, Value
from bytelift.cpython.versions import COMPENSATED_SUM
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.library.equality import hashable_object
from bytelift.library.floats import NOT_FINITE
from bytelift.library.numbers import REAL, as_float, real
from bytelift.library.unpacking import short_tuple

#: Whether the ints among floats, and complex numbers, are added with compensation too.
_COMPENSATES_ALL = sum([0.0, 1e16, 1, -1e16]) == 1
_HUGE = 2.0**1023


@record
class _Total(Plain):
    """A sum under way. CPython adds ints, then floats, then anything, and never goes back a phase."""

    phase: Literal["ints", "floats", "anything"]
    value: Value
    #: What rounding has lost so far, in the phase of floats.
    error: Node | None = None

    def recipe(self, b: Builder, made: Made) -> Recipe:
        """Items that bring a new sum to this state. What is added and taken away leaves only the error."""
        if self.phase == "anything":
            return Recipe(make_tuple.callee, (answering(b, "__radd__", made(self.value)),))
        lost = (made(real(self.error)), b.object(_HUGE), b.object(-_HUGE)) if self.error else ()
        return Recipe(make_tuple.callee, (*lost, made(self.value)))


def _begun(start: Any) -> Any:
    raise NotImplementedError


def _added(total: Any, item: Any) -> Any:
    raise NotImplementedError


def _finished(total: Any) -> Any:
    raise NotImplementedError


@rule(_begun, Value)
def _begin(c: Capture, start: Value, *, may_be_ints: bool = True) -> _Total:
    kind = start.python_type
    if kind is None or issubclass(kind, str | bytes | bytearray) or (kind is complex and _COMPENSATES_ALL):
        raise Unsupported(f"a sum of {start.describe()}")
    if COMPENSATED_SUM and kind is float:
        return _Total("floats", start, c.b.node(0.0))
    return _Total(
        "ints" if COMPENSATED_SUM and kind is int and may_be_ints else "anything", c.shareable(start)
    )


def _is_no_number(value: Value) -> bool:
    return value.python_type not in (None, *REAL, complex)


def _can_restart(c: Capture, total: _Total) -> Value:
    """Where the loop may be left, a new sum must be able to reach the same state."""
    if not c.frame.activation.atomic:
        if COMPENSATED_SUM and total.phase == "anything" and not _is_no_number(total.value):
            raise Unsupported(f"a sum of {total.value.describe()} with side effects")
        if total.error:
            c.guard(c.b.op("flt", c.b.op("fabs", total.error), _HUGE / 2**60), NOT_FINITE)
    return total


@rule(_added, _Total, Value)
def _add_in_loop(c: Capture, total: _Total, item: Value) -> Result:
    return c.then(_add(c, total, item), lambda new: _can_restart(c, new))


def _add(c: Capture, total: _Total, item: Value) -> Result:
    kind = item.python_type
    if kind is None:
        raise Unsupported(f"a sum of {item.describe()}")
    if total.phase == "floats" and kind in REAL:
        assert total.error
        op, before, term = c.b.op, as_float(c, total.value), as_float(c, item)
        after = op("fadd", before, term)
        if kind is not float and not _COMPENSATES_ALL:
            return _Total("floats", real(after), total.error)
        leads = op("fle", op("fabs", term), op("fabs", before))
        large, small = c.b.select(leads, before, term), c.b.select(leads, term, before)
        return _Total(
            "floats", real(after), op("fadd", total.error, op("fadd", op("fsub", large, after), small))
        )

    def onward(value: Value) -> Value:
        if total.phase == "ints":
            return _begin(c, value, may_be_ints=kind in (int, bool))
        if total.phase == "floats" and value.python_type is complex:
            return _begin(c, value)
        return _Total("anything", c.shareable(value))

    return c.then(c.apply(operator.add, _finish(c, total), item), onward)


@rule(_finished, _Total)
def _finish(c: Capture, total: _Total) -> Value:
    if total.error is None:
        return total.value
    assert isinstance(total.value, Scalar)
    b, number = c.b, total.value.node
    counts = b.all(b.op("fne", total.error, 0.0), b.op("finite", total.error))
    return real(b.select(counts, b.op("fadd", number, total.error), number))


@rule(sum, (Tuple, ListDisplay))
def _sum_of_display(c: Capture, items: Tuple, /, start: Value | None = None) -> Result:
    total: Result = _begin(c, start or c.integer(0))
    for item in items.items:
        total = c.then(total, lambda so_far, item=item: _add(c, so_far, item))  # type: ignore[misc]
    return c.then(total, lambda whole: _finish(c, whole))


def _sum(items: Iterable[Any], start: Any) -> Any:
    so_far = _begun(start)
    for item in items:
        so_far = _added(so_far, item)
    return _finished(so_far)


@rule(sum, Value)
def _sum_of_iterable(c: Capture, items: Value, /, start: Value | None = None) -> Result:
    if start and _is_no_number(start):
        # The sum so far stands for the start.
        return drain(c, _sum, (sum,), items, start, in_place_of_others=(c.integer(0),))
    return drain(c, _sum, () if start else (sum,), items, start or c.integer(0))


def _any(items: Iterable[Any]) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def _all(items: Iterable[Any]) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


rule(any, Value)(lambda c, items, /: drain(c, _any, (any,), items))
rule(all, Value)(lambda c, items, /: drain(c, _all, (all,), items))


def _collect(container: Any, item: Any, is_key: bool) -> None:
    raise NotImplementedError


@rule(_collect, Value, Value, Scalar)
def _add_to_new_list(c: Capture, container: Value, item: Value, is_key: Scalar) -> Value:
    item = c.shareable(item)
    if c.frame.activation.atomic:
        with c.unobserved():
            return c.single(c.apply(list.append, container, item))
    if is_key.node.constant:
        # CPython would meet an item that it cannot hash before it asked for the next.
        hashable_object(c, item)
    return c.single(c.apply(list.append, container, item))


def _list(items: Iterable[Any], are_keys: Any) -> list[Any]:
    so_far: list[Any] = []
    for item in items:
        _collect(so_far, item, are_keys)
    return so_far


rule(list, Iterating)(
    lambda c, items, /: drain(
        c, _list, (list, tuple, sorted, str.join), items, c.boolean(False), collects=True
    )
)


def collected_keys(c: Capture, items: Value) -> Value:
    """An iterator's items in a list, for a function that hashes each in turn."""
    if not isinstance(items, Iterating):
        return items
    return c.single(drain(c, _list, (set, frozenset, Counter), items, c.boolean(True), collects=True))


@rule(tuple, Iterating)
def _tuple(c: Capture, items: Iterating, /) -> Result:
    return short_tuple(c, items) or c.then(c.apply(list, items), lambda whole: c.apply(tuple, whole))
