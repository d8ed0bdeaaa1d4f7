"""Objects whose class varies. They travel as they are, and are told apart by the instruction that needs to.

A guess is an example of an object, or its class alone.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import takewhile
from numbers import Number
from types import BuiltinFunctionType, FunctionType, NoneType
from typing import TYPE_CHECKING, Any, NamedTuple

from bytelift.capture import census, loads
from bytelift.capture.prospects import is_of_torch, is_users
from bytelift.capture.rules import distinction_for, recognizer_for
from bytelift.capture.state import Path
from bytelift.capture.values import (
    NO_EXAMPLE,
    Closure,
    Function,
    Known,
    ListDisplay,
    Method,
    Object,
    OfClass,
    Slice,
    Tuple,
    Value,
    class_of,
    walk,
)
from bytelift.cpython.attributes import attributes_of, is_builtin_class
from bytelift.cpython.instructions import Instruction, stack_effect
from bytelift.cpython.layout import layout
from bytelift.ir.exits import Bet
from bytelift.ir.nodes import CLASSES, Node
from bytelift.ir.types import I64, OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result

#: An instruction that meets more kinds than this is left to the interpreter.
_MOST_KINDS, _FEW_KINDS = 8, 4
_SMALL_REGION = 200
#: The operators that have rules for an operand which may be an int or a float.
_EITHER_NUMBER = {"+", "-", "*", "/", "+=", "-=", "*=", "/=", "<", "<=", ">", ">=", "==", "!="}
#: By op, how many slots from the top it looks into. A store does not care what it stores.
_TYPED = {"store_attr": 1, "set_item": 2, "list_extend": 1}
_ALL_TYPED = {
    *("load_attr", "load_method", "load_special", "enter_with", "get_item", "delete_item", "get_iter"),
    *("binary", "unary", "to_bool", "compare", "contains", "unpack", "unpack_star", "format", "convert"),
    *("branch", "call", "call_star", "match_class"),
}
_PEEKING = {"get_len", "match_mapping", "match_sequence"}
#: None is not worth a guess where it would raise an error.
_TAKE_NONE = {"branch", "to_bool", "unary", "compare", "contains", "call", "format", "match_class", *_PEEKING}


class Guesses(list[Any]):
    """Several, given in place of one example. The first is the likeliest."""

    #: Gives those that are known once the whole region has been captured.
    in_the_end: Callable[[], Iterable[Any]] = tuple


def from_container(c: Capture, first: Any, found: Sequence[Any], stored: list[Any]) -> Guesses:
    """What the region stores later counts if the container is still empty, or if it is the user's objects."""
    guesses = Guesses([first, *found, *stored])
    guesses += _siblings(c, guesses)
    guesses.in_the_end = lambda: [
        x for x in stored if not found or (x is not None and is_reference(class_of(x)))
    ]
    return guesses


def _siblings(c: Capture, guesses: list[Any]) -> list[Any]:
    """Where the user's classes have a base in common, their instances tend to be kept together."""
    classes = {id(cls): cls for cls in map(class_of, guesses)}.values()
    bases = [base for cls in classes for base in cls.__mro__ if _is_users_own(base)]
    others = census.census(c).instances.items() if bases else ()
    found = [each[0] for cls, each in others if any(base in bases for base in cls.__mro__)]
    return found if len(found) <= _FEW_KINDS else []


def _is_users_own(cls: type) -> bool:
    return (
        is_reference(cls)
        and is_users(cls.__module__)
        and not is_of_torch(cls)
        and cls is not type(NO_EXAMPLE)
    )


class Attribute(NamedTuple):
    """What one load of it teaches holds for all the others."""

    class_id: int
    name: str


def _kind(guess: Any) -> Hashable:
    """Functions, classes themselves and the forms of arrays are told apart like the classes of objects."""
    if type(guess) is FunctionType:
        return id(guess.__code__)
    if distinction := distinction_for(type(guess)):
        return id(type(guess)), distinction.form_of(guess)
    return id(guess) if _is_builtin_function(guess) or _is_class(guess) else id(class_of(guess))


