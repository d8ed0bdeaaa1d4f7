"""NumPy's scalars and arrays as abstract values, and how objects become them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import DISTINCTIONS, Distinction, recognizes
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, Made, Scalar, Value, walk
from bytelift.ir.builder import Builder, Operand
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import FROZEN, Node
from bytelift.ir.records import record
from bytelift.ir.types import F64, I32, I64
from bytelift.library.identities import by_identity
from bytelift.library.integers import OVERFLOW
from bytelift.library.numpy import abi, allocation, objects
from bytelift.library.numpy.dtypes import KINDS, cast, facts, kind_of, load_element
from bytelift.library.positions import LONGEST

#: A length or a stride. The plain numbers are part of an array's form: a length of 1 that is known to be
#: one, a stride of 0, and the stride of adjacent items.
Extent = Node | int
#: The axes from the slowest in memory to the fastest, leaving out any that say nothing; None if unknown.
Order = tuple[int, ...] | None
_DEEPEST = 8


@record
class NumpyScalar(Scalar):
    def recipe(self, b: Builder, made: Made) -> Node | Recipe:
        return Recipe(objects.make_scalar.callee, (b.object(facts(self.kind).dtype), *self.parts))

    def as_python(self, c: Capture) -> Scalar:
        b, form = c.b, facts(self.kind)
        if self.kind is np.float16:
            return Scalar(float, cast(b, np.float16, np.float64, self.parts))
        if form.family == "raw":
            raise Unsupported(f"converting {self.describe()} to a Python number")
        if form.family == "b":
            return c.boolean(self.node)
        if form.is_integer:
            if form.family == "u" and form.size == 8:
                c.guard(b.op("le", 0, self.node), OVERFLOW)
            return c.integer(b.resize(self.node, I64, signed=form.family == "i"))
        return Scalar(
            complex if form.family == "c" else float, tuple(b.convert("fpext", p, F64) for p in self.parts)
        )

    def example(self, c: Capture) -> Any:
        return self.kind(0)

    def describe(self) -> str:
        return f"numpy.{self.kind.__name__}"


@record
class Array(Value):
    kind: type
    #: The object that keeps the memory alive. If `whole`, it is this array; otherwise this is a view of it.
    owner: Node
    whole: bool
    data: Node
    shape: tuple[Extent, ...]
    strides: tuple[Extent, ...]
    writeable: Node
    order: Order
    python_type: ClassVar[type] = np.ndarray

    @property
    def is_virtual(self) -> bool:
        return not self.whole

    def recipe(self, b: Builder, made: Made) -> Node | Recipe:
        if self.whole:
            return self.owner
        head = b.object(facts(self.kind).dtype), self.owner, self.data, self.writeable
        return Recipe(objects.make_view.callee, (*head, *map(b.node, self.shape + self.strides)))

    def built_as(self, node: Node) -> Value:
        return replace(self, owner=node, whole=True)

    def view(self, **changes: Any) -> Array:
        return replace(self, whole=False, **changes)

    def example(self, c: Capture) -> Any:
        known = c.examples.get(self.owner) if self.whole else None
        if type(known) is np.ndarray:
            return known
        # Memory that is never touched costs nothing.
        sizes = [min(c.b.node(length).hint or 2, 1 << 20 // len(self.shape)) for length in self.shape]
        order = complete(self.order or (), len(sizes))
        return np.empty([max(sizes[axis], 0) for axis in order], self.kind).transpose(np.argsort(order))

    def describe(self) -> str:
        return describe_array(self.kind, len(self.shape))


def describe_array(kind: type, ndim: int) -> str:
    return f"{kind.__name__}[{', '.join(':' * ndim) or '()'}]"


def extent(length: Operand) -> Extent:
    """A length in its normal form."""
    assert not isinstance(length, float)
    return 1 if isinstance(length, Node) and length.constant == 1 else length


def _may_count(c: Capture, node: Node, depth: int) -> bool:
    """Whether it is computed from a number that a loop may change, rather than from the shapes of arrays."""
    if node.op == "param":
        held = [value for frame in c.path.frames for value in (*frame.variables.values(), *frame.stack)]
        held += [value for each in c.path.pending for value in getattr(each, "inputs", ())]
        arrays = [value for value in walk(tuple(held)) if isinstance(value, Array)]
        return not any(
            each.whole and node in each.shape and each.owner.block is node.block for each in arrays
        )
    if node.op == "load":
        # A shape is loaded on behalf of its array. Any other number may be a loop's, if a loop is under way.
        return len(node.args) < 3 and c.port_site.instruction != c.root.source.listing.start
    return not depth or any(_may_count(c, arg, depth - 1) for arg in node.args)


def usual_length(c: Capture, length: Extent) -> int | None:
    """The length in the call being captured, unless it is that of a slice which may grow or shrink."""
    node = c.b.node(length)
    return None if node.hint is None or _may_count(c, node, _DEEPEST) else node.hint


def complete(order: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    """An order of all the axes: those that it leaves out stay where they are."""
    listed = iter(order)
    return tuple(next(listed) if axis in order else axis for axis in range(ndim))


def _packed(order: tuple[int, ...]) -> int:
    return sum(axis << 4 * position for position, axis in enumerate(reversed(order)))


def _order_of(example: np.ndarray[Any, Any]) -> Order:
    long = [axis for axis in range(example.ndim) if example.shape[axis] > 1 and example.size]
    fastest_first = sorted(long, key=lambda axis: abs(example.strides[axis]))
    span = example.itemsize
    for axis in fastest_first:
        if abs(example.strides[axis]) < span:
            return None
        span += abs(example.strides[axis]) * (example.shape[axis] - 1)
    return complete(tuple(reversed(fastest_first)), example.ndim)


def _extents(c: Capture, array: Node, field: int, hints: tuple[int, ...]) -> list[Node]:
    table = c.b.load(I64, array, field)
    nodes = [c.b.load(I64, table, 8 * axis, FROZEN, array) for axis in range(len(hints))]
    for node, hint in zip(nodes, hints, strict=True):
        node.hint = hint
    return nodes


def _form_of(example: np.ndarray[Any, Any]) -> tuple[int, int, Order, int]:
    """The number of its type, its rank, its order, and the axis along which items are adjacent, or -1."""
    order = _order_of(example)
    fastest = (order or range(example.ndim))[-1:]
    unit = next((axis for axis in fastest if example.strides[axis] == example.itemsize), -1)
    return example.dtype.num, example.ndim, order, unit


def _is_like(c: Capture, node: Node, example: np.ndarray[Any, Any]) -> Node:
    number, ndim, order, unit = _form_of(example)
    packed = _packed(order) if order else objects.NO_ORDER
    return c.b.op("ne", c.b.call(objects.array_fits.callee, node, number, ndim, packed, unit), 0)


DISTINCTIONS[np.ndarray] = Distinction(_form_of, _is_like, np.empty(0))


@recognizes(np.ndarray)
def _recognize_array(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    if example is NO_EXAMPLE:
        return None
    b, dtype, ndim = c.b, example.dtype, example.ndim
    flags = example.flags.num
    is_plain = dtype.type in KINDS and dtype.isnative and dtype.metadata is None
    if not (is_plain and flags & abi.ALIGNED and 0 <= flags < 1 << 31 and ndim <= objects.MOST_AXES):
        # It stays opaque, in a version that must not keep plain arrays from getting their own.
        number, rank = b.load(I32, b.load(I64, node, abi.DESCR), abi.TYPE_NUMBER), b.load(I32, node, abi.NDIM)
        fits = b.call(
            objects.array_fits.callee, node, *(b.resize(x, I64, signed=True) for x in (number, rank)), -1, -1
        )
        is_numeric = b.any(b.op("ule", number, np.dtype("G").num), b.op("eq", number, np.dtype("e").num))
        c.guard(
            b.negate(b.all(is_numeric, b.op("ne", fits, 0), b.op("le", rank, objects.MOST_AXES))),
            "a plain array",
        )
        return None
    *_, order, unit = _form_of(example)
    c.guard(_is_like(c, node, example), "an array of another dtype, rank or layout")
    shape = [length.narrow(0, LONGEST) for length in _extents(c, node, abi.SHAPE, example.shape)]
    strides = [
        dtype.itemsize if axis == unit else stride
        for axis, stride in enumerate(_extents(c, node, abi.STRIDES, example.strides))
    ]
    writeable = b.op("ne", b.op("and", b.load(I32, node, abi.FLAGS), abi.WRITEABLE), 0)
    writeable.hint = int(example.flags.writeable)
    return Array(
        kind_of(dtype),
        node,
        True,
        b.load(I64, node, abi.DATA),
        tuple(shape),
        tuple(strides),
        writeable,
        order,
    )


@recognizes(*KINDS)
def _recognize_scalar(c: Capture, node: Node, cls: type, example: Any) -> Value:
    parts = load_element(c.b, cls, node, c.b.const(abi.SCALAR_VALUE), FROZEN)
    if example is not NO_EXAMPLE and facts(cls).is_integer:
        parts[0].hint = parts[0].type.wrap(int(example))
    return NumpyScalar(cls, parts, node)


recognizes(np.ufunc, type(np.concatenate), *(type(np.dtype(kind)) for kind in KINDS))(by_identity)

_ALLOCATION_GAIN = 60


def owners_apart(b: Builder, one: Node, other: Node) -> Node:
    """1 if two owners share no memory, and else 0. A new array shares none with what was there before it."""
    older, newer = sorted((one, other), key=attrgetter("id"))
    if older is newer:
        return b.const(0)
    if newer.op == "call_words" and newer.attr in (
        allocation.make_array.callee,
        allocation.make_zeros.callee,
    ):
        return b.const(1)
    return b.call(objects.lie_apart.callee, older, newer)


def span(b: Builder, first: Node, size: int, axes: Iterable[tuple[Extent, Extent]]) -> tuple[Node, Node]:
    """Where items on axes of these lengths and strides start and end in memory, unless there are none."""
    low, high = first, b.add(first, size)
    for length, stride in axes:
        reach = b.mul(b.op("smax", b.sub(length, 1), 0), stride)
        low, high = b.add(low, b.op("smin", reach, 0)), b.add(high, b.op("smax", reach, 0))
    return low, high


def span_of(b: Builder, array: Array) -> tuple[Node, Node]:
    return span(b, array.data, facts(array.kind).size, zip(array.shape, array.strides, strict=True))


def spans_apart(b: Builder, one: Array, other: Array) -> Node:
    (low, high), (other_low, other_high) = span_of(b, one), span_of(b, other)
    return b.any(b.op("le", high, other_low), b.op("le", other_high, low))


def allocate(
    c: Capture, kind: type, shape: tuple[Extent, ...], order: Order, *, zeroed: bool = False
) -> Array:
    """A new array. One that is zeroed has the order of C or of Fortran."""
    if order is None or len(shape) > objects.MOST_AXES:
        raise Unsupported("a result whose memory order is not known, because its operands' orders differ")
    b, form, full = c.b, facts(kind), complete(order, len(shape))
    maker = allocation.make_zeros if zeroed else allocation.make_array
    node = c.checked(
        b.call_words(maker.callee, b.object(form.dtype), _packed(full), *shape),
        "an array that cannot be made",
    )
    strides: dict[int, Extent] = {}
    span: Extent = form.size
    for axis in reversed(full):
        strides[axis] = span
        span = span if shape[axis] == 1 else b.mul(span, shape[axis])
    c.gain(_ALLOCATION_GAIN)
    telling = tuple(axis for axis in full if shape[axis] != 1)
    data = b.load(I64, node, abi.DATA)
    return Array(
        kind,
        node,
        True,
        data,
        shape,
        tuple(strides[axis] for axis in range(len(shape))),
        b.truth(True),
        telling,
    )
