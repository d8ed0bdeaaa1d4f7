"""Procedures: regions of their own that are called like C functions.

A recursive function is one, and so is a function of which a large region would otherwise hold many copies.

A procedure takes the thread state, the number of frames that Python's recursion limit still allows, the
lowest address that the native stack may reach, an area for its result, and the parts of its arguments. It
returns the number of its result's form. Or it exits, and returns a resumer; its caller then exits too, with
that resumer as the callee that is still to be finished, and so the whole native stack turns into interpreter
frames.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bytelift.capture import calls, loops, variants, walker
from bytelift.capture.census import census
from bytelift.capture.detours import detour_of
from bytelift.capture.makers import MAKER
from bytelift.capture.source import Source
from bytelift.capture.state import Checkpoint, Linked, Path, Unsupported
from bytelift.capture.values import (
    Known,
    Object,
    OfClass,
    Plain,
    Scalar,
    Tuple,
    Value,
    class_of,
    fields_of,
    form,
    walk,
    with_fields,
)
from bytelift.cpython.attributes import type_version
from bytelift.cpython.layout import layout
from bytelift.ir.exits import Bet
from bytelift.ir.intrinsics import address, c_int, c_word, load, release, retain, scratch, store
from bytelift.ir.nodes import EVERYTHING, Function, Node, Symbol
from bytelift.ir.routines import routine
from bytelift.ir.types import I32, I64, OBJECT, VOID

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Forks, Result

#: What a procedure returns: null is an error, a region that does not fit declines, and results follow.
_DECLINED, _FIRST_RESULT = 1, 2
_MOST_RESULTS, _MOST_RESULT_WORDS = 4, 16
_MOST_PROCEDURES, _MOST_PER_FUNCTION = 64, 6
#: In a region of so many instructions, a function of so many is inlined only once.
_LARGE_REGION, _LARGE_CALLEE = 500, 50
#: The bytes of native stack that a recursion may take before the interpreter goes on with it.
_STACK_BUDGET = 384 << 10
_STALE = "a recursive function that must be compiled again"
_SAVED_PER_CALL = 1000


@dataclass(eq=False, repr=False)
class Procedure:
    #: That it needs no interpreter. An exit unwinds every native frame, which is too dear to repeat.
    bet: Bet
    #: Holds the address of its code, which is only known once it has been captured.
    entry: ctypes.c_int64 = field(default_factory=ctypes.c_int64)
    #: A value of each form that it has been seen to return.
    results: list[Value] = field(default_factory=list)
    linked: Linked | None = None
    #: It is not recursive, and could be inlined as well.
    is_optional: bool = False
    calls_itself: bool = False
    #: The user's classes that its capture had met, each with the version that it had.
    pins: list[tuple[weakref.ref[type], int]] = field(default_factory=list)
    callees: set[Procedure] = field(default_factory=set)
    #: What the objects in its results have been seen to be.
    classes: dict[Node, list[type]] = field(default_factory=dict)
    #: While it is captured: its parameters for the depth, the stack and the result.
    controls: tuple[Node, ...] = ()


@routine(**MAKER)
def take_reference(word: int) -> int:
    """Makes a region the owner of a reference that it was handed as a plain word."""
    return word


@routine(**MAKER)
def take_resumer(status: int) -> int:
    """If it could not be built, this gives a callable that raises the error in its place."""
    if status:
        return status
    error = scratch(24)
    c_int.PyErr_Fetch(error, error + 8, error + 16)
    c_int.PyErr_NormalizeException(error, error + 8, error + 16)
    raiser: int = c_word.PyMethod_New(address(_raise), load(error + 8))
    for part in range(error, error + 24, 8):
        release(load(part))
    return raiser


def _raise(error: BaseException) -> None:
    raise error


@routine(writes=(EVERYTHING,))
def hand_reference(place: int, value: int) -> None:
    retain(value)
    store(place, value)


def _nodes(item: Any) -> Iterator[Node]:
    if isinstance(item, Node):
        yield item
    elif isinstance(item, Value | tuple):
        for part in fields_of(item) if isinstance(item, Value) else item:
            yield from _nodes(part)


def _refilled(item: Any, nodes: Iterator[Node]) -> Any:
    """An item of the same form, made of other nodes."""
    if isinstance(item, Node):
        return next(nodes)
    if isinstance(item, tuple):
        return tuple([_refilled(part, nodes) for part in item])
    if isinstance(item, Value) and fields_of(item):
        return with_fields(item, [_refilled(part, nodes) for part in fields_of(item)])
    return item


def _like(c: Capture, node: Node, model: Node) -> Node:
    node.hint = model.hint
    variants.inherit(c, node, [model])
    return node


def _passable(c: Capture, value: Value) -> Value:
    """The value in a form that keeps its identity when only its parts are passed."""
    value = c.concrete(value)
    if isinstance(value, Plain):
        return value
    if value.is_virtual:
        c.build(value)
        value = c.concrete(c.path.computed[value]) if value in c.path.computed else value
    return value.on_heap() if value.origin else value


def _general(c: Capture, value: Value) -> Value:
    """One procedure serves a node of any class, and None."""
    if not variants.is_reference(value.python_type) or not isinstance(value, Object | Known):
        return value
    return variants.mixed(c, c.build(value), [*variants.guesses_for(c, value), None])


class _InCycle(Exception):
    """An optional procedure calls a recursive one whose results are not all known yet."""


def _is_current(c: Capture, procedure: Procedure) -> bool:
    is_kept = procedure.linked is not None and procedure.linked.owner in c.profile.procedures
    is_valid = all((cls := pin()) and type_version(cls) == version for pin, version in procedure.pins)
    return is_kept and is_valid and all(_is_current(c, callee) for callee in procedure.callees)


def _reuse(c: Capture, key: Hashable) -> Procedure | None:
    """One that was compiled for an earlier region, unless a class that it relies on has changed since."""
    procedure: Procedure | None = c.profile.shared.get(key)
    has_declined = Bet("procedure", c.site) in c.profile.lost_bets
    if procedure is None or has_declined or not _is_current(c, procedure):
        return None
    for node, classes in procedure.classes.items():
        variants.mixed(c, node, map(OfClass, classes))
    c.procedures[key] = procedure
    return procedure


def call_shared(c: Capture, function: Value, source: Source, arguments: dict[int, Value]) -> Result | None:
    """None if the function is better inlined. Arrays are not passed, since they would no longer be fused."""
    size = c.profile.sizes.get(id(source), 0)
    is_large = size > _LARGE_CALLEE and c.steps + size > _LARGE_REGION
    parts = walk((function, *arguments.values()))
    if not is_large or c.path.pending or not all(isinstance(x, Plain) or x.holds_anything for x in parts):
        return None
    mark, before, known = c.b.mark(), c.here().copy(), dict(c.procedures)
    try:
        return call_procedure(c, function, source, arguments, is_optional=True)
    except (Unsupported, _InCycle):
        c.profile.sizes[id(source)] = 0
        c.b.undo(mark)
        c.enter(before)
        for key in [key for key, each in c.procedures.items() if key not in known and not each.linked]:
            del c.procedures[key]
        return None


def call_procedure(
    c: Capture, function: Value, source: Source, arguments: dict[int, Value], *, is_optional: bool = False
) -> Result:
    """The result goes straight onto the stack."""
    b, landing = c.b, ("before" if detour_of(c.frame) else "call", c.frame.index)
    if c.link is None or landing not in c.frame.activation.source.landings.routes:
        raise Unsupported(f"a recursive call of {function.describe()}")
    slots = sorted(arguments)
    passed = tuple([_passable(c, value) for value in (function, *map(arguments.get, slots)) if value])
    # A method that many classes share does different things for each.
    kept = 2 if is_optional else 0
    passed = (*passed[:kept], *(_general(c, value) for value in passed[kept:]))
    procedure = _procedure(c, source, slots, passed, is_optional=is_optional)
    if c.procedure and c.procedure is not procedure:
        c.procedure.callees.add(procedure)
    for depth, frame in enumerate(c.path.frames):
        # What follows belongs to the call again, and not to the procedure that has just been captured.
        c.profile.trail.tread(Path(b.block, c.path.frames[:depth], frame))
    area = b.append("scratch", I64, (), 8 * _MOST_RESULT_WORDS)
    controls = _guard_room(c, procedure, area)
    entry = b.load(I64, b.symbol(Symbol("procedure", ctypes.addressof(procedure.entry), _kept(procedure))), 0)
    c.gain(_SAVED_PER_CALL)
    with c.effect():
        status = b.copy(Node("call_address", I64), (entry, c.thread, *controls, area, *_nodes(passed)))
        before = c.path.rollback

    def declined() -> Forks:
        with c.learning(Bet("procedure", c.site), b.const(0)):
            c.exit(before, "check", _STALE)
        return []

    def unfinished() -> Forks:
        resumer = Object(b.call(take_resumer.callee, status), None)
        checkpoint = Checkpoint((*c.path.callers, c.frame.copy()), landing, c.path.saved, unfinished=resumer)
        c.exit(checkpoint, "quiet", "a recursive call that needs the interpreter")
        return []

    def outcome(number: int) -> Result:
        if number == len(procedure.results):
            return c.choose(b.op("eq", status, _DECLINED), declined, unfinished)
        is_it = b.op("eq", status, _FIRST_RESULT + number)
        return c.choose(
            is_it, lambda: _receive(c, procedure.results[number], area), lambda: outcome(number + 1)
        )

    return outcome(0)


def _kept(procedure: Procedure) -> object:
    return procedure.entry, procedure.linked


def _guard_room(c: Capture, procedure: Procedure, area: Node) -> tuple[Node, Node]:
    """The callee's frames and stack limit. Every call polls, since a recursion need have no loop."""
    b = c.b
    if c.procedure:
        remaining, floor, _ = c.procedure.controls
    else:
        count = b.load(I32, c.thread, layout().recursion_remaining, EVERYTHING)
        remaining, floor = b.resize(count, I64, signed=True), b.sub(area, _STACK_BUDGET)
    remaining = b.sub(remaining, len(c.path.frames))
    c.guard(
        b.all(b.op("lt", 2 * calls.MOST_NESTED_CALLS, remaining), b.op("ult", floor, area)),
        "a deep recursion",
    )
    if c.path.rollback:
        loops.poll(c, c.path.latest or c.path.rollback)
    if procedure.linked:
        flag = b.load(I64, b.symbol(Symbol("attention", procedure.linked.attention)), 0, EVERYTHING)
        c.guard(b.op("eq", flag, 0), _STALE, "procedure")
    return remaining, floor


