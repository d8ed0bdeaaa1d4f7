"""Vectorises simple counted loops, without changing a bit.

A vector loop goes in front of the original, which finishes the work. Each vector iteration loads, computes
and tests every guard before it stores anything. So when a test fails, the original loop simply takes over
from there, and leaves or not as it always would. Only counters may be carried from one iteration to the next.
"""

from typing import NamedTuple

from bytelift.capture.state import Profile
from bytelift.ir.nodes import ARRAY_DATA, Function, Node
from bytelift.ir.ops import OPS
from bytelift.ir.target import vector_bytes
from bytelift.ir.types import OBJECT, vector
from bytelift.passes.linear import Forerunner, Linear, SimpleLoop, simple_loops

_MOST_LANES, _MOST_ACCESSES, _SHORT_BODY = 16, 40, 60


class _Access(NamedTuple):
    is_store: bool
    address: Linear
    size: int


def vectorise_loops(function: Function, _: Profile) -> None:
    for simple in list(simple_loops(function)):
        if simple.counter.step == 1 and _can_vectorise(simple):
            widener = _Widener(simple)
            if widener.build():
                widener.install()


def _can_vectorise(simple: SimpleLoop) -> bool:
    loop, body = simple.loop, simple.body
    stores = [node for node in body if node.op == "store"]
    plain = ("load", "store", "guard", "spill", "keep")
    return (
        0 < len(stores) * sum(node.op in ("load", "store") for node in body) <= _MOST_ACCESSES
        and all(node.attr == ARRAY_DATA and node.block is not loop.header for node in stores)
        and all(node.op in plain or (OPS[node.op].pure and not OPS[node.op].guarded) for node in body)
        and all(node.type is not OBJECT and node.type.lanes == 1 for node in body)
    )


