"""Inlining: binds the arguments of a Python function, and captures its body in the caller's region."""

from __future__ import annotations

import inspect
import operator
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from bytelift.capture import generators, namespaces, prospects, recursion, walker
from bytelift.capture.loads import is_builtin_class
from bytelift.capture.rules import rules_for
from bytelift.capture.source import Source, source_of
from bytelift.capture.state import Activation, Checkpoint, Frame, Path, Unsupported
from bytelift.capture.values import (
    NO_EXAMPLE,
    NONE,
    NULL,
    Closure,
    Function,
    Iterating,
    Known,
    Object,
    Tuple,
    Value,
    walk,
)
from bytelift.capture.wrappers import own_code
from bytelift.cpython.instructions import stack_effect
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import CLASSES
from bytelift.ir.types import OBJECT, VOID

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Forks, Keywords, Result

MOST_NESTED_CALLS = 16
#: Once a region has captured so many instructions, it inlines no more calls.
_INLINING_BUDGET, _INLINING_BUDGET_IN_LOOPS = 3000, 15_000
#: The same in a library's code on tensors, where a bet that is lost should not cost a large compile,
#: and most code only looks at settings.
_INLINING_BUDGET_IN_TWINS, _INLINING_BUDGET_BEFORE_TENSORS = 1200, 150
#: Functions on tensors that never got to their end, with the reason. Each is better compiled on its own.
_BREAKING: weakref.WeakKeyDictionary[Source, str] = weakref.WeakKeyDictionary()
#: Nanoseconds that inlining a call saves, and that a loop in the callee, or lifting it, is guessed to.
_CALL_COST, _LOOP_GAIN, _LIFTING_GAIN = 50, 1500, 5000
_AWAITS = inspect.CO_COROUTINE | inspect.CO_ITERABLE_COROUTINE | inspect.CO_ASYNC_GENERATOR


def function_part(c: Capture, function: Value, name: str) -> Value:
    """The globals, builtins, closure, defaults or kwdefaults of a function."""
    if isinstance(function, Known):
        return c.constant(getattr(function.value, f"__{name}__"))
    if isinstance(function, Closure):
        parts = {"globals": function.globals, "builtins": function.builtins, "closure": function.cells}
        return {**parts, "defaults": function.defaults, **dict(function.extras)}.get(name, NONE)
    assert isinstance(function, Function)
    example = function.example(c)
    if example is NO_EXAMPLE:
        raise Unsupported(f"a call of {function.describe()}, which has not been seen")
    part = getattr(example, f"__{name}__")
    if part is None:
        return Known(None)
    offset = getattr(layout(), f"function_{name}")
    if name in ("defaults", "kwdefaults"):
        node = c.b.load(OBJECT, function.node, offset, CLASSES)
        c.guard(c.b.op("ne", node, 0), "a function has lost its defaults", "defaults")
        return c.single(c.loaded(node, part, name))
    return c.heap_object(c.b.load(OBJECT, function.node, offset), part)


def _default(c: Capture, function: Value, code: CodeType, position: int) -> Value | None:
    if position >= code.co_argcount:
        name = code.co_varnames[position]
        if isinstance(function, Known):
            keyword_defaults = function.value.__kwdefaults__ or {}
            return c.constant(keyword_defaults[name]) if name in keyword_defaults else None
        table = function_part(c, function, "kwdefaults")
        return (
            None if isinstance(table, Known) else c.single(c.apply(operator.getitem, table, c.constant(name)))
        )
    defaults = function_part(c, function, "defaults")
    if isinstance(defaults, Known):
        return None
    from_end = position - code.co_argcount
    if isinstance(defaults, Tuple) and -from_end > len(defaults.items):
        return None
    return c.single(c.apply(operator.getitem, defaults, c.integer(from_end)))


def _bind(
    c: Capture, function: Value, code: CodeType, args: Sequence[Value], keywords: Keywords
) -> dict[int, Value] | None:
    """The parameters by slot, or None if the call would raise TypeError."""
    named = code.co_argcount + code.co_kwonlyargcount
    bound = dict(enumerate(args[: code.co_argcount]))
    if code.co_flags & inspect.CO_VARARGS:
        bound[named] = Tuple(tuple(args[code.co_argcount :]))
    elif len(args) > code.co_argcount:
        return None
    slots = {code.co_varnames[slot]: slot for slot in range(code.co_posonlyargcount, named)}
    extra = {name: value for name, value in keywords.items() if name not in slots}
    if code.co_flags & inspect.CO_VARKEYWORDS:
        bound[named + bool(code.co_flags & inspect.CO_VARARGS)] = c.single(c.apply(dict, **extra))
    elif extra:
        return None
    for name, value in keywords.items():
        if name in slots:
            if slots[name] in bound:
                return None
            bound[slots[name]] = value
    for slot in range(named):
        if slot not in bound:
            default = _default(c, function, code, slot)
            if default is None:
                return None
            bound[slot] = default
    return bound


