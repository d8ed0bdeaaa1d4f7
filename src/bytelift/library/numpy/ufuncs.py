"""Calls of elementwise ufuncs, of any package, and the operators that stand for them."""

import operator
from functools import cache
from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Tuple, Value
from bytelift.ir.nodes import ARRAY_DATA
from bytelift.ir.types import F64
from bytelift.library.numpy import abi, jobs
from bytelift.library.numpy.broadcasting import Shape, broadcast, common_shape, in_memory, result_order
from bytelift.library.numpy.conversions import NATURAL_KINDS, convert, requested_kind
from bytelift.library.numpy.dtypes import facts, kind_of, load_element
from bytelift.library.numpy.elements import inline_rule
from bytelift.library.numpy.expressions import (
    MOST_FUSED,
    ArrayLike,
    Expression,
    Operation,
    assign,
    converted,
    defer,
)
from bytelift.library.numpy.scalars import apply_to_scalars
from bytelift.library.numpy.shortcuts import shortcut
from bytelift.library.numpy.values import Array, NumpyScalar, Order, allocate

ARRAYS = (Array, Expression)
OPERANDS = (Array, Expression, Scalar)
_COMPARISONS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal})
#: NumPy computes `x * t` as `t * x` if `t` is a temporary of this many bytes, and complex products differ by
#: it.
_REUSED_TEMPORARY = 256 * 1024
_REPEATED_EXPONENT = "a power whose exponent is repeated along the fastest axis"


def _promotable(value: Any) -> Any:
    """Python's numbers are given as their classes, which NumPy takes for weak types."""
    if isinstance(value, Scalar) and not isinstance(value, NumpyScalar):
        return np.dtype(bool) if value.kind is bool else value.kind
    return facts(value.kind).dtype


@cache
def _resolve(
    ufunc: np.ufunc, inputs: tuple[Any, ...], output: type | None, _: Any
) -> tuple[type, ...] | None:
    if ufunc in _COMPARISONS and int in map(_weak, inputs):
        # NumPy compares with a Python int exactly. One that fits the other's type needs no special loop.
        other = next((each for each in inputs if _weak(each) is not int), np.dtype(int))
        inputs = (other, other) if getattr(other, "kind", "") in ("i", "u") else inputs
    options: dict[str, Any] = (
        {"signature": (None,) * ufunc.nin + (np.dtype(output),) * ufunc.nout} if output else {}
    )
    try:
        return tuple(map(kind_of, ufunc.resolve_dtypes(inputs + (None,) * ufunc.nout, **options)))
    except (TypeError, Unsupported):
        return None


def _weak(promotable: Any) -> type | None:
    return promotable if isinstance(promotable, type) else None


def loop_kinds(ufunc: np.ufunc, args: tuple[Any, ...], output: type | None = None) -> tuple[type, ...]:
    """The types of the inputs and outputs of the loop that NumPy picks."""
    inputs = tuple(map(_promotable, args))
    # Equal dtypes are not always the same type, and a dtype equals a Python class.
    kinds = _resolve(ufunc, inputs, output, tuple(arg.kind for arg in args))
    if kinds is None:
        raise Unsupported(f"{ufunc.__name__} of {' and '.join(arg.describe() for arg in args)}")
    return kinds


@cache
def _operation(ufunc: np.ufunc, kinds: tuple[type, ...]) -> Operation:
    rule = inline_rule(ufunc, kinds[: ufunc.nin])
    if rule:
        return Operation(rule, ufunc, jobs.FLAGGING if facts(kinds[0]).part.is_float else 0)
    loop = abi.inner_loop(ufunc, kinds)
    traits = jobs.FLAGGING | (jobs.MORE_RESULTS if ufunc.nout > 1 else 0)
    if loop.needs_gil:
        traits |= jobs.FRAGILE | jobs.NEEDS_GIL
    return Operation((loop,), ufunc, traits)


