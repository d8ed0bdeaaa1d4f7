"""Where native code finds things in CPython's objects, frames and thread states.

Offsets are found by searching objects of known content, so they hold for any patch release. A search reads
only inside its object, and a pointer is followed only after it has been identified some other way.
"""

import array
import ctypes
import functools
import struct
import sys
import threading
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from bytelift.cpython.depth import remaining_frames_offset
from bytelift.cpython.memory import WORD, c_function, read_byte, read_uint32, read_word, read_words

# The two low bits of a frame slot, where `Layout.tagged_slots` holds.
UNCOUNTED_TAG = 0b01
INT_TAG = 0b11
TAG_BITS = 2
#: The bits in each digit of an int.
DIGIT_BITS = 30

_VERSION = sys.version_info[:2]
_THREAD_STATE_WORDS = 26  # No version's PyThreadState is shorter.
_TP_FINALIZE_SLOT = 80
_COLLECTION_IS_DUE = 1 << 4


class LayoutError(RuntimeError):
    """This interpreter does not store its objects the way native code expects."""


@dataclass(frozen=True)
class RangeIterator:
    """Offsets of 64-bit fields. Without `index`, each step advances `start` and lowers `length`."""

    start: int
    step: int
    length: int
    index: int | None


class SequenceIterator(NamedTuple):
    """The iterators of lists, tuples and plain sequences. `it_seq` is NULL once they are exhausted."""

    it_index: int
    it_seq: int


class Layout(NamedTuple):
    """Byte offsets of 64-bit fields, unless a comment says otherwise."""

    thread_frame: tuple[int, ...]  # Successive loads from the thread state give the running frame.
    eval_breaker: tuple[int, ...]  # Load through all but the last, then add the last: 32 bits.
    eval_breaker_mask: int
    collection_mask: int  # The bit of it that asks for a garbage collection, if there is one.
    thread_tracing: tuple[int, ...]  # Pointers that are set under `sys.settrace`.
    recursion_remaining: int  # 32 bits.

    frame_data: int  # From a frame object to its interpreter frame, to which the next four apply.
    frame_function: int  # Tagged like a slot.
    frame_globals: int
    frame_builtins: int
    frame_slots: int  # The value stack follows the last slot.
    tagged_slots: bool  # If so, None, True and False must carry UNCOUNTED_TAG: whole words are compared.
    null_slot: int
    immortal_objects: bool  # If so, a count whose low 32 bits are negative is left alone.

    object_type: int
    var_size: int
    float_value: int
    complex_value: int
    int_digits: int  # 30 bits in each 32, least significant first.
    int_has_tag: bool  # `var_size` holds digits << 3 | flag << 2 | (1 - sign), not sign * digits.
    int_one_digit: int  # What `var_size` holds in a positive int of one digit that is not shared.
    tuple_items: int  # The items themselves.
    tuple_hash: int | None  # A cached hash, which must be reset to -1 if the items are replaced.
    list_items: int  # A pointer to the items.
    list_allocated: int
    cell_value: int
    module_dict: int
    slice_start: int  # Start, stop and step in a row.
    range_start: int  # Start, stop, step and length in a row, all objects.

    method_function: int
    method_self: int
    function_code: int
    function_globals: int
    function_builtins: int
    function_defaults: int
    function_kwdefaults: int
    function_closure: int
    function_name: int
    function_qualname: int
    builtin_self: int
    builtin_definition: int

    type_flags: int
    type_version: int  # 32 bits.
    type_finalize: int
    type_name: int  # In a class defined in Python.
    type_shared_keys: int  # In a class defined in Python: the keys its instances share, or NULL.

    dict_used: int
    dict_keys: int
    dict_values: int  # NULL unless the keys are shared among instances.
    keys_log2_size: int  # 8 bits, as are the next two.
    keys_log2_index_bytes: int
    keys_kind: int  # 0: entries are (hash, key, value). 1: (str, value). 2: as 1, with the values elsewhere.
    keys_entry_count: int
    keys_indices: int  # The entries follow, 1 << log2_index_bytes bytes later.

    str_length: int
    str_hash: int
    str_state: int  # 32 bits.
    str_kind_shift: int  # state >> shift & 7 is the size of a character.
    str_compact_mask: int
    str_ascii_mask: int
    str_ascii_data: int  # The characters of a compact ASCII string.
    str_compact_data: int  # The characters of any other compact string.

    range_iterator: RangeIterator
    sequence_iterator: SequenceIterator
    enumerate_index: int
    enumerate_iterator: int
    zip_iterators: int
    zip_strict: int  # 32 bits.


