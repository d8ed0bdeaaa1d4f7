"""Classes that the program keeps changing, as it does by counting their instances in an attribute.

Each change gives a class a new version, so these are told by their addresses instead. A region checks at its
entry that nothing but their *data* has changed, and reads that from their dicts.
"""

from __future__ import annotations

import ctypes
import weakref
from types import GetSetDescriptorType, MemberDescriptorType
from typing import TYPE_CHECKING, Any

from bytelift.cpython.attributes import IMMUTABLE_TYPE, is_builtin_class, type_version
from bytelift.cpython.containers import TYPE_DESCRIPTOR_GET, TYPE_DICT, TYPE_MRO
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import read_word, read_words
from bytelift.ir.intrinsics import address, c_int, c_word, load, load32, scratch, store
from bytelift.ir.nodes import CLASSES, Node, Symbol
from bytelift.ir.routines import routine

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

#: A likeness starts with whether all that it names still lives, and the last version that matched it. Then
#: comes each base, with the words of each of its entries, and `_END`. Those are the key, the value, its
#: class, and the number and addresses of the functions that it wraps. Data has zeros for all but the key.
_LIVES, _MATCHED, _BASES = 0, 8, 16
_END = -1
_WRAPPED = object.__basicsize__
#: By the id of a class: the version that capture first found, or 0 once it is known to be restless.
_versions: dict[int, tuple[int, weakref.ref[type]]] = {}


def note_change(cls: type) -> None:
    _note(cls, 0)


def _note(cls: type, version: int) -> None:
    key = id(cls)
    _versions[key] = version, weakref.ref(cls, lambda _: _versions.pop(key, None))


def _has_changed(cls: type) -> bool:
    version = type_version(cls)
    if id(cls) not in _versions:
        _note(cls, version)
    return not version or _versions[id(cls)][0] != version


def is_restless(cls: type) -> bool:
    return any(_has_changed(base) for base in cls.__mro__ if not is_builtin_class(base))


def is_class_of_data(cls: type) -> bool:
    return is_builtin_class(cls) and not read_word(id(cls) + TYPE_DESCRIPTOR_GET)


def is_data(name: object, value: object) -> bool:
    """Whether an entry of a class means nothing to the attribute protocol, or to any operator."""
    return type(name) is str and not name.startswith("__") and is_class_of_data(type(value))


@routine(glue=True)
def _matches_entries(table: int, words: int) -> int:
    """The address of the words that follow, or null."""
    position = scratch(24)
    store(position, 0)
    while c_int.PyDict_Next(table, position, position + 8, position + 16):
        value = load(position + 16)
        cls = load(value + layout().object_type)
        if load(words) != load(position + 8):
            return 0
        if load(words + 8):
            if load(words + 8) != value or load(words + 16) != cls:
                return 0
        elif load(cls + TYPE_DESCRIPTOR_GET) or not load(cls + layout().type_flags) & IMMUTABLE_TYPE:
            return 0
        for index in range(load(words + 24)):
            if load(value + _WRAPPED + 8 * index) != load(words + 32 + 8 * index):
                return 0
        words += 32 + 8 * load(words + 24)
    return words + 8 if load(words) == _END else 0


@routine(reads=CLASSES, writes=(), glue=True)
def is_like(cls: int, likeness: int) -> int:
    if not load(likeness + _LIVES):
        return 0
    if load32(cls + layout().type_version) == load(likeness + _MATCHED):
        return 1
    bases, words = load(cls + TYPE_MRO), likeness + _BASES
    for index in range(load(bases + layout().var_size)):
        base = load(bases + layout().tuple_items + 8 * index)
        if load(words) != base:
            return 0
        words += 8
        if not load(base + layout().type_flags) & IMMUTABLE_TYPE:
            words = _matches_entries(load(base + TYPE_DICT), words)
            if not words:
                return 0
    if load(words) != _END:
        return 0
    # A lookup gives the class a version, while there are any left.
    c_word._PyType_Lookup(cls, address("__init__"))
    version = load32(cls + layout().type_version)
    store(likeness + _MATCHED, version or _END)
    return 1


def _wrapped(value: object) -> list[object]:
    """The functions in a property or the like, which stand for it, since it has no weak references."""
    kind: Any = type(value)
    names = {property: ("fget", "fset"), classmethod: ("__func__",), staticmethod: ("__func__",)}
    parts = [getattr(value, name) for cls in names if cls is kind for name in names[cls]]
    addresses = [0 if part is None else id(part) for part in parts]
    return parts if read_words(id(value) + _WRAPPED, len(parts)) == addresses else []


def _likeness(cls: type) -> Symbol:
    """It must not keep the class alive, nor let another object pass for one that has died."""
    words, named = [1, _END], list[object]()
    for base in cls.__mro__:
        words.append(id(base))
        named.append(base)
        if not is_builtin_class(base):
            for name, value in list(vars(base).items()):
                parts = _wrapped(value)
                identity = (0, 0) if is_data(name, value) else (id(value), id(type(value)))
                words += id(name), *identity, len(parts), *read_words(id(value) + _WRAPPED, len(parts))
                named += [name] if is_data(name, value) else [name, *(parts or [value])]
            words.append(_END)
    likeness = (ctypes.c_int64 * (len(words) + 1))(*words, _END)

    def held(value: object) -> Any:
        try:
            return weakref.ref(value, lambda _: likeness.__setitem__(_LIVES // 8, 0))
        except TypeError:
            # These hold their class, and only the making of another class makes more.
            return None if type(value) in (GetSetDescriptorType, MemberDescriptorType) else value

    return Symbol("likeness", ctypes.addressof(likeness), (likeness, list(map(held, named))))


def address_of(c: Capture, cls: type) -> Node:
    return c.b.symbol(Symbol("class", id(cls)))


def require_likeness(c: Capture, cls: type) -> None:
    if (id(cls), _likeness) not in c.stored:
        c.stored[id(cls), _likeness] = _likeness(cls)
    with c.at_entry():
        likeness = c.b.symbol(c.stored[id(cls), _likeness])
        c.checked(c.b.call(is_like.callee, address_of(c, cls), likeness), "a class has changed")
