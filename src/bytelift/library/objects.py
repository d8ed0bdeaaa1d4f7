"""Reading and setting the attributes of instances.

An instance keeps its attributes either in an array of values, where each name is a memory class of its own,
or in a dict. Nothing that a region does moves them from one to the other.
"""

import types
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bytelift.capture import namespaces
from bytelift.capture.census import census, note_stored, stored_in
from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import call_special
from bytelift.capture.entries import ABSENT, is_found, value_at
from bytelift.capture.loads import is_builtin_class, unbox
from bytelift.capture.references import replace_reference
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NONE, Object, Tuple, Value, walk
from bytelift.capture.variants import Attribute, Guesses, guesses_for
from bytelift.cpython.attributes import (
    AttributePlace,
    attribute_place_in_class,
    attributes_of,
    dict_offset,
    own_attributes,
    shared_names,
    values_place,
)
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import ALLOCATOR, CLASSES, FROZEN, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, OBJECT, VOID
from bytelift.library.classes import (
    OWNER,
    bound,
    class_constant,
    class_value,
    defines,
    has_usual_access,
    pinned,
    special_method,
    user_class,
)
from bytelift.library.identities import SAMPLE_TUPLE, class_attribute
from bytelift.library.instances import Instance, Record, record_attribute, reserve, slot_offset
from bytelift.library.tuples import item_at

_TUPLE_FIELD = type(vars(SAMPLE_TUPLE)["field"])
_MOST_UNBUILT_ATTRIBUTES = 12


def class_with_attributes(owner: Value) -> type | None:
    return types.SimpleNamespace if owner.python_type is types.SimpleNamespace else user_class(owner)


def _memory(name: str) -> str:
    return f"attribute {name}"


def _example(c: Capture, owner: Object, name: str) -> Any:
    example = owner.example(c)
    if example is NO_EXAMPLE:
        return c.stored.get((id(owner.cls), name), NO_EXAMPLE)
    return c.stored.get((id(example), name), attributes_of(example).get(name, NO_EXAMPLE))


def _guesses(c: Capture, owner: Object, name: str) -> Guesses:
    """What the attribute is in this instance, and in others of its class."""
    cls = owner.cls
    assert cls

    def of_others() -> list[Any]:
        found = (attributes_of(each).get(name, NO_EXAMPLE) for each in census(c).instances.get(cls, ()))
        return [*found, *stored_in(c, cls, name)]

    guesses = Guesses([_example(c, owner, name), *of_others()])
    guesses.in_the_end = of_others
    return guesses


def _by_storage(
    c: Capture, owner: Object, in_values: Callable[[Node], Result], in_dict: Callable[[Node], Result]
) -> Result:
    """Go on with the address of the instance's values, or with its dict, which may be null."""
    b, example = c.b, owner.example(c)
    assert owner.cls
    place, offset = values_place(owner.cls), dict_offset(owner.cls)
    if offset is None:
        raise Unsupported(f"the attributes of {owner.describe()}")

    def with_dict() -> Result:
        return in_dict(b.load(OBJECT, owner.node, offset, CLASSES))

    if place is None:
        return with_dict()
    state = b.load(I64, owner.node, place.state, CLASSES)
    view = b.op("and", b.load(I64, owner.node, offset, CLASSES), place.dict_mask)
    has_values = b.all(b.op("ne", b.op("and", state, place.present_mask), 0), b.op("eq", view, 0))

    def with_values() -> Result:
        return in_values(state if place.indirect else owner.node)

    if example is NO_EXAMPLE or place.is_in_use(example):
        if c.bet("values", has_values, "an instance that has a `__dict__`"):
            return with_values()
    elif c.bet("values", b.negate(has_values), "an instance that has no `__dict__`"):
        return with_dict()
    return c.choose(has_values, with_values, with_dict)


def _in_values(c: Capture, owner: Object, base: Node, place: AttributePlace, name: str) -> Node:
    holder = None if base is owner.node else owner.node
    return c.b.load(OBJECT, base, place.values_bias + place.slot, _memory(name), holder)


def _guard_shared_names(c: Capture, cls: type) -> None:
    """No instance can have an attribute in its values for which the class has no place."""
    b, node = c.b, pinned(c, cls)
    with c.at_entry():
        count = b.load(I64, b.load(I64, node, layout().type_shared_keys), layout().keys_entry_count)
        c.guard(b.op("eq", count, len(shared_names(cls))), "instances have new attributes")


