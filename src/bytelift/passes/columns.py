"""Runs a loop over the columns of a matrix many columns at a time, so that memory is read along the rows.

Its dot products become products of a matrix and a vector, and its array statement, of which it may have one,
a statement on two axes. A round does the products, tries the scalar code of all its iterations without
storing, runs the statement as a whole or not at all, and then runs the scalar code for good. So whatever
fails does so before anything has changed.
"""

from collections.abc import Callable
from typing import NamedTuple

from bytelift.capture.state import Profile
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, Function, Node
from bytelift.ir.ops import OPS
from bytelift.ir.types import I64, VOID
from bytelift.library.numpy import driver, jobs
from bytelift.library.numpy.algebra.kernels import Dot, run_dots
from bytelift.library.numpy.dtypes import facts, store_element
from bytelift.library.numpy.kernels import Kernel, Step
from bytelift.library.numpy.launches import Launch, Operand, in_place_of, is_launch, launch_of, words_of
from bytelift.library.numpy.values import span
from bytelift.passes.linear import Linear, Rehearsal, SimpleLoop, Unfit, rehearse, simple_loops

#: The iterations of a round, and the fewest in the call being captured for which one is compiled.
_FEWEST, _MOST, _WORTH_COMPILING = 4, 128, 12
_MOST_ACCESSES = 24


class _Access(NamedTuple):
    """`length` items of a size, a stride apart, in each iteration."""

    node: Node
    is_store: bool
    address: Linear
    size: int
    length: Node
    stride: Node


def _is_dot(node: Node) -> bool:
    return node.op == "call" and isinstance(node.attr, Dot)


def _tests_a_range(test: Node) -> bool:
    if test.op in ("and", "or", "xor"):
        return any(map(_tests_a_range, test.args))
    return test.op in ("ult", "ule", "lt", "le")


def batch_columns(function: Function, _: Profile) -> None:
    if not any(_is_dot(node) or is_launch(node) for node in function.nodes()):
        return
    for simple in list(simple_loops(function)):
        counter, launches = simple.counter, sum(map(is_launch, simple.body))
        is_long = counter.stop.hint is None or counter.stop.hint >= _WORTH_COMPILING
        if (
            counter.step == 1
            and is_long
            and (launches == 1 or (not launches and any(map(_is_dot, simple.body))))
        ):
            rehearse(_Batcher(simple))


