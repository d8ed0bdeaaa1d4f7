"""The `math` and `cmath` modules."""

import cmath
import math
from collections.abc import Callable, Iterable
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import implements, rule
from bytelift.capture.values import Object, Scalar, Tuple, Value
from bytelift.capture.variants import narrowed
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, load
from bytelift.ir.nodes import FROZEN, LISTS, Node
from bytelift.ir.routines import routine
from bytelift.ir.target import HAS_FMA
from bytelift.ir.types import F64, I64
from bytelift.library import floats
from bytelift.library.equality import items_of
from bytelift.library.evaluation import evaluate
from bytelift.library.numbers import INTEGRAL, as_float, as_index, as_int, real
from bytelift.library.slices import as_sequence

#: CPython hands these to the C library, and only looks at a result that is not finite.
_FROM_C = {
    1: "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log10 log1p log2 sin sinh "
    "tan tanh",
    2: "atan2 fmod",
}
#: Keeps a divisor from being zero, and changes no other.
_TINY = 1e-300
#: CPython computes these itself, so it is asked.
_BY_CPYTHON = {
    float: "gamma lgamma remainder nextafter ulp ldexp",
    tuple: "modf frexp",
    int: "lcm factorial comb perm",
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


@routine(reads=FROZEN, writes=())
def common_divisor(x: int, y: int) -> int:
    while y:
        x, y = y, x % y
    return x


@rule(math.gcd, int, int)
def _gcd(c: Capture, first: Value, *others: Value) -> Value:
    result = as_index(c, c.single(c.apply(abs, first)))
    for other in others:
        result = c.b.call(
            common_divisor.callee, result, as_index(c, c.single(c.apply(abs, c.integer(as_index(c, other)))))
        )
    return c.integer(result)


rule(math.gcd)(_by_cpython(math.gcd, int))


@rule(math.isqrt, Scalar)
def _integer_root(c: Capture, value: Value, /) -> Value:
    """The root of a double is off by one at most."""
    b, n = c.b, as_index(c, value)
    c.guard(b.op("ult", n, 1 << 62), "the root of a negative or very large int")
    root = b.convert("fptosi", b.op("sqrt", b.convert("sitofp", n, F64)), I64)
    root = b.select(b.op("lt", n, b.mul(root, root)), b.sub(root, 1), root)
    above = b.add(root, 1)
    return c.integer(b.select(b.op("le", b.mul(above, above), n), above, root).narrow(0, 1 << 31))


@rule(math.hypot, Scalar)
def _norm(c: Capture, *coordinates: Value) -> Result:
    """CPython works to twice the precision, so it rounds correctly unless the norm is close to a tie."""
    b, numbers = c.b, [as_float(c, each) for each in coordinates]

    def by_cpython() -> Value:
        return evaluate(c, math.hypot, tuple(map(real, numbers)), float)

    if not HAS_FMA:
        return by_cpython()
    total, error = b.node(0.0), b.node(0.0)
    for x in numbers:
        square = b.op("fmul", x, x)
        added = b.op("fadd", total, square)
        taken = b.op("fsub", added, total)
        lost = b.op("fadd", b.op("fsub", total, b.op("fsub", added, taken)), b.op("fsub", square, taken))
        total, error = added, b.op("fadd", error, b.op("fadd", lost, b.op("fma", x, x, b.op("fneg", square))))
    root = b.op("sqrt", total)
    residue = b.op("fadd", b.op("fma", b.op("fneg", root), root, total), error)
    step = b.op("fdiv", residue, b.op("fma", root, 2.0, _TINY))
    low, high = (b.op("fma", step, factor, root) for factor in (1 - 1e-6, 1 + 1e-6))
    in_range = b.all(b.op("flt", 1e-200, total), b.op("flt", total, 1e200))
    is_sure = b.any(b.all(in_range, b.op("feq", low, high)), b.all(*(b.op("feq", x, 0.0) for x in numbers)))
    return c.choose(is_sure, lambda: real(low), by_cpython, protects=False)


@rule(math.dist, (tuple, list), (tuple, list))
def _distance(c: Capture, p: Value, q: Value, /) -> Result | None:
    xs, ys = unpack(c, p), unpack(c, q)

    def onward(numbers: Tuple) -> Result:
        rest = (xs + ys)[len(numbers.items) :]
        if rest:
            converted = c.then(
                narrowed(c, rest[0], len(rest)), lambda x: Tuple((*numbers.items, real(as_float(c, x))))
            )
            return c.then(converted, onward)
        pairs = zip(numbers.items[: len(xs)], numbers.items[len(xs) :], strict=True)
        return _norm(c, *(real(c.b.op("fsub", as_float(c, x), as_float(c, y))) for x, y in pairs))

    return onward(Tuple(())) if len(xs) == len(ys) > 0 else None


@routine(reads=LISTS, writes=())
def are_real(sequence: int) -> int:
    items = items_of(sequence)
    for place in range(items, items + 8 * load(sequence + layout().var_size), 8):
        cls = load(load(place) + layout().object_type)
        if cls != address(float) and cls != address(int):
            return 0
    return 1


@rule(math.fsum, Value)
def _exact_sum(c: Capture, numbers: Value, /) -> Value:
    sequence = as_sequence(c, numbers)
    c.checked(c.b.call(are_real.callee, sequence.node), "fsum of something other than ints and floats")
    return evaluate(c, math.fsum, (sequence,), float)


@implements(math.prod, Value)
def _product(factors: Iterable[Any], /, *, start: Any = 1) -> Any:
    for factor in factors:
        start = start * factor
    return start
