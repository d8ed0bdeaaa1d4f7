"""Generates the vector code of products.

A kernel takes a job: the arguments of NumPy's own matmul loop, one after another. It multiplies `count` pairs
of an m by k matrix and a k by n one, and returns nonzero if a result may not be finite.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from bytelift.ir.builder import Builder, Operand
from bytelift.ir.nodes import ARRAY_DATA, Callee, Function, Node
from bytelift.ir.records import record
from bytelift.ir.types import I64, VOID
from bytelift.library.numpy.algebra.lanes import Lanes, loop, native_width
from bytelift.library.numpy.dtypes import facts

A, B, OUT, COUNT, M, K, N, A_STEP, B_STEP, OUT_STEP, A_M, A_K, B_K, B_N, OUT_M, OUT_N, JOB_SIZE = range(
    0, 17 * 8, 8
)
#: How a kernel runs through memory. DOTS takes a few rows of `a` at a time, with each column of `b` in turn.
#: ROWS adds up multiples of the rows of `b`, needs m to be 1, and leaves the check of its results to
#: `collector`. TILES keeps a rectangle of results in registers. SLABS adds such rectangles, which must not
#: overlap, to the output, and is given a few rows of `b` at a time.
DOTS, ROWS, TILES, SLABS = range(4)
#: The rows that share each load of a vector.
HEIGHT = 4
#: Vectors that are evenly spaced: the address of the first, their distance, and the stride of each.
Lines = tuple[Node, Node, Node]


class Form(NamedTuple):
    scheme: int
    kind: type
    #: The strides of `a` and `b` along the vectors, where they are known.
    strides: tuple[int | None, int | None]
    height: int = HEIGHT
    #: Of a tile, in items.
    width: int = 0
    #: The count, m, k and n, where they are known.
    lengths: tuple[int | None, ...] = (None,) * 4
    #: It adds to what the output holds.
    accumulates: bool = False
    #: `b` stands for its complex conjugate.
    conjugate: bool = False

    @property
    def cost(self) -> int:
        """Sixteenths of a nanosecond for each multiplication, which mostly go on the items that it loads."""
        item = facts(self.kind)
        return max(item.size * item.count // (8 if self.scheme >= TILES else 2 if self.height == 1 else 4), 1)


def _finish(b: Builder, name: str, result: Node) -> Function:
    b.append("return", VOID, (result,))
    return Function(name, b.entry, result.type)


def _width(kind: type, *strides: Node) -> int:
    """Items that are loaded one by one do not pay for wide vectors."""
    is_gathered = any(stride.op != "const" for stride in strides)
    return min(native_width(kind), 4 // facts(kind).count) if is_gathered else native_width(kind)


def _dots(lanes: Lanes, rows: Sequence[Node], stride: Node, x: Node, x_stride: Node, k: Node) -> list[Node]:
    """The product of each row with a vector."""
    b, width = lanes.b, _width(lanes.kind, stride, x_stride)
    is_gathered = stride.op != "const" or x_stride.op != "const"
    # Enough independent sums to hide the latency of an addition.
    unroll = max((4 if len(rows) == 1 else 8) // (len(rows) * lanes.count * (1 + is_gathered)), 1)

    def stage(start: Node, width: int, unroll: int, sums: list[Node]) -> tuple[Node, list[Node]]:
        def body(index: Node, *sums: Node) -> list[Node]:
            terms = []
            for at in (b.add(index, part * width) for part in range(unroll)):
                factor = lanes.factor(lanes.load(x, b.mul(at, x_stride), x_stride, width))
                terms += [(factor, lanes.load(row, b.mul(at, stride), stride, width)) for row in rows]
            return lanes.accumulate(sums, terms)

        return loop(b, start, k, width * unroll, sums, body)

    done, sums = stage(b.const(0), width, unroll, lanes.zeros(width, unroll * len(rows)))
    if unroll > 1:
        distinct = len(sums) // unroll
        done, sums = stage(done, width, 1, [lanes.add(*sums[first::distinct]) for first in range(distinct)])
    totals = [lanes.total(items) for items in lanes.finish(sums)]
    if width == 1:
        return totals
    # The last items are read singly, so that one which has just been stored is forwarded without a stall.
    _, tails = stage(done, 1, 1, lanes.zeros(1, len(rows)))
    return list(map(lanes.add, totals, lanes.finish(tails)))


@record
class Dot(Callee):
    """The callee of a product of two vectors, for passes to recognise."""

    kind: type = object
    conjugate: bool = False


@cache
def dot(kind: type, strides: tuple[int | None, int | None], conjugate: bool) -> Callee:
    """`dot(a, b, length, a's stride, b's stride)` returns the product of two vectors, and changes nothing."""

    def define() -> Function:
        b = Builder()
        first, second, length, *given = (b.entry.add_param(I64) for _ in range(5))
        one, other = (b.node(known or stride) for known, stride in zip(strides, given, strict=True))
        (result,) = _dots(Lanes(b, kind, conjugate=conjugate), [first], one, second, other, length)
        return _finish(b, "dot", result)

    return Dot(
        "dot", Lanes(Builder(), kind).type(1), ARRAY_DATA, (), define=define, kind=kind, conjugate=conjugate
    )


def run_dots(
    b: Builder,
    kind: type,
    lines: Lines,
    vector: tuple[Node, Node],
    count: Node,
    length: Node,
    out: Node,
) -> None:
    """The products of one vector with `count` others."""
    size = facts(kind).size
    if lines[1].constant == size:
        form, job = Form(ROWS, kind, (None, size), lengths=(1, 1, None, None)), rows_job
    else:
        known = (size if each.constant == size else None for each in (lines[2], vector[1]))
        form, job = Form(DOTS, kind, (next(known), next(known)), lengths=(1, None, None, 1)), dots_job
    b.call_words(kernel(form), *job(size, lines, vector, count, length, out))


def dots_job(
    size: int, lines: Lines, vector: tuple[Node, Node], count: Node, length: Node, out: Node
) -> list[Operand]:
    return [lines[0], vector[0], out, 1, count, length, 1, 0, 0, 0, lines[1], lines[2], vector[1], 0, size, 0]


def rows_job(
    size: int, lines: Lines, vector: tuple[Node, Node], count: Node, length: Node, out: Node
) -> list[Operand]:
    return [vector[0], lines[0], out, 1, 1, length, count, 0, 0, 0, 0, vector[1], lines[2], lines[1], 0, size]


@record
class Product(Callee):
    """The callee of a kernel, for passes to recognise."""

    form: Form = Form(DOTS, object, (None, None))


@cache
def kernel(form: Form) -> Product:
    return Product(
        "product", I64, ARRAY_DATA, (ARRAY_DATA,), define=lambda: _Generator(form).function(), form=form
    )


@cache
def collector(kind: type) -> Callee:
    """`collect(out, partials, count, length)` adds up vectors that lie end to end, and checks the sum."""

    def define() -> Function:
        b = Builder()
        lanes = Lanes(b, kind)
        out, partials, count, length = (b.entry.add_param(I64) for _ in range(4))
        size, done, finite = b.const(lanes.size), b.const(0), b.truth(True)
        for width in dict.fromkeys((native_width(kind), 1)):

            def column(index: Node, seen: Node, width: int = width) -> list[Node]:
                def load(part: Node | int) -> Node:
                    return lanes.load(partials, b.mul(b.add(b.mul(part, length), index), size), size, width)

                _, (total,) = loop(
                    b, 1, count, 1, [load(0)], lambda part, sum_: [lanes.add(sum_, load(part))]
                )
                lanes.store(out, b.mul(index, size), total)
                return [lanes.add(seen, total)]

            done, (seen,) = loop(b, done, length, width, lanes.zeros(width, 1)[:1], column)
            finite = b.all(finite, lanes.is_finite(seen))
        return _finish(b, "collect", b.convert("zext", b.negate(finite), I64))

    return Callee("collect", define=define)


class _Generator:
    def __init__(self, form: Form) -> None:
        self.form, self.b = form, Builder()
        self.lanes = Lanes(self.b, form.kind, conjugate=form.conjugate)
        self.job = self.b.entry.add_param(I64)

    def word(self, field: int, known: int | None = None) -> Node:
        known = dict(zip((COUNT, M, K, N), self.form.lengths, strict=True)).get(field, known)
        return self.b.load(I64, self.job, field) if known is None else self.b.const(known)

    def function(self) -> Function:
        b = self.b
        for field in range(0, JOB_SIZE, 8):
            self.word(field)
        multiply: Callable[..., Node] = (self.dots, self.rows, self.tiles, self.tiles)[self.form.scheme]

        def pair(index: Node, seen: Node) -> list[Node]:
            places = (b.add(self.word(at), b.mul(index, self.word(at + A_STEP))) for at in (A, B, OUT))
            return [multiply(*places, seen)]

        # The sum of all the results is finite only if each of them is.
        _, (seen,) = loop(b, 0, self.word(COUNT), 1, [b.const(0, self.lanes.type(1))], pair)
        return _finish(b, "product", b.convert("zext", b.negate(self.lanes.is_finite(seen)), I64))

    def by_heights(self, stop: Node, seen: Node, body: Callable[[list[Node], Node], Node]) -> Node:
        """Run `body(row numbers, seen)` on full groups of rows, and then on those left over."""
        b, done = self.b, self.b.const(0)
        for height in dict.fromkeys((self.form.height, 1)):

            def group(first: Node, seen: Node, height: int = height) -> list[Node]:
                return [body([b.add(first, row) for row in range(height)], seen)]

            done, (seen,) = loop(b, done, stop, height, [seen], group)
        return seen

    def dots(self, left: Node, right: Node, out: Node, seen: Node) -> Node:
        b, lanes = self.b, self.lanes
        stride, x_stride = map(self.word, (A_K, B_K), self.form.strides)

        def group(numbers: list[Node], seen: Node) -> Node:
            rows = [b.add(left, b.mul(number, self.word(A_M))) for number in numbers]

            def column(index: Node, seen: Node) -> list[Node]:
                vector = b.add(right, b.mul(index, self.word(B_N)))
                results = _dots(lanes, rows, stride, vector, x_stride, self.word(K))
                for number, result in zip(numbers, results, strict=True):
                    place = b.add(b.mul(number, self.word(OUT_M)), b.mul(index, self.word(OUT_N)))
                    earlier = [lanes.load(out, place, stride, 1)] if self.form.accumulates else []
                    lanes.store(out, place, lanes.add(*earlier, result))
                return [lanes.add(seen, lanes.add(*results))]

            columns = self.word(N) if self.form.lengths[3] == 1 else b.load(I64, self.job, N)
            return loop(b, 0, columns, 1, [seen], column)[1][0]

        return self.by_heights(self.word(M), seen, group)

    def rows(self, left: Node, right: Node, out: Node, seen: Node) -> Node:
        b, lanes = self.b, self.lanes
        stride, size = self.word(B_N, self.form.strides[1]), b.const(lanes.size)
        if not self.form.accumulates:
            b.call(Callee("memset"), out, 0, b.mul(self.word(N), size))

        def add_rows(numbers: list[Node], start: Node, width: int) -> Node:
            rows = [b.add(right, b.mul(number, self.word(B_K))) for number in numbers]
            factors = [lanes.uniform_factor(left, b.mul(n, self.word(A_K)), width) for n in numbers]

            def column(index: Node) -> list[Node]:
                place, sums = b.mul(index, size), lanes.zeros(width, 1)
                for factor, row in zip(factors, rows, strict=True):
                    items = lanes.load(row, b.mul(index, stride), stride, width)
                    sums = lanes.accumulate(sums, [(factor, items)])
                lanes.store(out, place, lanes.add(lanes.load(out, place, size, width), *lanes.finish(sums)))
                return []

            return loop(b, start, self.word(N), width, [], column)[0]

        def group(numbers: list[Node], seen: Node) -> Node:
            done = b.const(0)
            for width in dict.fromkeys((_width(lanes.kind, stride), 1)):
                done = add_rows(numbers, done, width)
            return seen

        return self.by_heights(self.word(K), seen, group)

    def tiles(self, left: Node, right: Node, out: Node, seen: Node) -> Node:
        b, height, width = self.b, self.form.height, self.form.width
        fits, ends = b.all(b.op("le", height, self.word(M)), b.op("le", width, self.word(N))), []
        if height == width == 1 or fits.constant == 1 or self.form.scheme == SLABS:
            return self.cover(left, right, out, seen, height, width)
        for block, tile in zip(b.branch(fits), ((height, width), (1, 1)), strict=True):
            b.block = block
            total = self.cover(left, right, out, seen, *tile)
            ends.append((b.block, total))
        return b.join([block for block, _ in ends], [[total] for _, total in ends])[0]

    def cover(self, left: Node, right: Node, out: Node, seen: Node, height: int, tile_width: int) -> Node:
        """The last tiles overlap those before them, and give the same results again."""
        b, lanes, m, n = self.b, self.lanes, self.word(M), self.word(N)
        stride = self.word(B_N, self.form.strides[1])
        width = min(tile_width, native_width(lanes.kind))

        def band(first_row: Node, seen: Node) -> list[Node]:
            top = b.op("smin", first_row, b.sub(m, height))
            numbers = [b.add(top, row) for row in range(height)]
            rows = [b.add(left, b.mul(number, self.word(A_M))) for number in numbers]
            targets = [b.add(out, b.mul(number, self.word(OUT_M))) for number in numbers]

            def tile(first_column: Node, seen: Node) -> list[Node]:
                start = b.op("smin", first_column, b.sub(n, tile_width))
                columns = [b.add(start, offset) for offset in range(0, tile_width, width)]
                panels = [b.add(right, b.mul(column, stride)) for column in columns]

                def step(index: Node, *sums: Node) -> list[Node]:
                    down, along = b.mul(index, self.word(B_K)), b.mul(index, self.word(A_K))
                    vectors = [lanes.load(panel, down, stride, width) for panel in panels]
                    if self.form.scheme == SLABS:
                        below = b.add(down, b.mul(self.word(K), self.word(B_K)))
                        for panel in panels[::2]:
                            b.append("prefetch", VOID, (b.add(panel, below),))
                    factors = [lanes.uniform_factor(row, along, width) for row in rows]
                    return lanes.accumulate(sums, [(f, items) for f in factors for items in vectors])

                places = [(target, b.mul(column, lanes.size)) for target, column in product(targets, columns)]
                sums = lanes.zeros(width, len(places))
                if self.form.scheme == SLABS:
                    sums = [lanes.load(*place, b.const(lanes.size), width) for place in places]
                results = lanes.finish(loop(b, 0, self.word(K), 1, sums, step)[1])
                for place, result in zip(places, results, strict=True):
                    lanes.store(*place, result)
                if self.form.scheme == SLABS:
                    return [seen]
                return [lanes.add(seen, lanes.add(*results))]

            return loop(b, 0, b.add(n, tile_width - 1), tile_width, [seen], tile)[1]

        _, (total,) = loop(b, 0, b.add(m, height - 1), height, [b.const(0, lanes.type(width))], band)
        return lanes.add(seen, lanes.total(total))
