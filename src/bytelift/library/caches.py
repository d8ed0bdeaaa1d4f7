"""Calls of functions under `functools.cache`, or `lru_cache` with no limit."""

import functools
import gc
import operator
from typing import Any, NamedTuple

from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import Detour, finish_by, finish_call, is_operand, through
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, Known, Object, Tuple, Value
from bytelift.cpython.layout import field_of, layout, pointer_in
from bytelift.cpython.memory import object_at, read_word
from bytelift.ir.intrinsics import c_int, load, release, store
from bytelift.ir.nodes import Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I32, I64, OBJECT
from bytelift.library.partials import Partial

_WRAPPER: Any = type(functools.cache(print))
_COUNTS = "cache statistics"


class _Fields(NamedTuple):
    function: int
    table: int
    #: 32 bits.
    typed: int
    limit: int
    hits: int
    misses: int


@functools.cache
def _fields() -> _Fields:
    sample = functools.lru_cache(maxsize=77)(abs)
    for number in (*range(13), *range(11)):
        sample(number)
    table = pointer_in(
        sample, next(each for each in gc.get_referents(sample) if type(each) is dict and 1 in each)
    )
    return _Fields(
        pointer_in(sample, abs), table, table - 8, *(field_of(sample, number) for number in (77, 11, 13))
    )


@routine(rare=True)
def finish_miss(parts: int) -> int:
    """From a resumer, the wrapper and the key."""
    items = load(parts + layout().list_items)
    wrapper = load(items + 8)
    store(wrapper + _fields().misses, load(wrapper + _fields().misses) + 1)
    result = finish_call(parts)
    if result and c_int.PyDict_SetItem(load(wrapper + _fields().table), load(items + 16), result):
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
    if read_word(id(wrapper.example(c)) + fields.limit) != 2**64 - 1:
        raise Unsupported("a cache of limited size")
    is_usual = (
        b.op("eq", b.load(I64, wrapper.node, fields.limit), -1),
        b.op("eq", b.load(I32, wrapper.node, fields.typed), 0),
    )
    c.guard(b.all(*is_usual), "a cache that is limited, or that tells types apart")
    args = tuple(map(c.shareable, args))
    return None if len(args) == 1 and args[0].python_type is None else _look_up(c, wrapper, args)


def _look_up(c: Capture, wrapper: Object, args: tuple[Value, ...]) -> Result:
    fields = _fields()
    function, table = _part(c, wrapper, fields.function), _part(c, wrapper, fields.table)
    key = args[0] if len(args) == 1 and args[0].python_type in (int, str) else Tuple(args)

    def hit() -> Result:
        def count(result: Value) -> Value:
            _tally(c, wrapper.node, fields.hits)
            return result

        return c.then(c.apply(operator.getitem, table, key), count)

    def keep(result: Value) -> Result:
        c.frame.stack.insert(-1, result)
        c.settle()
        result = c.frame.stack.pop(-2)
        finish_by(c, Partial(Known(operator.getitem), (Tuple((result,)), c.integer(0)), (), ()))
        result = c.shareable(result)
        c.build(key)
        c.single(c.apply(operator.setitem, table, c.concrete(key), result))
        # A call that an exit resumes is counted when it is resumed.
        _tally(c, wrapper.node, fields.misses)
        return c.concrete(result)

    def miss() -> Result:
        detour = Detour(finish_miss, (wrapper, key))
        return through(c, detour, lambda: c.then(c.call(function, args, resumable=True), keep))

    # The miss comes first, so that what it stores is an example for the hit.
    return c.choose(c.b.negate(c.truth(c.single(c.apply(operator.contains, table, key)))), miss, hit)
