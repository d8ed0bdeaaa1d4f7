"""Where instances of plain classes keep their attributes, described so that no version test is needed.

Nothing here looks at the class's descriptors, `__getattribute__` or `__setattr__`. Whoever uses a place must
rule those out, and guard `type_version`.
"""

import contextlib
import ctypes
import functools
import sys
import types
from dataclasses import dataclass

from bytelift.cpython.frames import NULL
from bytelift.cpython.layout import layout, require
from bytelift.cpython.memory import WORD, c_function, object_at, read_byte, read_uint32, read_word, read_words

_INLINE_VALUES_FLAG = 1 << 2
_MANAGED_DICT_FLAG = 1 << 4
IMMUTABLE_TYPE = 1 << 8
_DICT_OFFSET = -3 * WORD
#: From the start of the values of a dict whose keys are shared, to the first of them.
SHARED_VALUES = WORD if sys.version_info >= (3, 13) else 0


@dataclass(frozen=True)
class AttributePlace:
    """How to reach one attribute in any instance of one class::

        word = load(instance + state)
        if word & present_mask:
            values = (word if indirect else instance) + values_bias
            value = load(values + slot)               # NULL if the attribute is unset
        else:
            dict = load(instance + instance_dict)     # NULL if there is no attribute at all

    Every instance has room for the slot. Such a dict often still has the class's shared keys, and then
    holds the value at `dict_slot` in its own values.

    A store to the slot also needs `load(instance + instance_dict) & dict_mask == 0`: no dict is a view of the
    values. If the slot was NULL, the store is recorded, all in single bytes::

        count = values[order_count]
        room = 0 if order_capacity is None else 8 * values[order_capacity]
        values[order_start + room + order_step * count] = index
        values[order_count] = count + 1
    """

    index: int
    state: int
    present_mask: int
    indirect: bool
    values_bias: int
    instance_dict: int
    dict_mask: int
    dict_slot: int
    order_count: int
    order_capacity: int | None
    order_start: int
    order_step: int

    @property
    def slot(self) -> int:
        return self.index * WORD

    def values_address(self, instance: object) -> int | None:
        """Where `instance` has its values, or None if it uses a dict."""
        word = read_word(id(instance) + self.state)
        if not word & self.present_mask:
            return None
        return (word if self.indirect else id(instance)) + self.values_bias

    def is_in_use(self, instance: object) -> bool:
        """Whether `instance` has values, and no dict that is a view of them."""
        has_view = read_word(id(instance) + self.instance_dict) & self.dict_mask
        return self.values_address(instance) is not None and not has_view

    def read(self, instance: object) -> object:
        """What native code would load from the slot: `NULL` if it is empty, or if a dict is used."""
        values = self.values_address(instance)
        address = 0 if values is None else read_word(values + self.slot)
        return object_at(address) if address else NULL


def attribute_place_in_class(cls: type, name: str) -> AttributePlace | None:
    """The place that `cls` reserves for an attribute, which it does once any instance has had it."""
    _check_places()
    return _find_place(cls, name)


def type_version(cls: type) -> int:
    """A number that changes whenever `cls` or a base of it is modified, or 0 if there is none to be had."""
    _assign_version(cls)
    return read_uint32(id(cls) + layout().type_version)


if sys.version_info >= (3, 12):
    _assign_version = c_function("PyUnstable_Type_AssignVersionTag", ctypes.c_int, ctypes.py_object)
else:
    _lookup = c_function("_PyType_Lookup", ctypes.c_void_p, ctypes.py_object, ctypes.py_object)

    def _assign_version(cls: type) -> None:
        _lookup(ctypes.py_object(cls), "__init__")


def values_place(cls: type) -> AttributePlace | None:
    """The first place, if instances of `cls` can have values at all."""
    _check_places()
    return _describe(cls, 0) if _shared_keys(cls) else None


def general_place() -> AttributePlace:
    """The first place in a class with no slots and no built-in base."""
    return _describe(object, 0)


def dict_offset(cls: type) -> int | None:
    """Where an instance that has no values in use keeps its dict, or NULL."""
    if cls.__flags__ & _MANAGED_DICT_FLAG:
        return _DICT_OFFSET
    return cls.__dictoffset__ if cls.__dictoffset__ > 0 else None