def new_frame(c: Capture, activation: Activation, variables: dict[int, Value]) -> Frame:
    listing = activation.source.listing
    for step in listing.instructions[: listing.start]:
        if step.op == "make_cell":
            content, is_settled = variables.get(step.arg, NULL), step.arg in activation.source.settled_cells
            variables[step.arg] = namespaces.new_cell(c, content, is_settled=is_settled)
    return Frame(activation, listing.start, variables, frozenset(variables), [])


def _is_recursive(c: Capture, source: Source, variables: dict[int, Value] | None) -> bool:
    """Not so if it is a wrapper or a method that is passed down a tree of objects of different classes."""
    earlier = [frame for frame in c.path.frames if frame.activation.source is source]
    if earlier and source.code.co_name in ("__getattr__", "__getattribute__"):
        return False
    owner = (variables or {}).get(0, NULL)
    return any(not _differ(frame.variables.get(0, owner), owner) for frame in earlier)


def _differ(one: Value, other: Value) -> bool:
    if isinstance(one, Tuple) and isinstance(other, Tuple) and one.items and other.items:
        one, other = one.items[0], other.items[0]
    are_instances = all(
        isinstance(each, Object) and each.cls and not is_builtin_class(each.cls) for each in (one, other)
    )
    return are_instances and one.python_type is not other.python_type


def activate(
    c: Capture,
    source: Source,
    function: Value,
    *,
    atomic: bool,
    trusted: bool = False,
    variables: dict[int, Value] | None = None,
) -> Activation:
    frames = c.path.frames
    if len(frames) > MOST_NESTED_CALLS:
        raise Unsupported(f"calls nested more than {MOST_NESTED_CALLS} deep")
    if not trusted and _is_recursive(c, source, variables):
        raise Unsupported(f"a recursive call of {function.describe()}")
    return c.activation(source, function, atomic=atomic or c.frame.activation.atomic, trusted=trusted)


def _is_in_loop(c: Capture) -> bool:
    """Loops of the standard library do not count: a parser has many, and inlining it whole takes seconds."""
    for frame in c.path.frames:
        flow = frame.activation.source.flow
        function = frame.activation.function
        example = function.example(c) if function else None
        is_users = function is None or prospects.is_users(getattr(example, "__module__", None))
        if is_users and any(True for _ in flow.loops.around(flow.block_of(frame.index))):
            return True
    return False


def _is_tensor(value: Value) -> bool:
    return prospects.is_tensor(value.python_type)


def _is_worth_lifting(args: Sequence[Value]) -> bool:
    return any(prospects.is_of_torch(part.python_type) for part in walk(tuple(args)))


def _budget(c: Capture) -> int:
    tensors = c.profile.tensors
    if tensors and tensors.is_twin:
        return _INLINING_BUDGET_IN_TWINS if tensors.is_promising else _INLINING_BUDGET_BEFORE_TENSORS
    return _INLINING_BUDGET_IN_LOOPS if _is_in_loop(c) else _INLINING_BUDGET


def _is_jitted(source: Source) -> bool:
    return any(lifted.users for lifted in source.lifted.values())


def inline(
    c: Capture, function: Function | Closure, args: Sequence[Value], keywords: Keywords, *, resumable: bool
) -> Result:
    source = function.source if isinstance(function, Function) else source_of(function.code.value)
    example = function.example(c) if isinstance(function, Function) else None
    if type(example) is FunctionType and own_code(example) is not example.__code__ and not _is_jitted(source):
        source = source_of(own_code(example))
    code = source.code
    if source.introspects:
        raise Unsupported(f"a call of {function.describe()}, which may inspect its frame")
    if not c.may_bet("inline"):
        raise Unsupported(f"a call of {function.describe()}, which often needs the interpreter")
    if source in _BREAKING and _is_worth_lifting((*args, *keywords.values())):
        raise Unsupported(_BREAKING[source])
    if c.steps > _budget(c):
        raise Unsupported(f"a call of {function.describe()}, in a region that is already large")
    # An iterator moves into a parameter that is read once, as that of a comprehension is.
    args = [
        arg
        if isinstance(arg, Iterating) and slot < code.co_argcount and source.reads_once(slot)
        else c.shareable(arg)
        for slot, arg in enumerate(args)
    ]
    variables = _bind(c, function, code, args, {name: c.shareable(value) for name, value in keywords.items()})
    if variables is None:
        raise Unsupported(f"a call of {function.describe()} with the wrong arguments")
    if code.co_flags & _AWAITS:
        raise Unsupported(f"a call of the coroutine {function.describe()}")
    if code.co_flags & inspect.CO_GENERATOR:
        return generators.create(c, function, source, variables)
    is_on_stack = any(frame.activation.source is source for frame in c.path.frames)
    if is_on_stack and resumable and not c.frame.activation.atomic and not _is_worth_lifting(args):
        return recursion.call_procedure(c, function, source, variables)
    activation = activate(c, source, function, atomic=not resumable, variables=variables)
    return run(c, new_frame(c, activation, variables))


