"""Inlining: binds the arguments of a Python function, and captures its body in the caller's region."""

from __future__ import annotations

import inspect
import operator
import weakref
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from bytelift.capture import generators, namespaces, prospects, recursion, walker
from bytelift.capture.lifting import holds_tensors
from bytelift.capture.loads import is_builtin_class
from bytelift.capture.source import Source, source_of
from bytelift.capture.state import Activation, CannotLeave, Frame, Path, Unsupported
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
)
from bytelift.capture.wrappers import own_code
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
#: Nanoseconds that inlining a call saves, and that a loop in the callee is guessed to.
_CALL_COST, _LOOP_GAIN = 50, 1500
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
        if is_users and flow.block_of(frame.index) in flow.loops.innermost:
            return True
    return False


def _budget(c: Capture) -> int:
    tensors = c.profile.tensors
    if tensors and tensors.in_tensor_twin:
        return _INLINING_BUDGET_IN_TWINS if tensors.is_promising else _INLINING_BUDGET_BEFORE_TENSORS
    return _INLINING_BUDGET_IN_LOOPS if c.procedure or _is_in_loop(c) else _INLINING_BUDGET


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
    if prospects.is_machinery(example):
        raise Unsupported(f"a call of {function.describe()}")
    if source.introspects:
        raise Unsupported(f"a call of {function.describe()}, which may inspect its frame")
    if not c.may_bet("inline"):
        raise Unsupported(f"a call of {function.describe()}, which often needs the interpreter")
    if source in _BREAKING and holds_tensors(c, (*args, *keywords.values())):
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
    if resumable and not holds_tensors(c, args):
        if c.frame.activation.atomic:
            # If `sum` or the like made it so, that will try again in a way that can be left.
            if _is_recursive(c, source, variables):
                raise CannotLeave(f"a recursive call of {function.describe()}")
        elif recursion.is_recursive(c, source):
            return recursion.call_procedure(c, function, source, variables)
        elif (result := recursion.call_shared(c, function, source, variables)) is not None:
            return result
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


def run(c: Capture, frame: Frame) -> Forks:
    return [return_from(c, path, value) for path, value in capture_body(c, frame).returns]


def capture_body(c: Capture, frame: Frame) -> walker.Walker:
    path, activation = c.here(), frame.activation
    path.callers, path.frame = path.frames, frame
    mark, saved = len(c.exits), path.saved
    has_tensors = not activation.trusted and holds_tensors(c, frame.variables.values())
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
