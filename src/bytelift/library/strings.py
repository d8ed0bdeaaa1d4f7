"""Strings a character at a time. A character stays a number until an object is needed."""

import operator
from typing import Any, ClassVar

from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import same_text
from bytelift.capture.makers import MAKER
from bytelift.capture.operations import unpacked
from bytelift.capture.rules import rule
from bytelift.capture.values import NO_EXAMPLE, Made, Object, Plain, Scalar, Slice, Value, literal_text
from bytelift.cpython.containers import BYTES_DATA
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import c_word, load
from bytelift.ir.nodes import FROZEN, Callee, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import I8, I32, I64, OBJECT
from bytelift.library.equality import compare_objects
from bytelift.library.evaluation import SOME_TEXT, evaluate
from bytelift.library.iterators import iterates_by_index
from bytelift.library.numbers import COMPARISONS, as_index
from bytelift.library.positions import LONGEST, position, span
from bytelift.library.tuples import unpack_sequence

_LAST_CODE = 0x10FFFF
#: CPython has one object for each of these.
_LATIN = tuple(map(chr, range(256)))
_FEW = 12
_CONTAINS = Callee("PyUnicode_Contains", I32, FROZEN, ())
_SUBSTRING = Callee("PyUnicode_Substring", **MAKER)


@routine(**MAKER)
def make_character(words: int, count: int) -> int:
    return c_word.PyUnicode_FromOrdinal(load(words))


@record
class Character(Plain):
    code: Node
    origin: Node | None = None
    python_type: ClassVar[type] = str

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_character.callee, (self.code,))

    def example(self, c: Capture) -> Any:
        return chr(min(max(self.code.hint or 0, 0), _LAST_CODE))


def _character(c: Capture, code: Node) -> Character:
    if code.low < 0 or code.high >= len(_LATIN):
        return Character(code)
    offset = c.b.add(c.b.mul(code, 8), layout().tuple_items)
    return Character(code, c.b.load(OBJECT, c.b.object(_LATIN), offset))


def text_length(c: Capture, text: Value) -> Node:
    literal, example = literal_text(c, text), text.example(c)
    if not isinstance(text, Object) or literal is not None:
        return c.b.const(1 if literal is None else len(literal))
    length = c.b.load(I64, text.node, layout().str_length).narrow(0, LONGEST)
    if example is not NO_EXAMPLE:
        length.hint = len(example)
    return length


rule(len, str)(lambda c, text, /: c.integer(text_length(c, text)))
rule(bool, str)(lambda c, text, /: c.boolean(c.b.op("ne", text_length(c, text), 0)))
rule(unpacked, str)(unpack_sequence)
iterates_by_index(str)


def _code_at(c: Capture, text: Value, index: Node) -> Node:
    if isinstance(text, Character):
        return text.code
    assert isinstance(text, Object)
    b, fields, example, literal = c.b, layout(), text.example(c), literal_text(c, text)
    if literal and index.op == "const":
        return b.const(ord(literal[index.attr]))
    state = b.convert("zext", b.load(I32, text.node, fields.str_state), I64)
    both = fields.str_ascii_mask | fields.str_compact_mask
    is_ascii = b.op("eq", b.op("and", state, both), both)
    if (example is NO_EXAMPLE or example.isascii()) and c.bet("ASCII", is_ascii, "text that is not ASCII"):
        return b.convert("zext", b.load(I8, text.node, b.add(index, fields.str_ascii_data)), I64)
    c.guard(b.op("ne", b.op("and", state, fields.str_compact_mask), 0), "a string of an old kind")
    size = b.op("and", b.op("ashr", state, fields.str_kind_shift), 7)
    # The four bytes that end with the character are inside the object, whatever its size.
    end = b.add(
        b.select(is_ascii, fields.str_ascii_data, fields.str_compact_data), b.mul(b.add(index, 1), size)
    )
    word = b.convert("zext", b.load(I32, text.node, b.sub(end, 4)), I64)
    return b.op("lshr", word, b.sub(32, b.mul(size, 8))).narrow(0, _LAST_CODE)