def as_scalar(c: Capture, value: Value) -> Value:
    """An array of no dimensions takes part in arithmetic as its element."""
    if isinstance(value, Array | Expression) and not value.shape:
        array = in_memory(c, value)
        return NumpyScalar(
            array.kind, load_element(c.b, array.kind, array.data, c.b.const(0), ARRAY_DATA, array.owner)
        )
    return value


def prepare(c: Capture, args: tuple[Any, ...], kinds: tuple[type, ...], shape: Any) -> tuple[list[Any], Any]:
    """The operands in the types that an operation takes and in the result's shape; and the result's order."""
    if sum(arg.size for arg in args if isinstance(arg, Expression)) > MOST_FUSED:
        args = tuple(map(c.concrete, args))
    shaped = [arg if isinstance(arg, Scalar) else broadcast(c, arg, shape) for arg in args]
    order = result_order(shape, [arg for arg in shaped if not isinstance(arg, Scalar)])
    inputs = [
        convert(c, arg, kind)
        if isinstance(arg, Scalar)
        else arg
        if arg.kind is kind
        else converted(c, arg, kind)
        for arg, kind in zip(shaped, kinds, strict=False)
    ]
    return inputs, order


def _check_strides(c: Capture, ufunc: np.ufunc, inputs: list[Any], out: Array | None) -> None:
    """A borrowed loop's last bit depends on its strides, which here NumPy's buffering would decide."""
    for array in (*inputs, out):
        if isinstance(array, Array) and (len(array.shape) > 1 or out):
            for stride in array.strides:
                c.guard(c.b.op("le", 0, stride), f"{ufunc.__name__} of a reversed array")


def _check_exponent(c: Capture, exponent: Value, shape: Shape, order: Order, out: Array | None) -> None:
    """NumPy has shortcuts for an exponent that stays the same within one call of its loop."""
    array = exponent if isinstance(exponent, Scalar) else broadcast(c, exponent, shape)  # type: ignore[arg-type]
    if not isinstance(array, Array) or not (0 in array.strides or array.order is None):
        return
    fastest = {each[-1] if each else None for each in (order, out.order if out else order)}
    axis = fastest.pop()
    if fastest or axis is None or array.order is None:
        raise Unsupported(_REPEATED_EXPONENT)
    c.guard(c.b.all(c.b.op("ne", array.strides[axis], 0), c.b.op("ne", shape[axis], 1)), _REPEATED_EXPONENT)


def _masked(c: Capture, ufunc: np.ufunc, mask: Any, inputs: list[Any]) -> list[Any]:
    """Where the mask is false, arrays are replaced by a number from which the ufunc raises no flag."""
    harmless = Scalar(float, (c.b.const(0.5, F64),)) if ufunc is np.arctanh else c.boolean(True)
    return [
        each
        if isinstance(each, Scalar)
        else c.single(c.apply(np.where, mask, each, convert(c, harmless, each.kind)))
        for each in inputs
    ]


