"""Tuples: those that exist only as their items, and those on the heap."""

import operator
from typing import Any

from bytelift.capture.census import contents, peers
from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack, unpacked
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, ListDisplay, Object, Scalar, Tuple, Value
from bytelift.capture.variants import Guesses, is_mixed
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import FROZEN, Node
from bytelift.ir.types import I64, OBJECT
from bytelift.library.equality import compare_objects
from bytelift.library.numbers import COMPARISONS, HeldNaN, as_index
from bytelift.library.positions import LONGEST, position

#: The most items that are unpacked into values when the program does not name them one by one.
MOST_ITEMS = 32
#: Noted for a list that the region adds to. The length of its example then says nothing.
GROWN = ("grown",)


def are_alike_scalars(values: tuple[Value, ...]) -> bool:
    """Whether they can be chosen among by their parts alone."""
    kind = values[0].python_type if values else None
    return all(isinstance(x, Scalar) and x.kind is kind and not isinstance(x, HeldNaN) for x in values)


def select_scalar(c: Capture, test: Node, x: Scalar, y: Scalar) -> Scalar:
    return type(x)(x.kind, tuple(c.b.select(test, *pair) for pair in zip(x.parts, y.parts, strict=True)))


def heap_length(c: Capture, sequence: Object, memory: str = FROZEN) -> Node:
    length = c.b.load(I64, sequence.node, layout().var_size, memory).narrow(0, LONGEST)
    example = sequence.example(c)
    if example is not NO_EXAMPLE and length.hint is None and (id(example), GROWN) not in c.stored:
        length.hint = len(example)
    return length


def sample(sequence: Any, index: Node) -> Any:
    """The item that the index is likeliest to select, or any other."""
    if sequence is NO_EXAMPLE or not len(sequence):
        return NO_EXAMPLE
    return sequence[(index.hint or 0) % len(sequence)]


def _heap_item(c: Capture, items: Object, index: Node) -> Result:
    node = c.b.load(OBJECT, items.node, c.b.add(c.b.mul(index, 8), layout().tuple_items))
    tuples = peers(c, items.example(c))
    others = contents(items.example(c)) if index.op != "const" else ()
    fitting = [each for each in tuples if (index.constant or 0) < tuple.__len__(each)]
    return c.loaded(node, Guesses([*(sample(each, index) for each in fitting), *others]), index.constant)


@rule(len, (Tuple, ListDisplay))
def _length(c: Capture, items: Tuple) -> Value:
    return c.integer(len(items.items))


rule(len, tuple)(lambda c, items: c.integer(heap_length(c, items)))
rule(bool, tuple)(lambda c, items: c.apply(bool, c.single(c.apply(len, items))))


@rule(operator.getitem, tuple, Scalar)
def item_at(c: Capture, items: Value, key: Scalar) -> Result:
    if isinstance(items, Tuple):
        index = position(c, as_index(c, key), c.b.const(len(items.items)))
        if index.op == "const":
            return items.items[index.attr]  # type: ignore[no-any-return]
        if are_alike_scalars(items.items) and 0 < len(items.items) <= 8:
            chosen: Any = items.items[0]
            for number, item in enumerate(items.items[1:], 1):
                chosen = select_scalar(c, c.b.op("eq", index, number), item, chosen)  # type: ignore[arg-type]
            return chosen  # type: ignore[no-any-return]
        items = c.heap_object(c.build(items), items.example(c))
    assert isinstance(items, Object)
    return _heap_item(c, items, position(c, as_index(c, key), heap_length(c, items)))


@rule(unpacked, (Tuple, ListDisplay))
def _unpack_items(c: Capture, items: Tuple, count: Scalar | None = None) -> Value:
    if count and count.node.constant != len(items.items):
        raise Unsupported("unpacking the wrong number of values")
    return Tuple(items.items)


def unpack_sequence(c: Capture, sequence: Value, count: Scalar | None = None) -> Result:
    """By its length and its items."""
    length = as_index(c, c.single(c.apply(len, sequence)))
    size = length.hint if count is None else count.node.attr
    if size is None or (count is None and (size > MOST_ITEMS or not c.may_bet("length"))):
        raise Unsupported(f"unpacking a {sequence.describe()} whose length varies or is large")
    c.guard(c.b.op("eq", length, size), "unpacking another number of values", None if count else "length")

    def rest(items: Tuple) -> Result:
        if len(items.items) == size:
            return items
        item = c.apply(operator.getitem, sequence, c.integer(len(items.items)))
        return c.then(c.then(item, lambda value: Tuple((*items.items, value))), rest)

    return rest(Tuple(()))


rule(unpacked, tuple)(unpack_sequence)
rule(tuple, tuple)(lambda c, items: items)
rule(tuple, ListDisplay)(lambda c, display: Tuple(tuple(map(c.shareable, display.items))))


def _equal_items(c: Capture, x: Value, y: Value) -> Node:
    """Containers take an object to equal itself, which `==` denies only for a NaN."""
    for value in (x, y):
        for part in value.parts if isinstance(value, Scalar) else ():
            if part.type.is_float:
                c.guard(c.b.op("feq", part, part), "a NaN in a container")
        if not isinstance(value, Scalar) and value.python_type not in (str, tuple, type(None)):
            raise Unsupported(f"comparing containers of {value.describe()}")
    return c.truth(c.single(c.apply(operator.eq, x, y)))


def _is_flat(items: Value) -> bool:
    return isinstance(items, Tuple) and all(isinstance(item, Scalar) for item in items.items)


def _comparison(function: Any) -> None:
    @rule(function, tuple, tuple)
    def compare(c: Capture, x: Value, y: Value) -> Value:
        if not (_is_flat(x) or _is_flat(y)):
            return compare_objects(c, function, x, y)
        xs, ys = unpack(c, x), unpack(c, y)
        if any(map(is_mixed, xs + ys)):
            return compare_objects(c, function, x, y)
        result = c.b.truth(function(len(xs), len(ys)))
        for one, other in reversed(list(zip(xs, ys, strict=False))):
            same = _equal_items(c, one, other)
            result = c.b.select(same, result, c.truth(c.single(c.apply(function, one, other))))
        return c.boolean(result)


for _function in COMPARISONS:
    _comparison(_function)


@rule(operator.contains, (Tuple, ListDisplay), Value)
def _contains(c: Capture, items: Tuple, item: Value) -> Value:
    return c.boolean(c.b.any(*(_equal_items(c, each, item) for each in items.items)))
