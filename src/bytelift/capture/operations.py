"""The callables whose rules define Python's syntax: operators, and names for what has none."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bytelift.capture.state import Unsupported
from bytelift.capture.values import Tuple, Value

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Keywords, Result

OPERATOR_NAMES = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "<<": "lshift",
    ">>": "rshift",
    "&": "and",
    "|": "or",
    "^": "xor",
    "@": "matmul",
}
BINARY = {symbol: getattr(operator, f"__{name}__") for symbol, name in OPERATOR_NAMES.items()}
IN_PLACE = {f"{symbol}=": getattr(operator, f"__i{name}__") for symbol, name in OPERATOR_NAMES.items()}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "!=": operator.ne,
}
UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert}


def unpacked(iterable: Any, count: int | None = None) -> tuple[Any, ...]:
    """Names the operation that gives all the items of an iterable as a Tuple, for the library to define."""
    raise NotImplementedError


def callable_of(instance: Any) -> Any:
    """Names the operation that gives the method which a call of an instance runs."""
    raise NotImplementedError


def special(instance: Any, name: str) -> Any:
    """Names the operation that binds a method of an instance's class, whatever the instance itself holds."""
    raise NotImplementedError


def stepping(iterator: Any) -> Any:
    """Names the operation that gives the Iterating value for an iterator on the heap."""
    raise NotImplementedError


def spread(function: Any, arguments: Any) -> Any:
    """Names the operation `function(*arguments)`, for functions that need not know how many there are."""
    raise NotImplementedError


def joined(*texts: str) -> str:
    """Names the operation that puts the pieces of an f-string together."""
    raise NotImplementedError


def plainer(value: Any) -> Any:
    """Names the operation that gives a value in a form for which there are more rules."""
    raise NotImplementedError


def apply_rules(c: Capture, function: Any, args: Sequence[Value], keywords: Keywords) -> Result | None:
    """If no rule takes the arguments as they are, one may take their plainer forms."""
    result = c.try_rules(function, args, keywords)
    if result is not None:
        return result
    others = [c.single(c.try_rules(plainer, (arg,)) or arg) for arg in args]
    return None if all(map(operator.is_, args, others)) else c.try_rules(function, others, keywords)


def operate(c: Capture, function: Any, what: str, *operands: Value) -> Result:
    result = apply_rules(c, function, operands, {})
    if result is None:
        raise Unsupported(f"{what} on {' and '.join(operand.describe() for operand in operands)}")
    return result


def unpack(c: Capture, iterable: Value, count: int | None = None) -> tuple[Value, ...]:
    """All the items. Without a count, the length that the iterable has in this call is guarded."""
    result = c.single(
        operate(c, unpacked, "unpacking", iterable, *(() if count is None else (c.integer(count),)))
    )
    assert isinstance(result, Tuple)
    return result.items
