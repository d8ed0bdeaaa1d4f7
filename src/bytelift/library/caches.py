"""Calls of functions under `functools.cache` and `lru_cache`.

The dict of a cache with a limit holds *links*. With the wrapper they form a ring, from the oldest on.
"""

import ctypes
import functools
import gc
import operator
from typing import Any, NamedTuple

from bytelift.capture.census import contents, note_stored, stored_in
from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import Detour, finish_by, finish_call, is_operand, through
from bytelift.capture.entries import ALL_ENTRIES, UNSURE, UNSURE_KEY, value_at
from bytelift.capture.references import NOISY_DEATH, SEARCH_DEPTH, dies_quietly, may_die_noisily, object_of
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, Known, Object, Tuple, Value
from bytelift.capture.variants import from_container, guesses_for
from bytelift.cpython.layout import field_of, layout, pointer_in, require
from bytelift.cpython.memory import object_at, read_uint32, read_word, read_words
from bytelift.ir.intrinsics import address, c_int, c_word, load, release, retain, store
from bytelift.ir.nodes import DICTS, EVERYTHING, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I32, I64, OBJECT
from bytelift.library.equality import is_key
from bytelift.library.keys import find_key, hashes_itself
from bytelift.library.partials import Partial

_WRAPPER: Any = type(functools.cache(print))
_COUNTS, _RING = "cache statistics", "cache order"
_NO_LIMIT = -1
_TYPED = "a cache that tells types apart"
#: In a link. The wrapper has the first two.
_EARLIER, _LATER, _HASH, _KEY, _RESULT = range(object.__basicsize__, object.__basicsize__ + 40, 8)


class _Fields(NamedTuple):
    function: int
    table: int
    #: 32 bits.
    typed: int
    limit: int
    hits: int
    misses: int
    link_class: int


@functools.cache
def _fields() -> _Fields:
    sample = functools.lru_cache(maxsize=77)(abs)
    for number in (*range(13), *range(11)):
        sample(number)
    table = next(each for each in gc.get_referents(sample) if type(each) is dict and 1 in each)
    ring = [id(table[0]), id(table[2]), hash(1), id(1), id(1)]
    require(read_words(id(table[1]) + _EARLIER, 5) == ring, "the links of a cache")
    require(read_word(id(sample) + _LATER) == id(table[11]), "a cache's oldest link")
    limit, hits, misses = (field_of(sample, number) for number in (77, 11, 13))
    function, offset, link_class = (pointer_in(sample, each) for each in (abs, table, type(table[1])))
    return _Fields(function, offset, offset - 8, limit, hits, misses, link_class)


@routine()
def _unlink(link: int) -> None:
    store(load(link + _EARLIER) + _LATER, load(link + _LATER))
    store(load(link + _LATER) + _EARLIER, load(link + _EARLIER))


@routine()
def _append(wrapper: int, link: int) -> None:
    store(link + _EARLIER, load(wrapper + _EARLIER))
    store(link + _LATER, wrapper)
    store(load(wrapper + _EARLIER) + _LATER, link)
    store(wrapper + _EARLIER, link)


@routine(reads=_RING, writes=(_RING,))
def make_newest(wrapper: int, link: int) -> None:
    _unlink(link)
    _append(wrapper, link)


@routine()
def _next_evicted(wrapper: int) -> int:
    is_full = load(load(wrapper + _fields().table) + layout().dict_used) >= load(wrapper + _fields().limit)
    return load(wrapper + _LATER) if is_full and load(wrapper + _LATER) != wrapper else 0


@routine()
def add_link(wrapper: int, key: int, result: int) -> int:
    """Nonzero for an error. The call may itself have added the key."""
    table = load(wrapper + _fields().table)
    is_there = c_int.PyDict_Contains(table, key)
    link = 0 if is_there else c_word._PyObject_New(load(wrapper + _fields().link_class))
    if not link:
        return is_there <= 0
    retain(key)
    retain(result)
    store(link + _HASH, c_word.PyObject_Hash(key))
    store(link + _KEY, key)
    store(link + _RESULT, result)
    oldest = _next_evicted(wrapper)
    if c_int.PyDict_SetItem(table, key, link):
        release(link)
        return 1
    _append(wrapper, link)
    if not oldest:
        return 0
    _unlink(oldest)
    failed: int = c_int.PyDict_DelItem(table, load(oldest + _KEY))
    release(oldest)
    return failed


@routine()
def _goes_quietly(link: int) -> int:
    key = load(link + _KEY)
    if load(key + layout().object_type) == address(tuple):
        for index in range(load(key + layout().var_size)):
            if may_die_noisily(load(key + layout().tuple_items + 8 * index), SEARCH_DEPTH):
                return 0
    return dies_quietly(load(link + _RESULT), SEARCH_DEPTH) if is_key(key) else 0


@routine(reads=EVERYTHING, writes=(*ALL_ENTRIES, _RING))
def add_link_quietly(wrapper: int, key: int, result: int) -> int:
    """Null if that would run the user's code."""
    oldest = _next_evicted(wrapper)
    if oldest and not _goes_quietly(oldest):
        return 0
    if add_link(wrapper, key, result):
        c_int.PyErr_Clear()
        return 0
    return 1


