"""Sums of products in vector registers, for real, integer and complex items alike.

A vector holds `width` items as they lie in memory, so complex ones are interleaved. A complex sum is kept as
two vectors, for the real and the imaginary parts of the factors, which are only combined at the end.
"""

from collections.abc import Callable, Sequence

from bytelift.ir.builder import Builder, Operand
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.target import vector_bytes
from bytelift.ir.types import I64, Type, vector
from bytelift.library.numpy.dtypes import Parts, facts, load_element

#: Wider vectors of small integers would only lengthen the scalar tails.
_WIDEST = 16
#: A loop that is known to run no more often than this is written out.
UNROLLED = 4


def native_width(kind: type) -> int:
    return min(vector_bytes() // facts(kind).size, _WIDEST)


def loop(
    b: Builder, start: Operand, stop: Node, step: int, state: Sequence[Node], body: Callable[..., list[Node]]
) -> tuple[Node, list[Node]]:
    """Run `body(index, *state)` while a whole step fits before `stop`. Gives the next index and the state."""
    first, last = b.node(start), b.sub(stop, step)
    if first.op == last.op == "const" and len(indexes := range(first.attr, last.attr + 1, step)) <= UNROLLED:
        for number in indexes:
            state = body(b.const(number), *state)
        return b.add(first, len(indexes) * step), list(state)
    header = b.loop_header(b.block)
    b.jump(header, [first, *state])
    b.block = header
    index, *current = (header.add_param(type_) for type_ in (I64, *(node.type for node in state)))
    b.block, done = b.branch(b.op("le", index, last))
    following = body(index, *current)
    b.jump(header, [b.add(index, step), *following])
    b.block = done
    return index, current


class Lanes:
    def __init__(self, b: Builder, kind: type, *, conjugate: bool = False) -> None:
        """With `conjugate`, every factor stands for its complex conjugate."""
        self.b, self.kind, self.conjugate = b, kind, conjugate
        form = facts(kind)
        self.part, self.count, self.size = form.part, form.count, form.size

    def type(self, width: int) -> Type:
        return vector(self.part, width * self.count)

    def _shuffle(self, x: Node, y: Node, lanes: Sequence[int]) -> Node:
        return self.b.pure("shuffle", vector(self.part, len(lanes)), (x, y), tuple(lanes))

    def load(self, base: Node, offset: Node, stride: Node, width: int) -> Node:
        b, type_ = self.b, self.type(width)
        if width == 1 or stride.constant == self.size:
            return b.load(type_, base, offset, ARRAY_DATA)
        if stride.constant == -self.size:
            items = b.load(type_, base, b.sub(offset, (width - 1) * self.size), ARRAY_DATA)
            backwards = [item * self.count + p for item in reversed(range(width)) for p in range(self.count)]
            return self._shuffle(items, items, backwards)
        low, high = (
            self.load(base, b.add(offset, b.mul(stride, item)), stride, width // 2)
            for item in (0, width // 2)
        )
        if low.type.lanes == 1:
            return b.pure("insert", type_, (b.convert("splat", low, type_), high), 1)
        return self._shuffle(low, high, range(type_.lanes))

    def store(self, base: Node, offset: Node, items: Node) -> None:
        self.b.store(base, offset, items, ARRAY_DATA)

    def factor(self, items: Node) -> Parts:
        """Items, in the form in which they multiply others lane by lane."""
        if self.count == 1:
            return (items,)
        lanes = range(items.type.lanes)
        return tuple(self._shuffle(items, items, [lane & ~1 | part for lane in lanes]) for part in (0, 1))

    def uniform_factor(self, base: Node, offset: Node, width: int) -> Parts:
        """One item, as the factor of every lane."""
        parts = load_element(self.b, self.kind, base, offset, ARRAY_DATA)
        return tuple(self.b.convert("splat", part, self.type(width)) for part in parts)

    def zeros(self, width: int, sums: int) -> list[Node]:
        return [self.b.const(0, self.type(width))] * (sums * self.count)

    def accumulate(self, sums: Sequence[Node], terms: Sequence[tuple[Parts, Node]]) -> list[Node]:
        """Add to each sum its own term, a factor times items."""
        b, pairs = self.b, [(part, items) for factor, items in terms for part in factor]
        return [
            b.op("fma", x, y, total) if self.part.is_float else b.add(total, b.mul(x, y))
            for total, (x, y) in zip(sums, pairs, strict=True)
        ]

    def finish(self, sums: Sequence[Node]) -> list[Node]:
        """Each sum as items."""
        if self.count == 1:
            return list(sums)
        return [self._combine(*sums[first : first + 2]) for first in range(0, len(sums), 2)]

    def _combine(self, by_real: Node, by_imaginary: Node) -> Node:
        count = by_real.type.lanes
        crossed = self._shuffle(by_imaginary, by_imaginary, [lane ^ 1 for lane in range(count)])
        names = ("fadd", "fsub") if self.conjugate else ("fsub", "fadd")
        real, imaginary = (self.b.op(name, by_real, crossed) for name in names)
        return self._shuffle(real, imaginary, [lane + lane % 2 * count for lane in range(count)])

    def add(self, *vectors: Node) -> Node:
        if len(vectors) == 1:
            return vectors[0]
        halves = self.add(*vectors[: len(vectors) // 2]), self.add(*vectors[len(vectors) // 2 :])
        return self.b.op("fadd" if self.part.is_float else "add", *halves)

    def total(self, items: Node) -> Node:
        """The sum of the items, as a vector of one."""
        while items.type.lanes > 2:
            half = items.type.lanes // 2
            items = self.add(*(self._shuffle(items, items, range(at, at + half)) for at in (0, half)))
        return items if items.type.lanes == self.count else self.add(*self.parts(items))

    def parts(self, items: Node) -> Parts:
        """The scalar in each lane."""
        if items.type.lanes == 1:
            return (items,)
        return tuple(
            self.b.pure("extract", self.part, (items, self.b.const(lane))) for lane in range(items.type.lanes)
        )

    def is_finite(self, items: Node) -> Node:
        """False if any item is not, and sometimes if they are all but too large."""
        if not self.part.is_float:
            return self.b.truth(True)
        return self.b.all(*(self.b.op("finite", part) for part in self.parts(self.total(items))))