def _is_class(guess: Any) -> bool:
    return issubclass(type(guess), type)


def _is_builtin_function(guess: Any) -> bool:
    return type(guess) is BuiltinFunctionType and type(guess.__self__).__name__ == "module"


def by_kind(c: Capture, guesses: Iterable[Any]) -> list[Any]:
    """One guess of each kind, and an example where there is one."""
    groups: dict[Hashable, list[Any]] = {}
    bare: list[OfClass] = []
    for guess in guesses:
        if type(guess) is OfClass:
            bare.append(guess)
        elif guess is not NO_EXAMPLE:
            groups.setdefault(_kind(guess), []).append(guess)
    for group in groups.values():
        census.note_peers(c, group)
    kinds = [group[0] for group in groups.values()]
    for guess in bare:
        if all(class_of(each) is not guess.cls for each in kinds):
            met = () if is_builtin_class(guess.cls) else census.census(c).instances.get(guess.cls, ())
            kinds.append(next(iter(met), guess))
    return kinds


def bet_at(c: Capture, part: Hashable) -> Bet:
    """The library's code that one instruction runs may load many things."""
    if isinstance(part, Attribute):
        return Bet("class", part)
    inside = takewhile(lambda frame: frame.activation.trusted, reversed(c.path.frames))
    return Bet("class", (c.site, part, *(frame.index for frame in inside)))


def learnt(c: Capture, site: Hashable) -> list[Any]:
    classes = (OfClass(cls) for reference in c.profile.classes.get(site, ()) if (cls := reference()))
    return [*c.profile.late_examples.get(site, ()), *classes]


def with_kin(c: Capture, kinds: list[Any]) -> list[Any]:
    """The user's classes that have taken each other's place somewhere are likely to do so anywhere."""
    classes = [cls for cls in map(class_of, kinds) if is_reference(cls) and cls is not NoneType]
    for cls in classes if len(classes) > 1 else ():
        c.profile.note_classes(("kin", id(cls)), classes)
    more = by_kind(c, [*kinds, *(each for cls in classes for each in learnt(c, ("kin", id(cls))))])
    return more if len(more) <= _MOST_KINDS and c.profile.lessons else kinds


def are_reals(c: Capture, operands: Sequence[Value]) -> bool:
    """Whether each is an int or a float, or may be either, in a region that has no room to tell which."""
    either = [each for each in operands if each.python_type not in (int, float)]
    return (
        bool(either)
        and c.steps > _SMALL_REGION
        and c.may_bet("number")
        and all(set(map(class_of, guesses_for(c, each))) == {int, float} for each in either)
    )


def _holds_only_numbers(c: Capture, class_id: int) -> bool:
    examples = (each[0] for cls, each in census.census(c).instances.items() if id(cls) == class_id)
    return all(type(value) in (int, float) for each in examples for value in attributes_of(each).values())


def with_other_numbers(c: Capture, attribute: Attribute, kinds: list[Any]) -> list[Any]:
    """Where one coordinate of a class is an int or a float, the others will be too."""
    site, classes = attribute._replace(name=""), set(map(class_of, kinds))
    if classes == {int, float} and _holds_only_numbers(c, attribute.class_id):
        c.profile.note_classes(site, [int, float])
    return by_kind(c, [*kinds, *learnt(c, site)]) if classes & {int, float} else kinds


def is_mixed(value: Value) -> bool:
    return type(value) is Object and value.cls is None


def guesses_for(c: Capture, value: Value) -> list[Any]:
    if isinstance(value, Object) and is_mixed(value):
        return list(c.stored.get((value.node.id, "variants"), ()))
    example = value.example(c)
    if example is not NO_EXAMPLE or value.python_type is None:
        return [example]
    return [OfClass(value.python_type)]