def _receive(c: Capture, model: Value, area: Node) -> Value:
    b, nodes = c.b, []
    for position, node in enumerate(_nodes(model)):
        part = b.load(I64 if node.type is OBJECT else node.type, area, 8 * position, EVERYTHING)
        nodes.append(_like(c, b.call(take_reference.callee, part) if node.type is OBJECT else part, node))
    value: Value = _refilled(model, iter(nodes))
    return value


def _procedure(
    c: Capture, source: Source, slots: list[int], passed: tuple[Value, ...], *, is_optional: bool
) -> Procedure:
    key: Hashable = form(passed, {})
    procedure = c.procedures.get(key) or _reuse(c, key)
    if procedure:
        if procedure.linked or procedure is c.procedure:
            procedure.calls_itself |= procedure is c.procedure
            return procedure
        if c.procedure and c.procedure.is_optional:
            raise _InCycle
        raise Unsupported(f"a recursive call of {passed[0].describe()} with types that alternate")
    bet = Bet("recursion", id(source))
    versions = sum(each.bet == bet for each in c.procedures.values())
    if len(c.procedures) >= _MOST_PROCEDURES or versions >= _MOST_PER_FUNCTION:
        raise Unsupported(f"a recursive call of {passed[0].describe()} with too many different types")
    if bet in c.profile.lost_bets:
        raise Unsupported(f"a recursive call of {passed[0].describe()}, which needs the interpreter")
    procedure = c.procedures[key] = Procedure(bet, is_optional=is_optional)
    # Its own calls can only be followed for the results that are known, so it is captured until none is new.
    while True:
        known = len(procedure.results)
        function = _capture(c, procedure, source, slots, passed)
        if known == len(procedure.results) or not procedure.calls_itself:
            break
    assert c.link
    procedure.linked = c.link(function, source.site(source.listing.start))
    procedure.entry.value = procedure.linked.entry
    for result in filter(variants.is_mixed, walk(tuple(procedure.results))):
        procedure.classes[next(_nodes(result))] = list(map(class_of, variants.guesses_for(c, result)))
    if is_optional:
        c.profile.shared[key] = procedure
        procedure.pins = [(weakref.ref(cls), type_version(cls)) for cls in census(c).instances]
    return procedure


