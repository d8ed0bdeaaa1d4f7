"""What each instruction does to the abstract frame. One that is not here is a break."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bytelift.capture import calls, keywords, loads, merge, namespaces
from bytelift.capture.operations import (
    BINARY,
    COMPARISONS,
    IN_PLACE,
    OPERATOR_NAMES,
    UNARY,
    callable_of,
    joined,
    operate,
    unpack,
    unpacked,
)
from bytelift.capture.state import Unsupported
from bytelift.capture.values import (
    NONE,
    NULL,
    Closure,
    Iterating,
    Known,
    ListDisplay,
    Object,
    Slice,
    Transient,
    Tuple,
    Value,
    walk,
)
from bytelift.cpython.instructions import Instruction
from bytelift.cpython.versions import NULL_BELOW_CALLABLE

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result
    from bytelift.capture.walker import Walker

_IN_WORDS = {
    "import_name": "an import",
    "enter_with": "entering a with block",
    "load_special": "entering a with block",
}


#: A handler that returns a result has it pushed. One that steers control calls `walker.go` itself.
Handler = Callable[["Capture", Any], "Result | None"]
_HANDLERS: dict[str, Handler] = {}
_CONTROL: dict[str, Callable[[Capture, Walker, Instruction], None]] = {}


def execute(c: Capture, walker: Walker, step: Instruction) -> None:
    if c.path.computed and c.path.callers and c.frame.index == c.frame.activation.source.listing.start:
        # Binding one argument may have built an object that another also names.
        c.replace(dict(c.path.computed))
    if step.op in _CONTROL:
        _CONTROL[step.op](c, walker, step)
        return
    if step.op not in _HANDLERS:
        raise Unsupported(_IN_WORDS.get(step.op) or f"the operation '{step.op.replace('_', ' ')}'")
    following = c.frame.index + 1
    result = _HANDLERS[step.op](c, step.arg)
    if result is None:
        walker.go(following)
        return
    for path, value in c.forks(result):
        c.enter(path)
        path.frame.stack += (
            value.values if isinstance(value, _Several) else (path.computed.get(value, value),)
        )
        walker.go(following)


class _Several(Value):
    """Zero or more results of a handler, pushed in order."""

    def __init__(self, *values: Value) -> None:
        self.values = values


def _finish(c: Capture, result: Result, values: Callable[[Any], tuple[Value, ...]]) -> Result:
    return [(path, _Several(*values(value))) for path, value in c.forks(result)]


def _discard(c: Capture, result: Result) -> Result:
    return _finish(c, result, lambda _: ())


def _handles(function: Handler) -> Handler:
    _HANDLERS[function.__name__.strip("_")] = function
    return function


def _steers(function: Callable[[Capture, Walker, Instruction], None]) -> None:
    _CONTROL[function.__name__.strip("_")] = function


def _take(c: Capture, count: int) -> list[Value]:
    stack = c.frame.stack
    taken = stack[len(stack) - count :]
    del stack[len(stack) - count :]
    return taken


# The stack


@_handles
def _nop(c: Capture, _: None) -> None:
    pass


@_handles
def _const(c: Capture, value: Any) -> Value:
    result = c.constant(value)
    for part in walk(result):
        if isinstance(part, Tuple) and part.origin:
            c.examples[part.origin] = part.example(c)
    return result


@_handles
def _null(c: Capture, _: None) -> Value:
    return NULL


@_handles
def _pop(c: Capture, _: None) -> None:
    value, path = c.frame.stack.pop(), c.path
    if isinstance(value, Object) and value.cls is not str and path.rollback and path.rollback is path.latest:
        # The checkpoint just after a side effect would keep its discarded result from dying.
        holder = path.rollback.frames[-1]
        if holder.activation is c.frame.activation and holder.index == c.frame.index and not path.pending:
            path.rollback = path.latest = None


@_handles
def _copy(c: Capture, distance: int) -> Value:
    return c.shareable(c.frame.stack[-distance])


@_handles
def _swap(c: Capture, distance: int) -> None:
    stack = c.frame.stack
    stack[-1], stack[-distance] = stack[-distance], stack[-1]


# Variables


def _assign(c: Capture, slot: int, value: Value) -> None:
    frame = c.frame
    loads.refuse_finalizer(value.python_type)
    if frame.activation is c.root and slot < len(c.found):
        loads.refuse_finalizer(type(c.found[slot]))
    frame.variables = {**frame.variables, slot: value}
    if slot not in frame.dirty:
        frame.dirty |= {slot}


@_handles
def _load_local(c: Capture, slot: int) -> Value:
    value = merge.variable(c, c.frame, slot)
    if value is NULL:
        raise Unsupported(
            f"the variable {c.frame.activation.source.listing.slot_names[slot]}, which is unbound"
        )
    if isinstance(value, Iterating):
        _assign(c, slot, NULL)
    return value


@_handles
def _store_local(c: Capture, slot: int) -> None:
    value = c.frame.stack[-1]
    if isinstance(value, Transient):
        value = c.shareable(value)
    c.frame.stack.pop()
    _assign(c, slot, value)


@_handles
def _delete_local(c: Capture, slot: int) -> None:
    _load_local(c, slot)
    _assign(c, slot, NULL)


@_handles
def _take_local(c: Capture, slot: int) -> Value:
    value = merge.variable(c, c.frame, slot)
    _assign(c, slot, NULL)
    return value


@_handles
def _make_cell(c: Capture, slot: int) -> None:
    _assign(c, slot, calls.new_cell(c, merge.variable(c, c.frame, slot)))


@_handles
def _load_closure(c: Capture, slot: int) -> Value:
    return namespaces.cell(c, slot)


@_handles
def _load_cell(c: Capture, slot: int) -> Result:
    return namespaces.load_cell(c, namespaces.cell(c, slot))


@_handles
def _store_cell(c: Capture, slot: int) -> None:
    namespaces.store_cell(c, namespaces.cell(c, slot), c.frame.stack.pop())


@_handles
def _load_global(c: Capture, name: str) -> Result:
    return namespaces.load_global(c, name)


@_handles
def _store_global(c: Capture, name: str) -> None:
    namespaces.store_name(c, namespaces.namespace(c, "globals"), name, c.frame.stack.pop())


# Attributes and items


def _attribute(c: Capture, owner: Value, name: str) -> Result:
    result = c.try_rules(getattr, (owner, c.constant(name)))
    if result is None:
        raise Unsupported(f"the attribute {name} of {owner.describe()}")
    return result


def _for_call(c: Capture, result: Result) -> Result:
    return _finish(c, result, lambda method: (NULL, method) if NULL_BELOW_CALLABLE else (method, NULL))


@_handles
def _load_attr(c: Capture, name: str) -> Result:
    return _attribute(c, c.frame.stack.pop(), name)


@_handles
def _load_method(c: Capture, name: str) -> Result:
    return _for_call(c, _attribute(c, c.frame.stack.pop(), name))


def _inherited(c: Capture, name: str) -> Result:
    function, *args = _take(c, 3)
    if not isinstance(function, Known) or function.value is not super:
        raise Unsupported("a `super` that is not the built-in one")
    return _attribute(c, c.single(c.call(function, args)), name)


_HANDLERS.update(
    load_super_attr=lambda c, how: _inherited(c, how[0]),
    load_super_method=lambda c, how: _for_call(c, _inherited(c, how[0])),
)


@_handles
def _store_attr(c: Capture, name: str) -> Result:
    value, owner = _take(c, 2)
    result = c.try_rules(setattr, (owner, c.constant(name), value))
    if result is None:
        raise Unsupported(f"setting the attribute {name} of {owner.describe()}")
    return _discard(c, result)


@_handles
def _get_item(c: Capture, _: None) -> Result:
    return operate(c, operator.getitem, "indexing", *_take(c, 2))


@_handles
def _set_item(c: Capture, _: None) -> Result:
    value, container, key = _take(c, 3)
    return _discard(c, operate(c, operator.setitem, "item assignment", container, key, value))


@_handles
def _delete_item(c: Capture, _: None) -> Result:
    return _discard(c, operate(c, operator.delitem, "item deletion", *_take(c, 2)))


# Operators


@_handles
def _binary(c: Capture, symbol: str) -> Result:
    operands = _take(c, 2)
    if symbol in IN_PLACE:
        result = c.try_rules(IN_PLACE[symbol], operands)
        if result is not None:
            return result
        if (
            hasattr(operands[0].python_type or list, f"__i{OPERATOR_NAMES[symbol[:-1]]}__")
            or not operands[0].python_type
        ):
            raise Unsupported(f"{symbol} on {' and '.join(operand.describe() for operand in operands)}")
    return operate(c, BINARY[symbol.removesuffix("=")], symbol, *operands)


@_handles
def _unary(c: Capture, symbol: str) -> Result:
    value = c.frame.stack.pop()
    return (
        c.boolean(c.b.negate(c.truth(value))) if symbol == "not" else operate(c, UNARY[symbol], symbol, value)
    )


@_handles
def _to_bool(c: Capture, _: None) -> Value:
    return c.boolean(c.truth(c.frame.stack.pop()))


@_handles
def _compare(c: Capture, symbol: str) -> Result:
    return operate(c, COMPARISONS[symbol], symbol, *_take(c, 2))


def _test(c: Capture, result: Result, *, negated: bool) -> Result:
    return c.then(result, lambda value: c.boolean(c.b.op("xor", c.truth(value), int(negated))))


@_handles
def _is(c: Capture, negated: bool) -> Result:
    return _test(c, operate(c, operator.is_, "is", *_take(c, 2)), negated=negated)


@_handles
def _contains(c: Capture, negated: bool) -> Result:
    item, container = _take(c, 2)
    return _test(c, operate(c, operator.contains, "in", container, item), negated=negated)


# Displays


def _items(c: Capture, count: int) -> tuple[Value, ...]:
    return tuple(map(c.shareable, _take(c, count)))


@_handles
def _build_tuple(c: Capture, count: int) -> Value:
    return Tuple(_items(c, count))


@_handles
def _build_list(c: Capture, count: int) -> Value:
    # A display in a display is still held in one place only.
    items = (item if isinstance(item, ListDisplay) else c.shareable(item) for item in _take(c, count))
    display = ListDisplay(tuple(items))
    # An empty list is there to be filled, unless it is how a display of constants begins.
    following = c.frame.activation.source.listing.instructions[c.frame.index + 1 : c.frame.index + 3]
    is_constant = [step.op for step in following] == ["const", "list_extend"]
    return display if count or is_constant else c.shareable(display)


@_handles
def _build_slice(c: Capture, count: int) -> Value:
    start, stop, step = (*_items(c, count), NONE)[:3]
    return Slice(start, stop, step)


def _filled(c: Capture, cls: type, add: Any, entries: list[tuple[Value, ...]]) -> Value:
    container = c.single(c.apply(cls))
    with c.unobserved():
        for entry in entries:
            c.single(c.apply(add, container, *entry))
    return container


@_handles
def _build_set(c: Capture, count: int) -> Value:
    return _filled(c, set, set.add, [(item,) for item in _items(c, count)])


@_handles
def _build_map(c: Capture, count: int) -> Value:
    items = _items(c, 2 * count)
    return _filled(c, dict, operator.setitem, list(zip(items[::2], items[1::2], strict=True)))


@_handles
def _build_keyed_map(c: Capture, count: int) -> Value:
    keys = unpack(c, c.frame.stack.pop(), count)
    return _filled(c, dict, operator.setitem, list(zip(keys, _items(c, count), strict=True)))


def _adds_to_container(function: Any, count: int) -> Handler:
    def handler(c: Capture, distance: int) -> Result:
        operands = _take(c, count)
        display = c.frame.stack[-distance]
        if function is list.extend and isinstance(display, ListDisplay) and isinstance(operands[0], Tuple):
            c.frame.stack[-distance] = ListDisplay(display.items + operands[0].items)
            return _Several()
        container = c.shareable(display)
        if not c.frame.activation.atomic:
            return _discard(c, c.apply(function, container, *operands))
        # Nothing else can see a display until it is finished, and an atomic frame's exits drop it.
        with c.unobserved():
            c.single(c.apply(function, container, *operands))
        return _Several()

    return handler


_HANDLERS.update(
    list_append=_adds_to_container(list.append, 1),
    list_extend=_adds_to_container(list.extend, 1),
    set_add=_adds_to_container(set.add, 1),
    set_update=_adds_to_container(set.update, 1),
    map_add=_adds_to_container(operator.setitem, 2),
)


@_handles
def _list_to_tuple(c: Capture, _: None) -> Result:
    return c.apply(tuple, c.frame.stack.pop())


@_handles
def _unpack(c: Capture, count: int) -> Result:
    result = operate(c, unpacked, "unpacking", c.frame.stack.pop(), c.integer(count))
    return _finish(c, result, lambda items: items.items[::-1])


@_handles
def _unpack_star(c: Capture, counts: tuple[int, int]) -> Value:
    items = unpack(c, c.frame.stack.pop())
    before, end = counts[0], len(items) - counts[1]
    if end < before:
        raise Unsupported("too few values to unpack")
    return _Several(*(*items[:before], ListDisplay(items[before:end]), *items[end:])[::-1])


# Strings

_CONVERSIONS = {"s": str, "r": repr, "a": ascii}


@_handles
def _convert(c: Capture, conversion: str) -> Result:
    return operate(c, _CONVERSIONS[conversion], "formatting", c.frame.stack.pop())


@_handles
def _format(c: Capture, how: tuple[str, bool]) -> Result:
    conversion, has_spec = how
    value, *spec = _take(c, 1 + has_spec)
    if conversion:
        value = c.single(operate(c, _CONVERSIONS[conversion], "formatting", value))
    return operate(c, format, "formatting", value, *spec)


@_handles
def _build_string(c: Capture, count: int) -> Result:
    return operate(c, joined, "formatting", *_take(c, count))


# Functions


def _callee(c: Capture) -> tuple[Value, list[Value]]:
    callee, *bound = (value for value in _take(c, 2) if value is not NULL)
    if isinstance(callee, Object):
        callee = c.single(c.try_rules(callable_of, (callee,)) or callee)
    return callee, bound


@_handles
def _call(c: Capture, how: tuple[int, tuple[str, ...]]) -> Result:
    count, names = how
    args = _take(c, count)
    callee, bound = _callee(c)
    positional = len(args) - len(names)
    return c.call(
        callee, bound + args[:positional], dict(zip(names, args[positional:], strict=True)), resumable=True
    )


@_handles
def _call_star(c: Capture, slots: int) -> Result:
    named = keywords.keywords_in(c, c.frame.stack.pop()) if slots == 4 else {}
    args = unpack(c, c.frame.stack.pop())
    callee, bound = _callee(c)
    return c.call(callee, (*bound, *args), named)


_HANDLERS["dict_merge"] = keywords.merge_keywords


@_handles
def _make_function(c: Capture, names: tuple[str, ...]) -> Value:
    code = c.frame.stack.pop()
    parts = dict(zip(names, _take(c, len(names)), strict=True))
    assert isinstance(code, Known)
    cells, defaults = parts.pop("closure", NONE), parts.pop("defaults", NONE)
    tables = namespaces.namespace(c, "globals"), namespaces.namespace(c, "builtins")
    return Closure(code, *tables, cells, defaults, tuple(parts.items()))


@_handles
def _get_iter(c: Capture, _: None) -> Result:
    return operate(c, iter, "iteration", c.frame.stack.pop())


# Control


@_steers
def _jump(c: Capture, walker: Walker, step: Instruction) -> None:
    assert step.target is not None
    walker.go(step.target)


@_steers
def _branch(c: Capture, walker: Walker, step: Instruction) -> None:
    assert step.target is not None
    value, targets = c.frame.stack.pop(), (step.target, c.frame.index + 1)
    if step.arg in ("none", "not_none"):
        value = c.single(c.apply(operator.is_, value, NONE))
    if step.arg in ("false", "not_none"):
        targets = targets[::-1]
    for path, taken in c.forks(c.choose(c.truth(value), lambda: NONE, lambda: NULL, protects=False)):
        c.enter(path)
        walker.go(targets[taken is NULL])


@_steers
def _for_iter(c: Capture, walker: Walker, step: Instruction) -> None:
    assert step.target is not None
    following = c.frame.index + 1
    iterator, *filler = _take(c, step.arg)
    if isinstance(iterator, Object):
        iterator = c.single(operate(c, iter, "iteration", iterator))
    if not isinstance(iterator, Iterating):
        raise Unsupported(f"iteration on {iterator.describe()}")
    for path, outcome in c.forks(iterator.advance(c)):
        c.enter(path)
        if isinstance(outcome, Tuple):
            item, rest = outcome.items
            path.frame.stack += (rest, *filler, item)
        walker.go(following if isinstance(outcome, Tuple) else step.target)


@_steers
def _return(c: Capture, walker: Walker, step: Instruction) -> None:
    if c.frame.activation is c.root:
        walker.leave("quiet", "return")
    else:
        value = c.frame.stack.pop()
        walker.returns.append((c.here(), value))


@_steers
def _yield(c: Capture, walker: Walker, step: Instruction) -> None:
    walker.leave("quiet", "yield")


@_steers
def _raise(c: Capture, walker: Walker, step: Instruction) -> None:
    walker.leave("quiet", "raise")