def own_attributes(instance: object) -> dict[str, object]:
    """The dict of `instance` if it uses one, or else a copy of its values. Never creates `__dict__`."""
    cls = type(instance)
    place, offset = values_place(cls), dict_offset(cls)
    if place and place.is_in_use(instance):
        names = shared_names(cls)
        addresses = read_words(place.values_address(instance) or 0, len(names))
        return {name: object_at(address) for name, address in zip(names, addresses, strict=True) if address}
    address = offset and read_word(id(instance) + offset)
    table = object_at(address) if address else None
    return table if type(table) is dict else {}


def attributes_of(instance: object) -> dict[str, object]:
    """As `own_attributes`, together with the slots that are set."""
    found = dict(own_attributes(instance))
    for base in type(instance).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if type(member) is types.MemberDescriptorType and member.__objclass__ is base:
                with contextlib.suppress(AttributeError):
                    found[name] = member.__get__(instance)
    return found


def is_builtin_class(cls: type) -> bool:
    """Whether the class can never change."""
    return bool(cls.__flags__ & IMMUTABLE_TYPE)


def _shared_keys(cls: type) -> int:
    needed = _INLINE_VALUES_FLAG if sys.version_info >= (3, 13) else _MANAGED_DICT_FLAG
    # Only heap types have these flags, and so only they have the field.
    return read_word(id(cls) + layout().type_shared_keys) if cls.__flags__ & needed else 0


def shared_names(cls: type) -> list[str]:
    """The attributes for which `cls` has a place, in order. The list only ever grows."""
    offsets, keys = layout(), _shared_keys(cls)
    if not keys:
        return []
    entries = keys + offsets.keys_indices + (1 << read_byte(keys + offsets.keys_log2_index_bytes))
    names = read_words(entries, 2 * read_word(keys + offsets.keys_entry_count))[::2]
    return [str(object_at(address)) for address in names]


def _find_place(cls: type, name: str) -> AttributePlace | None:
    names = shared_names(cls)
    return _describe(cls, names.index(name)) if name in names else None


def _describe(cls: type, index: int) -> AttributePlace:
    if sys.version_info >= (3, 13):
        # The values follow the instance, behind a word of four bytes: capacity, count, embedded, valid.
        header = vars(type)["__basicsize__"].__get__(cls)
        return AttributePlace(
            index=index,
            state=header,
            present_mask=0xFF << 24,
            indirect=False,
            values_bias=header + WORD,
            instance_dict=_DICT_OFFSET,
            dict_mask=2**64 - 1,
            dict_slot=SHARED_VALUES + index * WORD,
            order_count=1 - WORD,
            order_capacity=-WORD,
            order_start=0,
            order_step=1,
        )
    # 3.12 keeps either the dict or the address of the values, less one, in a single word.
    shares_word = sys.version_info >= (3, 12)
    return AttributePlace(
        index=index,
        state=_DICT_OFFSET if shares_word else _DICT_OFFSET - WORD,
        present_mask=1 if shares_word else 2**64 - 1,
        indirect=True,
        values_bias=1 if shares_word else 0,
        instance_dict=_DICT_OFFSET,
        dict_mask=0,
        dict_slot=SHARED_VALUES + index * WORD,
        order_count=-2,
        order_capacity=None,
        order_start=-3,
        order_step=-1,
    )


@functools.cache
def _check_places() -> None:
    class Sample:
        first: object
        second: object

    earlier, sample = Sample(), Sample()
    earlier.first = earlier.second = None
    sample.second = marker = object()
    sample.first = None
    place = _find_place(Sample, "second")
    require(place is not None and place.index == 1, "instances to share their keys")
    assert place is not None

    # The dict takes over the same values, which confirms their address before it is followed.
    values = place.values_address(sample)
    attributes = vars(sample)
    require(read_word(id(sample) + place.instance_dict) == id(attributes), "to find an instance's dict")
    slot = read_word(id(attributes) + layout().dict_values) + place.dict_slot
    require(values == slot - place.slot and read_word(slot) == id(marker), "to find an instance's values")
    assert values is not None

    room = 0 if place.order_capacity is None else WORD * read_byte(values + place.order_capacity)
    order = [read_byte(values + place.order_start + room + place.order_step * count) for count in (0, 1)]
    require(read_byte(values + place.order_count) == 2 and order == [1, 0], "an instance's insertion order")
    sample.__dict__ = {}
    require(place.values_address(sample) is None, "an instance to give up its values for a new dict")
