"""Array expressions that wait to be computed, and how they become kernels.

An elementwise operation builds an Expression and no code. When a result is needed, or something with a side
effect comes up, each tree becomes one kernel. All the operations of a tree have the same shape: only arrays
that exist are broadcast, so nothing is computed twice across a broadcast. A tree of a few items needs no
kernel: see `unrolling`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from operator import attrgetter, methodcaller
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bytelift.capture import namespaces
from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NULL, Deferred, Value
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Site
from bytelift.ir.nodes import Node, serial_numbers
from bytelift.ir.types import I32, I64, VOID
from bytelift.library.numpy import driver, errors, jobs, lagging, unrolling
from bytelift.library.numpy.abi import INVALID, UNDERFLOW, InnerLoop
from bytelift.library.numpy.dtypes import Parts, can_cast, cast, facts, is_exact_only_in_range, narrow_to_half
from bytelift.library.numpy.elements import ElementRule
from bytelift.library.numpy.kernels import Kernel, Step
from bytelift.library.numpy.launches import Launch, Operand, laid_out, words_of
from bytelift.library.numpy.replay import Call, warner
from bytelift.library.numpy.values import (
    Array,
    Extent,
    NumpyScalar,
    Order,
    allocate,
    complete,
    describe_array,
    extent,
    owners_apart,
)

#: A tree of more operations than this is split, which bounds the size of a kernel.
MOST_FUSED = 96
#: Sixteenths of a nanosecond per element. The first two are for one of eight bytes.
_INLINE_COST, _DIVISION_COST, _GATHER_COST, _BORROWED_COST, _LIBM_COST = 1, 6, 5, 32, 160
_VECTORISED = (np.exp, np.log, np.sin, np.cos)
_TRANSCENDENTAL = (*_VECTORISED, np.power, np.tan, np.arctan2, np.arctan, np.arcsin, np.arccos, np.hypot)
_DIVIDING = (np.divide, np.reciprocal, np.sqrt, np.floor_divide, np.remainder)
_OPERATION_GAIN = 400
_LONG_ROW, _CACHE_LINE = 32, 64
#: Operations through which an infinity or a NaN always reaches the result.
_PROPAGATING = (np.add, np.subtract, np.multiply, np.negative, np.square)


class Operation(NamedTuple):
    #: An element rule, or one of NumPy's loops.
    how: ElementRule | tuple[InnerLoop]
    #: Does the same in NumPy, for its warnings.
    function: Callable[..., Any]
    traits: int = 0

    def cost(self, kind: type) -> float:
        if not isinstance(self.how, tuple):
            return (_DIVISION_COST if self.function in _DIVIDING else _INLINE_COST) * facts(kind).size / 8
        is_vectorised = kind is np.float32 and self.function in _VECTORISED
        return _BORROWED_COST if is_vectorised or self.function not in _TRANSCENDENTAL else _LIBM_COST

    @property
    def propagates(self) -> bool:
        return self.function in _PROPAGATING and not self.traits & jobs.FRAGILE

    @property
    def is_plain(self) -> bool:
        """Whether it is inline, and any flag but underflow shows in a result that is not finite."""
        return not (isinstance(self.how, tuple) or self.traits & jobs.HIDES_FLAGS)


@dataclass(eq=False, repr=False)
class Expression(Deferred):
    kind: type
    shape: tuple[Extent, ...]
    order: Order
    operation: Operation
    #: Arrays here have been broadcast to the shape, and scalars have the type that the operation takes.
    inputs: tuple[Array | Expression | NumpyScalar, ...]
    site: Site
    size: int = field(init=False)
    #: Grows in the order of the program, which is the order of the warnings.
    serial: int = field(init=False, default_factory=serial_numbers.__next__)
    python_type: ClassVar[type] = np.ndarray
    #: False for one that has no inputs and a `compute` of its own. A kernel reads it from memory.
    is_elementwise: ClassVar[bool] = True
    #: False for one that NumPy returns as a view of a new array.
    owns_items: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.size = 1 + sum(each.size for each in self.inputs if isinstance(each, Expression))

    def describe(self) -> str:
        return describe_array(self.kind, len(self.shape))

    def compute(self, c: Capture) -> None:
        lengths, items = unrolled(c, self, self) or (None, None)
        if lengths is not None and items:
            result = allocate(c, self.kind, fixed_shape(c, lengths), self.order)
            unrolling.store_items(c, result, lengths, items)
        else:
            result = allocate(c, self.kind, self.shape, self.order)
            run(c, result, self, jobs.FRESH)
        c.path.computed = c.path.computed | {self: result}
        c.replace({self: result})

    def as_operand(self, c: Capture) -> Value:
        """An array with its items, for a kernel to read, if it is not elementwise."""
        return c.concrete(self)

    def settle(self, c: Capture, needed: set[Deferred], spared: Deferred | None) -> None:
        pending = [each for each in c.path.pending if isinstance(each, Expression)]
        consumed = {source for each in pending for source in each.inputs}
        # A result that nothing uses is computed all the same, for its warnings.
        unused = (each for each in pending if each not in consumed and each is not spared)
        wanted = needed.union(each for each in unused if not unrolling.has_been_evaluated(c, each))
        roots = [each for each in pending if each in wanted]
        trees = [*roots, spared] if isinstance(spared, Expression) else roots
        uses = Counter(member for root in dict.fromkeys(trees) for member in tree(c, root, set(roots)))
        for each in pending:
            is_shared = uses[each] > 1 and (each.size > 8 or isinstance(each.operation.how, tuple))
            if each in wanted or (is_shared and not unrolling.usual_lengths(c, each.kind, each.shape)):
                c.concrete(each)
        _forget_stages(c, pending)


ArrayLike = Array | Expression


def _forget_stages(c: Capture, pending: list[Expression]) -> None:
    """Unbind the dead variables of large intermediate results, which then need never be whole in memory."""
    computed = c.path.computed
    read = (computed.get(source, source) for each in pending for source in each.inputs)
    results = (computed.get(each) for each in pending if hinted_bytes(c, each) >= jobs.LARGE)
    stages = {each.owner for each in read if isinstance(each, Array)}
    stages &= {each.owner for each in results if isinstance(each, Array)}
    if not stages:
        return
    c.path.callers = tuple(frame.copy() for frame in c.path.callers)
    for frame in c.path.frames:
        source = frame.activation.source
        live = -1 if source.introspects else source.live(frame.index)
        frame.variables = {
            slot: NULL
            if isinstance(value, Array) and value.owner in stages and not live >> slot & 1
            else value
            for slot, value in frame.variables.items()
        }


def tree(c: Capture, root: Expression, boundary: set[Expression]) -> list[Expression]:
    """The operations that a kernel for the root would run."""
    found = {root, *boundary}
    for each in (members := [root]):
        for source in each.inputs:
            if isinstance(source, Expression) and source not in found and source not in c.path.computed:
                found.add(source)
                members.append(source)
    return members


def to_watch(members: list[Expression]) -> list[Expression]:
    """The plain operations whose results are all finite only if none has raised a flag but underflow."""
    passed_on = {each for member in members if member.operation.propagates for each in member.inputs}
    return [
        each
        for each in members
        if each.operation.traits & jobs.FLAGGING and each not in passed_on and facts(each.kind).part.is_float
    ]


def unrolled(
    c: Capture, value: ArrayLike | NumpyScalar, like: ArrayLike
) -> tuple[unrolling.Lengths, list[Parts]] | None:
    """The lengths of a small array, and the value's items in that shape, in registers."""
    members = tree(c, value, set()) if isinstance(value, Expression) and value not in c.path.computed else []
    lengths = unrolling.lengths_to_unroll(c, like, members)
    if lengths is None:
        return None
    c.profile.trail.fuse((each.site.filename, each.site.line) for each in members)
    return lengths, unrolling.items_of(c, value, lengths, to_watch(members))


