"""Loops, conditions and functions for code that is generated outside a region."""

from collections.abc import Callable

from bytelift.ir.builder import Builder, Operand
from bytelift.ir.nodes import Callee, Function, Node
from bytelift.ir.types import I64, VOID, Type


def loop(
    b: Builder, start: Operand, stop: Node, step: Operand, state: list[Node], body: Callable[..., list[Node]]
) -> list[Node]:
    """Run `body(index, *state)` for index in `range(start, stop, step)`. Returns the last index and state."""
    header = b.loop_header(b.block)
    b.jump(header, [b.node(start), *state])
    b.block = header
    index, *current = (header.add_param(node.type) for node in (stop, *state))
    b.block, done = b.branch(b.op("lt", index, stop))
    following = body(index, *current)
    b.jump(header, [b.add(index, step), *following])
    b.block = done
    return [index, *current]


def when(b: Builder, test: Node, then: Callable[[], list[Node]], otherwise: list[Node]) -> list[Node]:
    yes, no = b.branch(test)
    b.block = yes
    results = then()
    return b.join([b.block, no], [results, otherwise])


def native(
    name: str, count: int, body: Callable[..., Node], result: Type = I64, *, raises_flags: bool = True
) -> Callee:
    """A function of `count` words, whose code `body(builder, *words)` builds when it is first needed."""

    def define() -> Function:
        b = Builder()
        value = body(b, *(b.entry.add_param(I64) for _ in range(count)))
        b.append("return", VOID, (value,))
        return Function(name, b.entry, result, raises_flags=raises_flags)

    return Callee(name, result, define=define)
