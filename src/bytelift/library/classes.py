"""The user's classes: what they define, `type` and `super`.

Compiled code never keeps such a class alive. It checks on entry that the class lives and has not changed, and
may then name the class, and whatever that holds, by their bare addresses.
"""

import operator
import sys
import types
import weakref
from typing import Any

from bytelift.capture import loads, merge, namespaces, restless
from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import NAME_VALUES
from bytelift.capture.makers import make_by_call
from bytelift.capture.references import guard_quiet_death, object_of
from bytelift.capture.rules import recognizes, rule, rules_for
from bytelift.capture.state import Restart
from bytelift.capture.values import NO_EXAMPLE, NONE, Known, Made, Method, Object, Plain, Value
from bytelift.cpython.containers import TYPE_DICT, TYPE_GET_ATTRIBUTE, TYPE_SET_ATTRIBUTE, containers
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import object_at, read_word
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import c_int
from bytelift.ir.nodes import CLASSES, DICTS, FROZEN, Node, Symbol
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.identities import by_identity, class_attribute

_CONSTANTS = (bool, int, float, complex, str, type(None))
_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)


@record
class UserClass(Plain):
    node: Node
    cls: type

    @property
    def python_type(self) -> type:
        return type(self.cls)

    def recipe(self, b: Builder, made: Made) -> Node:
        return self.node

    def example(self, c: Capture) -> Any:
        return self.cls

    def describe(self) -> str:
        return self.cls.__name__


class Unbuilt(Value):
    """An instance of a user's class that the region has made, and that exists only as its parts."""

    cls: type

    @property
    def python_type(self) -> type:
        return self.cls

    def built_as(self, node: Node) -> Value:
        return Object(node, self.cls)


#: The pattern for what may be an instance of a user's class.
OWNER = (Object, Unbuilt)


def unowned(b: Builder, value: object) -> Node:
    return b.symbol(Symbol(type(value).__name__, id(value)), OBJECT)


def pinned(c: Capture, cls: type) -> Node:
    b = c.b
    if loads.is_builtin_class(cls):
        return b.object(cls)
    with c.at_entry():
        referent = b.load(OBJECT, b.object(weakref.ref(cls)), containers().weak_referent)
        c.guard(b.op("ne", referent, b.object(None)), "a class has died")
        c.guard(loads.is_class(c, referent, cls), "a class has changed")
    return unowned(b, cls)


def class_value(c: Capture, cls: type) -> Value:
    return Known(cls) if loads.is_builtin_class(cls) or rules_for(cls) else UserClass(pinned(c, cls), cls)


def class_named(value: Value) -> type | None:
    """The class that a value is."""
    if isinstance(value, Known) and isinstance(value.value, type):
        return value.value
    return value.cls if isinstance(value, UserClass) else None


def user_class(value: Value) -> type | None:
    """The class of an instance, if it is the user's."""
    cls = value.python_type if isinstance(value, Object | Unbuilt) else None
    return None if cls is None or loads.is_builtin_class(cls) or issubclass(cls, type) else cls


