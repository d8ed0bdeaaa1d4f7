"""The `math` and `cmath` modules."""

import cmath
import math
from collections.abc import Callable
from typing import Any

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import Object, Scalar, Value
from bytelift.ir.nodes import Node
from bytelift.library import floats
from bytelift.library.evaluation import evaluate
from bytelift.library.numbers import INTEGRAL, as_float, as_int, real

#: CPython hands these to the C library, and only looks at a result that is not finite.
_FROM_C = {
    1: "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log10 log1p log2 sin sinh "
    "tan tanh",
    2: "atan2 fmod",
}
#: CPython computes these itself, so it is asked.
_BY_CPYTHON = {
    float: "gamma lgamma hypot remainder nextafter ulp ldexp",
    tuple: "modf frexp",
    int: "gcd lcm isqrt factorial comb perm",
}


def _on_floats(function: Any, count: int, compute: Callable[..., Value]) -> None:
    @rule(function, *[Scalar] * count)
    def apply(c: Capture, *args: Value) -> Value | None:
        return compute(c, *(as_float(c, arg) for arg in args)) if len(args) == count else None


def _from_c(name: str) -> Callable[..., Scalar]:
    return lambda c, *args: real(floats.finite(c, c.b.call(floats.c_math(name), *args)))


def _by_cpython(function: Any, result: type) -> Callable[..., Value | None]:
    def apply(c: Capture, *args: Value) -> Value | None:
        if not all(isinstance(arg, Scalar) for arg in args):
            return None
        # As Python's numbers, since converting a complex number of NumPy's to a real one would warn.
        numbers = tuple(
            arg.as_python(c) if isinstance(arg, Scalar) and len(arg.parts) > 1 else arg for arg in args
        )
        value = evaluate(c, function, numbers, result)
        if isinstance(value, Object) and result is tuple:
            c.examples[value.node] = function(1.5)
        return value

    return apply


def _rounding(name: str) -> Callable[[Capture, Scalar], Value | None]:
    def apply(c: Capture, x: Scalar) -> Value | None:
        if x.kind in INTEGRAL:
            return c.integer(as_int(c, x))
        if not issubclass(x.kind, float) and (name == "ftrunc" or x.as_python(c).kind is not float):
            return None
        return c.integer(floats.to_integer(c, c.b.op(name, as_float(c, x))))

    return apply


def _square_root(c: Capture, x: Node) -> Value:
    c.guard(c.b.negate(c.b.op("flt", x, 0.0)), "the square root of a negative number")
    return real(c.b.op("sqrt", x))


for _count, _names in _FROM_C.items():
    for _name in _names.split():
        _on_floats(getattr(math, _name), _count, _from_c(_name))
for _result, _names in _BY_CPYTHON.items():
    for _name in _names.split():
        rule(getattr(math, _name))(_by_cpython(getattr(math, _name), _result))
for _function, _name in ((math.floor, "floor"), (math.ceil, "ceil"), (math.trunc, "ftrunc")):
    rule(_function, Scalar)(_rounding(_name))

for _result, _names in ((complex, "sqrt exp log sin cos tan sinh cosh tanh rect"), (float, "phase")):
    for _name in _names.split():
        rule(getattr(cmath, _name))(_by_cpython(getattr(cmath, _name), _result))


@rule(math.isclose, Scalar, Scalar)
def _is_close(
    c: Capture, a: Value, b: Value, *, rel_tol: Value | None = None, abs_tol: Value | None = None
) -> Value:
    op = c.b.op
    x, y = (floats.finite(c, as_float(c, each)) for each in (a, b))
    relative, absolute = as_float(c, rel_tol or c.constant(1e-9)), as_float(c, abs_tol or c.constant(0.0))
    c.guard(c.b.all(op("fle", 0.0, relative), op("fle", 0.0, absolute)), "a tolerance that is negative")
    limits = (absolute, *(op("fabs", op("fmul", relative, each)) for each in (x, y)))
    return c.boolean(c.b.any(*(op("fle", op("fabs", op("fsub", y, x)), limit) for limit in limits)))


_log = _from_c("log")
_on_floats(math.log, 1, _log)
_on_floats(
    math.log, 2, lambda c, x, y: real(floats.finite(c, c.b.op("fdiv", _log(c, x).node, _log(c, y).node)))
)
_on_floats(math.sqrt, 1, _square_root)
_on_floats(math.pow, 2, lambda c, x, y: real(floats.finite(c, floats.raw_power(c, x, y))))
_on_floats(math.fabs, 1, lambda c, x: real(c.b.op("fabs", x)))
_on_floats(math.copysign, 2, lambda c, x, y: real(c.b.op("copysign", x, y)))
_on_floats(math.degrees, 1, lambda c, x: real(c.b.op("fmul", x, 180.0 / math.pi)))
_on_floats(math.radians, 1, lambda c, x: real(c.b.op("fmul", x, math.pi / 180.0)))
_on_floats(math.isfinite, 1, lambda c, x: c.boolean(c.b.op("finite", x)))
_on_floats(math.isnan, 1, lambda c, x: c.boolean(c.b.op("fne", x, x)))
_on_floats(math.isinf, 1, lambda c, x: c.boolean(c.b.op("feq", c.b.op("fabs", x), math.inf)))
