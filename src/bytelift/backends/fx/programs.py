"""Turns a trace into machine code, by the rules, kernels and passes that NumPy code goes through."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from types import FunctionType
from typing import Any

import numpy as np

from bytelift.backends.fx import entry
from bytelift.backends.fx.lowerings.table import Family, kept, require
from bytelift.backends.fx.traces import KINDS, Call, Output, Slot, Trace, View
from bytelift.backends.llvm import linker
from bytelift.backends.llvm.builtins import builtin
from bytelift.capture.context import Capture
from bytelift.capture.makers import make_by_call
from bytelift.capture.rules import rule
from bytelift.capture.source import source_of
from bytelift.capture.state import Checkpoint, Profile
from bytelift.capture.values import NONE, NULL, Function, Known, Object, Scalar, Tuple, Value
from bytelift.cpython.layout import layout
from bytelift.ir import nodes
from bytelift.ir.exits import Bet, Recipe, flatten
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.types import F64, I64, OBJECT, VOID
from bytelift.library.numpy import jobs
from bytelift.library.numpy.broadcasting import broadcast, in_memory
from bytelift.library.numpy.conversions import NATURAL_KINDS
from bytelift.library.numpy.dtypes import cast, facts, load_element
from bytelift.library.numpy.expressions import Expression, assign, converted, run
from bytelift.library.numpy.pieces import c_order
from bytelift.library.numpy.values import Array, Extent, NumpyScalar, allocate, extent
from bytelift.library.torch import internals
from bytelift.passes import optimize

#: Stands as the owner of every tensor's memory, which the caller or the results keep alive.
_TENSOR_MEMORY = np.empty(0)[:]
#: An expression of more operations than this is stored rather than computed again.
_CHEAP = 3

rule(kept, Value)(lambda c, value: c.concrete(value))


@rule(require, Value)
def _require(c: Capture, condition: Value) -> Value:
    c.guard(c.truth(condition), "an operand that PyTorch refuses")
    return NONE


def _program() -> None:
    """Its frame is the one under all lowerings."""


class _Capture(Capture):
    """Nothing compiles a program again when it loses a bet, so it makes none that other calls would lose."""

    def __init__(self) -> None:
        source = source_of(_program.__code__)
        super().__init__(source, source.listing.start, Profile(), lambda _: [None, None])
        self.root.function = Function(self.b.object(_program), source)
        self.examples[self.b.object(_program)] = _program
        self.heeds_errstate = False
        self.profile.lost_kinds |= {"finite", "no overflow", "unrolled"}
        #: The numbers that differ from call to call.
        self.parameters: set[Node] = set()

    def bet(self, kind: str, test: Node, reason: str) -> bool:
        seen = {test}
        for node in (pending := [test]):
            pending += set(node.args) - seen
            seen.update(node.args)
        return self.b.holds(test) or (self.parameters.isdisjoint(seen) and super().bet(kind, test, reason))

    def guard(self, test: Node, reason: str, bet: str | Bet | None = None) -> None:
        # That one only makes sure that NumPy would not have warned.
        if bet != "finite items":
            super().guard(test, reason, bet)


def _views_in(item: Any) -> Iterator[View]:
    if isinstance(item, View):
        yield item
    elif isinstance(item, tuple):
        for part in item:
            yield from _views_in(part)


class _Lowerer:
    """The stack of its frame holds the value of each buffer that is still to be read."""

    def __init__(self, c: Capture, trace: Trace, numbers: Sequence[Node]) -> None:
        self.c, self.b, self.trace, self.numbers = c, c.b, trace, numbers
        c.frame.stack += [NULL] * len(trace.buffers)
        reads = [(call, view) for call in trace.calls for view in _views_in((call.args, call.kwargs))]
        self.reads = Counter(view.buffer for _, view in reads)
        self.reads.update(output.view.buffer for output in trace.outputs)
        self.last_write = {view.buffer: call for call in trace.calls for view in call.results if view}
        self.results: dict[int, Value] = {}

    def number(self, number: Any) -> Node:
        return self.numbers[number.index] if isinstance(number, Slot) else self.b.const(number)

    def shape(self, view: View) -> tuple[Extent, ...]:
        return tuple(extent(self.number(length)) for length in view.shape)

    def array(self, view: View, data: Node, strides: Sequence[Any]) -> Array:
        kind, b = KINDS[view.dtype], self.b
        size = facts(kind).size
        steps = tuple(each * size if each in (0, 1) else b.mul(self.number(each), size) for each in strides)
        return Array(
            kind, b.object(_TENSOR_MEMORY), False, data, self.shape(view), steps, b.truth(True), view.order
        )

    def take_input(self, argument: Node, buffer: int, number_type: type | None) -> None:
        b, view = self.b, self.trace.buffers[buffer]
        if number_type is float:
            value: Value = NumpyScalar(np.float64, (b.load(F64, argument, layout().float_value),))
        elif number_type:
            value = NumpyScalar(np.int64, (b.call(entry.READ_INT, argument),))
        else:
            described: tuple[Node | int, ...] = (
                entry.type_word(view.dtype, len(view.shape)),
                *map(self.number, view.shape + view.strides),
            )
            data = self.c.checked(
                b.call_words(entry.data_if_like.callee, argument, *described), "another layout"
            )
            value = self.array(view, data, view.strides)
        self.c.frame.stack[buffer] = value

    def in_place(self, buffer: int) -> Array:
        """The buffer in memory, laid out as PyTorch has it."""
        c, view = self.c, self.trace.buffers[buffer]
        value = c.frame.stack[buffer]
        if isinstance(value, Expression) and value.order == view.order:
            value = c.concrete(value)
        if isinstance(value, Array):
            is_tensor = value.owner is self.b.object(_TENSOR_MEMORY)
            if is_tensor or (value.whole and value.order == view.order):
                return value
        array = allocate(c, KINDS[view.dtype], self.shape(view), view.order)
        self.store(array, value)
        c.frame.stack[buffer] = array
        return array

    def store(self, target: Array, value: Any) -> None:
        c = self.c
        run(c, target, value, jobs.FRESH)
        if isinstance(value, Expression) and value not in c.path.computed:
            c.path.computed = c.path.computed | {value: target}
            c.replace({value: target})

    def read(self, view: View, *, as_array: bool = False) -> Any:
        """A buffer that is one number throughout is that number, unless an array is asked for."""
        value = self.c.frame.stack[view.buffer]
        if isinstance(value, NumpyScalar) and not (as_array and view.shape):
            return value
        if not view.is_whole or isinstance(value, NumpyScalar):
            value = self.part(view)
        if as_array and isinstance(value, Array) and value.order is None:
            value = self.c.concrete(converted(self.c, value, value.kind, c_order(value.shape)))
        return self.element(value) if not view.shape else value

    def element(self, value: Value) -> NumpyScalar:
        array = in_memory(self.c, value)
        parts = load_element(self.b, array.kind, array.data, self.b.const(0), ARRAY_DATA, array.owner)
        return NumpyScalar(array.kind, parts)

    def cast(self, value: Any, kind: type) -> Any:
        if isinstance(value, Scalar):
            source = NATURAL_KINDS.get(value.kind, value.kind)
            return NumpyScalar(
                kind, value.parts if source is kind else cast(self.b, source, kind, value.parts)
            )
        return value if value.kind is kind else converted(self.c, value, kind)

    def operand(self, item: Any, call: Call, *, is_cast: bool) -> Any:
        """For a pointwise operator, arrays get the result's shape and order, so that any mixture fuses."""
        c = self.c
        if isinstance(item, tuple):
            return Tuple(tuple(self.operand(part, call, is_cast=False) for part in item))
        if isinstance(item, Slot):
            node = self.number(item)
            return Scalar(float if node.type.is_float else int, (node,))
        if not isinstance(item, View):
            return c.constant(item)
        value, result = self.read(item, as_array=call.dtype is None), call.results[0]
        if call.dtype is None or result is None:
            return value
        if not isinstance(value, Scalar):
            value = broadcast(c, value, self.shape(result))
            if value.order != result.order:
                value = in_memory(c, value).view(order=result.order)
        return self.cast(value, KINDS[call.dtype]) if is_cast else value

    def arguments(self, call: Call) -> tuple[list[Value], dict[str, Value]]:
        function, c = call.lowering.function, self.c
        names = function.__code__.co_varnames if isinstance(function, FunctionType) else ()
        for item, name in zip_longest(call.args, names[: len(call.args)]):
            c.frame.stack.append(
                NONE if name == "unused" else self.operand(item, call, is_cast=name != "condition")
            )
        args = c.frame.stack[len(self.trace.buffers) :]
        del c.frame.stack[len(self.trace.buffers) :]
        if call.lowering.family is Family.REDUCTION and isinstance(args[0], NumpyScalar):
            args[0] = c.single(c.apply(np.full, c.constant(1), args[0]))
        return args, {name: self.operand(item, call, is_cast=True) for name, item in call.kwargs}

    def fitted(self, value: Any, view: View) -> Any:
        """With the view's type and shape, and no memory in common with another buffer."""
        c, kind = self.c, KINDS[view.dtype]
        value = c.path.computed.get(value, value)
        if not isinstance(value, Scalar) and not view.shape:
            value = self.element(value)
        if isinstance(value, Scalar):
            return self.cast(value, kind)
        value = broadcast(c, value, self.shape(view))
        others = c.frame.stack[: len(self.trace.buffers)]
        if isinstance(value, Array):
            is_shared = not value.whole or any(
                getattr(other, "owner", None) is value.owner for other in others
            )
        else:
            is_shared = value in others
        if is_shared or value.kind is not kind:
            return converted(c, value, kind, view.order if isinstance(value, Array) else None)
        return value

    def lower(self, call: Call) -> None:
        c = self.c
        result = c.single(c.call(Known(call.lowering.function), *self.arguments(call)))
        values = result.items if isinstance(result, Tuple) else (result,)
        read = [view.buffer for view in _views_in((call.args, call.kwargs))]
        self.reads.subtract(read)
        for buffer in read:
            if not self.reads[buffer]:
                c.frame.stack[buffer] = NULL
        c.frame.stack += values
        for position, view in enumerate(call.results, len(self.trace.buffers)):
            if view and self.reads[view.buffer]:
                self.define(view, self.fitted(c.frame.stack[position], view), call)
        del c.frame.stack[len(self.trace.buffers) :]

    def define(self, view: View, value: Any, call: Call) -> None:
        c, buffer = self.c, view.buffer
        if not view.is_whole:
            c.frame.stack.append(value)
            target = self.part(view)
            value = c.frame.stack.pop()
            assign(c, target, value)
            return
        c.frame.stack[buffer] = value
        outputs = enumerate(self.trace.outputs) if self.last_write[buffer] is call else ()
        for position, output in outputs:
            if output.view.buffer == buffer and output.view.covers and not isinstance(output.form, type):
                data = self.new_tensor(position, output)
                target = self.array(view, data, view.strides)
                self.store(target, value)
                c.frame.stack[buffer] = value if isinstance(value, Scalar) else target
                return
        if isinstance(value, Expression) and self.reads[buffer] > 1 and self.is_read_apart(buffer, value):
            c.concrete(value)

    def part(self, view: View) -> Array:
        whole, size = self.in_place(view.buffer), facts(KINDS[view.dtype]).size
        data = self.b.add(whole.data, self.b.mul(self.number(view.offset), size))
        return self.array(view, data, view.strides).view(owner=whole.owner)

    def is_read_apart(self, buffer: int, value: Expression) -> bool:
        """Whether it is costly, and more than one kernel would compute it."""
        if value.size <= _CHEAP and not _is_transcendental(value):
            return False
        reached, kernels = {buffer}, set()
        for number, call in enumerate(self.trace.calls):
            views = [view for view in _views_in(call.args) if view.buffer in reached]
            if views and call.dtype and all(view.is_whole for view in views) and call.results[0]:
                reached.add(call.results[0].buffer)
            elif views:
                kernels.add(number)
        return len(kernels) + sum(output.view.buffer in reached for output in self.trace.outputs) > 1

    def new_tensor(self, position: int, output: Output) -> Node:
        """Returns the address of its data."""
        c, b = self.c, self.b
        assert not isinstance(output.form, type)
        parts = []
        for each in (output.view.shape, output.form):
            items = [self.number(number) for number in each]
            is_fixed = all(item.op == "const" for item in items)
            fixed = tuple(item.attr for item in items)
            parts.append(b.object(fixed) if is_fixed else c.build(Tuple(tuple(map(c.integer, items)))))
        operands = b.object(internals.empty_on_cpu), *parts, b.object(output.view.dtype)
        tensor = c.make(Recipe(make_by_call.callee, operands))
        self.results[position] = Object(tensor, None)
        return c.checked(b.call(entry.data_of.callee, tensor))

    def result(self, position: int, output: Output) -> Node:
        c = self.c
        if isinstance(output.form, type):
            value = self.read(output.view)
            number = value if isinstance(value, Scalar) else self.element(value)
            return c.build(c.single(c.apply(output.form, number.as_python(c))))
        if position not in self.results:
            target = self.array(output.view, self.new_tensor(position, output), output.form)
            order = c_order(target.shape) if target.order is None else target.order
            run(c, target.view(order=order), self.read(output.view), jobs.FRESH)
        return c.build(self.results[position])


