"""The protocol of reading an attribute: `__getattribute__`, `__getattr__`, `getattr` and `hasattr`."""

import functools
import types
from typing import Any

from bytelift.capture import catching, namespaces
from bytelift.capture.catching import RAISED, Error
from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import ABSENT
from bytelift.capture.loads import is_builtin_class
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, Method, Object, Value
from bytelift.cpython.layout import layout
from bytelift.ir.types import OBJECT
from bytelift.library.classes import (
    OWNER,
    class_named,
    has_usual_access,
    pinned,
    special_method,
)
from bytelift.library.identities import class_attribute
from bytelift.library.instances import holding
from bytelift.library.objects import builtin_bases, class_with_attributes, usual_attribute

for _error in (AttributeError, StopIteration):
    rule(_error)(
        functools.partial(lambda error, c, *args: Error(error, tuple(map(c.shareable, args))), _error)
    )


def _of_instance(c: Capture, owner: Value, name: Value, *, may_miss: bool) -> Result | None:
    """`RAISED` stands for a missing attribute, if it may miss."""
    cls = class_with_attributes(owner)
    if cls is None:
        return None
    has_fallback = class_attribute(cls, "__getattr__") is not NO_EXAMPLE

    def by(method: Method, *, may_miss: bool) -> Result:
        return catching.attempt(c, AttributeError if may_miss else None, method, name)

    def missing(owner: Value = owner) -> Result:
        if not has_fallback:
            return RAISED
        fallback = special_method(c, owner, "__getattr__")
        if fallback is None:
            raise Unsupported(f"the `__getattr__` of {owner.describe()}")
        return by(fallback, may_miss=may_miss)

    if has_usual_access(cls, "__getattribute__"):
        return usual_attribute(c, owner, c.known(name), missing if may_miss or has_fallback else None)
    override = special_method(c, owner, "__getattribute__")
    if override is None:
        return None
    return holding(
        c,
        (owner,),
        lambda: by(override, may_miss=may_miss or has_fallback),
        lambda result, now: missing(now) if result is RAISED else result,
    )


@rule(getattr, OWNER, str)
def _get_attribute(c: Capture, owner: Value, name: Value, /) -> Result | None:
    return _of_instance(c, owner, name, may_miss=catching.can_raise(c, AttributeError))


@rule(object.__getattribute__, OWNER, str)
def _get_usually(c: Capture, owner: Value, name: Value, /) -> Result | None:
    cls = class_with_attributes(owner)
    if cls is None or not all(has_usual_access(base, "__getattribute__") for base in builtin_bases(cls)):
        return None
    may_miss = catching.can_raise(c, AttributeError)
    return usual_attribute(c, owner, c.known(name), (lambda: RAISED) if may_miss else None)


def _is_known_to_lack(c: Capture, owner: Value, text: str) -> bool:
    """For anything but an instance of the user's."""
    cls, named, example = owner.python_type, class_named(owner), owner.example(c)
    if cls is None or any(class_attribute(cls, each) is not NO_EXAMPLE for each in (text, "__getattr__")):
        return False
    if named:
        pinned(c, named)
        pinned(c, cls)
        return has_usual_access(cls, "__getattribute__", type) and class_attribute(named, text) is NO_EXAMPLE
    if cls is types.ModuleType and isinstance(owner, Object) and example is not NO_EXAMPLE:
        names = text, "__getattr__"
        if any(each in vars(example) for each in names):
            return False
        table = c.b.load(OBJECT, owner.node, layout().module_dict)
        for each in names:
            c.guard(c.b.op("eq", namespaces.find(c, table, each), ABSENT), f"a module has got {each}", "name")
        return c.may_bet("name")
    return is_builtin_class(cls) and not cls.__dictoffset__ and has_usual_access(cls, "__getattribute__")


def _optional(c: Capture, owner: Value, name: Value) -> Result | None:
    if class_with_attributes(owner):
        return _of_instance(c, owner, name, may_miss=True)
    return RAISED if _is_known_to_lack(c, owner, c.known(name)) else c.try_rules(getattr, (owner, name))


@rule(getattr, Value, str, Value)
def _get_or_default(c: Capture, owner: Value, name: Value, default: Value, /) -> Result:
    def look() -> Result:
        result = _optional(c, owner, name)
        if result is None:
            raise Unsupported(f"the attribute {c.known(name)} of {owner.describe()}")
        return result

    return holding(c, (default,), look, lambda result, kept: kept if result is RAISED else result)


@rule(hasattr, Value, str)
def _has_attribute(c: Capture, owner: Value, name: Value, /) -> Result | None:
    cls = owner.python_type
    if cls and is_builtin_class(cls) and has_usual_access(cls, "__getattribute__"):
        found: Any = class_attribute(cls, c.known(name))
        if type(found) in (types.MethodDescriptorType, types.WrapperDescriptorType):
            return c.boolean(True)
    result = _optional(c, owner, name)
    return None if result is None else c.then(result, lambda value: c.boolean(value is not RAISED))


@rule(callable, Value)
def _is_callable(c: Capture, value: Value, /) -> Value | None:
    if isinstance(value, Method):
        return c.boolean(True)
    cls = value.python_type
    return None if cls is None else c.boolean(class_attribute(cls, "__call__") is not NO_EXAMPLE)
