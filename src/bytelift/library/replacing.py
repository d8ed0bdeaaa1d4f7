"""Copies with some fields changed: `dataclasses.replace`, and a named tuple's `_replace`.

Their own code finds the fields by name at run time. Here the class says which they are.
"""

import dataclasses
import inspect
import operator
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.values import NO_EXAMPLE, Known, Tuple, Value
from bytelift.library.classes import OWNER, class_value, defines, has_usual_access, pinned, user_class
from bytelift.library.identities import class_attribute, is_tuple_method
from bytelift.library.instances import slot_offset
from bytelift.library.objects import as_tuple, is_named_tuple, usual_attribute


def _is_stored(cls: type, name: str) -> bool:
    """Whether reading the attribute runs none of the user's code."""
    return bool(slot_offset(cls, name)) or not defines(class_attribute(cls, name), "__get__")


@rule(dataclasses.replace, OWNER)
def _replace_fields(c: Capture, owner: Value, /, **changes: Value) -> Result | None:
    cls: Any = user_class(owner)
    declared = class_attribute(cls, "__dataclass_fields__") if cls else NO_EXAMPLE
    if type(declared) is not dict or not has_usual_access(cls, "__getattribute__"):
        return None
    if not all(type(field) is dataclasses.Field for field in declared.values()):
        return None
    names = [field.name for field in dataclasses.fields(cls) if field.init]
    # The rest are class variables, and fields that `__init__` only takes or only sets.
    if len(names) != len(declared) or not all(_is_stored(cls, name) for name in names):
        return None
    if class_attribute(cls, "__class__") is not vars(object)["__class__"]:
        return None
    kept = {name: c.single(usual_attribute(c, owner, name, None)) for name in names if name not in changes}
    return c.call(class_value(c, cls), (), changes | kept)


@rule(operator.call, Known, OWNER)
def _replace_items(c: Capture, function: Known, owner: Value, /, **changes: Value) -> Result | None:
    cls = user_class(owner)
    if cls is None or not (is_tuple_method(function.value, "_replace") and is_named_tuple(owner)):
        return None
    maker = next(base for base in cls.__mro__ if "_make" in vars(base) or base is object)
    made_as_usual = is_tuple_method(getattr(vars(maker).get("_make"), "__func__", None), "_make")
    if not made_as_usual or vars(maker).get("_replace") is not function.value:
        return None
    pinned(c, cls)
    fields = inspect.getclosurevars(vars(maker)["_replace"]).nonlocals["field_names"]
    items = unpack(c, as_tuple(owner))
    if len(items) != len(fields) or not changes.keys() <= set(fields):
        return None
    changed = (c.shareable(changes.get(name, item)) for name, item in zip(fields, items, strict=True))
    return c.apply(tuple.__new__, class_value(c, cls), Tuple(tuple(changed)))