@recognizes(type)
def _recognize_class(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    if example is NO_EXAMPLE or loads.is_builtin_class(example) or rules_for(example):
        return by_identity(c, node, cls, example)
    c.guard(loads.is_class(c, node, example), "another class is in its place")
    return UserClass(node, example)


def class_constant(c: Capture, cls: type, value: Any) -> Value:
    """Something that the class, or a base of it, holds."""
    pinned(c, cls)
    if type(value) in _CONSTANTS or (
        type(value) is tuple and all(type(each) in _CONSTANTS for each in value)
    ):
        return c.constant(value)
    with c.at_entry():
        return loads.unbox(c, unowned(c.b, value), type(value), value)


def defines(value: Any, *names: str) -> bool:
    return any(class_attribute(type(value), name) is not NO_EXAMPLE for name in names)


def has_usual_access(cls: type, name: str, like: type = object) -> bool:
    """Whether `__getattribute__` or `__setattr__` is the one of `object`, or of `type`."""
    method = class_attribute(cls, name)
    slot = TYPE_GET_ATTRIBUTE if name == "__getattribute__" else TYPE_SET_ATTRIBUTE
    if type(method) is not types.WrapperDescriptorType or method.__name__ != name:
        return False
    return read_word(id(method.__objclass__) + slot) == read_word(id(like) + slot)


def _dict_of(c: Capture, cls: type) -> Object:
    table = object_at(read_word(id(cls) + TYPE_DICT))
    return c.heap_object(unowned(c.b, table), table)


def bound(c: Capture, cls: type, name: str, owner: Value | None, skipped: int = 0) -> Result | None:
    """What a class's attribute gives for an instance, or for the class itself. `super` skips some bases."""
    holder = next((base for base in cls.__mro__[skipped:] if name in vars(base)), None)
    if holder is None:
        return None
    found = vars(holder)[name]
    kind = type(found)
    if not loads.is_builtin_class(holder) and restless.is_data(name, found) and restless.is_restless(cls):
        pinned(c, cls)
        return namespaces.load_name(c, _dict_of(c, holder), name)
    if kind is types.FunctionType or kind in _C_METHODS:
        function = class_constant(c, cls, found)
        return function if owner is None else Method(function, owner)
    if kind is staticmethod:
        return class_constant(c, cls, found.__func__)
    if kind is classmethod and type(found.__func__) is types.FunctionType:
        return Method(class_constant(c, cls, found.__func__), class_value(c, cls))
    if kind is property and owner and found.fget:
        return c.call(class_constant(c, cls, found.fget), (owner,))
    getter = class_attribute(kind, "__get__")
    if type(getter) is types.FunctionType:
        descriptor = class_constant(c, cls, found)
        return c.call(class_constant(c, kind, getter), (descriptor, owner or NONE, class_value(c, cls)))
    return None if defines(found, "__get__") else class_constant(c, cls, found)


def special_method(c: Capture, owner: Value, name: str) -> Method | None:
    """A method that an operator would call, if it is written in Python."""
    cls = user_class(owner)
    found = class_attribute(cls, name) if cls else None
    return Method(class_constant(c, cls, found), owner) if cls and type(found) is types.FunctionType else None


def _name_of(c: Capture, cls: type) -> Value:
    """Renaming a class may leave its version as it is."""
    node, name = pinned(c, cls), cls.__name__
    if not loads.is_builtin_class(cls):
        with c.at_entry():
            current = c.b.load(OBJECT, node, layout().type_name, CLASSES)
            c.guard(c.b.op("eq", current, c.b.object(name)), "a class has been renamed")
    return c.constant(name)


@rule(getattr, (UserClass, Known), str)
def _class_attribute(c: Capture, owner: Value, name: Value, /) -> Result | None:
    cls = class_named(owner)
    if cls is None or not has_usual_access(type(cls), "__getattribute__", type):
        return None
    text = c.known(name)
    if text == "__name__" and class_attribute(type(cls), text) is vars(type)[text]:
        return _name_of(c, cls)
    if defines(class_attribute(type(cls), text), "__set__", "__delete__"):
        return None
    found = class_attribute(cls, text)
    if isinstance(owner, Known) and rules_for(found) and not defines(found, "__get__"):
        return class_constant(c, cls, found)
    return bound(c, cls, text, None)


@routine(reads=FROZEN, writes=(NAME_VALUES, DICTS))
def set_in_class(cls: int, name: int, value: int) -> int:
    if c_int.PyObject_SetAttr(cls, name, value):
        c_int.PyErr_Clear()
        return 0
    return 1


@rule(setattr, UserClass, str, Value)
def _set_class_data(c: Capture, owner: UserClass, name: Value, value: Value, /) -> Value | None:
    """Only data takes the place of data. Anything else could change what the region has assumed."""
    cls, text, kind = owner.cls, c.known(name), value.python_type
    if not has_usual_access(type(cls), "__setattr__", type) or defines(cls, text) or text not in vars(cls):
        return None
    if not (restless.is_data(text, vars(cls)[text]) and kind and restless.is_class_of_data(kind)):
        return None
    if not restless.is_restless(cls):
        restless.note_change(cls)
        raise Restart
    pinned(c, type(cls))
    node, table, new = pinned(c, cls), _dict_of(c, cls), object_of(c, c.shareable(value))
    with c.effect():
        guard_quiet_death(c, c.b.call(namespaces.find_name.callee, table.node, c.b.object(sys.intern(text))))
        c.checked(c.b.call(set_in_class.callee, node, c.b.object(sys.intern(text)), new))
    c.stored[id(table.example(c)), text] = c.concrete(value).example(c)
    return NONE


@rule(type, Value)
def _type_of(c: Capture, value: Value, /) -> Value | None:
    return class_value(c, value.python_type) if value.python_type else None


@rule(operator.is_, (UserClass, Known), (UserClass, Known))
@rule(operator.eq, (UserClass, Known), (UserClass, Known))
def _same_class(c: Capture, x: Value, y: Value) -> Value | None:
    one, other = class_named(x), class_named(y)
    return c.boolean(one is other) if type(one) is type(other) is type else None


@record
class Super(Value):
    start: UserClass
    owner: Value

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_by_call.callee, (b.object(super), made(self.start), made(self.owner)))

    def built_as(self, node: Node) -> Value:
        return Object(node, super)


@rule(super)
def _super(c: Capture, start: Value | None = None, owner: Value | None = None, /) -> Value | None:
    if start is None:
        listing = c.frame.activation.source.listing
        is_rebound = any(step.op == "store_local" and step.arg == 0 for step in listing.instructions)
        if "__class__" not in listing.code.co_freevars or not listing.code.co_argcount or is_rebound:
            return None
        start = c.single(namespaces.load_cell(c, namespaces.cell(c, listing.slot_names.index("__class__"))))
        owner = merge.variable(c, c.frame, 0)
        if 0 in listing.cell_slots:
            owner = c.single(namespaces.load_cell(c, namespaces.cell(c, 0)))
    is_sound = isinstance(start, UserClass) and owner and _searched(start.cls, owner)
    return Super(start, owner) if is_sound and isinstance(start, UserClass) and owner else None


def _searched(start: type, owner: Value) -> type | None:
    """The class whose bases `super(start, owner)` looks through."""
    candidates = class_named(owner), owner.python_type
    return next((cls for cls in candidates if cls and start in cls.__mro__), None)


@rule(getattr, Super, str)
def _inherited(c: Capture, proxy: Super, name: Value, /) -> Result | None:
    cls, text = _searched(proxy.start.cls, proxy.owner), c.known(name)
    assert cls
    skipped = cls.__mro__.index(proxy.start.cls) + 1
    instance = None if cls is class_named(proxy.owner) else proxy.owner
    return None if text == "__class__" else bound(c, cls, text, instance, skipped)