def mixed(c: Capture, node: Node, guesses: Iterable[Any]) -> Object:
    c.stored[node.id, "variants"] = by_kind(c, [*c.stored.get((node.id, "variants"), ()), *guesses])
    c.stored[0, "mixed"] = True
    return Object(node, None)


def found_mixed(c: Capture, node: Node, guesses: Iterable[Any]) -> Object:
    """For an object that the region has not met before."""
    finalizer = c.b.load(I64, c.class_of(node), layout().type_finalize, CLASSES)
    c.guard(c.b.op("eq", finalizer, 0), "an object that has a finalizer")
    return mixed(c, node, guesses)


def inherit(c: Capture, param: Node, sources: list[Node]) -> None:
    """Give a node the guesses of those that it stands for."""
    examples = [c.examples[node] for node in sources if node in c.examples]
    if examples:
        # An empty container says nothing of what it is going to hold.
        c.examples[param] = next((each for each in examples if census.contents(each)), examples[0])
        census.note_peers(
            c, [c.examples[param], *(each for each in examples if type(each) is type(c.examples[param]))]
        )
    guesses = [guess for node in sources for guess in c.stored.get((node.id, "variants"), ())]
    if guesses:
        c.stored[param.id, "variants"] = by_kind(c, guesses)


def is_reference(cls: type | None) -> bool:
    """Whether telling it apart again costs no more than a look at its class."""
    if cls is None or cls is NoneType:
        return cls is NoneType
    return not (is_builtin_class(cls) or recognizer_for(cls) or issubclass(cls, type))


def has_varied(c: Capture, slot: int, example: Any) -> bool:
    """Whether the port has found instances of another class, or None, in this variable before."""
    cls, site = type(example), (c.port_site, slot)
    if not is_reference(cls) or slot >= c.root.source.slot_count:
        return False
    c.profile.note_classes(site, [cls])
    return len(c.profile.classes[site]) > 1 and not any("__del__" in vars(base) for base in cls.__mro__)


def as_kind(c: Capture, node: Node, guess: Any, bet: Bet) -> Result:
    loads.refuse_finalizer(class_of(guess))
    with c.learning(bet, node):
        return loads.unbox(c, node, class_of(guess), NO_EXAMPLE if type(guess) is OfClass else guess)


def _dispatch(c: Capture, value: Object, bet: Bet, guess: Any, *others: Any) -> Result:
    b, node = c.b, value.node

    def matched() -> Result:
        return c.then(as_kind(c, node, guess, bet), known)

    def known(result: Value) -> Value:
        held = (part for frame in c.path.frames for part in walk((*frame.variables.values(), *frame.stack)))
        c.replace(
            {
                part: result
                for part in held
                if isinstance(part, Object) and is_mixed(part) and part.node is node
            }
        )
        return result

    if not others:
        return matched()
    test = loads.is_class(c, c.class_of(node), class_of(guess))
    if _is_builtin_function(guess):
        test = b.op("eq", node, b.object(guess))
    elif _is_class(guess):
        test = b.all(test, loads.is_class(c, b.select(test, node, b.object(object)), guess))
    elif type(guess) is FunctionType:
        # Whatever else it may be, a function is there to be read in its place.
        code = b.load(OBJECT, b.select(test, node, b.object(mixed)), layout().function_code, CLASSES)
        test = b.op("eq", code, b.object(guess.__code__))
    elif any(type(each) is type(guess) for each in others) and (distinction := distinction_for(type(guess))):
        test = b.all(
            test, distinction.is_like(c, b.select(test, node, b.object(distinction.stand_in)), guess)
        )
    return c.choose(test, matched, lambda: _dispatch(c, value, bet, *others))


