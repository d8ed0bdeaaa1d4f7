"""Instances of the user's subclasses of `list` and `dict`, as far as they inherit their methods."""

import operator
from functools import partial
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpacked
from bytelift.capture.region import iterator_at
from bytelift.capture.rules import rule, rules_for
from bytelift.capture.values import NO_EXAMPLE, Object, Value
from bytelift.library.classes import UserClass, pinned, user_class
from bytelift.library.evaluation import made_by
from bytelift.library.identities import class_attribute

_READING = ("__len__", "__getitem__", "__iter__")
#: By function, the special methods that it may call beyond those.
_OPERATIONS = {
    len: (),
    iter: (),
    iterator_at: (),
    unpacked: (),
    operator.getitem: (),
    operator.contains: ("__contains__",),
    operator.setitem: ("__setitem__",),
    operator.delitem: ("__delitem__",),
}
_METHODS = {
    list: "append clear count extend index insert pop remove reverse sort",
    dict: "get items keys pop setdefault values",
}


def _base(cls: type | None, *names: str) -> type | None:
    """The built-in class from which it inherits all these methods."""
    bases = (base for base in _METHODS if cls and issubclass(cls, base) and not rules_for(cls))
    return next(
        (
            base
            for base in bases
            if cls and all(class_attribute(cls, name) is class_attribute(base, name) for name in names)
        ),
        None,
    )


def _as_base(
    function: Any, names: tuple[str, ...], c: Capture, owner: Object, /, *args: Value, **keywords: Value
) -> Result | None:
    base = _base(user_class(owner), *_READING, *names)
    return c.try_rules(function, (Object(owner.node, base), *args), keywords) if base else None


for _function, _names in _OPERATIONS.items():
    rule(_function, Object)(partial(_as_base, _function, _names))
for _class, _methods in _METHODS.items():
    for _name in _methods.split():
        rule(getattr(_class, _name), Object)(partial(_as_base, getattr(_class, _name), ()))


@rule(operator.call, UserClass)
def _construct(c: Capture, named: UserClass, /) -> Value | None:
    base: Any = _base(named.cls, "__new__", "__init__")
    is_plain = type(named.cls) is type and class_attribute(named.cls, "__del__") is NO_EXAMPLE
    if base is None or not is_plain:
        return None
    pinned(c, named.cls)
    return made_by(c, base.__new__, (named,), base.__new__(named.cls))
