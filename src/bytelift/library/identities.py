"""Objects that matter for what they are: None, functions, classes and modules; `is`, and their attributes."""

import operator
import types
from collections import namedtuple
from typing import Any

from bytelift.capture import loads, namespaces
from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import recognizes, rule, rules_for
from bytelift.capture.source import source_of
from bytelift.capture.state import Abandon
from bytelift.capture.values import (
    NO_EXAMPLE,
    NONE,
    Closure,
    Function,
    Known,
    Method,
    Object,
    Scalar,
    Value,
)
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import read_word
from bytelift.ir.nodes import CLASSES, Node, Symbol
from bytelift.ir.types import I64, OBJECT

_SINGLETONS = {type(None): None, type(...): ..., type(NotImplemented): NotImplemented}
SAMPLE_TUPLE = namedtuple("SAMPLE_TUPLE", "field")


def is_tuple_method(function: Any, name: str) -> bool:
    """Each class of named tuples has methods of its own, which share their code."""
    return type(function) is types.FunctionType and function.__code__ is getattr(SAMPLE_TUPLE, name).__code__


def by_identity(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    """For objects that hold none of the program's data, since the region keeps them alive."""
    if example is NO_EXAMPLE:
        # It claims no type, since the rules for its type need to know which object it is.
        return Object(node, None)
    c.guard(
        c.b.op("eq", node, c.b.object(example)), f"another object in the place of {Known(example).describe()}"
    )
    return Known(example)


recognizes(types.MethodDescriptorType, types.WrapperDescriptorType)(by_identity)
recognizes(*_SINGLETONS)(lambda c, node, cls, example: NONE if cls is type(None) else Known(_SINGLETONS[cls]))


@recognizes(types.BuiltinFunctionType)
def _recognize_builtin(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    owner = getattr(example, "__self__", None)
    if owner is None or isinstance(owner, types.ModuleType) or rules_for(example):
        return by_identity(c, node, cls, example)
    descriptor = class_attribute(type(owner), example.__name__)
    if not isinstance(descriptor, types.MethodDescriptorType) or descriptor.__get__(owner) != example:
        return None
    definition = c.b.load(I64, node, layout().builtin_definition)
    c.guard(c.b.op("eq", definition, _definition_of(c, example)), "another method is in its place")
    bound = loads.unbox(c, c.b.load(OBJECT, node, layout().builtin_self), type(owner), owner)
    return Method(Known(descriptor), bound, node)


def _definition_of(c: Capture, builtin: Any) -> Node:
    return c.b.symbol(Symbol(builtin.__name__, read_word(id(builtin) + layout().builtin_definition)))


@recognizes(types.FunctionType)
def _recognize_function(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    if example is NO_EXAMPLE or rules_for(example) or is_tuple_method(example, "_replace"):
        return by_identity(c, node, cls, example)
    # By its code, so that closures share a region, and the function's globals are not kept alive.
    code = c.b.load(OBJECT, node, layout().function_code, CLASSES)
    c.guard(c.b.op("eq", code, c.b.object(example.__code__)), "another function is in its place")
    return Function(node, source_of(example.__code__))


@recognizes(types.MethodType)
def _recognize_method(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    if example is NO_EXAMPLE:
        return None
    function, owner = (
        loads.unbox(c, c.b.load(OBJECT, node, offset), type(part), part)
        for offset, part in (
            (layout().method_function, example.__func__),
            (layout().method_self, example.__self__),
        )
    )
    return Method(function, owner, node)


def class_attribute(cls: type, name: str) -> Any:
    """What a class or its bases define, without running a descriptor."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), NO_EXAMPLE)


@rule(getattr, types.ModuleType, str)
def _module_attribute(c: Capture, module: Value, name: Value) -> Result | None:
    text, example = c.known(name), module.example(c)
    if (
        example is NO_EXAMPLE
        or text not in vars(example)
        or class_attribute(types.ModuleType, text) is not NO_EXAMPLE
    ):
        return None
    if not isinstance(module, Object):
        return c.constant(vars(example)[text])
    table = c.heap_object(c.b.load(OBJECT, module.node, layout().module_dict), vars(example))
    return namespaces.load_name(c, table, text)


@rule(getattr, Value, str)
def _builtin_attribute(c: Capture, owner: Value, name: Value) -> Result | None:
    """A method of a built-in type is bound. Any other attribute is read by the rules of its descriptor."""
    cls = owner.python_type
    if cls is None or issubclass(cls, type | types.ModuleType) or not loads.is_builtin_class(cls):
        return None
    descriptor = class_attribute(cls, c.known(name))
    if not isinstance(descriptor, types.MethodDescriptorType):
        return c.try_rules(descriptor, (owner,))
    if cls.__dictoffset__ and not isinstance(owner, Known):
        if cls.__dictoffset__ < 0 or not isinstance(owner, Object):
            return None
        attributes = c.b.load(OBJECT, owner.node, cls.__dictoffset__, CLASSES)
        c.guard(c.b.op("eq", attributes, 0), f"a {cls.__name__} that has attributes of its own")
    return Method(Known(descriptor), c.shareable(owner))


@rule(operator.is_, Value, Value)
def _is(c: Capture, x: Value, y: Value) -> Value | None:
    classes = x.python_type, y.python_type
    if x is y or (isinstance(x, Known) and isinstance(y, Known)):
        return c.boolean(x is y or x.example(c) is y.example(c))
    if any(isinstance(each, Method) for each in (x, y)) and type(None) in classes:
        return c.boolean(False)
    if None not in classes and classes[0] is not classes[1]:
        return c.boolean(False)
    if isinstance(x, Scalar) and isinstance(y, Scalar) and x.node.type.bits == 1:
        return c.boolean(c.b.op("eq", x.node, y.node))
    if any(isinstance(value, Scalar) and value.node.type.bits > 1 for value in (x, y)):
        raise Abandon("`is` on numbers, whose identity compiled code does not keep")
    return c.boolean(c.b.op("eq", c.build(x), c.build(y)))


rule(operator.is_not, Value, Value)(
    lambda c, x, y: c.boolean(c.b.negate(c.truth(c.single(c.apply(operator.is_, x, y)))))
)
rule(bool, (Function, Closure, Method))(lambda c, function: c.boolean(True))
rule(bool, type(None))(lambda c, none: c.boolean(False))


def _compare_with_none(function: Any) -> None:
    @rule(function, Value, Value)
    def compare(c: Capture, x: Value, y: Value) -> Value | None:
        plain = (type(None), bool, int, float, complex, str, tuple, list, dict)
        if type(None) in (x.python_type, y.python_type) and x.python_type in plain and y.python_type in plain:
            return c.boolean((x.python_type is y.python_type) == (function is operator.eq))
        return None


_compare_with_none(operator.eq)
_compare_with_none(operator.ne)