def apply_ufunc(
    c: Capture,
    ufunc: np.ufunc,
    args: tuple[Value, ...],
    out: Array | None = None,
    kind: type | None = None,
    *,
    as_operator: bool = False,
    mask: ArrayLike | None = None,
) -> Value:
    """With a mask there is an `out` of the result's type, and an array among the arguments."""
    as_operator = as_operator and all(isinstance(arg, Scalar) for arg in args)
    operands: tuple[Any, ...] = tuple(as_scalar(c, arg) for arg in args)
    kinds = loop_kinds(ufunc, operands, kind)
    shapes = [arg.shape for arg in operands if not isinstance(arg, Scalar)]
    results: list[Any]
    if shapes:
        shape = out.shape if out else common_shape(c, shapes)
        inputs, order = prepare(c, operands, kinds, shape)
        operation = shortcut(c, ufunc, inputs, shape, out) or _operation(ufunc, kinds)
        is_borrowed, mask = isinstance(operation.how, tuple), mask and broadcast(c, mask, shape)
        if is_borrowed and facts(kinds[0]).dtype.kind in "fc":
            _check_strides(c, ufunc, inputs, out)
            if ufunc is np.power:
                _check_exponent(c, operands[1], shape, order, out)
        if mask and operation.traits:
            # A flag that the replacement raises with a scalar, or in another package's loop, is not NumPy's.
            if is_borrowed or any(isinstance(each, Scalar) for each in inputs):
                operation = operation._replace(traits=operation.traits | jobs.FRAGILE)
            inputs = _masked(c, ufunc, mask, inputs)
        others = [allocate(c, each, shape, order) for each in kinds[ufunc.nin + 1 :]]
        first = defer(c, kinds[ufunc.nin], shape, order, operation, inputs + others)
        results = [c.concrete(first), *others] if others else [first]
    else:
        # Where neither operand has the result's type, a scalar operator hands over to the ufunc.
        as_operator = as_operator and any(isinstance(x, NumpyScalar) and x.kind is kinds[0] for x in operands)
        scalars = [convert(c, arg, kind) for arg, kind in zip(operands, kinds, strict=False)]
        results = apply_to_scalars(c, ufunc, kinds, scalars, as_operator=as_operator)
    if out is None:
        return results[0] if ufunc.nout == 1 else Tuple(tuple(results))
    (result,) = results
    if not np.can_cast(result.kind, out.kind, "same_kind"):
        raise Unsupported(f"storing {result.describe()} in {out.describe()}")
    if mask:
        result = c.single(c.apply(np.where, mask, result, out))
    if result.kind is out.kind:
        assign(c, out, result)
    else:
        # NumPy blames an error in this cast on the ufunc.
        narrowed = (
            convert(c, result, out.kind) if isinstance(result, Scalar) else converted(c, result, out.kind)
        )
        assign(c, out, narrowed, jobs.FRAGILE)
    return out


@rule(operator.call, np.ufunc)
def _call(
    c: Capture,
    callee: Known,
    *args: Value,
    out: Value = NONE,
    dtype: Value = NONE,
    where: Value | None = None,
) -> Value | None:
    ufunc = callee.value
    if len(args) == ufunc.nin + 1 and out is NONE:
        *inputs, out = args
        args = tuple(inputs)
    if isinstance(out, Tuple) and len(out.items) == 1:
        (out,) = out.items
    if ufunc.signature or len(args) != ufunc.nin or not all(isinstance(arg, OPERANDS) for arg in args):
        return None
    if out is not NONE and ufunc.nout > 1:
        return None
    kind = None if dtype is NONE else requested_kind(c, dtype, np.float64)
    target = None if out is NONE else in_memory(c, out)
    if where is None or (where.python_type is bool and c.known(where)):
        return apply_ufunc(c, ufunc, args, target, kind)
    is_mask = isinstance(where, ARRAYS) and where.kind is np.bool_ and where.shape
    has_array = any(isinstance(arg, ARRAYS) and arg.shape for arg in args)
    if not (target and is_mask and has_array):
        return None
    kinds = loop_kinds(ufunc, args, kind)
    # NumPy casts all of the output there and back, and its complex loops round a run of one in another way.
    if kinds[-1] is not target.kind or facts(kinds[0]).dtype.kind == "c":
        return None
    assert isinstance(where, ARRAYS)
    return apply_ufunc(c, ufunc, args, target, kind, mask=where)


# Operators

_OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "invert": np.invert,
}
#: Exponents for which `array ** exponent` calls another ufunc, and the families of arrays for which it does.
_POWER_SHORTCUTS = {
    (int, 2): (np.square, "biufc"),
    (int, -1): (np.reciprocal, "fc"),
    (float, 0.5): (np.sqrt, "fc"),
}