def fixed_shape(c: Capture, lengths: unrolling.Lengths) -> tuple[Extent, ...]:
    return tuple(extent(c.b.const(length)) for length in lengths)


def _store_unrolled(c: Capture, target: Array, source: ArrayLike | NumpyScalar) -> bool:
    """Every item is computed before any is stored, so they may overlap in any way."""
    small = unrolled(c, source, target)
    if small:
        unrolling.store_items(c, target, *small)
    return small is not None


def defer(
    c: Capture, kind: type, shape: tuple[Extent, ...], order: Order, operation: Operation, inputs: list[Any]
) -> Expression:
    if order is None:
        raise Unsupported("operands whose memory orders differ")
    expression = Expression(kind, shape, order, operation, tuple(inputs), c.site)
    c.gain(_OPERATION_GAIN)
    c.defer(expression)
    return expression


@cache
def _cast_operation(source: type, target: type) -> Operation:
    if target is np.float16 and source is not target:
        how = lambda b, parts: narrow_to_half(b, source, parts)  # noqa: E731
        return Operation(how, methodcaller("astype", target), jobs.FLAGGING | jobs.FRAGILE | jobs.HIDES_FLAGS)
    flags = jobs.FLAGGING if facts(source).dtype.kind in "fc" and source is not target else 0
    flags |= jobs.FRAGILE if is_exact_only_in_range(source, target) else 0
    flags |= jobs.HIDES_FLAGS if flags and facts(target).is_integer else 0
    return Operation(lambda b, parts: cast(b, source, target, parts), methodcaller("astype", target), flags)


