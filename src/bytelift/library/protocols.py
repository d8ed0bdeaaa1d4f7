"""Operators and built-in functions on instances of the user's classes, by their special methods."""

import operator
from types import SimpleNamespace
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import call_special
from bytelift.capture.loads import is_builtin_class
from bytelift.capture.operations import BINARY, IN_PLACE, callable_of, special, unpacked
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NONE, Known, Method, Object, Scalar, Value
from bytelift.library.classes import OWNER, special_method, user_class
from bytelift.library.equality import compare_objects
from bytelift.library.identities import class_attribute
from bytelift.library.instances import holding
from bytelift.library.objects import as_tuple, is_named_tuple

#: Their own methods decline an instance of a class that has no built-in base.
_DECLINING = (int, bool, float, complex, type(None))
_MIRRORS = {"lt": "gt", "le": "ge", "eq": "eq", "ne": "ne", "gt": "lt", "ge": "le"}
#: Which operand's method is asked, and its name.
Attempt = tuple[int, str]


def _defined(value: Value, name: str) -> Any:
    return class_attribute(value.python_type or object, name)


def _is_pure_python(value: Value) -> bool:
    cls = user_class(value)
    return cls is not None and not any(map(is_builtin_class, cls.__mro__[:-1]))


def _declines(value: Value, name: str, other: Value) -> bool:
    """Whether the operand is known to have no answer."""
    if user_class(value):
        return _defined(value, name) in (NO_EXAMPLE, vars(object).get(name, NO_EXAMPLE))
    return value.python_type in _DECLINING and _is_pure_python(other)


def _ask(c: Capture, attempts: list[Attempt], operands: tuple[Value, ...], last: Any = None) -> Result:
    """Try methods in turn until one gives something other than NotImplemented."""
    if not attempts:
        if last is None:
            raise Unsupported(
                f"an operator that {' and '.join(x.describe() for x in operands)} do not define"
            )
        return last(c, *operands)  # type: ignore[no-any-return]
    (side, name), *rest = attempts
    owner, other = operands[side], operands[1 - side]
    method, negates = special_method(c, owner, name), False
    if name == "__ne__" and user_class(owner) and _defined(owner, name) is object.__ne__:
        name, method, negates = "__eq__", special_method(c, owner, "__eq__"), True
    if method is None:
        if not _declines(owner, name, other):
            raise Unsupported(f"{name} of {owner.describe()} with {other.describe()}")
        return _ask(c, rest, operands, last)

    def answered(result: Value, *now: Value) -> Result:
        if result.python_type is None and isinstance(result, Object):
            raise Unsupported(f"{name} gives an object of unknown type")
        if isinstance(result, Known) and result.value is NotImplemented:
            return _ask(c, rest, now, last)
        return c.boolean(c.b.negate(c.truth(result))) if negates else result

    return holding(c, operands, lambda: c.call(method, (other,)), answered)


def _is_subclass(y: Value, x: Value) -> bool:
    one, other = x.python_type, y.python_type
    return one is not other and other is not None and one in other.__mro__


def _binary(name: str, *, in_place: bool) -> Any:
    def operate(c: Capture, x: Value, y: Value) -> Result | None:
        if not (user_class(x) or user_class(y)) or (in_place and not special_method(c, x, f"__i{name}__")):
            return None
        x, y = (c.shareable(c.concrete(each)) for each in (x, y))
        attempts, reflected = [(0, f"__{name}__")], f"__r{name}__"
        if _is_subclass(y, x) and _defined(y, reflected) is not _defined(x, reflected):
            attempts.insert(0, (1, reflected))
        elif x.python_type is not y.python_type:
            attempts.append((1, reflected))
        return _ask(c, [(0, f"__i{name}__")] * in_place + attempts, (c.concrete(x), y))

    return operate


for _symbol, _function in BINARY.items():
    _name = _function.__name__.strip("_")
    rule(_function, Value, Value)(_binary(_name, in_place=False))
    rule(IN_PLACE[f"{_symbol}="], OWNER, Value)(_binary(_name, in_place=True))