class _Batcher(Rehearsal):
    def __init__(self, simple: SimpleLoop) -> None:
        super().__init__(simple)
        self.accesses: list[_Access] = []
        #: For each of the statement's scalars that varies, by its place: its type, and where its values are.
        self.varying: dict[int, tuple[type, Node]] = {}

    def build(self) -> None:
        b, header = self.b, self.open_rounds()
        self.trips = b.op("smin", self.trips_left(), _MOST)
        self.require(b.op("le", _FEWEST, self.trips))
        call = next(filter(is_launch, self.body), None)
        self.classify(call)
        self.require(self.independent())
        for node in filter(_is_dot, self.scalar_code):
            self.multiply(node)
        launch = launch_of(call) if call else None
        wide = launch and self.widened(launch)
        self.each_iteration(
            self.trips, lambda value, index: self.note_scalars(launch, value, index), is_trial=True
        )
        if call and wide:
            self.require(
                b.op("eq", in_place_of(call, b.call_words(driver.run_job.callee, *words_of(b, wide))), 0)
            )
            b.append("keep", VOID, tuple(each.owner for each in wide.operands))
        self.each_iteration(self.trips, lambda *_: None, is_trial=False)
        b.jump(header, self.counters_after(self.trips))
        self.install()

    def classify(self, call: Node | None) -> None:
        outcome = {call}
        for node in self.body:
            inputs = node.args[:1] if node.op == "guard" else node.args
            if node is call:
                self.note_statement(node)
            elif not outcome.isdisjoint(inputs):
                outcome.add(node)
            elif not self.anticipate(node):
                self.note_scalar_code(node)
                if node.op == "guard" and _tests_a_range(node.args[0]):
                    # It may be what keeps the products, which come before the trial, within their arrays.
                    raise Unfit

    def note_scalar_code(self, node: Node) -> None:
        zero, one, is_store = self.b.const(0), self.b.const(1), node.op == "store"
        if _is_dot(node):
            length, *strides = self.fixed(*node.args[2:])
            for data, stride in zip(node.args[:2], strides, strict=True):
                self.accesses.append(
                    _Access(node, False, self.line(data), facts(node.attr.kind).size, length, stride)
                )
        elif node.op in ("load", "store") and node.attr == ARRAY_DATA:
            address, moved = self.address(node), (node.args[2] if is_store else node).type
            if address is None:
                raise Unfit
            size = moved.lanes * moved.bits // 8
            self.accesses.append(_Access(node, is_store, address, size, one, zero))
        elif node.op == "load" and node.attr == EVERYTHING:
            self.fixed(*node.args)
        elif not (OPS[node.op].pure or node.op in ("guard", "spill", "keep")):
            raise Unfit
        self.scalar_code.append(node)

    def note_statement(self, call: Node) -> None:
        launch = launch_of(call)
        target, steps = launch.operands[0], launch.kernel.steps
        is_column = (
            self.line(target.data).step.constant == facts(target.kind).size
            and target.strides[0].op != "const"
        )
        if (
            len(launch.shape) > 1
            or not is_column
            or launch.traits & jobs.FRESH
            or any(s.op == "borrow" for s in steps)
        ):
            raise Unfit
        for each in reversed(launch.operands):
            size, (length, stride) = facts(each.kind).size, self.fixed(*launch.shape, *each.strides)
            self.accesses.append(_Access(call, each is target, self.line(each.data), size, length, stride))

    def span(self, access: _Access) -> tuple[Node, Node]:
        first, step = access.address
        return span(self.b, first, access.size, ((self.trips, step), (access.length, access.stride)))

    def independent(self) -> Node:
        """Whether all that is stored is otherwise only read by its own iteration, and before."""
        b, tests = self.b, []
        if len(self.accesses) > _MOST_ACCESSES:
            raise Unfit
        for place, store in enumerate(self.accesses):
            if not store.is_store:
                continue
            step, (low, high) = store.address.step, self.span(store)
            if is_launch(store.node):
                tests.append(b.op("le", b.mul(self.trips, step), store.stride))
            else:
                tests.append(b.op("le", store.size, b.op("smax", step, b.sub(0, step))))
            for other_place, other in enumerate(self.accesses):
                is_same = (other.address, other.size, other.stride) == (
                    store.address,
                    store.size,
                    store.stride,
                )
                if not (is_same and (other_place <= place or other.node.op == store.node.op == "store")):
                    other_low, other_high = self.span(other)
                    tests.append(b.any(b.op("le", high, other_low), b.op("le", other_high, low)))
        test = b.all(*tests)
        if test.constant == 0:
            raise Unfit
        return test

    def multiply(self, dot: Node) -> None:
        length, *strides = self.fixed(*dot.args[2:])
        pairs = zip(map(self.line, dot.args[:2]), strides, strict=True)
        (matrix, stride), (vector, vector_stride) = sorted(pairs, key=lambda pair: pair[0].is_uniform)
        if dot.attr.conjugate or matrix.is_uniform or not vector.is_uniform:
            raise Unfit
        out = self.ready[dot] = self.b.append("scratch", I64, (), _MOST * facts(dot.attr.kind).size)
        lines = (matrix.first, matrix.step, stride), (vector.first, vector_stride)
        run_dots(self.b, dot.attr.kind, *lines, self.trips, length, out)

    def widened(self, launch: Launch) -> Launch:
        """The statement for all the iterations of a round. A scalar that varies becomes an operand."""
        b, steps = self.b, list(launch.kernel.steps)
        operands = [
            Operand(each.kind, self.fixed(each.owner)[0], first, (step, *self.fixed(*each.strides)))
            for each in launch.operands
            for first, step in [self.line(each.data)]
        ]
        for number, step in enumerate(steps):
            size = facts(step.kind).size
            if step.op == "scalar" and not self.uniform(
                *launch.scalars[step.attr // 8 :][: max(size // 8, 1)]
            ):
                values = b.append("scratch", I64, (), _MOST * size)
                self.varying[step.attr // 8] = step.kind, values
                steps[number] = Step("operand", step.kind, len(operands))
                operands.append(Operand(step.kind, b.object(None), values, (b.const(size), b.const(0))))
        policy, namespace, length = self.fixed(launch.policy, launch.namespace, *launch.shape)
        # The warnings of several iterations cannot be issued as one statement's.
        traits = jobs.FLAGGING | jobs.FRAGILE if launch.traits & jobs.FLAGGING else 0
        return Launch(
            Kernel(2, (), (), tuple(steps)),
            traits,
            len(steps),
            None,
            b.op("and", policy, ~jobs.APART),
            namespace,
            (self.trips, length),
            tuple(operands),
            tuple((self.uniform(word) or (b.const(0),))[0] for word in launch.scalars),
        )

    def note_scalars(self, launch: Launch | None, value: Callable[[Node], Node], index: Node) -> None:
        for place, (kind, values) in self.varying.items():
            assert launch
            size = facts(kind).size
            parts = tuple(map(value, launch.scalars[place:][: max(size // 8, 1)]))
            store_element(self.b, kind, values, self.b.mul(index, size), parts, ARRAY_DATA)