def narrowed(
    c: Capture,
    value: Value,
    part: Hashable = None,
    *,
    may_be_none: bool = True,
    name: str = "",
    prefers_numbers: bool = False,
) -> Result:
    """A path for each kind that a value may be. `name` is an attribute that it is going to be asked for."""
    if not isinstance(value, Object) or not is_mixed(value):
        return value
    bet = bet_at(c, ("use", part))
    guesses = [each for each in guesses_for(c, value) if may_be_none or class_of(each) is not NoneType]
    if prefers_numbers:
        guesses = [each for each in guesses if issubclass(class_of(each), Number)] or guesses
    if name:
        guesses = [each for each in guesses if _may_have(each, name)]
        # Where several of the user's classes meet, their few relatives will come too.
        if (not guesses or len(guesses_for(c, value)) > 1) and all(
            is_reference(class_of(each)) for each in guesses
        ):
            relatives = _having(c, name)
            guesses += relatives if not guesses or len(relatives) <= _FEW_KINDS else ()
    kinds = by_kind(c, [*guesses, *learnt(c, bet.site)])
    # A lesson that has brought no new class is about something that cannot be told apart here.
    if bet in c.profile.lost_bets or len(kinds) > _MOST_KINDS or c.profile.lessons[bet.site] > len(kinds) + 1:
        return value
    if not kinds:
        with c.learning(bet, value.node):
            c.exit(c.path.rollback, "check", "an object whose type is not known yet")
        return []
    c.profile.note_classes(bet.site, list(map(class_of, kinds)))
    c.profile.mixes_numbers |= {int, float} <= set(map(class_of, kinds))
    return _dispatch(c, value, bet, *kinds)


def _may_have(guess: Any, name: str) -> bool:
    cls = class_of(guess)
    return cls.__dictoffset__ != 0 or any(name in vars(base) for base in cls.__mro__)


def _having(c: Capture, name: str) -> list[Any]:
    examples = (instances[0] for instances in census.census(c).instances.values())
    return [
        each
        for each in examples
        if name in attributes_of(each) or any(name in vars(base) for base in type(each).__mro__[:-1])
    ]


def _typed_operands(c: Capture, step: Instruction) -> list[Value]:
    stack = c.frame.stack
    if step.op == "branch" and step.arg in ("none", "not_none"):
        return []
    count = stack_effect(step)[0] if step.op in _ALL_TYPED else _TYPED.get(step.op, step.op in _PEEKING)
    operands = stack[len(stack) - count :]
    if step.op in ("binary", "compare") and step.arg in _EITHER_NUMBER and are_reals(c, operands):
        return []
    if step.op in ("call", "call_star") and any(_takes_anything(each) for each in operands[:2]):
        return [each for each in operands[2:] if step.op == "call_star" and is_mixed(each)]
    return operands


def _takes_anything(callee: Value) -> bool:
    function = callee.function if isinstance(callee, Method) else callee
    if isinstance(function, Known):
        return function.value is list.append or function.value is deque.append
    return isinstance(function, Function | Closure) or issubclass(function.python_type or object, type)


def _mixed_operands(c: Capture, step: Instruction) -> list[Value]:
    found: list[Value] = []
    for operand in _typed_operands(c, step):
        is_display = isinstance(operand, Tuple | ListDisplay | Slice) and step.op != "unpack"
        found += filter(is_mixed, walk(operand) if is_display else (operand,))
    return found


def has_mixed_operand(c: Capture, step: Instruction) -> bool:
    return (0, "mixed") in c.stored and bool(_mixed_operands(c, step))


def narrow_operands(c: Capture, step: Instruction, done: tuple[Node, ...] = ()) -> list[Path]:
    """The paths on which the instruction is to run, with the classes of its operands known."""
    operands = _mixed_operands(c, step)
    value = next((each for each in operands if isinstance(each, Object) and each.node not in done), None)
    if value is None:
        return [c.here()]
    name = step.arg if step.op in ("load_attr", "load_method", "store_attr") else ""
    paths = []
    for path, _ in c.forks(
        narrowed(
            c,
            value,
            len(done),
            may_be_none=step.op in _TAKE_NONE,
            name=name,
            prefers_numbers=step.op == "binary",
        )
    ):
        c.enter(path)
        paths += narrow_operands(c, step, (*done, value.node))
    return paths