def _capture(
    outer: Capture, procedure: Procedure, source: Source, slots: list[int], passed: tuple[Value, ...]
) -> Function:
    c = outer.nested(source, procedure)
    b = c.b
    procedure.controls = c.real_frame, b.entry.add_param(I64), b.entry.add_param(I64)
    parts = []
    with c.at_entry():
        for node in _nodes(passed):
            # As plain words, objects are borrowed from the caller.
            param = b.entry.add_param(I64 if node.type is OBJECT else node.type)
            parts.append(_like(c, b.convert("bitcast", param, node.type), node))
    function, *arguments = _refilled(passed, iter(parts))
    activation = c.activation(source, function)
    c.path.frame = calls.new_frame(c, activation, dict(zip(slots, arguments, strict=True)))
    body = walker.Walker(c)
    try:
        body.run()
    finally:
        outer.steps = c.steps
    for path, value in body.returns:
        c.enter(path)
        _deliver(c, procedure, value)
    b.block = b.entry
    b.jump(c.body)
    return Function(source.code.co_qualname, b.entry)


def _returnable(c: Capture, value: Value) -> Value:
    if (
        isinstance(value, Tuple)
        and value.is_virtual
        and all(isinstance(item, Scalar) for item in value.items)
    ):
        return value
    value = _passable(c, c.shareable(value))
    # None alone is known for what it is, as the result of most functions that have none.
    return _general(c, value) if isinstance(value, Object) else value


def _deliver(c: Capture, procedure: Procedure, value: Value) -> None:
    b, area = c.b, procedure.controls[2]
    c.frame.stack.append(value)
    c.settle()
    c.path.rollback = c.checkpoint() or c.path.rollback
    value = _returnable(c, c.frame.stack.pop())
    forms, nodes = [form(result, {}) for result in procedure.results], list(_nodes(value))
    if form(value, {}) not in forms:
        if len(forms) >= _MOST_RESULTS or len(nodes) > _MOST_RESULT_WORDS:
            c.exit(c.path.rollback, "break", "a recursive function with results of many different types")
            return
        procedure.results.append(value)
        forms.append(form(value, {}))
    for model, node in zip(_nodes(procedure.results[forms.index(form(value, {}))]), nodes, strict=True):
        variants.inherit(c, model, [model, node])
    for position, node in enumerate(nodes):
        if node.type is OBJECT:
            b.call(hand_reference.callee, b.add(area, 8 * position), node)
        else:
            b.store(area, 8 * position, node, EVERYTHING)
    b.append("unspill", VOID, (), c.frame.activation.number)
    b.append("return", VOID, (b.const(_FIRST_RESULT + forms.index(form(value, {}))),))