def _comparison(name: str) -> Any:
    function, forward, mirrored = getattr(operator, name), f"__{name}__", f"__{_MIRRORS[name]}__"

    def by_identity(c: Capture, x: Value, y: Value) -> Result:
        return c.apply(operator.is_ if name == "eq" else operator.is_not, x, y)

    def compare(c: Capture, x: Value, y: Value) -> Result | None:
        if not (user_class(x) or user_class(y)):
            return None
        if _defined(x, forward) is vars(tuple)[forward] and _defined(y, mirrored) is vars(tuple)[mirrored]:
            return compare_objects(c, function, x, y)
        x, y = (c.shareable(c.concrete(each)) for each in (x, y))
        attempts = [(0, forward), (1, mirrored)]
        ordered = attempts[::-1] if _is_subclass(y, x) else attempts
        return _ask(c, ordered, (c.concrete(x), y), by_identity if name in ("eq", "ne") else None)

    return compare


for _name in _MIRRORS:
    rule(getattr(operator, _name), Value, Value)(_comparison(_name))


def _forward(function: Any, result: type | None = None) -> None:
    """The function is the method of its name, perhaps with a check of what that returns."""
    name = f"__{function.__name__}__"

    def check(value: Value) -> Value:
        if result and value.python_type is not result:
            raise Unsupported(f"{name} gives {value.describe()}")
        return value

    @rule(function, OWNER)
    def call(c: Capture, owner: Value, /) -> Result | None:
        method = special_method(c, owner, name)
        return None if method is None else c.then(c.call(method, ()), check)


@rule(operator.getitem, OWNER, Value)
def _get_item(c: Capture, owner: Value, key: Value, /) -> Result | None:
    method = special_method(c, owner, "__getitem__")
    return method and call_special(c, "get_item", owner, method, key)


@rule(operator.setitem, OWNER, Value, Value)
def _set_item(c: Capture, owner: Value, key: Value, value: Value, /) -> Result | None:
    method = special_method(c, owner, "__setitem__")
    return method and c.then(call_special(c, "set_item", owner, method, key, value), lambda _: NONE)


@rule(operator.delitem, OWNER, Value)
def _delete_item(c: Capture, owner: Value, key: Value, /) -> Result | None:
    method = special_method(c, owner, "__delitem__")
    return method and c.then(c.call(method, (key,)), lambda _: NONE)


@rule(operator.contains, OWNER, Value)
def _contains(c: Capture, owner: Value, item: Value, /) -> Result | None:
    method = special_method(c, owner, "__contains__")
    return method and c.then(c.call(method, (item,)), lambda answer: c.boolean(c.truth(answer)))


for _function in (operator.neg, operator.pos, operator.invert, abs):
    _forward(_function)
for _function in (bool, float, int):
    _forward(_function, _function)


@rule(len, OWNER)
def _length(c: Capture, owner: Value, /) -> Result | None:
    def check(length: Value) -> Value:
        if not isinstance(length, Scalar) or length.kind is not int:
            raise Unsupported(f"__len__ gives {length.describe()}")
        c.guard(c.b.op("le", 0, length.node), "a negative length")
        return length

    method = special_method(c, owner, "__len__")
    if method:
        return c.then(c.call(method, ()), check)
    return c.apply(len, as_tuple(owner)) if is_named_tuple(owner) else None


rule(bool, SimpleNamespace)(lambda c, namespace, /: c.boolean(True))


@rule(bool, OWNER)
def _truth(c: Capture, owner: Value, /) -> Result | None:
    if not user_class(owner) or _defined(owner, "__bool__") is not NO_EXAMPLE:
        return None
    if _defined(owner, "__len__") is NO_EXAMPLE:
        return c.boolean(True)
    return c.then(c.apply(len, owner), lambda length: c.apply(bool, length))


for _function, _key in ((operator.getitem, (Scalar,)), (unpacked, ())):
    rule(_function, OWNER, *_key)(
        lambda c, owner, /, *args, function=_function: (
            c.apply(function, as_tuple(owner), *args) if is_named_tuple(owner) else None
        )
    )


rule(special, OWNER, str)(lambda c, owner, name, /: special_method(c, owner, c.known(name)))


@rule(callable_of, OWNER)
def _call_method(c: Capture, owner: Value, /) -> Method | None:
    return special_method(c, owner, "__call__")


@rule(operator.call, OWNER)
def _call(c: Capture, owner: Value, /, *args: Value, **keywords: Value) -> Result | None:
    method = _call_method(c, owner)
    return None if method is None else c.call(method, args, keywords)
