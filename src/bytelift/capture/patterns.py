"""The instructions of the `match` statement."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bytelift.capture.handlers import handles, take
from bytelift.capture.operations import operate, unpack
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Tuple, Value
from bytelift.cpython.attributes import is_builtin_class
from bytelift.cpython.containers import MATCHES_AS_MAPPING, MATCHES_AS_SEQUENCE, MATCHES_ITSELF
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import CLASSES
from bytelift.ir.types import I64

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result


def _has_flag(c: Capture, flag: int) -> Value:
    """Registering a class as a sequence sets its flag, and leaves its version as it is."""
    subject = c.frame.stack[-1]
    if subject.python_type and is_builtin_class(subject.python_type):
        return c.boolean(bool(subject.python_type.__flags__ & flag))
    flags = c.b.load(I64, c.class_of(c.build(subject)), layout().type_flags, CLASSES)
    return c.boolean(c.b.op("ne", c.b.op("and", flags, flag), 0))


@handles
def _match_sequence(c: Capture, _: None) -> Value:
    return _has_flag(c, MATCHES_AS_SEQUENCE)


@handles
def _match_mapping(c: Capture, _: None) -> Value:
    return _has_flag(c, MATCHES_AS_MAPPING)


@handles
def _get_len(c: Capture, _: None) -> Result:
    return operate(c, len, "a pattern", c.frame.stack[-1])


@handles
def _match_class(c: Capture, positional: int) -> Result:
    subject, cls, keywords = take(c, 3)
    subject = c.shareable(subject)

    def parts() -> Value:
        names = list(unpack(c, keywords))
        itself: tuple[Value, ...] = ()
        if positional and cls.example(c).__flags__ & MATCHES_ITSELF and is_builtin_class(cls.example(c)):
            itself = (subject,)
        elif positional:
            fields = c.single(c.apply(getattr, cls, c.constant("__match_args__")))
            names[:0] = unpack(c, fields)[:positional] if fields.python_type is tuple else ()
        texts = [c.known(name) for name in names]
        if len(set(texts)) + len(itself) != positional + len(unpack(c, keywords)):
            raise Unsupported("a class pattern with the wrong fields")
        return Tuple((*itself, *(c.single(c.apply(getattr, subject, c.constant(text))) for text in texts)))

    if not isinstance(cls.example(c), type):
        raise Unsupported(f"a pattern of {cls.describe()}")
    return c.choose(c.truth(c.single(c.apply(isinstance, subject, cls))), parts, lambda: NONE)
