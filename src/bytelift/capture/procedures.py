"""Procedures: regions of their own that are called like C functions.

A recursive function is one, and so is a function of which a large region would otherwise hold many copies.

A procedure takes the thread state, the number of frames that Python's recursion limit still allows, the
lowest address that the native stack may reach, an area for its result, and the parts of its arguments. It
returns the number of its result's form. Or it exits, and returns a resumer; its caller then exits too, with
that resumer as the callee that is still to be finished, and so the whole native stack turns into interpreter
frames.

A call is followed only for the results that are known. So procedures that call each other stay *open*, and
are captured again until none of them has a new result.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from bytelift.capture import calls, variants, walker
from bytelift.capture.census import SAMPLE, census, contents, note_peers, peers, stored_in
from bytelift.capture.restless import is_restless
from bytelift.capture.source import Source
from bytelift.capture.state import Unsupported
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
from bytelift.cpython.attributes import is_builtin_class, type_version
from bytelift.graph import reverse_postorder
from bytelift.ir.exits import Bet, Site
from bytelift.ir.intrinsics import retain, store
from bytelift.ir.nodes import EVERYTHING, Function, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, OBJECT, VOID

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

#: What a procedure returns: null is an error, a region that does not fit declines, and results follow.
DECLINED, FIRST_RESULT = 1, 2
_MOST_RESULTS, MOST_RESULT_WORDS = 4, 16
_MOST_PROCEDURES, _MOST_PER_FUNCTION = 64, 6
_NUMBERS = (bool, int, float, complex)


@dataclass(eq=False, repr=False)
class Entry:
    """What callers hold of a procedure. It is compiled only if the code that is kept still calls it."""

    site: Site
    address: ctypes.c_int64 = field(default_factory=ctypes.c_int64)
    #: Until it is compiled, and then the runtime's record of it.
    function: Function | None = None
    region: Any = None


def entries_in(function: Function) -> list[Entry]:
    symbols = (arg.attr for node in function.nodes() for arg in node.args if arg.op == "symbol")
    return list(dict.fromkeys(symbol.owner for symbol in symbols if type(symbol.owner) is Entry))


class Call(NamedTuple):
    source: Source
    slots: list[int]
    #: The function, and the argument for each of those slots.
    passed: tuple[Value, ...]


@dataclass(eq=False, repr=False)
class Procedure:
    #: That it seldom needs the interpreter. An exit unwinds every native frame, which is dear.
    bet: Bet
    entry: Entry
    #: A value of each form that it has been seen to return.
    results: list[Value] = field(default_factory=list)
    #: How much was known of each one's results when this called it.
    callees: dict[Procedure, int] = field(default_factory=dict)
    steps: int = 0
    #: The user's classes that its capture had met, each with the version that it had.
    pins: list[tuple[weakref.ref[type], int]] = field(default_factory=list)
    #: What the objects in its results have been seen to be.
    classes: dict[Node, list[type]] = field(default_factory=dict)
    #: For those that are containers: examples, and the classes of further items.
    containers: dict[Node, tuple[list[Any], list[type]]] = field(default_factory=dict)
    #: While it is captured: its parameters for the depth, the stack and the result.
    controls: tuple[Node, ...] = ()


@routine(writes=(EVERYTHING,))
def hand_reference(place: int, value: int) -> None:
    retain(value)
    store(place, value)


def nodes_of(item: Any) -> Iterator[Node]:
    if isinstance(item, Node):
        yield item
    elif isinstance(item, Value | tuple):
        for part in fields_of(item) if isinstance(item, Value) else item:
            yield from nodes_of(part)


def refilled(item: Any, nodes: Iterator[Node]) -> Any:
    """An item of the same form, made of other nodes."""
    if isinstance(item, Node):
        return next(nodes)
    if isinstance(item, tuple):
        return tuple([refilled(part, nodes) for part in item])
    if isinstance(item, Value) and fields_of(item):
        return with_fields(item, [refilled(part, nodes) for part in fields_of(item)])
    return item


def like(c: Capture, node: Node, model: Node) -> Node:
    node.hint = model.hint
    variants.inherit(c, node, [model])
    return node


def passable(c: Capture, value: Value) -> Value:
    """The value in a form that keeps its identity when only its parts are passed."""
    value = c.concrete(value)
    if isinstance(value, Plain):
        return value
    if value.is_virtual:
        c.build(value)
        value = c.concrete(c.path.computed[value]) if value in c.path.computed else value
    return value.on_heap() if value.origin else value


def general(c: Capture, value: Value) -> Value:
    """One procedure serves a node of any class, and None."""
    if not variants.is_reference(value.python_type) or not isinstance(value, Object | Known):
        return value
    return variants.mixed(c, c.build(value), variants.guesses_for(c, value))


def _mixed_results(procedure: Procedure) -> Iterator[Value]:
    return filter(variants.is_mixed, walk(tuple(procedure.results)))


def _knowledge(c: Capture, procedure: Procedure) -> int:
    return len(procedure.results) + sum(len(variants.guesses_for(c, x)) for x in _mixed_results(procedure))


def _is_current(c: Capture, procedure: Procedure) -> bool:
    reached = reverse_postorder(procedure, lambda each: list(each.callees))
    # A callee that was never compiled is no longer called.
    compiled = (each for each in reached if each.entry.region or each is procedure)
    pins = (pin for each in reached for pin in each.pins)
    are_valid = all((cls := reference()) and type_version(cls) == version for reference, version in pins)
    return are_valid and all(each.entry.region in c.profile.procedures for each in compiled)


def _reuse(c: Capture, key: Hashable) -> Procedure | None:
    """One that was compiled for an earlier region, unless something that it relies on has changed since."""
    procedure: Procedure | None = c.profile.shared.get(key)
    has_declined = Bet("procedure", c.site) in c.profile.lost_bets
    if procedure is None or has_declined or not _is_current(c, procedure):
        return None
    for node, classes in procedure.classes.items():
        variants.mixed(c, node, map(OfClass, classes))
    for node, (examples, items) in procedure.containers.items():
        c.examples[node] = examples[0]
        note_peers(c, examples)
        stored_in(c, examples[0], "item").extend(map(OfClass, items))
    c.procedures[key] = procedure
    return procedure


def _remember_result(c: Capture, procedure: Procedure, result: Value) -> bool:
    """Keep what later regions need to guess its contents, but none of the program's objects. False if not."""
    if not isinstance(result, Object) or result.cls is str:
        return True
    examples = peers(c, result.example(c))
    items = [item for each in examples for item in (*contents(each), *stored_in(c, each, "item"))]
    if result.cls is None:
        procedure.classes[result.node] = list(map(class_of, variants.guesses_for(c, result)))
    elif result.cls is tuple and examples and all(type(item) in _NUMBERS for item in items):
        procedure.containers[result.node] = [each for each in examples if len(each) <= SAMPLE] or [()], []
    elif result.cls is list and all(x in _NUMBERS or variants.is_reference(x) for x in map(class_of, items)):
        procedure.containers[result.node] = [[]], list(dict.fromkeys(map(class_of, items)))
    else:
        return not is_builtin_class(result.cls)
    return True


