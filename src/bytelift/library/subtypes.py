"""`isinstance` and `issubclass`: plain and abstract classes, and tuples and unions of them."""

import abc
import functools
import operator
import sys
import types
import weakref
from typing import Any, ClassVar

from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import make_by_call
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NONE, Known, Made, Object, Value
from bytelift.cpython.layout import pointer_in
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import address, c_word, release
from bytelift.ir.nodes import CLASSES, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.classes import (
    UserClass,
    class_constant,
    class_named,
    class_value,
    has_usual_access,
    pinned,
    user_class,
)
from bytelift.library.identities import class_attribute
from bytelift.library.integers import read_int


@record
class _Union(Value):
    left: Value
    right: Value
    python_type: ClassVar[type] = types.UnionType

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_by_call.callee, (b.object(operator.or_), made(self.left), made(self.right)))

    def built_as(self, node: Node) -> Value:
        return Object(node, types.UnionType)


@rule(operator.or_, (_Union, UserClass, Known), (UserClass, Known))
def _union(c: Capture, left: Value, right: Value) -> Value | None:
    classes = [each for each in (left, right) if not isinstance(each, _Union) and each is not NONE]
    are_plain = all(
        class_named(each) and class_attribute(type(each.example(c)), name) is vars(type)[name]
        for each in classes
        for name in ("__or__", "__ror__")
    )
    # The union of a class with itself is that class.
    is_new = isinstance(left, _Union) or left.example(c) is not right.example(c)
    has_null_type = any(class_named(each) is type(None) for each in classes)
    return _Union(left, right) if are_plain and is_new and not has_null_type else None


@functools.cache
def _members_offset() -> int:
    sample: Any = int | str
    return pointer_in(sample, sample.__args__)


def _candidates(c: Capture, classes: Value) -> list[type]:
    parts: tuple[Value, ...]
    if isinstance(classes, _Union):
        parts = tuple(Known(type(None)) if each is NONE else each for each in (classes.left, classes.right))
    elif classes.python_type is tuple:
        parts = unpack(c, classes)
    elif (
        isinstance(classes, Object)
        and classes.cls is types.UnionType
        and classes.example(c) is not NO_EXAMPLE
    ):
        parts = (
            c.heap_object(c.b.load(OBJECT, classes.node, _members_offset()), classes.example(c).__args__),
        )
    elif named := class_named(classes):
        return [named]
    else:
        raise Unsupported(f"a test against {classes.describe()}")
    return [cls for part in parts for cls in _candidates(c, part)]


@routine(reads=CLASSES, writes=())
def registrations() -> int:
    """How often a class has been registered with an abstract one."""
    token = c_word.PyObject_CallNoArgs(address(abc.get_cache_token))
    if not token:
        c_word.PyErr_Clear()
        return -1
    count = read_int(token)
    release(token)
    return count


def _is_abstract(candidate: type) -> bool:
    """Whether the standard library alone decides what belongs to it, and remembers that."""
    checks = "__instancecheck__", "__subclasscheck__"
    hook = class_attribute(candidate, "__subclasshook__")
    module = getattr(getattr(hook, "__func__", None), "__module__", "builtins")
    return module.partition(".")[0] in sys.stdlib_module_names and all(
        class_attribute(type(candidate), name) is vars(abc.ABCMeta)[name] for name in checks
    )


def _is_subclass(c: Capture, cls: type, candidate: type, check: str) -> bool | None:
    """None if the candidate's metaclass has its own way to tell."""
    pinned(c, type(candidate))
    if class_attribute(type(candidate), check) is vars(type)[check]:
        return any(base is candidate for base in cls.__mro__)
    if not _is_abstract(candidate):
        return None
    if issubclass(cls, candidate):
        return True
    with c.at_entry():
        count: Any = abc.get_cache_token()
        c.guard(c.b.op("eq", c.b.call(registrations.callee), count), "a class has been registered")
    return False


def _require_honesty(c: Capture, value: Value, cls: type) -> None:
    """An object may claim to be of another class."""
    is_honest = (
        class_attribute(cls, "__class__") is vars(object)["__class__"] and cls not in weakref.ProxyTypes
    )
    if is_honest and user_class(value) and not has_usual_access(cls, "__getattribute__"):
        is_honest = class_named(c.single(c.apply(getattr, value, c.constant("__class__")))) is cls
    if not is_honest:
        raise Unsupported(f"the class of a {cls.__name__}, which may claim another")


@rule(type.__instancecheck__, (UserClass, Known), Value)
def _has_instance(c: Capture, named: Value, value: Value, /) -> Value | None:
    cls, candidate = value.python_type, class_named(named)
    if cls is None or candidate is None:
        return None
    if any(base is candidate for base in cls.__mro__):
        return c.boolean(True)
    _require_honesty(c, value, cls)
    return c.boolean(False)


def _is_instance_of_any(c: Capture, value: Value, cls: type, candidates: list[type]) -> Result:
    if not candidates or cls is candidates[0]:
        return c.boolean(bool(candidates))
    candidate, *others = candidates
    answer = _is_subclass(c, cls, candidate, "__instancecheck__")
    if answer is not None:
        if not answer or _is_abstract(candidate):
            _require_honesty(c, value, cls)
        return c.boolean(True) if answer else _is_instance_of_any(c, value, cls, others)
    check = class_constant(c, type(candidate), class_attribute(type(candidate), "__instancecheck__"))
    test = c.truth(c.single(c.call(check, (class_value(c, candidate), value))))
    return c.choose(test, lambda: c.boolean(True), lambda: _is_instance_of_any(c, value, cls, others))


@rule(isinstance, Value, Value)
def _is_instance(c: Capture, value: Value, classes: Value, /) -> Result | None:
    cls = value.python_type
    return None if cls is None else _is_instance_of_any(c, value, cls, _candidates(c, classes))


@rule(issubclass, (UserClass, Known), Value)
def _is_subclass_of_any(c: Capture, named: Value, classes: Value, /) -> Value | None:
    cls = class_named(named)
    if cls is None:
        return None
    pinned(c, cls)
    answers = [_is_subclass(c, cls, candidate, "__subclasscheck__") for candidate in _candidates(c, classes)]
    return None if None in answers else c.boolean(any(answers))
