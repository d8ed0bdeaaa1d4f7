"""Takes over a real generator that a port finds on the stack, so that it is inlined from where it stands."""

from types import GeneratorType
from typing import Any

from bytelift.capture import generators, loads
from bytelift.capture.context import Capture
from bytelift.capture.region import adopt, take_over
from bytelift.capture.rules import rule
from bytelift.capture.source import Source, source_of
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NULL, Function, Object, Value
from bytelift.cpython import frames
from bytelift.cpython.layout import INT_TAG, TAG_BITS, UNCOUNTED_TAG, layout
from bytelift.cpython.memory import object_at, read_byte, read_uint32, read_word
from bytelift.cpython.suspended import generator_fields, suspended_at
from bytelift.ir.nodes import Symbol
from bytelift.ir.types import I8, I64, OBJECT
from bytelift.library.iterators import claim


def _word(c: Capture, generator: Object, offset: int, example: Any) -> Value:
    """A slot of the generator's frame. Nothing runs that frame while the region does."""
    b = c.b
    word = b.load(I64, generator.node, generator_fields().frame + offset)
    is_position = b.op("eq", b.op("and", word, INT_TAG), INT_TAG)
    if isinstance(example, frames.TaggedInt):
        c.guard(is_position, "a slot holds no position")
        return c.integer(b.op("ashr", word, TAG_BITS))
    is_null = b.op("eq", word, layout().null_slot)
    if example is frames.NULL:
        c.guard(is_null, "a variable is bound")
        return NULL
    c.guard(b.negate(b.any(is_null, is_position)), "a variable is unbound")
    return loads.unbox(
        c, b.convert("bitcast", b.op("and", word, ~UNCOUNTED_TAG), OBJECT), type(example), example
    )


@rule(adopt, GeneratorType)
def _adopt_generator(c: Capture, generator: Object) -> Value | None:
    example = generator.example(c)
    if id(example) not in c.unshared or not example.gi_suspended:
        return None
    try:
        source = source_of(example.gi_code)
        generators.require_inlinable(c, source)
        return _read(c, generator, example, source) if claim(c, generator) else None
    except Unsupported:
        return None


def _read(c: Capture, generator: Object, example: Any, source: Source) -> Value | None:
    b, fields, start = c.b, generator_fields(), id(example)
    index = suspended_at(example, source.listing)
    if index is None:
        return None
    place = Symbol("instruction", read_word(start + fields.instruction), example.gi_code)
    stands_there = b.op("eq", b.load(I64, generator.node, fields.instruction), b.symbol(place))
    is_suspended = b.op("eq", b.load(I8, generator.node, fields.state), read_byte(start + fields.state))
    c.guard(b.all(stands_there, is_suspended), "a generator that stands elsewhere")
    offset = layout().frame_function
    function = _word(
        c, generator, offset, object_at(read_word(start + fields.frame + offset) & ~UNCOUNTED_TAG)
    )
    if not isinstance(function, Function):
        return None
    depth = source.listing.instructions[index].depth - 1
    found = frames.read_frame(example.gi_frame, source.slot_count, depth)
    # Its stack and the list just read account for two references.
    c.unshared.update(address for address in map(id, found.stack) if read_uint32(address) == 2)

    def slot(number: int, content: object) -> Value:
        return _word(c, generator, layout().frame_slots + 8 * number, content)

    live, own = source.live(index + 1), source.listing.first_free
    variables = {number: slot(number, found.slots[number]) for number in range(own) if live >> number & 1}
    stack = [slot(number, content) for number, content in enumerate(found.stack, source.slot_count)]
    return generators.suspended(c, function, source, index, variables, take_over(c, stack, found.stack))