@routine(rare=True)
def finish_miss(parts: int) -> int:
    """From a resumer, the wrapper and the key."""
    items = load(parts + layout().list_items)
    wrapper, key = load(items + 8), load(items + 16)
    store(wrapper + _fields().misses, load(wrapper + _fields().misses) + 1)
    result = finish_call(parts)
    if not result:
        return 0
    if load(wrapper + _fields().limit) == _NO_LIMIT:
        failed = c_int.PyDict_SetItem(load(wrapper + _fields().table), key, result)
    else:
        failed = add_link(wrapper, key, result)
    if failed:
        release(result)
        return 0
    return result


def _tally(c: Capture, wrapper: Node, offset: int) -> None:
    with c.effect():
        c.b.store(wrapper, offset, c.b.add(c.b.load(I64, wrapper, offset, _COUNTS), 1), _COUNTS)


def _part(c: Capture, wrapper: Object, offset: int) -> Value:
    example = object_at(read_word(id(wrapper.example(c)) + offset))
    return c.single(c.loaded(c.b.load(OBJECT, wrapper.node, offset), example, offset))


@rule(operator.call, _WRAPPER)
def _call(c: Capture, wrapper: Value, /, *args: Value) -> Result | None:
    b, fields = c.b, _fields()
    if (
        not isinstance(wrapper, Object)
        or wrapper.example(c) is NO_EXAMPLE
        or not is_operand(c, "call", wrapper)
    ):
        return None
    limit = ctypes.c_int64.from_address(id(wrapper.example(c)) + fields.limit).value
    if not limit:
        return None
    if read_uint32(id(wrapper.example(c)) + fields.typed):
        raise Unsupported(_TYPED)
    found = b.load(I64, wrapper.node, fields.limit)
    is_alike = b.op("eq", found, _NO_LIMIT) if limit == _NO_LIMIT else b.op("lt", 0, found)
    c.guard(is_alike, "a cache of another kind")
    c.guard(b.op("eq", b.load(I32, wrapper.node, fields.typed), 0), _TYPED)
    args = tuple(map(c.shareable, args))
    if len(args) == 1 and args[0].python_type is None:
        return None
    return _look_up(c, wrapper, args, has_limit=limit != _NO_LIMIT)


def _recall(c: Capture, wrapper: Object, table: Object, key: Value) -> Result:
    """A result from a cache with a limit."""
    example = table.example(c)
    link = value_at(c, table.node, find_key(c, table.node, key), DICTS)
    results = [object_at(read_word(id(each) + _RESULT)) for each in contents(example)]
    guesses = from_container(c, NO_EXAMPLE, results, stored_in(c, example, "result"))

    def touch(result: Value) -> Value:
        with c.effect():
            c.b.call(make_newest.callee, wrapper.node, link)
        return result

    return c.then(c.loaded(c.b.load(OBJECT, link, _RESULT, DICTS, table.node), guesses), touch)


def _remember(c: Capture, wrapper: Object, table: Object, key: Value, result: Value) -> None:
    c.guard(c.b.op("ne", find_key(c, table.node, key), UNSURE), UNSURE_KEY)
    operands = wrapper.node, object_of(c, key), object_of(c, result)
    with c.effect():
        c.checked(c.b.call(add_link_quietly.callee, *operands), NOISY_DEATH)
    for guess in guesses_for(c, c.concrete(result)):
        note_stored(c, table.example(c), "result", guess)


def _look_up(c: Capture, wrapper: Object, args: tuple[Value, ...], *, has_limit: bool) -> Result:
    fields = _fields()
    function, table = _part(c, wrapper, fields.function), _part(c, wrapper, fields.table)
    assert isinstance(table, Object)
    key = args[0] if len(args) == 1 and args[0].python_type in (int, str) else Tuple(args)
    if has_limit and any(hashes_itself(c, arg) for arg in args):
        raise Unsupported("a cache of limited size, with a key that has a `__hash__` of its own")

    def hit() -> Result:
        def count(result: Value) -> Value:
            _tally(c, wrapper.node, fields.hits)
            return result

        found = _recall(c, wrapper, table, key) if has_limit else c.apply(operator.getitem, table, key)
        return c.then(found, count)

    def keep(result: Value) -> Result:
        c.frame.stack.insert(-1, result)
        c.settle()
        result = c.frame.stack.pop(-2)
        finish_by(c, Partial(Known(operator.getitem), (Tuple((result,)), c.integer(0)), (), ()))
        result = c.shareable(result)
        c.build(key)
        if has_limit:
            _remember(c, wrapper, table, c.concrete(key), result)
        else:
            c.single(c.apply(operator.setitem, table, c.concrete(key), result))
        # A call that an exit resumes is counted when it is resumed.
        _tally(c, wrapper.node, fields.misses)
        return c.concrete(result)

    def miss() -> Result:
        detour = Detour(finish_miss, (wrapper, key))
        return through(c, detour, lambda: c.then(c.call(function, args, resumable=True), keep))

    # The miss comes first, so that what it stores is an example for the hit.
    return c.choose(c.b.negate(c.truth(c.single(c.apply(operator.contains, table, key)))), miss, hit)