def share(c: Capture) -> None:
    """Offer the region's procedures to later ones."""
    steady = [cls for cls in census(c).instances if not is_restless(cls)] if c.procedures else []
    for key, procedure in c.procedures.items():
        parts = walk(tuple(procedure.results))
        if procedure.entry.region is None and all(_remember_result(c, procedure, part) for part in parts):
            procedure.pins = [(weakref.ref(cls), type_version(cls)) for cls in steady]
            c.profile.shared[key] = procedure


def _widen_parameters(c: Capture, call: Call) -> bool:
    """Have them expect what any call passes. True if this one passes something new."""
    is_new = False
    for position, value in enumerate(call.passed):
        if isinstance(value, Object) and variants.is_mixed(value):
            site = "parameter", id(call.source), position
            is_new |= c.profile.note_classes(site, list(map(class_of, variants.guesses_for(c, value))))
    return is_new


def procedure_for(c: Capture, call: Call) -> Procedure:
    key: Hashable = form(call.passed, {})
    if _widen_parameters(c, call):
        c.profile.shared.pop(key, None)
        c.profile.has_news |= key in c.procedures
    procedure = c.procedures.get(key) or _reuse(c, key) or _begin(c, key, call)
    if c.procedure:
        c.procedure.callees.setdefault(procedure, _knowledge(c, procedure))
    return procedure


