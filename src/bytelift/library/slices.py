"""Lists and tuples in bulk: slices, copies, joining, repeating and reversing."""

import itertools
import operator
from typing import Any

from bytelift.capture import merge
from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import through
from bytelift.capture.makers import MAKER, box_int, copy_references, make_by_call
from bytelift.capture.references import NOISY_DEATH, SEARCH_DEPTH, dies_quietly, may_die_noisily
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import (
    NO_EXAMPLE,
    NONE,
    ListDisplay,
    Made,
    Object,
    Scalar,
    Slice,
    Transient,
    Tuple,
    Value,
)
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import (
    address,
    c_int,
    c_word,
    load,
    load32,
    release,
    retain,
    scratch,
    store,
    store32,
)
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.library.equality import Hiding, items_of
from bytelift.library.iterators import Reversed
from bytelift.library.lists import RESIZES, item_example, list_length, new_list, note_item, on_heap
from bytelift.library.numbers import as_index
from bytelift.library.positions import Span, span
from bytelift.library.ranges import Range
from bytelift.library.tuples import MOST_ITEMS, heap_length

SEQUENCE = (list, tuple)
_FEW_ITEMS = 512
_EVERYTHING = Slice(NONE, NONE, NONE)


@routine(**MAKER)
def copy_span(source: int, start: int, length: int, step: int, cls: int) -> int:
    result: int = c_word.PyList_New(length) if cls == address(list) else c_word.PyTuple_New(length)
    if result:
        target, origin = items_of(result), items_of(source) + 8 * start
        for place in range(target, target + 8 * length, 8):
            item = load(origin)
            retain(item)
            store(place, item)
            origin += 8 * step
    return result


@routine(**MAKER)
def make_excerpt(words: int, count: int) -> int:
    return copy_span(load(words), load(words + 8), load(words + 16), load(words + 24), address(list))


@routine(**MAKER)
def list_of_range(start: int, length: int, step: int) -> int:
    result: int = c_word.PyList_New(length)
    if result:
        items = load(result + layout().list_items)
        for index in range(length):
            number = box_int(start + index * step)
            if not number:
                release(result)
                return 0
            store(items + 8 * index, number)
    return result


@routine(**RESIZES)
def replace_span(target: int, start: int, length: int, source: int, first: int, count: int, step: int) -> int:
    """With some items of a list or a tuple, which may be the target."""
    places = load(target + layout().list_items) + 8 * start
    for place in range(places, places + 8 * length, 8):
        item = load(place)
        cls = load(item + layout().object_type)
        if cls == address(float) or cls == address(int) or load32(item) > length:
            continue
        if may_die_noisily(item, SEARCH_DEPTH):
            return 0
    if count != length or count > _FEW_ITEMS:
        copy = source
        if step == 1 and count == load(source + layout().var_size):
            retain(source)
        else:
            copy = copy_span(source, first, count, step, address(tuple))
        is_done = c_int.PyList_SetSlice(target, start, start + length, copy) == 0 if copy else 0
        release(copy)
        return is_done
    held, origin = scratch(8 * _FEW_ITEMS), items_of(source) + 8 * first
    for offset in range(0, 8 * count, 8):
        item = load(origin + offset * step)
        retain(item)
        store(held + offset, item)
    for offset in range(0, 8 * count, 8):
        item = load(places + offset)
        store(places + offset, load(held + offset))
        release(item)
    return 1


@routine(**RESIZES)
def overwrite_span(
    target: int, start: int, stride: int, source: int, first: int, count: int, step: int
) -> int:
    """With as many items of another sequence. It may stop half way, as doing it again does no harm."""
    place, origin = items_of(target) + 8 * start, items_of(source) + 8 * first
    for _ in range(count):
        item, new = load(place), load(origin)
        references = load32(item)
        if references > 1:
            store32(item, references - 1)
            retain(new)
        elif dies_quietly(item, SEARCH_DEPTH):
            retain(new)
            release(item)
        else:
            return 0
        store(place, new)
        place, origin = place + 8 * stride, origin + 8 * step
    return 1


@routine(**RESIZES)
def extend_list(target: int, source: int) -> int:
    length, count = load(target + layout().var_size), load(source + layout().var_size)
    if length + count > load(target + layout().list_allocated):
        return c_int.PyList_SetSlice(target, length, length, source) == 0
    copy_references(items_of(target) + 8 * length, items_of(source), count)
    store(target + layout().var_size, length + count)
    return 1


@routine(**RESIZES)
def reverse_list(target: int) -> int:
    return c_int.PyList_Reverse(target) == 0


