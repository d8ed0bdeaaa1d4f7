"""The builtins that run through an iterable: `sum`, `any`, `all`, and those that collect its items."""

import operator
from collections.abc import Iterable
from typing import Any, Literal

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import implements, rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Iterating, ListDisplay, Plain, Scalar, Tuple, Value
from bytelift.cpython.versions import COMPENSATED_SUM
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.library.numbers import REAL, as_float, real

#: Whether the ints among floats, and complex numbers, are added with compensation too.
_COMPENSATES_ALL = sum([0.0, 1e16, 1, -1e16]) == 1


@record
class _Total(Plain):
    """A sum under way. CPython adds ints, then floats, then anything, and never goes back a phase."""

    phase: Literal["ints", "floats", "anything"]
    value: Value
    #: What rounding has lost so far, in the phase of floats.
    error: Node | None = None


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


@rule(_added, _Total, Value)
def _add(c: Capture, total: _Total, item: Value) -> Result | None:
    kind = item.python_type
    if kind is None:
        return None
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
        total = c.then(total, lambda so_far, item=item: c.apply(_added, so_far, item))  # type: ignore[misc]
    return c.then(total, lambda whole: _finish(c, whole))


@implements(sum, Value)
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    total = _begun(start)
    for item in items:
        total = _added(total, item)
    return _finished(total)


@implements(any, Value)
def _any(items: Iterable[Any], /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@implements(all, Value)
def _all(items: Iterable[Any], /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _collect(add: Any, container: Any, item: Any) -> None:
    raise NotImplementedError


@rule(_collect, Value, Value, Value)
def _add_to_new_container(c: Capture, add: Value, container: Value, item: Value) -> Value:
    with c.unobserved():
        c.single(c.call(add, (container, c.shareable(item))))
    return NONE


_APPEND = list.append


@implements(list, Iterating)
def _list(items: Iterable[Any], /) -> list[Any]:
    result: list[Any] = []
    for item in items:
        _collect(_APPEND, result, item)
    return result


@rule(tuple, Iterating)
def _tuple(c: Capture, items: Value, /) -> Result:
    return c.then(c.apply(list, items), lambda whole: c.apply(tuple, whole))