@functools.cache
def layout() -> Layout:
    """The running interpreter's layout. Raises `LayoutError` if any part cannot be confirmed."""
    require(sys.implementation.name == "cpython" and struct.calcsize("P") == WORD, "a 64-bit CPython")
    require(sys.byteorder == "little", "little-endian words")
    require(object.__basicsize__ == 2 * WORD, "an object header of two words")
    frames = _probe_frames()
    return Layout(
        **frames,
        **_probe_thread(frames["frame_data"]),
        **_probe_numbers(),
        **_probe_containers(),
        **_probe_callables(),
        **_probe_types(),
        **_probe_dicts(),
        **_probe_strings(),
        **_probe_iterators(),
    )


def require(holds: bool, expectation: str) -> None:
    if not holds:
        raise LayoutError(f"Python {sys.version.split()[0]} is not supported: expected {expectation}")


def _search(words: list[int], what: str, *wanted: int) -> int:
    """The byte offset of the first run of `wanted` in `words`."""
    run = [word % 2**64 for word in wanted]
    starts = [start for start in range(len(words)) if words[start : start + len(run)] == run]
    require(bool(starts), f"to find {what}")
    return starts[0] * WORD


def _contents(sample: object) -> list[int]:
    """The words of an object that has no second block of memory, or else those of its fixed part."""
    inline = isinstance(sample, (tuple, int, types.FrameType))
    size = sample.__sizeof__() if inline else type(sample).__basicsize__
    return read_words(id(sample), size // WORD)


def field_of(sample: object, *wanted: int) -> int:
    """The offset at which `sample` holds these words. The count is skipped, as it could equal anything."""
    return WORD + _search(_contents(sample)[1:], f"a field of {type(sample).__name__}", *wanted)


def pointer_in(sample: object, *targets: object) -> int:
    return field_of(sample, *map(id, targets))


def _float_bits(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little")


def _finished_frame(first: object, second: object, unbound: object) -> types.FrameType:
    del unbound
    return sys._getframe()


def _probe_frames() -> dict[str, Any]:
    # A frame that outlives its call moves into the frame object, where it can be searched safely.
    marker = object()
    frame = _finished_frame(marker, None, None)
    address, words, builtins = id(frame), _contents(frame), frame.f_builtins
    del frame  # It refers back to this one, and the cycle would keep the program's frames alive.
    inward = [index for index, word in enumerate(words) if address < word < address + len(words) * WORD]
    require(bool(inward), "a finished frame to lie in its frame object")
    data = words[(words[inward[0]] - address) // WORD :]
    untagged = [word & ~UNCOUNTED_TAG for word in data]
    slots = _search(untagged, "a frame's locals", id(marker), id(None), 0)
    none_slot, null_slot = data[slots // WORD + 1 : slots // WORD + 3]
    tagged = _VERSION >= (3, 14)
    tag = UNCOUNTED_TAG if tagged else 0
    require((none_slot, null_slot) == (id(None) | tag, tag), "other tags in a frame's slots")
    return {
        "frame_data": inward[0] * WORD,
        "frame_function": _search(untagged, "a frame's function", id(_finished_frame)),
        "frame_globals": _search(data, "a frame's globals", id(globals())),
        "frame_builtins": _search(data, "a frame's builtins", id(builtins)),
        "frame_slots": slots,
        "tagged_slots": tagged,
        "null_slot": null_slot,
    }


def _probe_thread(frame_data: int) -> dict[str, Any]:
    thread = c_function("PyThreadState_Get", ctypes.c_void_p)()
    interpreter = c_function("PyInterpreterState_Get", ctypes.c_void_p)()
    running = read_word(id(sys._getframe()) + frame_data)
    # Read without a Python call in between, so that the running frame is this one.
    words = (ctypes.c_uint64 * _THREAD_STATE_WORDS).from_address(thread)[:]
    interpreter_field = _search(words, "a thread's interpreter", interpreter)

    # Installing a tracer to look for it would disturb debuggers, so count back from a later field.
    identity = _search(words, "a thread's identity", threading.get_ident())
    tracing = identity - (10 if _VERSION == (3, 11) else 8) * WORD
    tracer = sys.gettrace()
    require(words[tracing // WORD + 2] == (0 if tracer is None else id(tracer)), "to find the tracer")

    thread_frame: tuple[int, ...]
    eval_breaker: tuple[int, ...]
    if _VERSION >= (3, 13):
        thread_frame = (_search(words, "the running frame", running),)
        # The upper bits count changes of instrumentation.
        eval_breaker, mask = (interpreter_field + WORD,), 0xFF
        require(words[eval_breaker[0] // WORD] < 2**32, "the eval breaker after the interpreter")
    else:
        # The record of the running C call lies just before the two hooks, between confirmed fields.
        c_frame, current = tracing - 2 * WORD, WORD if _VERSION == (3, 11) else 0
        require(c_frame == 7 * WORD and words[c_frame // WORD] != 0, "a thread's C frame")
        found = ctypes.c_uint64.from_address(words[c_frame // WORD] + current).value
        require(found == running, "the running frame in the C frame")
        thread_frame = (c_frame, current)
        breaker, limit = (100, 96) if _VERSION == (3, 11) else (368, 376)
        beside_limit = read_uint32(interpreter + limit) == sys.getrecursionlimit()
        require(beside_limit and read_uint32(interpreter + breaker) <= 1, "to find the eval breaker")
        eval_breaker, mask = (interpreter_field, breaker), 1
    return {
        "thread_frame": thread_frame,
        "eval_breaker": eval_breaker,
        "eval_breaker_mask": mask,
        "collection_mask": mask & _COLLECTION_IS_DUE,
        "thread_tracing": (tracing,),
        "recursion_remaining": remaining_frames_offset(),
    }


def _probe_numbers() -> dict[str, Any]:
    require(sys.int_info[:2] == (DIGIT_BITS, 4), "digits of 30 bits")
    number = -(5 + (7 << 30))
    var_size = field_of((None,) * 11, 11)
    size = read_word(id(number) + var_size)
    require(size in (-2 % 2**64, 2 << 3 | 2), "an int's sign and size in its third word")
    return {
        "immortal_objects": read_uint32(id(None)) >= 2**31,
        "object_type": pointer_in(1.5, float),
        "var_size": var_size,
        "float_value": field_of(1.5, _float_bits(1.5)),
        "complex_value": field_of(1.5 + 2.5j, _float_bits(1.5), _float_bits(2.5)),
        "int_digits": field_of(number, 5 + (7 << 32)),
        "int_has_tag": size == 2 << 3 | 2,
        "int_one_digit": 1 << 3 if size == 2 << 3 | 2 else 1,
    }


def _probe_containers() -> dict[str, Any]:
    first, second, third = triple = object(), object(), object()
    items = [first, second, third]
    items.append(first)
    allocated = (items.__sizeof__() - list.__basicsize__) // WORD
    list_allocated = field_of(items, allocated)
    list_items = list_allocated - WORD
    require(field_of(items, len(items)) == list_items - WORD, "a list to be its size, items and capacity")
    require(read_words(read_word(id(items) + list_items), 3) == list(map(id, triple)), "a list's items")
    tuple_items = pointer_in(triple, *triple)
    span = range(1000, 1900, 300)
    return {
        "tuple_items": tuple_items,
        "tuple_hash": field_of(triple, hash(triple)) if tuple_items > 3 * WORD else None,
        "list_items": list_items,
        "list_allocated": list_allocated,
        "cell_value": pointer_in(types.CellType(first), first),
        "module_dict": pointer_in(types, vars(types)),
        "slice_start": pointer_in(slice(*triple), *triple),
        "range_start": pointer_in(span, span.start, span.stop, span.step, len(span)),
    }


def _probe_callables() -> dict[str, Any]:
    owner: list[object] = []

    def function(positional: int = 1, *, keyword: int = 2) -> object:
        return owner

    method = types.MethodType(function, owner)
    builtin = owner.append
    builtin_self = pointer_in(builtin, owner)
    # A bound builtin shares its definition, and nothing else before its owner, with its descriptor.
    definition = builtin_self - WORD
    require(definition >= 2 * WORD, "a builtin's definition before its owner")
    field_of(list.append, read_word(id(builtin) + definition))
    return {
        "method_function": pointer_in(method, function),
        "method_self": pointer_in(method, owner),
        **{
            f"function_{name}": pointer_in(function, getattr(function, f"__{name}__"))
            for name in (
                "code",
                "globals",
                "builtins",
                "defaults",
                "kwdefaults",
                "closure",
                "name",
                "qualname",
            )
        },
        "builtin_self": builtin_self,
        "builtin_definition": definition,
    }


def _probe_types() -> dict[str, Any]:
    class Sample:
        value = 0

        def __del__(self) -> None: ...

    words = read_words(id(Sample), type.__basicsize__ // WORD)
    type_slot = c_function("PyType_GetSlot", ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    finalize = _search(words, "a type's finalizer", type_slot(Sample, _TP_FINALIZE_SLOT))
    version = finalize - WORD
    # A lookup assigns a version and a store withdraws it.
    Sample.value += 1
    withdrawn = read_uint32(id(Sample) + version)
    require(Sample.value == 1 and withdrawn == 0 != read_uint32(id(Sample) + version), "a type's version")
    return {
        "type_flags": _search(read_words(id(Sample), len(words)), "a type's flags", Sample.__flags__),
        "type_version": version,
        "type_finalize": finalize,
        "type_name": _search(words, "a class's name", id(Sample.__name__)),
    }


def _probe_dicts() -> dict[str, Any]:
    class Sample:
        def __init__(self) -> None:
            self.name = None

    # Two instances share their keys and not their values, and a plain dict has no separate values.
    one, other = vars(Sample()), vars(Sample())
    plain: dict[object, object] = {f"key{number}": object() for number in range(7)}
    keys, values = 4 * WORD, 5 * WORD
    shared = [read_word(id(one) + field) == read_word(id(other) + field) for field in (keys, values)]
    require(shared == [True, False] and read_word(id(plain) + values) == 0, "a dict's keys and values")

    log2_size, log2_index_bytes, kind, entry_count, indices = 8, 9, 10, 24, 32
    general: dict[object, object] = {1.5: None}
    for sample, header in ((plain, [4, 4, 1]), (general, [3, 3, 0])):
        table = read_word(id(sample) + keys)
        found = [read_byte(table + field) for field in (log2_size, log2_index_bytes, kind)]
        require(found == header and read_word(table + entry_count) == len(sample), "the header of dict keys")
        key, value = next(iter(sample.items()))
        entry = [id(key), id(value)] if sample is plain else [hash(key), id(key), id(value)]
        require(read_words(table + indices + (1 << header[1]), len(entry)) == entry, "a dict's entries")
    require(read_byte(read_word(id(one) + keys) + kind) == 2, "shared keys to be marked")
    class_words = read_words(id(Sample), type.__basicsize__ // WORD)
    return {
        "type_shared_keys": _search(class_words, "a class's shared keys", read_word(id(one) + keys)),
        "dict_used": field_of(plain, len(plain)),
        "dict_keys": keys,
        "dict_values": values,
        "keys_log2_size": log2_size,
        "keys_log2_index_bytes": log2_index_bytes,
        "keys_kind": kind,
        "keys_entry_count": entry_count,
        "keys_indices": indices,
    }


def _probe_strings() -> dict[str, Any]:
    length = 41
    plain = "a".ljust(length, "b")
    hashed = hash(plain)
    words = read_words(id(plain), plain.__sizeof__() // WORD)
    str_hash = _search(words, "a string's hash", hashed)
    state = str_hash + WORD
    shift = 2
    compact, is_ascii = 8 << shift, 16 << shift
    data: dict[bool, int] = {}
    for letter, size in (("a", 1), ("\xe9", 1), ("\u20ac", 2), ("\U0001f600", 4)):
        text = letter.ljust(length, "b")
        expected = size << shift | compact | is_ascii * text.isascii()
        require(read_uint32(id(text) + state) & 31 << shift == expected, "a string's kind and flags")
        start = data.setdefault(text.isascii(), text.__sizeof__() - (length + 1) * size)
        require(ctypes.string_at(id(text) + start, size) == ord(letter).to_bytes(size, "little"), "text")
    return {
        "str_length": WORD + _search(words[1:], "a string's length", length),
        "str_hash": str_hash,
        "str_state": state,
        "str_kind_shift": shift,
        "str_compact_mask": compact,
        "str_ascii_mask": is_ascii,
        "str_ascii_data": data[True],
        "str_compact_data": data[False],
    }


def advanced(iterator: Iterator[object], steps: int) -> Iterator[object]:
    for _ in range(steps):
        next(iterator)
    return iterator


def _probe_iterators() -> dict[str, Any]:
    class Sequence:
        def __getitem__(self, index: int) -> int:
            return index

    numbers = advanced(iter(range(100, 170, 7)), 3)
    counts = _VERSION == (3, 11)
    start = field_of(numbers, 100, 7, 10) if counts else field_of(numbers, 121, 7, 7)
    index = field_of(numbers, 3) if counts else None

    sequences: list[Any] = [[None] * 5, (None,) * 5, Sequence(), "abcde", "\xe9bcde", b"abcde"]
    sequences += (bytearray(5), array.array("b", bytes(5)))
    positions = {field_of(advanced(iter(sequence), 3), 3, id(sequence)) for sequence in sequences}
    positions |= {field_of(advanced(reversed(each), 1), 3, id(each)) for each in sequences[:2]}
    require(len(positions) == 1, "all sequence iterators to be alike")
    position = positions.pop()

    enumeration = enumerate(numbers, 1234)
    strict, lenient = zip(numbers, strict=True), zip(numbers, strict=False)
    zip_iterators = pointer_in(strict, strict.__reduce__()[1])
    zip_strict = zip_iterators + 2 * WORD
    require(zip_strict < zip.__basicsize__, "zip to end with its strictness")
    require([read_uint32(id(each) + zip_strict) for each in (strict, lenient)] == [1, 0], "zip's strictness")
    return {
        "range_iterator": RangeIterator(start, start + WORD, start + 2 * WORD, index),
        "sequence_iterator": SequenceIterator(position, position + WORD),
        "enumerate_index": field_of(enumeration, 1234),
        "enumerate_iterator": pointer_in(enumeration, numbers),
        "zip_iterators": zip_iterators,
        "zip_strict": zip_strict,
    }