def _power(c: Capture, base: ArrayLike, exponent: Scalar, out: Array | None) -> Result:
    shortcuts = [
        (c.b.op("feq" if kind is float else "eq", exponent.node, number), ufunc)
        for (kind, number), (ufunc, families) in _POWER_SHORTCUTS.items()
        if exponent.kind is kind and facts(base.kind).dtype.kind in families
    ]

    def choose(*remaining: Any) -> Result:
        if not remaining:
            return apply_ufunc(c, np.power, (base, exponent), out)
        (test, ufunc), *others = remaining
        if c.bet("exponent", c.b.negate(test), "a special exponent"):
            return choose(*others)
        if test.hint and c.bet("exponent", test, "another exponent"):
            return apply_ufunc(c, ufunc, (base,), out)
        return c.choose(test, lambda: apply_ufunc(c, ufunc, (base,), out), lambda: choose(*others))

    return choose(*shortcuts)


def _may_be_temporary(value: Value) -> bool:
    return isinstance(value, Expression) or (isinstance(value, Array) and value.whole)


def _operate(c: Capture, ufunc: np.ufunc, args: tuple[Any, ...], out: Array | None = None) -> Result | None:
    first, last = args[0], args[-1]
    if all(isinstance(arg, Scalar) and not isinstance(arg, NumpyScalar) for arg in args):
        return None
    if first.kind is complex and isinstance(last, NumpyScalar) and last.kind is np.float64:
        # Python's complex takes this for a float, and never asks NumPy.
        return c.try_rules(_FUNCTIONS[ufunc], (first, last.as_python(c)))
    if ufunc is np.power and not isinstance(first, Scalar) and last.kind in (int, float, bool):
        return _power(c, first, last, out)
    if (
        ufunc is np.multiply
        and out is None
        and _may_be_temporary(last)
        and facts(last.kind).dtype.kind == "c"
    ):
        is_named = any(last is value for frame in c.path.frames for value in frame.variables.values())
        is_named |= any(last is value for value in c.incoming.values())
        if not is_named and facts(NATURAL_KINDS.get(first.kind, first.kind)).dtype.kind == "c":
            size = c.b.const(facts(last.kind).size)
            for length in last.shape:
                size = c.b.mul(size, length)
            c.guard(c.b.op("lt", size, _REUSED_TEMPORARY), "a complex product with a large temporary")
    return apply_ufunc(c, ufunc, args, out, as_operator=True)


_FUNCTIONS: dict[np.ufunc, Any] = {
    ufunc: getattr(operator, f"__{name}__") for name, ufunc in _OPERATORS.items()
}
_FUNCTIONS |= {np.absolute: abs, np.divmod: divmod}


def _update_pending(c: Capture, ufunc: np.ufunc, target: Expression, operand: Value) -> Value | None:
    """`x += y`, where `x` has not been computed, is one more operation that takes over all its names."""
    kinds = loop_kinds(ufunc, (target, operand))
    is_plain = target.shape and target.owns_items and kinds[-1] is target.kind
    if not (is_plain and inline_rule(ufunc, kinds[:2])):
        return None
    inputs, _ = prepare(c, (target, as_scalar(c, operand)), kinds, target.shape)
    if target in c.path.computed:
        return None
    result = defer(c, target.kind, target.shape, target.order, _operation(ufunc, kinds), inputs)
    c.replace({target: result})
    return result


def _define_operator(ufunc: np.ufunc, function: Any) -> None:
    rule(function, *[OPERANDS] * ufunc.nin)(lambda c, *args: _operate(c, ufunc, args))
    in_place = getattr(operator, f"__i{function.__name__.strip('_')}__", None)
    if in_place and ufunc.nin == 2:

        @rule(in_place, ARRAYS, OPERANDS)
        def update(c: Capture, target: Value, operand: Value) -> Result | None:
            if isinstance(target, Expression) and (result := _update_pending(c, ufunc, target, operand)):
                return result
            array = in_memory(c, target)
            return _operate(c, ufunc, (array, c.path.computed.get(operand, operand)), array)


for _ufunc, _function in _FUNCTIONS.items():
    _define_operator(_ufunc, _function)
rule(operator.abs, OPERANDS)(lambda c, value: c.try_rules(abs, (value,)))
rule(np.generic.conjugate, NumpyScalar)(
    lambda c, z: z if facts(z.kind).dtype.kind != "c" else c.apply(np.conjugate, z)
)
