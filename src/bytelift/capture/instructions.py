"""What each instruction does to the abstract frame. One that is not here is a break."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from bytelift.capture import (
    catching,
    displays,
    loads,
    merge,
    namespaces,
    patterns,  # noqa: F401  It registers handlers.
)
from bytelift.capture.detours import Detour, through
from bytelift.capture.handlers import CONTROL, HANDLERS, Several, discard, finish, handles, steers, take
from bytelift.capture.operations import (
    BINARY,
    COMPARISONS,
    IN_PLACE,
    OPERATOR_NAMES,
    UNARY,
    callable_of,
    operate,
    special,
    spread,
    stepping,
    unpack,
)
from bytelift.capture.state import Unsupported
from bytelift.capture.values import (
    NONE,
    NULL,
    Closure,
    Iterating,
    Known,
    Object,
    Table,
    Transient,
    Tuple,
    Value,
    walk,
)
from bytelift.capture.wording import describe_operation
from bytelift.cpython.instructions import Instruction
from bytelift.cpython.versions import NULL_BELOW_CALLABLE

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result
    from bytelift.capture.walker import Walker


def execute(c: Capture, walker: Walker, step: Instruction) -> None:
    if c.path.computed and c.path.callers and c.frame.index == c.frame.activation.source.listing.start:
        # Binding one argument may have built an object that another also names.
        c.replace(dict(c.path.computed))
    if step.op in CONTROL:
        CONTROL[step.op](c, walker, step)
        return
    if step.op not in HANDLERS:
        raise Unsupported(describe_operation(step.op))
    following = c.frame.index + 1
    result = HANDLERS[step.op](c, step.arg)
    if result is None:
        walker.go(following)
        return
    for path, value in c.forks(result):
        c.enter(path)
        if value is catching.RAISED:
            walker.returns.append((path, value))
            continue
        path.frame.stack += value.values if isinstance(value, Several) else (path.computed.get(value, value),)
        walker.go(following)


# The stack


@handles
def _nop(c: Capture, _: None) -> None:
    pass


@handles
def _const(c: Capture, value: Any) -> Value:
    result = c.constant(value)
    for part in walk(result):
        if isinstance(part, Tuple) and part.origin:
            c.examples[part.origin] = part.example(c)
    return result


@handles
def _null(c: Capture, _: None) -> Value:
    return NULL


@handles
def _pop(c: Capture, _: None) -> None:
    value, path = c.frame.stack.pop(), c.path
    if isinstance(value, Object) and value.cls is not str and path.rollback and path.rollback is path.latest:
        # The checkpoint just after a side effect would keep its discarded result from dying.
        holder = path.rollback.frames[-1]
        if holder.activation is c.frame.activation and holder.index == c.frame.index and not path.pending:
            path.rollback = path.latest = None


@handles
def _copy(c: Capture, distance: int) -> Value:
    return c.shareable(c.frame.stack[-distance])


@handles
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


@handles
def _load_local(c: Capture, slot: int) -> Value:
    value = merge.variable(c, c.frame, slot)
    if value is NULL:
        raise Unsupported(
            f"the variable {c.frame.activation.source.listing.slot_names[slot]}, which is unbound"
        )
    if isinstance(value, Iterating):
        _assign(c, slot, NULL)
    return value


def _kept(c: Capture, value: Value) -> Value:
    """An empty dict is there to be filled. Building it in a loop would take a second version of that."""
    if isinstance(value, Table) and not value.names:
        return Object(c.build(value), dict)
    return value


@handles
def _store_local(c: Capture, slot: int) -> None:
    value = _kept(c, c.frame.stack[-1])
    # An iterator may wait in a variable from which one place takes it.
    source = c.frame.activation.source
    waits = isinstance(value, Iterating) and source.reads_once(slot) and not source.introspects
    if isinstance(value, Transient) and not waits:
        value = c.shareable(value)
    c.frame.stack.pop()
    _assign(c, slot, value)


@handles
def _delete_local(c: Capture, slot: int) -> None:
    _load_local(c, slot)
    _assign(c, slot, NULL)


@handles
def _take_local(c: Capture, slot: int) -> Value:
    value = merge.variable(c, c.frame, slot)
    _assign(c, slot, NULL)
    return value


@handles
def _make_cell(c: Capture, slot: int) -> None:
    _assign(c, slot, namespaces.new_cell(c, merge.variable(c, c.frame, slot)))


@handles
def _load_closure(c: Capture, slot: int) -> Value:
    return namespaces.cell(c, slot)


@handles
def _load_cell(c: Capture, slot: int) -> Result:
    return namespaces.load_cell(c, namespaces.cell(c, slot))


@handles
def _store_cell(c: Capture, slot: int) -> None:
    namespaces.store_cell(c, slot, c.frame.stack.pop())


@handles
def _load_global(c: Capture, name: str) -> Result:
    return namespaces.load_global(c, name)


@handles
def _store_global(c: Capture, name: str) -> None:
    namespaces.store_name(c, namespaces.namespace(c, "globals"), name, c.frame.stack.pop())


# Attributes and items


def _attribute(c: Capture, owner: Value, name: str) -> Result:
    result = c.try_rules(getattr, (owner, c.constant(name)))
    if result is None:
        raise Unsupported(f"the attribute {name} of {owner.describe()}")
    return result


def _for_call(c: Capture, result: Result) -> Result:
    return finish(c, result, lambda method: (NULL, method) if NULL_BELOW_CALLABLE else (method, NULL))


@handles
def _load_attr(c: Capture, name: str) -> Result:
    return _attribute(c, c.frame.stack.pop(), name)


@handles
def _load_method(c: Capture, name: str) -> Result:
    return _for_call(c, _attribute(c, c.frame.stack.pop(), name))


def _inherited(c: Capture, name: str) -> Result:
    function, *args = take(c, 3)
    if not isinstance(function, Known) or function.value is not super:
        raise Unsupported("a `super` that is not the built-in one")
    return _attribute(c, c.single(c.call(function, args)), name)


HANDLERS.update(
    load_super_attr=lambda c, how: _inherited(c, how[0]),
    load_super_method=lambda c, how: _for_call(c, _inherited(c, how[0])),
)


@handles
def _store_attr(c: Capture, name: str) -> Result:
    value, owner = take(c, 2)
    result = c.try_rules(setattr, (owner, c.constant(name), _kept(c, value)))
    if result is None:
        raise Unsupported(f"setting the attribute {name} of {owner.describe()}")
    return discard(c, result)


@handles
def _get_item(c: Capture, _: None) -> Result:
    return operate(c, operator.getitem, "indexing", *take(c, 2))


@handles
def _set_item(c: Capture, _: None) -> Result:
    value, container, key = take(c, 3)
    return discard(c, operate(c, operator.setitem, "item assignment", container, key, value))


@handles
def _delete_item(c: Capture, _: None) -> Result:
    return discard(c, operate(c, operator.delitem, "item deletion", *take(c, 2)))


# Operators


@handles
def _binary(c: Capture, symbol: str) -> Result:
    operands = take(c, 2)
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


@handles
def _unary(c: Capture, symbol: str) -> Result:
    value = c.frame.stack.pop()
    return (
        c.boolean(c.b.negate(c.truth(value))) if symbol == "not" else operate(c, UNARY[symbol], symbol, value)
    )


@handles
def _to_bool(c: Capture, _: None) -> Value:
    return c.boolean(c.truth(c.frame.stack.pop()))


@handles
def _compare(c: Capture, symbol: str) -> Result:
    return operate(c, COMPARISONS[symbol], symbol, *take(c, 2))


def _test(c: Capture, result: Result, *, negated: bool) -> Result:
    return c.then(result, lambda value: c.boolean(c.b.op("xor", c.truth(value), int(negated))))


@handles
def _is(c: Capture, negated: bool) -> Result:
    return _test(c, operate(c, operator.is_, "is", *take(c, 2)), negated=negated)


@handles
def _contains(c: Capture, negated: bool) -> Result:
    item, container = take(c, 2)
    return _test(c, operate(c, operator.contains, "in", container, item), negated=negated)


# Functions


def _callee(c: Capture) -> tuple[Value, list[Value]]:
    callee, *bound = (value for value in take(c, 2) if value is not NULL)
    return c.single(c.try_rules(callable_of, (callee,)) or callee), bound


@handles
def _call(c: Capture, how: tuple[int, tuple[str, ...]]) -> Result:
    count, names = how
    args = take(c, count)
    callee, bound = _callee(c)
    positional = len(args) - len(names)
    return c.call(
        callee, bound + args[:positional], dict(zip(names, args[positional:], strict=True)), resumable=True
    )


@handles
def _call_star(c: Capture, slots: int) -> Result:
    can_resume = (
        not c.frame.activation.atomic
        and ("before", c.frame.index) in c.frame.activation.source.landings.routes
    )
    named = displays.named_in(c, c.frame.stack.pop()) if slots == 4 else {}
    starred = c.frame.stack.pop()
    callee, bound = _callee(c)
    if not (named or bound) and (result := c.try_rules(spread, (callee, starred))) is not None:
        return result
    args = unpack(c, starred)
    return through(c, Detour(), lambda: c.call(callee, (*bound, *args), named, resumable=can_resume))


@handles
def _make_function(c: Capture, names: tuple[str, ...]) -> Value:
    code = c.frame.stack.pop()
    parts = dict(zip(names, take(c, len(names)), strict=True))
    assert isinstance(code, Known)
    cells, defaults = parts.pop("closure", NONE), parts.pop("defaults", NONE)
    tables = namespaces.namespace(c, "globals"), namespaces.namespace(c, "builtins")
    return Closure(code, *tables, cells, defaults, tuple(parts.items()))


@handles
def _get_iter(c: Capture, _: None) -> Result:
    return operate(c, iter, "iteration", c.frame.stack.pop())


# Context managers


def _special(c: Capture, owner: Value, name: str) -> Value:
    method = c.try_rules(special, (owner, c.constant(name)))
    if method is None:
        raise Unsupported(f"a with block on {owner.describe()}")
    return c.single(method)


@handles
def _load_special(c: Capture, name: str) -> Result:
    return _for_call(c, _special(c, c.frame.stack.pop(), name))


@handles
def _enter_with(c: Capture, is_async: bool) -> Result:
    if is_async:
        raise Unsupported("an async with block")
    manager = c.frame.stack.pop()
    c.frame.stack.append(_special(c, manager, "__exit__"))
    return c.call(_special(c, manager, "__enter__"), ())


# Control


@steers
def _jump(c: Capture, walker: Walker, step: Instruction) -> None:
    assert step.target is not None
    walker.go(step.target)


@steers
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


@steers
def _for_iter(c: Capture, walker: Walker, step: Instruction) -> None:
    assert step.target is not None
    following = c.frame.index + 1
    iterator, *filler = take(c, step.arg)
    if not isinstance(iterator, Iterating):
        iterator = c.single(operate(c, stepping, "iteration", iterator))
    assert isinstance(iterator, Iterating)
    for path, outcome in c.forks(iterator.advance(c)):
        c.enter(path)
        if isinstance(outcome, Tuple):
            item, rest = outcome.items
            path.frame.stack += (rest, *filler, item)
        walker.go(following if isinstance(outcome, Tuple) else step.target)


@steers
def _return(c: Capture, walker: Walker, step: Instruction) -> None:
    if c.frame.activation is c.root:
        walker.leave("quiet", "return")
    else:
        value = c.frame.stack.pop()
        walker.returns.append((c.here(), value))


@steers
def _yield(c: Capture, walker: Walker, step: Instruction) -> None:
    walker.leave("quiet", "yield")


@steers
def _raise(c: Capture, walker: Walker, step: Instruction) -> None:
    if catching.is_caught(c, c.frame.stack[len(c.frame.stack) - step.arg :]):
        walker.returns.append((c.here(), catching.RAISED))
    else:
        walker.leave("quiet", "raise")
