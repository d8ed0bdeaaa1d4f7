"""From objects to values: those that a port finds in its frame, and those that a region loads."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from bytelift.capture import restless, variants
from bytelift.capture.rules import recognizer_for
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NULL, Object, Value, class_of, walk
from bytelift.cpython import frames
from bytelift.cpython.attributes import is_builtin_class as is_builtin_class
from bytelift.cpython.attributes import type_version
from bytelift.cpython.layout import INT_TAG, TAG_BITS, UNCOUNTED_TAG, layout
from bytelift.ir.nodes import CLASSES, Node
from bytelift.ir.types import I32, I64, OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result


def refuse_finalizer(cls: type | None) -> None:
    """A region may hold a reference for longer than CPython would, which `__del__` could tell."""
    if cls and any("__del__" in vars(base) for base in cls.__mro__ if not is_builtin_class(base)):
        raise Unsupported(f"a {cls.__name__}, which has a finalizer")


def is_class(c: Capture, address: Node, cls: type) -> Node:
    """Whether the class at an address is `cls` as it is now.

    A class of the user's is told by its version, so the code does not keep it alive.
    """
    b = c.b
    if is_builtin_class(cls):
        return b.op("eq", b.convert("bitcast", address, I64), b.convert("bitcast", b.object(cls), I64))
    version = type_version(cls)
    if restless.is_restless(cls):
        restless.require_likeness(c, cls)
        return b.op("eq", b.convert("bitcast", address, I64), restless.address_of(c, cls))
    return b.op("eq", b.load(I32, address, layout().type_version, CLASSES), version)


def unbox(c: Capture, node: Node, cls: type, example: Any) -> Value:
    c.guard(is_class(c, c.class_of(node), cls), f"an object that is no longer of type {cls.__name__}")
    if example is not NO_EXAMPLE:
        c.examples[node] = example
    # Classes with a metaclass of their own are still classes.
    recognize = recognizer_for(type if issubclass(cls, type) else cls)
    return (recognize and recognize(c, node, cls, example)) or Object(node, cls)


def frame_object(c: Capture, offset: int) -> Node:
    """An object that the real frame holds for as long as the region runs."""
    word = c.b.load(I64, c.real_frame, offset)
    if layout().tagged_slots:
        word = c.b.op("and", word, ~UNCOUNTED_TAG)
    return c.b.convert("bitcast", word, OBJECT)


def incoming(c: Capture, slot: int) -> Value:
    """What the port found in a slot. It is checked at the entry, so that an unused variable is not."""
    if slot not in c.incoming:
        with c.at_entry():
            c.incoming[slot] = _recognize_slot(c, slot)
    return c.incoming[slot]


def _recognize_slot(c: Capture, slot: int) -> Value:
    b, example = c.b, c.found[slot]
    offset = layout().frame_slots + 8 * slot
    word = b.load(I64, c.real_frame, offset)
    if isinstance(example, frames.TaggedInt):
        c.guard(b.op("eq", b.op("and", word, INT_TAG), INT_TAG), "a slot holds no position")
        word.hint = example.value << TAG_BITS
        return c.integer(b.op("ashr", word, TAG_BITS))
    is_null = b.op("eq", word, layout().null_slot)
    if example is frames.NULL:
        c.guard(is_null, "a variable is bound")
        return NULL
    c.guard(b.negate(is_null), "a variable is unbound")
    if layout().tagged_slots and slot >= c.root.source.slot_count:
        c.guard(b.op("ne", b.op("and", word, INT_TAG), INT_TAG), "a slot holds a position")
    node = frame_object(c, offset)
    if variants.has_varied(c, slot, example):
        return variants.found_mixed(c, node, [example, *variants.learnt(c, (c.port_site, slot))])
    try:
        return unbox(c, node, type(example), example)
    except Unsupported:
        return Object(node, None)


def learn_from_later_stores(c: Capture) -> None:
    """Capturing again is cheaper than a compile for each load that must expect more."""
    for site, expected, in_the_end in c.early_loads:
        found = (each for each in in_the_end() if each is not NO_EXAMPLE)
        unexpected = {class_of(each): each for each in found if class_of(each) not in expected}
        if unexpected and c.profile.note_classes(site, list(unexpected)):
            c.profile.late_examples.setdefault(site, []).extend(unexpected.values())
            c.profile.has_news = True


def loaded(c: Capture, node: Node, example: Any, part: Hashable) -> Result:
    # A part that was unbuilt when the object was made has a life of its own by now.
    if node in c.meanings and not any(part.is_virtual for part in walk(c.meanings[node])):
        meaning = c.meanings[node]
        return meaning.built_as(node) if "origin" in meaning.__match_args__ else meaning
    examples = [
        each
        for each in (example if type(example) is variants.Guesses else [example])
        if each is not NO_EXAMPLE
    ]
    bet = variants.bet_at(c, part)
    examples += variants.learnt(c, bet.site)
    kinds = variants.with_kin(c, variants.by_kind(c, examples))
    examples += kinds
    if type(example) is variants.Guesses:
        c.early_loads.append((bet.site, list(map(class_of, kinds)), example.in_the_end))
    if isinstance(part, variants.Attribute):
        kinds = examples = variants.with_other_numbers(c, part, kinds)
    if len(kinds) != 1 or bet in c.profile.lost_bets or c.profile.lessons[bet.site] > 1:
        return variants.found_mixed(c, node, examples)
    c.profile.note_classes(bet.site, [class_of(kinds[0])])
    return variants.as_kind(c, node, kinds[0], bet)