def _own_attribute(c: Capture, owner: Object, name: str, inherited: Callable[[], Result] | None) -> Result:
    b, cls, example = c.b, owner.cls, _example(c, owner, name)
    assert cls

    def either(is_set: Node, is_unset: Node, load: Callable[[], Node]) -> Result:
        def own() -> Result:
            c.guard(is_set, f"the attribute {name} is missing")
            return c.loaded(load(), _guesses(c, owner, name), Attribute(id(cls), name))

        def other() -> Result:
            assert inherited
            c.guard(is_unset, f"the attribute {name} is set")
            return inherited()

        if inherited is None:
            return own()
        if c.bet("own", is_unset if example is NO_EXAMPLE else is_set, f"{name} is set or unset"):
            return other() if example is NO_EXAMPLE else own()
        return c.choose(is_set, own, other)

    def in_values(base: Node) -> Result:
        place = attribute_place_in_class(cls, name)
        if place:
            node = _in_values(c, owner, base, place, name)
            return either(b.op("ne", node, 0), b.op("eq", node, 0), lambda: node)
        if inherited is None:
            raise Unsupported(f"the attribute {name} of {owner.describe()}, which no instance has had")
        _guard_shared_names(c, cls)
        return inherited()

    def in_dict(table: Node) -> Result:
        slot = namespaces.find(c, b.select(b.op("ne", table, 0), table, b.object(_NO_ATTRIBUTES)), name)
        return either(is_found(c, slot), b.op("eq", slot, ABSENT), lambda: value_at(c, table, slot))

    return _by_storage(c, owner, in_values, in_dict)


_NO_ATTRIBUTES: dict[str, Any] = {}


def _instance_dict(c: Capture, owner: Object) -> Result:
    def in_values(base: Node) -> Result:
        raise Unsupported("the first use of an instance's `__dict__`")

    def in_dict(table: Node) -> Result:
        c.checked(table, "the first use of an instance's `__dict__`")
        example = owner.example(c)
        return unbox(c, table, dict, NO_EXAMPLE if example is NO_EXAMPLE else own_attributes(example))

    return _by_storage(c, owner, in_values, in_dict)


def usual_attribute(c: Capture, owner: Value, text: str, missing: Callable[[], Result] | None) -> Result:
    """What `object.__getattribute__` gives. Without `missing`, a missing attribute is left to CPython."""
    cls = class_with_attributes(owner)
    assert cls
    found, offset = class_attribute(cls, text), slot_offset(cls, text)
    if isinstance(owner, Instance) and text in owner.names:
        return owner.values[owner.names.index(text)]
    if offset and isinstance(owner, Object):
        node = c.b.load(OBJECT, owner.node, offset, _memory(text))

        def in_slot() -> Result:
            return c.loaded(
                c.checked(node, f"{text} is not set"), _guesses(c, owner, text), Attribute(id(cls), text)
            )

        return c.choose(c.b.op("ne", node, 0), in_slot, missing) if missing else in_slot()
    if type(found) is _TUPLE_FIELD and is_named_tuple(owner):
        return item_at(c, as_tuple(owner), c.integer(found.__reduce__()[1][0]))
    if found is vars(object)["__class__"]:
        return class_value(c, cls)
    if text == "__dict__" and isinstance(owner, Object) and _is_dict_getter(cls, found):
        return _instance_dict(c, owner)

    if type(found) is property and found.fget and not missing:
        return call_special(c, "load_attr", owner, class_constant(c, cls, found.fget), owner)

    def inherited() -> Result:
        result = missing() if missing and (found is NO_EXAMPLE or offset) else bound(c, cls, text, owner)
        if result is None:
            raise Unsupported(f"the attribute {text} of {owner.describe()}")
        return result

    if not isinstance(owner, Object) or not cls.__dictoffset__ or defines(found, "__set__", "__delete__"):
        return inherited()
    # What the class holds would come first if its own class got a `__set__`.
    if found is not NO_EXAMPLE:
        pinned(c, type(found))
    return _own_attribute(c, owner, text, None if found is NO_EXAMPLE and not missing else inherited)


def _is_dict_getter(cls: type, found: Any) -> bool:
    is_native = type(found) in (types.GetSetDescriptorType, types.MemberDescriptorType)
    return is_native and found.__name__ == "__dict__" and found.__objclass__ in cls.__mro__