class _Widener(Forerunner):
    def __init__(self, simple: SimpleLoop) -> None:
        super().__init__(simple)
        moved = [
            node.args[2] if node.op == "store" else node for node in self.body if node.attr == ARRAY_DATA
        ]
        widest = max(node.type.bits for node in moved + [node for node in self.body if node.type.is_float])
        self.lanes = min(8 * vector_bytes() // widest, _MOST_LANES)
        # Two vectors at a time spread the cost of the tests, where that leaves few iterations over.
        self.lanes *= 2 if self.lanes <= 4 and len(self.body) < _SHORT_BODY else 1
        self.vectors: dict[Node, Node] = {}

    def build(self) -> bool:
        b = self.b
        accesses = []
        for node in self.body:
            if not self.follow(node) and node.op in ("load", "store"):
                address = self.address(node)
                if address is None:
                    return False
                if node.attr == ARRAY_DATA:
                    size = (node.args[2] if node.op == "store" else node).type.bits // 8
                    accesses.append(_Access(node.op == "store", address, size))
        scattered = [each for each in accesses if each.address.step.constant not in (0, each.size)]
        if 2 * len(scattered) >= len(accesses) or any(
            a.is_store and a.address.step.constant != a.size for a in accesses
        ):
            return False
        remaining = b.sub(self.counter.stop, self.counter.start)
        self.require(
            b.all(b.op("lt", self.counter.start, self.counter.stop), b.op("le", self.lanes, remaining))
        )
        apart = self.independent(accesses, remaining)
        if apart.constant == 0:
            return False
        self.require(apart)
        self.vector_loop()
        return True

    def independent(self, accesses: list[_Access], trips: Node) -> Node:
        """Whether doing the loads of several iterations before their stores changes nothing."""
        b, tests = self.b, []
        for place, store in enumerate(accesses):
            for other_place, other in enumerate(accesses if store.is_store else ()):
                if other.is_store and other_place <= place:
                    continue
                distance, width = b.sub(other.address.first, store.address.first), self.lanes * store.size
                if other.address.step.constant == store.size == other.size:
                    ahead = width if other.is_store else 0 if other_place < place else store.size
                    same = b.op("eq", distance, 0) if other.is_store else b.truth(False)
                    tests.append(b.any(b.op("le", distance, -width), b.op("le", ahead, distance), same))
                else:
                    span = b.mul(other.address.step, b.sub(trips, 1))
                    before = b.op("le", b.add(b.add(distance, b.op("smax", span, 0)), other.size), 0)
                    after = b.op("le", b.mul(trips, store.size), b.add(distance, b.op("smin", span, 0)))
                    tests.append(b.any(before, after))
        return b.all(*tests)

    def vector_loop(self) -> None:
        b, last_start = self.b, self.b.sub(self.counter.stop, self.lanes)
        header = self.open_rounds()
        self.require(b.op("le", self.linear[self.counter.param].first, last_start))
        from_memory: set[Node] = set()
        late_tests = []
        for node in self.body:
            if node.op == "load" or not from_memory.isdisjoint(
                node.args[: 1 if node.op == "guard" else None]
            ):
                from_memory.add(node)
            if node.op == "guard":
                # A guard on the counters may be what makes the next load safe.
                if node in from_memory:
                    late_tests.append(self.widen(node.args[0]))
                else:
                    self.require(self.in_all_lanes(self.widen(node.args[0])))
            elif node.op == "load":
                self.load(node)
            elif OPS[node.op].pure and not self.follow(node):
                type_ = vector(node.type, self.lanes)
                self.vectors[node] = b.pure(node.op, type_, tuple(map(self.widen, node.args)))
        uniform = [test.args[0] for test in late_tests if test.op == "splat"]
        varying = [test for test in late_tests if test.op != "splat"]
        for test in (*uniform, *([self.in_all_lanes(b.all(*varying))] if varying else ())):
            self.require(test)
        for node in self.body:
            if node.op == "store":
                b.store(*self.place(node, 0), self.widen(node.args[2]), node.attr, *node.args[3:])
            elif node.op in ("spill", "keep"):
                b.copy(node, tuple(map(self.last_lane, node.args)))
        b.jump(header, self.counters_after(self.lanes))

    def place(self, node: Node, lane: int) -> tuple[Node, Node]:
        base, offset = (self.linear.get(arg) or Linear(arg, self.b.const(0)) for arg in node.args[:2])
        return base.first, self.b.add(offset.first, self.b.mul(self.b.add(base.step, offset.step), lane))

    def load(self, node: Node) -> None:
        b, address, type_ = self.b, self.address(node), vector(node.type, self.lanes)
        assert address

        def lane(number: int) -> Node:
            return b.load(node.type, *self.place(node, number), node.attr, *node.args[2:])

        if address.step.constant == 0:
            self.linear[node] = Linear(lane(0), b.const(0))
        elif address.step.constant == node.type.bits // 8:
            self.vectors[node] = b.load(type_, *self.place(node, 0), node.attr, *node.args[2:])
        else:
            self.vectors[node] = self.gather([lane(number) for number in range(self.lanes)])

    def gather(self, items: list[Node]) -> Node:
        result = self.b.convert("splat", items[0], vector(items[0].type, self.lanes))
        for lane, item in enumerate(items[1:], 1):
            result = self.b.pure("insert", result.type, (result, item), lane)
        return result

    def widen(self, node: Node) -> Node:
        b, linear, type_ = self.b, self.as_linear(node), vector(node.type, self.lanes)
        if linear is None:
            return self.vectors[node]
        if node.op == "const":
            return b.const(node.attr, type_)
        first = b.convert("splat", linear.first, type_)
        if linear.step.constant == 0:
            return first
        return b.add(first, self.gather([b.mul(linear.step, lane) for lane in range(self.lanes)]))

    def in_all_lanes(self, test: Node) -> Node:
        if test.op == "const":
            return self.b.truth(test.attr)
        return test.args[0] if test.op == "splat" else self.b.pure("all_lanes", test.type.element, (test,))

    def last_lane(self, node: Node) -> Node:
        b, linear = self.b, self.as_linear(node)
        if linear is None:
            return b.pure("extract", node.type, (self.vectors[node], b.const(self.lanes - 1)))
        return (
            linear.first
            if linear.step.constant == 0
            else b.add(linear.first, b.mul(linear.step, self.lanes - 1))
        )
