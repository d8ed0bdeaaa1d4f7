"""Creating instances of the user's classes. One is not built until something on the heap refers to it."""

import operator
import types
from collections.abc import Callable
from dataclasses import field
from typing import Any

from bytelift.capture import loads
from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import Detour, finish_with, is_operand, through
from bytelift.capture.makers import MAKER, copy_references
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NONE, Function, Identity, Made, Mutable, Tuple, Value, walk
from bytelift.cpython.attributes import attribute_place_in_class, general_place
from bytelift.cpython.containers import TYPE_NEW, member_offset
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import address, c_int, c_word, call, load, load8, release, retain, store, store8
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.library.classes import Unbuilt, UserClass, class_constant, pinned, unowned
from bytelift.library.identities import class_attribute

_ABSTRACT = 1 << 20
_NO_ARGUMENTS = ()
#: Above this, where an attribute goes is the address of its name.
_LAST_INDEX = 255


@routine()
def record_attribute(values: int, index: int) -> None:
    """Append to the order in which an instance got its attributes."""
    place = general_place()
    count, room = load8(values + place.order_count), 0
    if place.order_capacity is not None:
        room = 8 * load8(values + place.order_capacity)
    store8(values + place.order_start + room + place.order_step * count, index)
    store8(values + place.order_count, count + 1)


@routine(**MAKER)
def make_instance(words: int, count: int) -> int:
    """From its class, and pairs of a place and a value. A negative place is the offset of a slot."""
    result: int = call(load(address(object) + TYPE_NEW), load(words), address(_NO_ARGUMENTS), 0)
    if not result:
        return 0
    place = general_place()
    for pair in range(words + 8, words + 8 * count, 16):
        where, value = load(pair), load(pair + 8)
        if where > _LAST_INDEX:
            if c_int.PyObject_GenericSetAttr(result, where, value):
                release(result)
                return 0
            continue
        retain(value)
        if where < 0:
            store(result - where, value)
        else:
            values = (load(result + place.state) if place.indirect else result) + place.values_bias
            store(values + 8 * where, value)
            record_attribute(values, where)
    return result


@record
class Instance(Unbuilt, Mutable):
    cls: type
    names: tuple[str, ...] = ()
    values: tuple[Value, ...] = ()
    identity: Identity = field(default_factory=Identity)

    def recipe(self, b: Builder, made: Made) -> Recipe:
        cls, kept = self.cls, [name for name in self.names if slot_offset(self.cls, name) is None]
        reserve(cls, kept)
        places = [attribute_place_in_class(cls, name) for name in kept]
        is_direct = all(place and place.state == general_place().state for place in places)
        words: list[Node | Recipe] = [unowned(b, cls)]
        for name, value in zip(self.names, self.values, strict=True):
            offset, place = slot_offset(cls, name), attribute_place_in_class(cls, name)
            where = b.const(-offset) if offset else b.const(place.index) if place and is_direct else None
            words += (where or b.object(name), made(value))
        return Recipe(make_instance.callee, tuple(words))

    def example(self, c: Capture) -> Any:
        return _filled(
            self.cls, dict(zip(self.names, (each.example(c) for each in self.values), strict=True))
        )


def slot_offset(cls: type, name: str) -> int | None:
    found = class_attribute(cls, name)
    if type(found) is not types.MemberDescriptorType or found.__objclass__ not in cls.__mro__:
        return None
    return member_offset(found) if "__slots__" in vars(found.__objclass__) else None


def is_ordinary(cls: type) -> bool:
    """Whether instances are made by `object`, and die without running code."""
    bases = cls.__mro__[:-1]
    is_python = all(not loads.is_builtin_class(base) and "__del__" not in vars(base) for base in bases)
    return is_python and not cls.__flags__ & _ABSTRACT and _has_new_of_object(cls)


def _has_new_of_object(cls: type) -> bool:
    found = [vars(base)["__new__"] for base in cls.__mro__[:-1] if "__new__" in vars(base)]
    return all(type(each) is staticmethod for each in found)


