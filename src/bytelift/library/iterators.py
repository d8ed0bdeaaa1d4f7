"""Iterators over sequences, `enumerate` and `zip`, kept as their state."""

import array
import operator
from typing import Any, ClassVar

from bytelift.capture import loads
from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import MAKER, make_by_call, make_int
from bytelift.capture.region import adopt, iterator_at
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NULL, Iterating, Made, Object, Scalar, Tuple, Value
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import object_at, read_uint32, read_word
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import address, c_word, load, store, store32
from bytelift.ir.nodes import EVERYTHING, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import I32, I64, OBJECT
from bytelift.library.integers import within
from bytelift.library.numbers import as_index
from bytelift.library.positions import LONGEST
from bytelift.library.tuples import are_alike_scalars


@routine(**MAKER)
def make_sequence_iterator(words: int, count: int) -> int:
    iterator = c_word.PyObject_GetIter(load(words))
    if iterator:
        store(iterator + layout().sequence_iterator.it_index, load(words + 8))
    return iterator


@record
class SequenceIterator(Iterating):
    """It asks for the length and the item each time, so it sees what the loop changes."""

    sequence: Value
    index: Node

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_sequence_iterator.callee, (made(self.sequence), self.index))

    def advance(self, c: Capture) -> Result:
        index = self.index.narrow(0, LONGEST)
        return step_to(c, self.sequence, index, SequenceIterator(self.sequence, c.b.add(index, 1)))

    def likely_length(self, c: Capture) -> int | None:
        is_whole_tuple = self.sequence.python_type is tuple and self.index.constant == 0
        return _length(c, self.sequence).hint if is_whole_tuple else None


@routine(**MAKER)
def make_reversed(words: int, count: int) -> int:
    iterator = c_word.PyObject_CallOneArg(address(reversed), load(words))
    if iterator:
        store(iterator + layout().sequence_iterator.it_index, load(words + 8))
    return iterator


@record
class Reversed(Iterating):
    sequence: Value
    index: Node

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_reversed.callee, (made(self.sequence), self.index))

    def advance(self, c: Capture) -> Result:
        index = self.index.narrow(-1, LONGEST)
        return step_to(c, self.sequence, index, Reversed(self.sequence, c.b.sub(index, 1)))


def step_to(c: Capture, sequence: Value, index: Node, rest: Value) -> Result:
    """The item at an index together with `rest`, or NULL past the end."""

    def item() -> Result:
        return c.then(c.apply(operator.getitem, sequence, c.integer(index)), lambda got: Tuple((got, rest)))

    return c.choose(c.b.op("ult", index, _length(c, sequence)), item, lambda: NULL)


def _length(c: Capture, sequence: Value) -> Node:
    return as_index(c, c.single(c.apply(len, sequence)))


def _indexable(c: Capture, sequence: Value) -> Value:
    sequence = c.shareable(c.concrete(sequence))
    # An array of no dimensions has no length, and no iterator.
    c.apply(len, sequence)
    if isinstance(sequence, Tuple) and not are_alike_scalars(sequence.items):
        return c.heap_object(c.build(sequence), sequence.example(c))
    return sequence


def iterates_by_index(*classes: type) -> None:
    """Declare classes with rules for `len` and items, whose iterator is an index and the sequence."""

    rule(iterator_at, classes, Scalar)(
        lambda c, items, index: SequenceIterator(_indexable(c, items), index.node)
    )
    rule(iter, classes)(lambda c, items: SequenceIterator(_indexable(c, items), c.b.const(0)))

    @rule(reversed, classes)
    def backwards(c: Capture, items: Value, /) -> Value:
        sequence = _indexable(c, items)
        return Reversed(sequence, c.b.sub(_length(c, sequence), 1))


iterates_by_index(tuple)
rule(iter, Iterating)(lambda c, iterator: iterator)


def iterate(c: Capture, iterable: Value) -> Iterating:
    iterator = c.single(c.apply(iter, iterable))
    if not isinstance(iterator, Iterating):
        raise Unsupported(f"iteration on {iterable.describe()}")
    return iterator


@record
class Enumerate(Iterating):
    inner: Iterating
    count: Node
    python_type: ClassVar[type] = enumerate

    def recipe(self, b: Builder, made: Made) -> Recipe:
        count = Recipe(make_int.callee, (self.count,))
        return Recipe(make_by_call.callee, (b.object(enumerate), made(self.inner), count))

    def advance(self, c: Capture) -> Result:
        count = self.count.narrow(-2 * LONGEST, 2 * LONGEST)

        def numbered(step: Value) -> Value:
            if not isinstance(step, Tuple):
                return step
            item, inner = step.items
            assert isinstance(inner, Iterating)
            return Tuple((Tuple((c.integer(count), item)), Enumerate(inner, c.b.add(count, 1))))

        return c.then(self.inner.advance(c), numbered)

    def likely_length(self, c: Capture) -> int | None:
        return self.inner.likely_length(c)


@rule(enumerate, Value)
def _enumerate(c: Capture, iterable: Value, start: Value | None = None) -> Value:
    count = c.b.const(0) if start is None else as_index(c, start)
    c.guard(within(c.b, count, -LONGEST, LONGEST), "a count that is too large")
    return Enumerate(iterate(c, iterable), count)