def _length(c: Capture, sequence: Object) -> Node:
    return list_length(c, sequence) if sequence.cls is list else heap_length(c, sequence)


def _built(c: Capture, sequence: Value) -> Object:
    if isinstance(sequence, Tuple):
        return c.heap_object(c.build(sequence), sequence.example(c))
    return on_heap(c, sequence)


def like(c: Capture, node: Node, cls: type, *items: Any) -> Object:
    """A list or a tuple that a call has made, with examples of what it holds."""
    return c.heap_object(c.checked(node), cls(item for item in items if item is not NO_EXAMPLE))


def _copy(c: Capture, source: Object, part: Span, cls: type) -> Object:
    node = c.b.call(copy_span.callee, source.node, *part, c.b.object(cls))
    example = source.example(c)
    if cls is list or example is NO_EXAMPLE or not 0 < len(example) <= MOST_ITEMS:
        return like(c, node, cls, item_example(c, source, part.start))
    # The items of a tuple often differ in type.
    return like(c, node, cls, *example[part.start.hint or 0 :][: part.length.hint])


@record
class _Excerpt(Transient):
    """A slice of a list that has not been copied, since no list can change before it is used."""

    source: Object
    start: Node
    length: Node
    step: Node

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_excerpt.callee, (made(self.source), self.start, self.length, self.step))


def _goes_straight_into_a_list(c: Capture) -> bool:
    """Whether the statement is `a[i:j] = b[k:m]`, with only arithmetic on ints between its two halves."""
    frame = c.frame
    current, *following = frame.activation.source.listing.instructions[frame.index : frame.index + 14]
    if current.op != "get_item" or not following or following[0].op != "load_local":
        return False
    if merge.variable(c, frame, following[0].arg).python_type is not list:
        return False
    for previous, step in itertools.pairwise(following):
        if step.op == "set_item":
            is_slice = previous.op == "build_slice" or type(previous.arg) is slice
            return is_slice and step.depth == current.depth + 1
        if step.op == "load_local":
            if merge.variable(c, frame, step.arg).python_type is not int:
                return False
        elif step.op not in ("const", "build_slice", "binary") or (
            step.op != "const" and step.depth < current.depth + 2
        ):
            return False
    return False


@rule(operator.getitem, SEQUENCE, Slice)
def get_slice(c: Capture, sequence: Value, key: Slice) -> Value | None:
    if isinstance(sequence, Tuple) and _is_constant(key):
        return Tuple(sequence.items[slice(*map(c.known, (key.start, key.stop, key.step)))])
    source = _built(c, sequence)
    length = _length(c, source)
    part = span(c, key, length)
    if source.cls is list and _goes_straight_into_a_list(c):
        return _Excerpt(source, *part)
    if source.cls is list:
        return _copy(c, source, part, list)
    # The whole of a tuple is that tuple.
    is_whole = c.b.all(c.b.op("eq", part.length, length), c.b.op("eq", part.step, 1))
    return c.single(c.choose(is_whole, lambda: source, lambda: _copy(c, source, part, tuple)))


def _is_constant(key: Slice) -> bool:
    bounds = (key.start, key.stop, key.step)
    is_zero = isinstance(key.step, Scalar) and key.step.node.constant == 0
    return not is_zero and all(
        each is NONE or (isinstance(each, Scalar) and each.kind is int and each.node.op == "const")
        for each in bounds
    )


def _whole(c: Capture, sequence: Value, cls: type) -> Object:
    source = _built(c, sequence)
    return _copy(c, source, span(c, _EVERYTHING, _length(c, source)), cls)


@rule(list)
def _list(c: Capture, source: Value | None = None, /) -> Value | None:
    if source is None:
        return new_list(c)
    if isinstance(source, Tuple | ListDisplay):
        return ListDisplay(source.items)
    if isinstance(source, Reversed) and source.sequence.python_type in SEQUENCE:
        inner = _built(c, source.sequence)
        c.guard(c.b.op("lt", source.index, _length(c, inner)), "a list that has shrunk")
        return _copy(c, inner, Span(source.index, c.b.add(source.index, 1), c.b.const(-1)), list)
    return _whole(c, source, list) if source.python_type in SEQUENCE else None


rule(list.copy, list)(lambda c, items, /: _whole(c, items, list))
rule(tuple, list)(lambda c, items, /: _whole(c, items, tuple) if isinstance(items, Object) else None)
rule(tuple, range)(lambda c, numbers, /: _whole(c, as_sequence(c, numbers), tuple))


