"""Where native code finds things in sets, deques, byte buffers, their iterators, and the slots of types."""

import array
import collections
import functools
import types
import weakref
from typing import Any, NamedTuple

from bytelift.cpython.layout import advanced, field_of, layout, pointer_in, require
from bytelift.cpython.memory import WORD, read_word, read_words
from bytelift.cpython.versions import VERSION

#: Fields of a type object, whose order extension modules rely on.
TYPE_HASH, TYPE_GET_ATTRIBUTE, TYPE_SET_ATTRIBUTE = 120, 144, 152
TYPE_TRAVERSE, TYPE_COMPARE, TYPE_WEAK_LIST, TYPE_NEW = 184, 200, 208, 312
TYPE_DICT, TYPE_DESCRIPTOR_GET, TYPE_MRO = 264, 272, 344
#: The flag of classes whose instances the collector can traverse.
COLLECTED = 1 << 14
LIST_OR_SUBCLASS = 1 << 25
#: The flags that patterns test.
MATCHES_AS_SEQUENCE, MATCHES_AS_MAPPING, MATCHES_ITSELF = 1 << 5, 1 << 6, 1 << 22
#: The ints of which there is only ever one object.
LOWEST_SHARED_INT, HIGHEST_SHARED_INT = -5, 1024 if VERSION >= (3, 15) else 256
#: A set tries this many neighbours of an entry before it jumps.
SET_NEIGHBOURS = 9
DEQUE_BLOCK = 64
BYTES_DATA = bytes.__basicsize__ - 1


class Containers(NamedTuple):
    """Byte offsets of 64-bit fields."""

    int_spacing: int  # Between the shared ints, which lie in a row.
    weak_referent: int  # None once it has died.
    member_definition: int  # In a slot's descriptor. The definition's third word is the slot's offset.
    set_used: int
    set_mask: int
    set_table: int  # Entries are (key, hash). The key is NULL if unused, and the hash is -1 if deleted.
    deque_blocks: int  # Leftmost and rightmost. A block is a link, its items, and a link.
    deque_indexes: int  # Of the leftmost and the rightmost item in their blocks.
    deque_state: int  # Counts changes, for iterators.
    deque_limit: int  # -1 if there is none.
    deque_iterator: int  # A block, an index, the deque, its state and the number of items left, in a row.
    default_factory: int
    dict_iterator: int  # The dict, its size, a position, a tuple and the number of items left, in a row.
    array_items: int
    array_descriptor: int  # One for each type code.
    bytearray_items: int


@functools.cache
def containers() -> Containers:
    """Raises `LayoutError` if any part cannot be confirmed."""
    spacing = id(1) - id(0)
    shared = range(LOWEST_SHARED_INT, HIGHEST_SHARED_INT + 1)
    require(all(id(number) == id(0) + number * spacing for number in shared), "small ints in a row")
    fields = read_word(id(set) + TYPE_WEAK_LIST), read_word(id(Containers) + TYPE_MRO)
    require(fields == (set.__weakrefoffset__, id(Containers.__mro__)), "the usual order in a type")
    return Containers(
        int_spacing=spacing,
        weak_referent=pointer_in(weakref.ref(Containers), Containers),
        **_probe_members(),
        **_probe_sets(),
        **_probe_deques(),
        **_probe_dicts(),
        **_probe_buffers(),
    )


def member_offset(descriptor: types.MemberDescriptorType) -> int:
    """Where instances keep one of their `__slots__`."""
    return read_word(read_word(id(descriptor) + containers().member_definition) + 2 * WORD)


def _probe_members() -> dict[str, Any]:
    class Sample:
        __slots__ = ("first", "second")

    descriptor = vars(Sample)["second"]
    definition = types.MemberDescriptorType.__basicsize__ - WORD
    require(
        pointer_in(descriptor, Sample) == definition - 3 * WORD, "a descriptor to end with its definition"
    )
    require(read_word(read_word(id(descriptor) + definition) + 2 * WORD) == 3 * WORD, "a slot's offset")
    return {"member_definition": definition}


def _probe_sets() -> dict[str, Any]:
    # In a table of 32 entries the last two collide, and end up next to each other.
    numbers = set(iter([20, 21, 22, 23, 24, 1, 33]))
    numbers.remove(20)
    used = field_of(numbers, 7, 6, 31) + WORD
    entries = read_words(read_word(id(numbers) + used + 2 * WORD), 64)
    require(entries[2:6] == [id(1), 1, id(33), 33] and entries[41] == 2**64 - 1, "a set's entries")
    return {"set_used": used, "set_mask": used + WORD, "set_table": used + 2 * WORD}


def _probe_deques() -> dict[str, Any]:
    queue = collections.deque([object(), object(), object()], 77)
    limit = field_of(queue, 77)
    blocks, indexes = limit - 5 * WORD, limit - 3 * WORD
    left, right = read_words(id(queue) + indexes, 2)
    require(blocks == layout().var_size + WORD and right == left + 2 < DEQUE_BLOCK, "a deque's indexes")
    require(read_word(read_word(id(queue) + blocks) + WORD * (left + 1)) == id(queue[0]), "a deque's items")
    state = read_word(id(queue) + limit - WORD)
    iterator = field_of(
        advanced(iter(queue), 1), read_word(id(queue) + blocks), left + 1, id(queue), state, 2
    )
    queue.extend(range(DEQUE_BLOCK - right))
    require(read_word(id(queue) + indexes + WORD) == 0, "the size of a deque's blocks")
    return {
        "deque_blocks": blocks,
        "deque_indexes": indexes,
        "deque_state": limit - WORD,
        "deque_limit": limit,
        "deque_iterator": iterator,
    }


def _probe_dicts() -> dict[str, Any]:
    table = dict.fromkeys(range(7))
    return {
        "default_factory": pointer_in(collections.defaultdict(list), list),
        "dict_iterator": field_of(advanced(iter(table), 2), id(table), 7, 2, 0, 5),
    }


def _probe_buffers() -> dict[str, Any]:
    numbers, others = array.array("d", [0.0] * 3), array.array("d")
    items = field_of(numbers, numbers.buffer_info()[0])
    descriptor = items + 2 * WORD
    found = [read_word(id(each) + descriptor) for each in (numbers, others, array.array("i"))]
    require(found[0] == found[1] != found[2], "an array's descriptor")
    # Deleting from the front moves the start of a bytearray, and not its memory.
    data = bytearray(range(40))
    del data[:3]
    start = layout().var_size + 3 * WORD
    require(read_word(id(data) + start) == read_word(id(data) + start - WORD) + 3, "a bytearray's start")
    return {"array_items": items, "array_descriptor": descriptor, "bytearray_items": start}