@routine(**MAKER)
def make_zip(words: int, count: int) -> int:
    """From whether it is strict, and the iterators."""
    result = c_word.PyObject_Vectorcall(address(zip), words + 8, count - 1, 0)
    if result:
        store32(result + layout().zip_strict, load(words))
    return result


@record
class Zip(Iterating):
    inners: tuple[Any, ...]
    strict: bool
    python_type: ClassVar[type] = zip

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_zip.callee, (b.const(self.strict), *map(made, self.inners)))

    def advance(self, c: Capture) -> Result:
        def gather(steps: tuple[Any, ...]) -> Result:
            ended = [step is NULL for step in steps]
            if any(ended) and not all(ended) and self.strict:
                raise Unsupported("zip of sequences of different lengths")
            if any(ended) and (not self.strict or len(steps) == len(self.inners)):
                return NULL
            if len(steps) < len(self.inners):
                return c.then(self.inners[len(steps)].advance(c), lambda step: gather((*steps, step)))
            items, inners = zip(*(step.items for step in steps), strict=True)
            return Tuple((Tuple(items), Zip(inners, self.strict)))

        return gather(())

    def likely_length(self, c: Capture) -> int | None:
        return min(filter(None, (inner.likely_length(c) for inner in self.inners)), default=None)


@rule(zip, Value)
def _zip(c: Capture, *iterables: Value, strict: Value | None = None) -> Value:
    return Zip(tuple(iterate(c, iterable) for iterable in iterables), bool(strict and c.known(strict)))


# Iterators that a port finds on the stack

_MOST_ZIPPED = 8


def claim(c: Capture, iterator: Object) -> bool:
    """Guard that nothing else refers to an iterator, so that its state can move into registers."""
    if id(iterator.example(c)) not in c.unshared:
        return False
    c.guard(c.b.op("eq", c.b.load(I32, iterator.node, 0, EVERYTHING), 1), "an iterator that is shared")
    return True


def field(c: Capture, owner: Object, offset: int) -> Node:
    """A word of an iterator's state, as the region found it."""
    node = c.b.load(I64, owner.node, offset)
    node.hint = I64.wrap(read_word(id(owner.example(c)) + offset))
    return node


def held_by(c: Capture, owner: Object, offset: int) -> Value | None:
    """An object that an iterator holds."""
    held = read_word(id(owner.example(c)) + offset)
    if not held:
        return None
    if read_uint32(held) == 1:
        c.unshared.add(held)
    example = object_at(held)
    return loads.unbox(
        c, c.checked(c.b.load(OBJECT, owner.node, offset), "an iterator has ended"), type(example), example
    )


def _adopt_held(c: Capture, owner: Object, offset: int) -> Iterating | None:
    held = held_by(c, owner, offset)
    result = held and c.try_rules(adopt, (held,))
    return result if isinstance(result, Iterating) else None


class _Indexable:
    def __getitem__(self, index: int) -> None: ...


_SEQUENCES: tuple[Any, ...] = ([], (), "a", "\xe9", b"", bytearray(), array.array("b"), _Indexable())
SEQUENCE_ITERATORS = tuple({type(iter(sequence)): None for sequence in _SEQUENCES})


@rule(adopt, (type(reversed([])), reversed))
def _adopt_reversed(c: Capture, iterator: Object) -> Value | None:
    fields = layout().sequence_iterator
    sequence = held_by(c, iterator, fields.it_seq) if claim(c, iterator) else None
    if sequence is None or c.try_rules(reversed, (sequence,)) is None:
        return None
    index = field(c, iterator, fields.it_index)
    c.guard(within(c.b, index, -1, LONGEST), "an iterator has ended")
    return Reversed(sequence, index)


@rule(adopt, SEQUENCE_ITERATORS)
def _adopt_sequence_iterator(c: Capture, iterator: Object) -> Result | None:
    fields = layout().sequence_iterator
    sequence = held_by(c, iterator, fields.it_seq) if claim(c, iterator) else None
    if sequence is None:
        return None
    index = field(c, iterator, fields.it_index)
    c.guard(c.b.op("ule", index, LONGEST), "an iterator has ended")
    return c.try_rules(iterator_at, (sequence, c.integer(index)))


@rule(adopt, enumerate)
def _adopt_enumerate(c: Capture, iterator: Object) -> Value | None:
    inner = _adopt_held(c, iterator, layout().enumerate_iterator) if claim(c, iterator) else None
    count = field(c, iterator, layout().enumerate_index)
    if inner is None or abs(count.hint or 0) > LONGEST:
        return None
    c.guard(within(c.b, count, -LONGEST, LONGEST), "a count that is too large")
    return Enumerate(inner, count)


@rule(adopt, zip)
def _adopt_zip(c: Capture, iterator: Object) -> Value | None:
    inners = held_by(c, iterator, layout().zip_iterators) if claim(c, iterator) else None
    if not isinstance(inners, Object) or not 0 < len(inners.example(c)) <= _MOST_ZIPPED:
        return None
    count, strict = len(inners.example(c)), read_uint32(id(iterator.example(c)) + layout().zip_strict)
    c.guard(c.b.op("eq", field(c, inners, layout().var_size), count), "zip of another number of iterators")
    c.guard(
        c.b.op("eq", c.b.load(I32, iterator.node, layout().zip_strict), strict), "zip of another strictness"
    )
    adopted = tuple(_adopt_held(c, inners, layout().tuple_items + 8 * index) for index in range(count))
    return None if None in adopted else Zip(adopted, bool(strict))