@rule(operator.getitem, str, Scalar)
def _get_item(c: Capture, text: Value, key: Value) -> Value:
    return _character(c, _code_at(c, text, position(c, as_index(c, key), text_length(c, text))))


@rule(operator.getitem, str, Slice)
def _get_slice(c: Capture, text: Value, key: Slice) -> Value:
    part = span(c, key, text_length(c, text))
    if part.step.constant != 1:
        return evaluate(c, operator.getitem, (text, key), str)
    node = c.b.call(_SUBSTRING, c.build(text), part.start, c.b.add(part.start, part.length))
    example = text.example(c)
    return c.heap_object(c.checked(node), SOME_TEXT if example is NO_EXAMPLE else example)


@rule(ord, str)
def _ord(c: Capture, text: Value, /) -> Value:
    c.guard(c.b.op("eq", text_length(c, text), 1), "ord of a string that is not one character")
    return c.integer(_code_at(c, text, c.b.const(0)))


@rule(chr, int)
def _chr(c: Capture, code: Scalar, /) -> Value:
    c.guard(c.b.op("ule", code.node, _LAST_CODE), "a number that is no character")
    return _character(c, code.node)


def _comparison(function: Any, name: str, swapped: bool) -> None:
    @rule(function, str, str)
    def compare(c: Capture, *texts: Value) -> Value:
        b, lengths = c.b, [text_length(c, text).constant for text in texts]
        literals = [literal_text(c, text) for text in texts]
        if None not in literals:
            return c.boolean(function(*literals))
        if lengths == [1, 1]:
            codes = [_code_at(c, text, b.const(0)) for text in texts]
            return c.boolean(b.op(name, *(codes[::-1] if swapped else codes)))
        if name not in ("eq", "ne"):
            return compare_objects(c, function, *texts)
        if None not in lengths and lengths[0] != lengths[1]:
            return c.boolean(name == "ne")
        return c.boolean(b.op(name, b.call(same_text.callee, *map(c.build, texts)), 1))


for _function, _how in COMPARISONS.items():
    _comparison(_function, *_how)
for _pair in ((str, (int, float, bool, tuple, list)), ((int, float, bool, tuple, list), str)):
    rule(operator.eq, *_pair)(lambda c, x, y: c.boolean(False))
    rule(operator.ne, *_pair)(lambda c, x, y: c.boolean(True))


@rule(operator.contains, str, str)
def _contains(c: Capture, text: Value, part: Value) -> Value:
    literal = literal_text(c, text)
    if isinstance(part, Character) and literal is not None and len(literal) <= _FEW:
        return c.boolean(c.b.any(*(c.b.op("eq", part.code, ord(each)) for each in literal)))
    answer = c.b.call(_CONTAINS, c.build(text), c.build(part))
    return c.boolean(c.b.op("ne", answer, 0))


def _predicate(method: Any) -> None:
    answers = bytes(map(method, _LATIN))

    @rule(method, str)
    def test(c: Capture, text: Value, /) -> Result:
        def by_call() -> Value:
            return evaluate(c, method, (text,), bool)

        if not isinstance(text, Character):
            return by_call()
        b, code = c.b, text.code
        is_latin = b.op("ult", code, len(answers))

        def by_table() -> Value:
            # The mask keeps the load inside the table wherever it is moved.
            offset = b.add(b.op("and", code, len(answers) - 1), BYTES_DATA)
            return c.boolean(b.op("ne", b.load(I8, b.object(answers), offset), 0))

        return c.choose(is_latin, by_table, by_call)


for _name in ("alnum", "alpha", "ascii", "decimal", "digit", "lower", "numeric", "space", "upper"):
    _predicate(getattr(str, f"is{_name}"))