def _is_transcendental(value: Any) -> bool:
    if not isinstance(value, Expression):
        return False
    is_own = getattr(value.operation.function, "__module__", None) == "bytelift.backends.fx.elementary"
    return is_own or isinstance(value.operation.how, tuple) or any(map(_is_transcendental, value.inputs))


def _capture(
    trace: Trace, numbers: Sequence[int | float], parameters: dict[int, int]
) -> tuple[nodes.Function, Profile]:
    c = _Capture()
    b = c.b
    # Every exit gives None, since nothing that the caller can see has been changed.
    c.path.rollback = c.path.latest = Checkpoint((), ("before", 0), 0, snapshot=flatten(b.object(None)))
    arguments, table = c.real_frame, b.entry.add_param(I64)
    known = []
    for index, number in enumerate(numbers):
        if index in parameters:
            known.append(b.load(F64 if type(number) is float else I64, table, 8 * parameters[index]))
            known[-1].hint = None if type(number) is float else int(number)
            c.parameters.add(known[-1])
        else:
            known.append(b.node(number))
    lowerer = _Lowerer(c, trace, known)
    with c.unobserved():
        for position, given in enumerate(trace.inputs):
            if given and lowerer.reads[given[0]]:
                lowerer.take_input(b.convert("bitcast", b.load(I64, arguments, 8 * position), OBJECT), *given)
        for call in trace.calls:
            lowerer.lower(call)
        results = [lowerer.result(position, output) for position, output in enumerate(trace.outputs)]
    b.append("return", VOID, (b.call_words(entry.hand_over.callee, *results),))
    b.block = b.entry
    b.jump(c.body)
    return nodes.Function("tensor operations", b.entry), c.profile