def is_named_tuple(value: Value) -> bool:
    """Or any other subclass of tuple that reads as a tuple does."""
    cls, names = user_class(value), ("__getitem__", "__len__", "__iter__")
    return cls is not None and all(class_attribute(cls, name) is vars(tuple)[name] for name in names)


def as_tuple(owner: Value) -> Value:
    """An instance of a subclass of tuple, for reading its length and items only."""
    if isinstance(owner, Record):
        return Tuple(owner.items)
    assert isinstance(owner, Object)
    return Object(owner.node, tuple)


@routine(reads=FROZEN, writes=(ALLOCATOR,))
def record_if_new(values: int, index: int, was_set: int) -> None:
    if not was_set:
        record_attribute(values, index)


def _set_own_attribute(c: Capture, owner: Object, name: str, value: Value) -> Result:
    b, cls = c.b, owner.cls
    assert cls

    def in_values(base: Node) -> Value:
        reserve(cls, [name])
        place = attribute_place_in_class(cls, name)
        if place is None:
            raise Unsupported(f"setting the attribute {name}, which no {owner.describe()} has had")
        is_set = b.op("ne", _in_values(c, owner, base, place, name), 0)
        is_new = _example(c, owner, name) is NO_EXAMPLE and not b.holds(is_set)
        is_new = is_new or not c.bet("set", is_set, f"the attribute {name} is new")
        replace_reference(c, owner.node, base, place.values_bias + place.slot, _memory(name), value)
        if is_new:
            values = b.add(b.convert("bitcast", base, I64), place.values_bias)
            b.call(record_if_new.callee, values, place.index, b.convert("zext", is_set, I64))
            b.append("keep", VOID, (owner.node,))
        return NONE

    def in_dict(table: Node) -> Value:
        c.checked(table, "an instance that has no attributes")
        example = owner.example(c)
        holder = c.heap_object(table, {} if example is NO_EXAMPLE else own_attributes(example))
        namespaces.store_name(c, holder, name, value)
        return NONE

    return _by_storage(c, owner, in_values, in_dict)


def _set_unbuilt(c: Capture, owner: Instance, name: str, value: Value) -> bool:
    attributes = dict(zip(owner.names, owner.values, strict=True)) | {name: value}
    if len(attributes) > _MOST_UNBUILT_ATTRIBUTES or owner in walk(value):
        return False
    c.replace({owner: replace(owner, names=tuple(attributes), values=tuple(attributes.values()))})
    return True


@rule(object.__setattr__, OWNER, str, Value)
def _set_usually(c: Capture, owner: Value, name: Value, value: Value, /) -> Result | None:
    cls, text = class_with_attributes(owner), c.known(name)
    if cls is None or not all(has_usual_access(base, "__setattr__") for base in builtin_bases(cls)):
        return None
    found, offset = class_attribute(cls, text), slot_offset(cls, text)
    if type(found) is property and found.fset:
        setter = class_constant(c, cls, found.fset)
        return call_special(c, "store_attr", owner, setter, owner, value)
    if not offset and (defines(found, "__set__", "__delete__") or not cls.__dictoffset__):
        return None
    if not offset and found is not NO_EXAMPLE and not is_builtin_class(type(found)):
        pinned(c, type(found))
    value = c.shareable(value)
    owner = c.concrete(owner)
    if isinstance(owner, Instance) and _set_unbuilt(c, owner, text, value):
        return NONE
    target = Object(c.build(owner), cls)
    value = c.concrete(value)

    def note(result: Value) -> Value:
        example = target.example(c)
        c.stored[id(cls if example is NO_EXAMPLE else example), text] = c.concrete(value).example(c)
        for guess in guesses_for(c, c.concrete(value)):
            note_stored(c, cls, text, guess)
        return result

    if offset:
        replace_reference(c, target.node, target.node, offset, _memory(text), value)
        return note(NONE)
    return c.then(_set_own_attribute(c, target, text, value), note)


def builtin_bases(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if is_builtin_class(base)]


@rule(setattr, OWNER, str, Value)
def _set_attribute(c: Capture, owner: Value, name: Value, value: Value, /) -> Result | None:
    cls, method = class_with_attributes(owner), special_method(c, owner, "__setattr__")
    if method:
        return c.then(call_special(c, "store_attr", owner, method, name, value), lambda _: NONE)
    result = _set_usually(c, owner, name, value) if cls and has_usual_access(cls, "__setattr__") else None
    return None if result is None else c.then(result, lambda _: NONE)