def inline_library(
    c: Capture, function: Callable[..., Any], args: Sequence[Value], keywords: Keywords
) -> Result | None:
    assert isinstance(function, FunctionType)
    source = source_of(function.__code__)
    variables = _bind(c, Known(function), source.code, args, keywords)
    if variables is None:
        return None
    return run(c, new_frame(c, activate(c, source, Known(function), atomic=True, trusted=True), variables))


def lifted(callee: Any, *args: Any) -> Any:
    """Names the operation that gives a callee ports of its own, if its arguments make that worthwhile."""
    raise NotImplementedError


def _waiting_callees(frame: Frame) -> list[int]:
    """Where on the stack the callees are whose calls are still to come."""
    found, lowest = [], len(frame.stack)
    for step in frame.activation.source.listing.instructions[frame.index :]:
        lowest = min(lowest, step.depth) if step.depth >= 0 else lowest
        if lowest < 2:
            break
        if step.op in ("call", "call_star"):
            first = step.depth - (step.arg[0] + 2 if step.op == "call" else step.arg)
            if first + 2 <= lowest:
                found.append(first + (frame.stack[first] is NULL))
        lowest = min(lowest, step.depth - stack_effect(step)[0]) if step.depth >= 0 else lowest
    return found


def with_callees_lifted(c: Capture, checkpoint: Checkpoint) -> Checkpoint:
    """For a break. Nothing in a plain callee would be compiled, so each is swapped for a jitted twin."""
    if not (c.profile.tensors and rules_for(lifted)) or checkpoint.landing[0] != "before":
        return checkpoint
    frame, saved, before = checkpoint.frames[-1].copy(), checkpoint.saved, c.here().copy()
    for position in _waiting_callees(frame):
        mark = c.b.mark()
        c.enter(replace(before.copy(), block=c.b.block, rollback=checkpoint, computed={}))
        try:
            twin = c.try_rules(lifted, checkpoint.frames[-1].stack[position:])
        except Unsupported:
            c.b.undo(mark)
            continue
        if isinstance(twin, Value):
            frame.stack[position], saved = twin, saved + _LIFTING_GAIN
    c.enter(replace(before, block=c.b.block))
    # A callee that is resumed has ports as well.
    held = (*frame.variables.values(), *frame.stack) if len(checkpoint.frames) > 1 else ()
    saved += _LIFTING_GAIN * any(map(_is_tensor, walk(held)))
    c.profile.tensors.is_promising |= saved > checkpoint.saved
    if saved == checkpoint.saved:
        return checkpoint
    return Checkpoint((*checkpoint.frames[:-1], frame), checkpoint.landing, saved)


def run(c: Capture, frame: Frame) -> Forks:
    return [return_from(c, path, value) for path, value in capture_body(c, frame).returns]


def capture_body(c: Capture, frame: Frame) -> walker.Walker:
    path, activation = c.here(), frame.activation
    path.callers, path.frame = path.frames, frame
    mark, saved = len(c.exits), path.saved
    has_tensors = not activation.trusted and any(map(_is_tensor, walk(tuple(frame.variables.values()))))
    c.gain(0 if activation.trusted else _CALL_COST)
    if activation.can_spill and _leads_to_loop(c, activation):
        # A break in it is then worth a resumer, which has ports where the plain function has none.
        c.gain(_LOOP_GAIN)
    body = walker.Walker(c)
    body.run()
    exits = c.exits[mark:]
    if body.returns or body.yields or any(exit_.bet and exit_.bet.kind == "class" for exit_ in exits):
        # An exit that learns a type must stay, so that the next compile gets further.
        return body
    worthwhile = body.found_loop or any(exit_.saved - saved > 2 * walker.RESUME_COST for exit_ in exits)
    if activation.atomic or has_tensors or not worthwhile:
        first = next((exit_ for exit_ in exits if exit_.kind == "break"), None)
        if first and has_tensors and not activation.atomic:
            _BREAKING[activation.source] = first.reason
        raise Unsupported(first.reason, first.site) if first else Unsupported("a call that never returns")
    return body


def _leads_to_loop(c: Capture, activation: Activation) -> bool:
    function = activation.function and activation.function.example(c)
    return isinstance(function, FunctionType) and prospects.reaches_loop([function])


def return_from(c: Capture, path: Path, value: Value) -> tuple[Path, Value]:
    c.enter(path)
    activation = path.frame.activation
    path.frame = path.callers[-1].copy()
    path.callers = path.callers[:-1]
    if activation.has_spills:
        path.frame.stack.append(value)
        c.settle()
        value = path.frame.stack.pop()
        c.b.append("unspill", VOID, (), activation.number)
        path.rollback = path.latest = None
    return c.here(), value