def _begin(c: Capture, key: Hashable, call: Call) -> Procedure:
    source, name = call.source, call.passed[0].describe()
    bet = Bet("recursion", id(source))
    versions = sum(each.bet == bet for each in c.procedures.values())
    if len(c.procedures) >= _MOST_PROCEDURES or versions >= _MOST_PER_FUNCTION:
        raise Unsupported(f"a recursive call of {name} with too many different types")
    if bet in c.profile.lost_bets:
        raise Unsupported(f"a recursive call of {name}, which needs the interpreter")
    procedure = c.procedures[key] = Procedure(bet, Entry(source.site(source.listing.start)))
    outer = list(c.open_procedures)
    c.open_procedures[procedure] = call
    try:
        _capture(c, procedure)
        _settle(c, outer)
    except Unsupported:
        dropped = [each for each in c.open_procedures if each not in outer]
        for each in dropped:
            del c.open_procedures[each]
        for other in [other for other, each in c.procedures.items() if each in dropped]:
            del c.procedures[other]
        raise
    return procedure


def _settle(c: Capture, outer: list[Procedure]) -> None:
    """Close those that were opened after `outer`, unless they call one of these."""
    while True:
        inner = [each for each in c.open_procedures if each not in outer]
        if any(callee in outer for each in inner for callee in each.callees):
            return
        stale = (x for x in reversed(inner) if any(_knowledge(c, y) != n for y, n in x.callees.items()))
        if (procedure := next(stale, None)) is None:
            break
        _capture(c, procedure)
    for each in inner:
        source = c.open_procedures.pop(each).source
        if any(callee in inner for callee in each.callees):
            c.profile.recursive.add(id(source))


def _capture(outer: Capture, procedure: Procedure) -> None:
    source, slots, passed = outer.open_procedures[procedure]
    c = outer.nested(source, procedure)
    first_step = c.steps
    b = c.b
    procedure.controls, procedure.callees = (c.real_frame, b.entry.add_param(I64), b.entry.add_param(I64)), {}
    parts = []
    with c.at_entry():
        for node in nodes_of(passed):
            # As plain words, objects are borrowed from the caller.
            param = b.entry.add_param(I64 if node.type is OBJECT else node.type)
            parts.append(like(c, b.convert("bitcast", param, node.type), node))
    function, *arguments = values = refilled(passed, iter(parts))
    for position, value in enumerate(values):
        if variants.is_mixed(value):
            variants.mixed(c, value.node, variants.learnt(c, ("parameter", id(source), position)))
    activation = c.activation(source, function)
    c.path.frame = calls.new_frame(c, activation, dict(zip(slots, arguments, strict=True)))
    body = walker.Walker(c)
    try:
        body.run()
    finally:
        # Capturing it again does not make the region larger.
        outer.steps, procedure.steps = max(first_step, c.steps - procedure.steps), c.steps - first_step
    for path, value in body.returns:
        c.enter(path)
        _deliver(c, procedure, value)
    b.block = b.entry
    b.jump(c.body)
    procedure.entry.function = Function(source.code.co_qualname, b.entry)


def _returnable(c: Capture, value: Value, forms: list[Hashable]) -> Value:
    items = value.items if isinstance(value, Tuple) and value.is_virtual else (value,)
    if not all(isinstance(item, Scalar) for item in items):
        value = passable(c, c.shareable(value))
        # None alone is known for what it is, as the result of most functions that have none.
        value = general(c, value) if isinstance(value, Object) else value
    has_room = len(forms) < _MOST_RESULTS - 1 and len(list(nodes_of(value))) <= MOST_RESULT_WORDS
    if has_room or form(value, {}) in forms:
        return value
    return variants.mixed(c, c.build(value), variants.guesses_for(c, value))


def _deliver(c: Capture, procedure: Procedure, value: Value) -> None:
    b, area = c.b, procedure.controls[2]
    c.frame.stack.append(value)
    c.settle()
    c.path.rollback = c.checkpoint() or c.path.rollback
    forms = [form(result, {}) for result in procedure.results]
    value = _returnable(c, c.frame.stack.pop(), forms)
    if form(value, {}) not in forms:
        procedure.results.append(value)
        forms.append(form(value, {}))
    number, nodes = forms.index(form(value, {})), list(nodes_of(value))
    for model, node in zip(nodes_of(procedure.results[number]), nodes, strict=True):
        variants.inherit(c, model, [model, node])
    for position, node in enumerate(nodes):
        if node.type is OBJECT:
            b.call(hand_reference.callee, b.add(area, 8 * position), node)
        else:
            b.store(area, 8 * position, node, EVERYTHING)
    b.append("unspill", VOID, (), c.frame.activation.number)
    b.append("return", VOID, (b.const(FIRST_RESULT + number),))