def _filled(cls: type, attributes: dict[str, Any]) -> object:
    instance: object = object.__new__(cls)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance


def reserve(cls: type, names: list[str]) -> None:
    """A class has no place for an attribute until some instance has had it."""
    if is_ordinary(cls) and not all(attribute_place_in_class(cls, name) for name in names):
        _filled(cls, dict.fromkeys(names))


@routine(**MAKER)
def make_record(words: int, count: int) -> int:
    """From a subclass of tuple, and the items."""
    result: int = c_word.PyType_GenericAlloc(load(words), count - 1)
    if result:
        copy_references(result + layout().tuple_items, words + 8, count - 1)
        cached_hash = layout().tuple_hash
        if cached_hash is not None:
            store(result + cached_hash, -1)
    return result


@record
class Record(Unbuilt):
    """A named tuple."""

    cls: type
    items: tuple[Value, ...]

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_record.callee, (unowned(b, self.cls), *map(made, self.items)))

    def example(self, c: Capture) -> Any:
        return tuple.__new__(self.cls, [item.example(c) for item in self.items])


@rule(tuple.__new__, UserClass, Tuple)
def _new_record(c: Capture, named: UserClass, items: Tuple, /) -> Value | None:
    cls = named.cls
    is_bare = issubclass(cls, tuple) and not cls.__dictoffset__ and cls.__basicsize__ == tuple.__basicsize__
    if not is_bare or class_attribute(cls, "__del__") is not NO_EXAMPLE:
        return None
    pinned(c, cls)
    return Record(cls, items.items)


@rule(object.__new__, UserClass)
def _new_instance(c: Capture, named: UserClass, /) -> Value | None:
    pinned(c, named.cls)
    return Instance(named.cls) if is_ordinary(named.cls) else None


rule(object.__init__, Value)(lambda c, instance, /: NONE)


def holding(
    c: Capture, held: tuple[Value, ...], run: Callable[[], Result], then: Callable[..., Result]
) -> Result:
    """Run the user's code, then go on with its result and with what it has made of some values."""
    c.frame.stack.append(Tuple(held))

    def resume(result: Value) -> Result:
        kept = c.frame.stack.pop()
        assert isinstance(kept, Tuple)
        return then(result, *kept.items)

    return c.then(run(), resume)


@rule(operator.call, UserClass)
def _construct(c: Capture, named: UserClass, /, *args: Value, **keywords: Value) -> Result | None:
    cls = named.cls
    new, initialize = class_attribute(cls, "__new__"), class_attribute(cls, "__init__")
    has_initializer = type(initialize) is types.FunctionType
    if class_attribute(type(cls), "__call__") is not type.__call__:
        return None
    if not has_initializer and initialize is not object.__init__:
        return None

    is_direct = is_operand(c, "call", named)

    def initialized(made: Value) -> Result:
        def finish(result: Value, instance: Value) -> Value:
            _exactly(type(None), result)
            return instance

        _exactly(cls, made)
        if not has_initializer:
            return made
        function = class_constant(c, cls, initialize)
        resumable = is_direct and isinstance(function, Function) and function.source.returns_none
        detour = Detour(finish_with, (made,))
        return through(
            c, detour, lambda: c.call(function, (made, *args), keywords, resumable=resumable), finish
        )

    if new is object.__new__:
        made = _new_instance(c, named) if has_initializer or not (args or keywords) else None
        return made and initialized(made)
    # The initializer must see what `__new__` has made of the arguments.
    if type(new) is not staticmethod or (
        has_initializer and any(x.is_virtual for x in walk((*args, *keywords.values())))
    ):
        return None
    return c.then(c.call(class_constant(c, cls, new.__func__), (named, *args), keywords), initialized)


def _exactly(cls: type, result: Value) -> Value:
    if result.python_type is not cls:
        raise Unsupported(f"a constructor that returns {result.describe()}")
    return result