@rule(list, range)
def _list_of_range(c: Capture, numbers: Value, /) -> Value | None:
    if not isinstance(numbers, Range):
        return None
    length = as_index(c, c.single(c.apply(len, numbers)))
    return like(c, c.b.call(list_of_range.callee, numbers.start, length, numbers.step), list, 0)


def as_sequence(c: Capture, iterable: Value) -> Object:
    """The items, in a list or a tuple on the heap."""
    return _built(c, iterable if iterable.python_type in SEQUENCE else c.single(c.apply(list, iterable)))


def _replace(c: Capture, target: Value, key: Slice, value: Value | None = None) -> Result:
    items = on_heap(c, target)
    is_repeatable = isinstance(value, _Excerpt) or (value is not None and value.python_type in SEQUENCE)
    if not isinstance(value, _Excerpt):
        source = as_sequence(c, value or c.constant(()))
        value = _Excerpt(source, c.b.const(0), _length(c, source), c.b.const(1))
    part = span(c, key, list_length(c, items))
    new = value.source.node, value.start, value.length, value.step
    note_item(c, items, item_example(c, value.source))

    def change(how: Any, extent: Node) -> Value:
        with c.effect():
            c.checked(c.b.call(how.callee, items.node, part.start, extent, *new), NOISY_DEATH)
        return NONE

    def overwrite() -> Value:
        c.path.rollback = c.path.latest
        return change(overwrite_span, part.step)

    def replace() -> Value:
        if part.step.constant != 1:
            raise Unsupported("changing a slice that has a step")
        return change(replace_span, part.length)

    if not (is_repeatable and _can_repeat_store(c)):
        return replace()
    fits = c.b.all(c.b.op("eq", part.length, value.length), c.b.op("ne", items.node, value.source.node))
    return c.choose(fits, overwrite, replace)


def _can_repeat_store(c: Capture) -> bool:
    """Whether the interpreter can take over with nothing left to do before the store but build its slice."""
    frame, latest = c.frame, c.path.latest
    if latest is None or latest.frames[-1].activation is not frame.activation:
        return False
    steps = frame.activation.source.listing.instructions[latest.frames[-1].index : frame.index + 1]
    return [step.op for step in steps] in (["set_item"], ["build_slice", "set_item"])


rule((operator.setitem, operator.delitem), list, Slice)(_replace)
rule(list.clear, list)(lambda c, items, /: _replace(c, items, _EVERYTHING))


@rule(operator.iadd, list, Value)
def _extended(c: Capture, target: Value, value: Value) -> Value | None:
    # Any other operand could have a reflected method, or look at the list as it grows.
    if value.python_type not in (list, tuple, range, str):
        return None
    items, source = on_heap(c, target), as_sequence(c, value)
    with c.effect():
        c.checked(c.b.call(extend_list.callee, items.node, source.node))
    note_item(c, items, item_example(c, source))
    return items


@rule(list.extend, list, Value)
def _extend(c: Capture, target: Value, value: Value, /) -> Value | None:
    items = on_heap(c, target)
    if value.python_type not in SEQUENCE:
        value = c.single(through(c, Hiding(held=(items,)), lambda: c.apply(list, value)))
    return _extended(c, items, value) and NONE


@rule(list.reverse, list)
def _reverse(c: Capture, target: Value, /) -> Value:
    items = on_heap(c, target)
    with c.effect():
        c.b.call(reverse_list.callee, items.node)
    return NONE


def _by_call(c: Capture, function: Any, first: Object, second: Value) -> Object:
    assert first.cls
    node = c.b.call_words(make_by_call.callee, c.b.object(function), first.node, c.build(second))
    return like(c, node, first.cls, item_example(c, first))


@rule(operator.add, list, list)
@rule(operator.add, tuple, tuple)
def _join(c: Capture, x: Value, y: Value) -> Value:
    if isinstance(x, Tuple) and isinstance(y, Tuple):
        return Tuple(x.items + y.items)
    first, second = _built(c, x), _built(c, c.concrete(y))
    result = _by_call(c, operator.add, first, second)
    note_item(c, result, item_example(c, second))
    return result


@rule(operator.mul, SEQUENCE, int)
def _repeat(c: Capture, items: Value, count: Scalar) -> Result:
    times = count.node.constant
    if isinstance(items, Tuple) and times is not None and len(items.items) * times <= MOST_ITEMS:
        return Tuple(items.items * times)
    return _by_call(c, operator.mul, _built(c, items), count)


rule(operator.mul, int, SEQUENCE)(lambda c, count, items: _repeat(c, items, count))