def converted(c: Capture, operand: ArrayLike, kind: type, order: Order = None) -> Expression:
    """A copy in another type. Without an order it keeps the operand's."""
    if kind is np.float16 and facts(operand.kind).family in ("b", "i", "u", "f"):
        c.guard(errors.ignores(c, UNDERFLOW), errors.FLOATING_POINT_ERROR)
    elif not can_cast(operand.kind, kind):
        raise Unsupported(f"converting {operand.describe()} to {kind.__name__}")
    if is_exact_only_in_range(operand.kind, kind):
        c.guard(c.b.negate(errors.ignores(c, INVALID)), "a cast to integers while invalid values are ignored")
    return defer(
        c, kind, operand.shape, order or operand.order, _cast_operation(operand.kind, kind), [operand]
    )


class Job:
    """The kernel and the words for computing a value in the order of a target's axes."""

    def __init__(
        self,
        c: Capture,
        target: Array,
        source: ArrayLike | NumpyScalar,
        stand_ins: Mapping[Value, Value] = MappingProxyType({}),
    ) -> None:
        self.c, self.b, self.stand_ins = c, c.b, stand_ins
        order = complete(target.order or (), len(target.shape))
        self.axes = [axis for axis in reversed(order) if target.shape[axis] != 1]
        self.shape = [target.shape[axis] for axis in self.axes] or [1]
        self.groups: dict[tuple[Extent, ...], int] = {}
        self.operands: list[tuple[Array, int]] = []
        self.scalars: list[Node] = []
        self.steps: dict[Any, int] = {}
        self.program: list[Step] = []
        self.calls: list[Call | None] = []
        self.traits, self._cost = 0, 0.0
        self.add_operand(target)
        if isinstance(source, Expression) and source not in c.path.computed:
            for each in sorted(tree(c, source, set()), key=attrgetter("serial")):
                if not each.is_elementwise and each not in stand_ins:
                    self.stand_ins = {**self.stand_ins, each: each.as_operand(c)}
                self.visit(each)
        self.visit(source)

    @property
    def cost(self) -> int:
        return math.ceil(self._cost)

    def strides_of(self, array: Array) -> tuple[Extent, ...]:
        """Constants are plain numbers, so that equal strides make one group."""
        nodes = [self.b.node(array.strides[axis]) for axis in self.axes]
        return tuple(each.attr if each.op == "const" else each for each in nodes) or (facts(array.kind).size,)

    def add_operand(self, array: Array) -> int:
        is_gathered = self.b.node(self.strides_of(array)[0]).hint not in (0, facts(array.kind).size)
        self._cost += _GATHER_COST if is_gathered else _INLINE_COST * facts(array.kind).size / 8
        self.operands.append((array, self.groups.setdefault(self.strides_of(array), len(self.groups))))
        return len(self.operands) - 1

    def key_of(self, value: Value) -> Hashable:
        if isinstance(value, Array):
            return value.kind, value.data, self.strides_of(value)
        return (value.kind, value.parts) if isinstance(value, NumpyScalar) else value

    def visit(self, value: Value) -> int:
        """The number of the step that gives a value."""
        value = self.stand_ins.get(value) or self.c.path.computed.get(value, value)
        key = self.key_of(value)
        if key not in self.steps:
            step, call = self.step(value)
            self.steps[key] = len(self.program)
            self.program.append(step)
            self.calls.append(call)
        return self.steps[key]

    def step(self, value: Value) -> tuple[Step, Call | None]:
        if isinstance(value, Array):
            return Step("operand", value.kind, self.add_operand(value)), None
        if isinstance(value, NumpyScalar):
            if all(part.op == "const" for part in value.parts):
                digits = tuple(p.attr.hex() if p.type.is_float else hex(p.attr) for p in value.parts)
                return Step("constant", value.kind, digits), None
            offset = 8 * len(self.scalars)
            self.scalars += _as_words(self.b, value)
            return Step("scalar", value.kind, offset), None
        assert isinstance(value, Expression)
        how, function, traits = value.operation
        is_borrowed = isinstance(how, tuple)
        step = Step(
            "borrow" if is_borrowed else "inline", value.kind, how, tuple(map(self.visit, value.inputs))
        )
        self.traits |= traits
        self._cost += value.operation.cost(value.kind)
        return step, Call(function, value.site.filename, value.site.line)

    def words(self, traits: int) -> list[Node]:
        return words_of(self.b, self.launch(traits))

    def launch(self, traits: int) -> Launch:
        c, b = self.c, self.b
        c.profile.trail.fuse((call.filename, call.line) for call in self.calls if call)
        operands = tuple(
            Operand(array.kind, array.owner, array.data, tuple(map(b.node, self.strides_of(array))))
            for array, _ in self.operands
        )
        kernel = laid_out(Kernel(0, (), (), tuple(self.program)), operands)
        if kernel.ndim > 1:
            kernel = kernel._replace(narrow=self.narrow_lanes(), is_crosswise=self.is_crosswise)
        traits |= self.traits
        if not traits & jobs.FRESH:
            kernel = kernel._replace(watched=self.steps_to_watch())
            traits |= jobs.IN_PLACE if kernel.watched is not None else 0
        is_move = len(operands) == 2 and set(kernel.strides) == {facts(kernel.steps[-1].kind).size}
        traits |= jobs.MOVES if is_move and self.is_copy else 0
        namespace = b.const(0)
        if traits & jobs.FLAGGING and not traits & jobs.FRESH:
            # Warnings are replayed in one module's name.
            if all(call.filename == c.site.filename for call in self.calls if call):
                namespace = namespaces.namespace(c, "globals").node
            else:
                traits |= jobs.FRAGILE
        policy = b.const(0)
        if traits & jobs.FLAGGING:
            policy = errors.policy(c) if traits & jobs.FRESH else errors.policy_for_stores(c)
        if not traits & (jobs.FRESH | jobs.FRAGILE):
            policy = b.op("or", policy, b.mul(self.lies_apart(traits), jobs.APART))
        head = kernel, traits, self.cost, warner(kernel, tuple(self.calls))
        return Launch(*head, policy, namespace, tuple(map(b.node, self.shape)), operands, tuple(self.scalars))

    def lies_apart(self, traits: int) -> Node:
        """1 if the arrays that own the memory say so. A loop asks that once, and not for each statement."""
        b, (target, *sources) = self.b, (array for array, _ in self.operands)
        if traits & jobs.IN_PLACE:
            sources = [each for each in sources if self.key_of(each) != self.key_of(target)]
        owners = dict.fromkeys(each.owner for each in sources)
        if target.owner in owners:
            return b.const(0)
        tests = [owners_apart(b, target.owner, owner) for owner in owners]
        return reduce(partial(b.op, "and"), tests, b.const(1))

    def narrow_lanes(self) -> int:
        """The widest vector that fits a row of this call, if rows are short and do not run on evenly."""
        hints = [[self.b.node(each).hint or 0 for each in row[:2]] for row in (self.shape, *self.groups)]
        (columns, _), *strides = hints
        if not 0 < columns < _LONG_ROW or all(pitch == step * columns for step, pitch in strides):
            return 1
        return 1 << columns.bit_length() - 1

    @property
    def is_crosswise(self) -> bool:
        hints = [[abs(self.b.node(each).hint or 0) for each in strides[:2]] for strides in self.groups]
        return any(0 < pitch < _CACHE_LINE <= step for step, pitch in hints)

    @property
    def is_copy(self) -> bool:
        kind = self.program[0].kind
        return all(
            step.op == "operand" or step.attr is _cast_operation(kind, kind).how for step in self.program
        )

    def steps_to_watch(self) -> tuple[int, ...] | None:
        """None unless this is an update of operand 0, and every flag would show as a result not finite."""
        target = self.operands[0][0]
        is_update = self.key_of(target) in self.steps
        operations = [each for each in self.steps if isinstance(each, Expression)]
        if not is_update or not all(each.operation.is_plain for each in operations):
            return None
        return tuple(self.steps[each] for each in to_watch(operations))

    def reach_within_target(self, launch: Launch) -> Node | None:
        """For a large stencil that reads its own target: the last word of `lagging`."""
        b, (target, *sources) = self.b, launch.operands
        own = [each for each in sources if each.owner is target.owner and each != target]
        is_shifted = all((each.kind, each.strides) == (target.kind, target.strides) for each in own)
        is_large = hinted_bytes(self.c, self.operands[0][0]) >= jobs.LARGE and target.strides[0].op == "const"
        if not (own and is_shifted and is_large) or launch.traits & (jobs.FRESH | jobs.FRAGILE | jobs.MOVES):
            return None
        distances = (
            b.sub(*pair) for each in own for pair in ((each.data, target.data), (target.data, each.data))
        )
        others = [
            owners_apart(b, target.owner, each.owner) for each in sources if each.owner is not target.owner
        ]
        is_alone = b.op("ne", reduce(partial(b.op, "and"), others, b.const(1)), 0)
        return b.select(is_alone, reduce(partial(b.op, "smax"), distances), -1)

    def run(self, traits: int) -> None:
        c, b, launch = self.c, self.b, self.launch(traits)
        if reach := self.reach_within_target(launch):
            status = b.call_words(lagging.run_lagging.callee, *words_of(b, launch), reach)
        else:
            status = b.call_words(driver.run_job.callee, *words_of(b, launch))
        self.keep_alive()
        c.guard(b.op("eq", status, 0), errors.FLOATING_POINT_ERROR)

    def keep_alive(self) -> None:
        """Say that the operands' memory is in use up to here."""
        self.b.append("keep", VOID, tuple(array.owner for array, _ in self.operands))


