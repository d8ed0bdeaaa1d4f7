"""Builds SSA, folding constants and reusing what a dominating block has already computed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from bytelift.ir.exits import Exit
from bytelift.ir.nodes import EVERYTHING, FROZEN, Block, Callee, Node, Symbol, serial_numbers
from bytelift.ir.ops import OPS, Op, round_float
from bytelift.ir.rewrites import REWRITES
from bytelift.ir.types import F64, I1, I64, OBJECT, VOID, Type, vector

Operand = Node | int | float


class Mark(NamedTuple):
    block: Block
    length: int
    memory: dict[str, int]


class Builder:
    def __init__(self) -> None:
        self._block_count = 0
        self._constants: dict[Hashable, Node] = {}
        # What has been computed: its key, the node that did it, and the result.
        self._known: dict[Hashable, list[tuple[Node, Node]]] = {}
        self.entry = self.block = self._new_block(0, None)

    # Blocks

    def _new_block(self, dominators: int, memory: dict[str, int] | None) -> Block:
        self._block_count += 1
        return Block(self._block_count, dominators, memory or {EVERYTHING: next(serial_numbers)})

    def block_after(self, predecessors: Sequence[Block]) -> Block:
        """A block that only these will jump to."""
        dominators, memory = predecessors[0].dominators, predecessors[0].memory
        for block in predecessors:
            dominators &= block.dominators
            if block.memory != memory:
                memory = _common_memory(memory, block.memory)
        block = self._new_block(dominators, memory)
        block.is_off_example = all(each.is_off_example for each in predecessors)
        return block

    def loop_header(self, dominator: Block) -> Block:
        """A block whose predecessors are not all built, so that nothing is known of memory."""
        block = self._new_block(dominator.dominators, None)
        block.is_header, block.is_off_example = True, dominator.is_off_example
        return block

    def jump(self, target: Block, args: Iterable[Node] = ()) -> None:
        self.append("jump", VOID, tuple(args))
        self.block.successors = (target,)

    def branch(self, test: Node, *, protects: bool = True) -> tuple[Block, Block]:
        """A branch that `protects` stands in for a guard: what follows may be unsafe without it."""
        self.append("branch", VOID, (test,), "protects" if protects else None)
        yes, no = self.block.successors = self.block_after([self.block]), self.block_after([self.block])
        # A loop's exit is taken sooner or later, whatever its first test gives.
        yes.is_off_example |= test.hint == 0
        no.is_off_example |= test.hint == 1 and not self.block.is_header
        if protects:
            arrival = Node("param", VOID)
            arrival.block = yes
            self.remember(("holds", test), arrival)
        return yes, no

    def join(self, blocks: Sequence[Block], args: Sequence[Sequence[Node]] = ()) -> list[Node]:
        """Go on in a block that all these jump to, each with its own arguments. Returns its parameters."""
        merge = self.block_after(blocks)
        for self.block, passed in zip(blocks, args or [()] * len(blocks), strict=True):
            self.jump(merge, passed)
        self.block = merge
        return [merge.add_param(node.type) for node in passed]

    def usually(self, test: Node, value: Node, otherwise: Callable[[], Node]) -> Node:
        """`value` if the test holds, and else what `otherwise` builds."""
        if test.op == "const":
            return value if test.attr else otherwise()
        yes, self.block = self.branch(test)
        other = otherwise()
        return self.join([yes, self.block], [[value], [other]])[0]

    def guard(self, args: tuple[Node, ...], exit_: Exit) -> None:
        if not self.holds(args[0]):
            self.remember(("holds", args[0]), self.append("guard", VOID, args, exit_))

    def holds(self, test: Node) -> bool:
        """Whether the test is known to be true here."""
        return test.constant == 1 or self.recall(("holds", test)) is not None

    def mark(self) -> Mark:
        return Mark(self.block, len(self.block.nodes), self.block.memory)

    def undo(self, mark: Mark) -> None:
        """Take back all that was built since the mark. Blocks made since become unreachable."""
        self.block = block = mark.block
        for node in block.nodes[mark.length :]:
            node.block = None
        del block.nodes[mark.length :]
        block.successors, block.memory = (), mark.memory

    # Constants

    def const(self, number: float, type_: Type = I64) -> Node:
        key: Hashable = type_, number
        if not type_.is_float and key in self._constants:
            return self._constants[key]
        if type_.is_float:
            number = float(number)
            key = type_, number.hex()
        else:
            number = type_.wrap(int(number))
            key = type_, number
        node = self._constants.get(key)
        if node is None:
            node = self._constants[key] = Node("const", type_, (), number)
            if isinstance(number, int):
                node.low = node.high = node.hint = number
        return node

    def truth(self, value: bool, lanes: int = 1) -> Node:
        return self.const(value, vector(I1, lanes))

    def symbol(self, symbol: Symbol, type_: Type = I64) -> Node:
        key = symbol.address, type_, symbol.owner is None
        if key not in self._constants:
            self._constants[key] = Node("symbol", type_, (), symbol)
        return self._constants[key]

    def object(self, value: object) -> Node:
        """A Python object that the compiled code keeps alive."""
        return self.symbol(Symbol(type(value).__name__, id(value), [value]), OBJECT)

    def node(self, operand: Operand, type_: Type | None = None) -> Node:
        if isinstance(operand, Node):
            return operand
        return self.const(operand, type_ or (F64 if isinstance(operand, float) else I64))

    # Operations

    def append(self, op: str, type_: Type, args: tuple[Node, ...] = (), attr: Any = None) -> Node:
        node = Node(op, type_, args, attr)
        node.block = self.block
        self.block.nodes.append(node)
        return node

    def recall(self, key: Hashable) -> Node | None:
        if known := self._known.get(key):
            for source, result in known[:-9:-1]:
                if source.block is not None and source.block.bit & self.block.dominators:
                    return result
        return None

    def remember(self, key: Hashable, source: Node, result: Node | None = None) -> None:
        """`key` has this result wherever `source` has run."""
        self._known.setdefault(key, []).append((source, result or source))

    def op(self, name: str, *operands: Operand) -> Node:
        """An arithmetic operation or a test. Plain numbers take the type of the other operand."""
        type_, are_nodes = None, True
        for operand in operands:
            if isinstance(operand, Node):
                type_ = operand.type
            else:
                are_nodes = False
        args: Any = operands if are_nodes else tuple([self.node(operand, type_) for operand in operands])
        type_ = args[0].type
        return self.pure(name, vector(I1, type_.lanes) if OPS[name].shape == "test" else type_, args)

    def pure(self, name: str, type_: Type, args: tuple[Node, ...], attr: Any = None) -> Node:
        op = OPS[name]
        if op.commutes and (args[0].op == "const" or (args[1].op != "const" and args[0].id > args[1].id)):
            args = args[1], args[0]
        key = name, type_, args, attr
        known = self.recall(key)
        if known is not None:
            return known
        if op.fold and args[0].op == "const" and all(arg.op == "const" for arg in args):
            number = _evaluate(op, type_, args, [arg.attr for arg in args])
            if number is not None:
                return self.const(number, type_)
        if name in REWRITES and (simpler := REWRITES[name](self, *args)) is not None:
            return simpler
        bounds = op.bounds(*args) if op.bounds and not type_.is_float else None
        if bounds and not (type_.low <= bounds[0] and bounds[1] <= type_.high):
            bounds = None
        if bounds and bounds[0] == bounds[1]:
            return self.const(bounds[0], type_)
        node = self.append(name, type_, args, attr)
        if bounds:
            node.low, node.high = bounds
        if op.fold and args[0].hint is not None and not type_.is_float:
            hints = [arg.hint for arg in args]
            if None not in hints and not (self.block.is_off_example and type_ is I1):
                node.hint = _evaluate(op, type_, args, hints)
        self.remember(key, node)
        return node

    def add(self, x: Operand, y: Operand) -> Node:
        return self.op("add", x, y)

    def sub(self, x: Operand, y: Operand) -> Node:
        return self.op("sub", x, y)

    def mul(self, x: Operand, y: Operand) -> Node:
        return self.op("mul", x, y)

    def negate(self, test: Node) -> Node:
        return self.op("xor", test, 1)

    def all(self, *tests: Node) -> Node:
        return self._combine("and", tests) if tests else self.truth(True)

    def any(self, *tests: Node) -> Node:
        return self._combine("or", tests) if tests else self.truth(False)

    def _combine(self, name: str, tests: Sequence[Node]) -> Node:
        result = tests[0]
        for test in tests[1:]:
            result = self.op(name, result, test)
        return result

    def select(self, test: Node, x: Operand, y: Operand) -> Node:
        type_ = x.type if isinstance(x, Node) else self.node(y).type
        return self.pure("select", type_, (test, self.node(x, type_), self.node(y, type_)))

    def convert(self, name: str, x: Node, type_: Type) -> Node:
        return x if x.type is type_ else self.pure(name, type_, (x,))

    def resize(self, x: Node, type_: Type, *, signed: bool) -> Node:
        """An integer in another width."""
        widen = "sext" if signed and x.type.bits > 1 else "zext"
        return self.convert(widen if type_.bits > x.type.bits else "trunc", x, type_)

    # Memory

    def _version(self, memory: str) -> int:
        versions = self.block.memory
        return 0 if memory == FROZEN else versions.get(memory) or versions[EVERYTHING]

    def _write(self, memory: str) -> None:
        kept = {} if memory == EVERYTHING else self.block.memory
        self.block.memory = {**kept, memory: next(serial_numbers)}

    def _read(self, op: str, type_: Type, args: tuple[Node, ...], attr: Any, memory: str) -> Node:
        if memory == EVERYTHING:
            return self.append(op, type_, args, attr)
        key = op, type_, args, attr, self._version(memory)
        node = self.recall(key)
        if node is None:
            node = self.append(op, type_, args, attr)
            self.remember(key, node)
        return node

    def load(
        self, type_: Type, base: Node, offset: Operand, memory: str = FROZEN, owner: Node | None = None
    ) -> Node:
        args = (base, self.node(offset), owner) if owner else (base, self.node(offset))
        return self._read("load", type_, args, memory, memory)

    def store(self, base: Node, offset: Operand, value: Node, memory: str, owner: Node | None = None) -> None:
        place, kept = (base, self.node(offset)), (owner,) if owner else ()
        node = self.append("store", VOID, (*place, value, *kept), memory)
        self._write(memory)
        self.remember(("load", value.type, (*place, *kept), memory, self._version(memory)), node, value)

    def call(self, callee: Callee, *operands: Operand, op: str = "call") -> Node:
        args = tuple([self.node(operand) for operand in operands])
        if not callee.writes:
            return self._read(op, callee.result, args, callee, callee.reads)
        for memory in callee.writes:
            self._write(memory)
        return self.append(op, callee.result, args, callee)

    def call_words(self, callee: Callee, *operands: Operand) -> Node:
        return self.call(callee, *operands, op="call_words")

    def address_of(self, callee: Callee) -> Node:
        return self._constants.setdefault(callee, Node("address_of", I64, (), callee))

    def shadows(self, frame: int) -> Node:
        return self._constants.setdefault(("shadows", frame), Node("shadows", I64, (), frame))

    def copy(self, node: Node, args: tuple[Node, ...]) -> Node:
        """Build what `node` does, on other arguments. It must not end a block."""
        if node.op == "const":
            return self.const(node.attr, node.type)
        if node.op == "symbol":
            return self.symbol(node.attr, node.type)
        if node.op in ("address_of", "shadows"):
            return self.address_of(node.attr) if node.op == "address_of" else self.shadows(node.attr)
        if OPS[node.op].pure:
            return self.pure(node.op, node.type, args, node.attr)
        if node.op == "load":
            return self._read("load", node.type, args, node.attr, node.attr)
        if node.op == "store":
            self.store(args[0], args[1], args[2], node.attr, *args[3:])
            return self.block.nodes[-1]
        if node.op in ("call", "call_words"):
            return self.call(node.attr, *args, op=node.op)
        if node.op in ("call_address", "atomic_add"):
            self._write(EVERYTHING)
        return self.append(node.op, node.type, args, node.attr)


def _common_memory(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    common = {}
    for memory in first.keys() | second.keys():
        one, other = (versions.get(memory) or versions[EVERYTHING] for versions in (first, second))
        common[memory] = one if one == other else next(serial_numbers)
    return common


def _evaluate(op: Op, type_: Type, args: tuple[Node, ...], numbers: list[Any]) -> Any:
    """None where the hardware has to decide: the operation fails, or may raise a floating-point flag."""
    assert op.fold
    try:
        number = op.fold(args[0].type, *numbers)
        if number is None:
            return None
        return round_float(type_, number) if type_.is_float else type_.wrap(int(number))
    except (ArithmeticError, ValueError):
        return None