class Program:
    """Machine code for the traces that are equal to one, and whose numbers differ only where it expects."""

    def __init__(self, trace: Trace, samples: Sequence[Sequence[int | float]]) -> None:
        """Raises Unsupported. Numbers that are equal in each sample are taken to be one."""
        columns = [tuple(map(repr, column)) for column in zip(*samples, strict=True)]
        varying = list(dict.fromkeys(column for column in columns if len(set(column)) > 1))
        self._parameters = {
            index: varying.index(each) for index, each in enumerate(columns) if each in varying
        }
        self._fixed = {index: each[0] for index, each in enumerate(columns) if each not in varying}
        function, profile = _capture(trace, samples[-1], self._parameters)
        optimize(function, profile)
        self.native = linker.compile_region(function)

    def bind(
        self, numbers: Sequence[int | float], otherwise: Callable[..., Any]
    ) -> Callable[..., Any] | None:
        """A function from inputs to results. It hands inputs that it cannot deal with to `otherwise`."""
        values: dict[int, int | float] = {}
        fits = all(repr(numbers[index]) == each for index, each in self._fixed.items()) and all(
            repr(values.setdefault(parameter, numbers[index])) == repr(numbers[index])
            for index, parameter in self._parameters.items()
        )
        if not fits:
            return None
        words = (struct.pack("d" if type(values[n]) is float else "q", values[n]) for n in range(len(values)))
        table = struct.pack("q", self.native.entry) + b"".join(words)
        return builtin(entry.enter.callee, table, otherwise, self.native)