def _as_words(b: Builder, scalar: NumpyScalar) -> list[Node]:
    """Words that hold the scalar's bytes."""
    if len(scalar.parts) == 1 or scalar.node.type.bits == 64:
        return list(scalar.parts)
    low, high = (b.convert("zext", b.convert("bitcast", part, I32), I64) for part in scalar.parts)
    return [b.op("or", low, b.op("shl", high, 32))]


def run(c: Capture, target: Array, source: ArrayLike | NumpyScalar, traits: int) -> None:
    """Compute a value of the target's type and shape into it."""
    if not _store_unrolled(c, target, source):
        Job(c, target, source).run(traits)


def assign(c: Capture, target: Array, source: ArrayLike | NumpyScalar, traits: int = 0) -> None:
    """Like `run`, into an array that the program can already see."""
    if target.order is None:
        raise Unsupported("writing to an array whose items may overlap")
    c.guard(target.writeable, "writing to a read-only array")
    if isinstance(source, Array) and len(target.shape) == 1 and source.strides != target.strides:
        # NumPy copies such vectors item by item, even where one overwrites what is still to be read.
        words = (target.shape[0], target.data, *target.strides, source.data, *source.strides)
        c.guard(c.b.op("eq", c.b.call(driver.cross.callee, *words), 0), "a copy between vectors that cross")
    c.gain(_OPERATION_GAIN)
    with c.effect(source if isinstance(source, Expression) else None):
        if not _store_unrolled(c, target, source):
            Job(c, target, source, _copies_of_repeated(c, target, source)).run(traits)


def _copies_of_repeated(c: Capture, target: Array, source: ArrayLike | NumpyScalar) -> dict[Value, Value]:
    """Lines of a large target that are broadcast over it would overlap it, and are cheap to copy."""
    copies: dict[Value, Value] = {}
    if not isinstance(source, Expression) or hinted_bytes(c, target) <= jobs.BUFFER:
        return copies
    for each in (each for member in tree(c, source, set()) for each in member.inputs):
        if isinstance(each, Array) and each.owner is target.owner and each.order is not None:
            shape = tuple(
                length if step else 1 for length, step in zip(each.shape, each.strides, strict=True)
            )
            if shape != each.shape and each not in copies:
                copy = allocate(c, each.kind, shape, each.order)
                run(c, copy, each.view(shape=shape), jobs.FRESH)
                strides = tuple(old and new for old, new in zip(each.strides, copy.strides, strict=True))
                copies[each] = copy.view(shape=each.shape, strides=strides)
    return copies


def hinted_bytes(c: Capture, array: ArrayLike) -> int:
    """The size in the call being captured, as far as that is known."""
    return math.prod(c.b.node(length).hint or 1 for length in array.shape) * facts(array.kind).size
