"""Writes IR functions as the text of an LLVM module."""

from __future__ import annotations

import zlib

from bytelift.backends.llvm import instructions
from bytelift.backends.llvm.instructions import literal, spell, suffix, with_types
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import EVERYTHING, Block, Callee, Function, Node, Symbol
from bytelift.ir.ops import OPS
from bytelift.ir.target import ARCHITECTURE
from bytelift.ir.types import VOID, Type


class Module:
    """The text names what lies outside it by number, so it depends on no address."""

    def __init__(self) -> None:
        self.parts = ['!0 = !{!"branch_weights", i32 100000, i32 1}']
        self.symbols: dict[int, tuple[str, Symbol]] = {}
        self.callees: dict[Callee | str, tuple[str, Callee]] = {}
        self.defined: list[str] = []

    def symbol(self, symbol: Symbol) -> str:
        name, known = self.symbols.setdefault(symbol.address, (f"data.{len(self.symbols)}", symbol))
        if known.owner is None:
            self.symbols[symbol.address] = name, symbol
        return f"ptrtoint (ptr @{name} to i64)"

    def callee(self, callee: Callee) -> str:
        key = callee if callee.define else callee.name
        return self.callees.setdefault(key, (f"{callee.name}.{len(self.callees)}", callee))[0]

    def text(self) -> str:
        data = [f"@{name} = external global i8" for name, _ in self.symbols.values()]
        code = [
            f"declare void @{name}() nounwind"
            for name, _ in self.callees.values()
            if name not in self.defined
        ]
        return "\n".join(data + code + self.parts)


_DEALLOCATE = Callee("_Py_Dealloc", VOID)
_CACHE_LINE, _STAGGERS = 64, 48


def _stagger(body: str) -> int:
    """The bytes before a module's code. Each is loaded at the start of a page, in the same cache set."""
    return _CACHE_LINE * (zlib.crc32(body.encode()) % _STAGGERS)


class Emitter:
    """One function. A subclass gives meaning to the operations of regions."""

    def __init__(self, module: Module, function: Function) -> None:
        self.module, self.function = module, function
        self.templates = (
            instructions.FLAG_RAISING_TEMPLATES if function.raises_flags else instructions.TEMPLATES
        )
        self.prologue = ["%status = alloca i64"]
        self.lines: list[str] = []
        self.names: dict[Node, str] = {}
        self.labels: dict[Block, str] = {}
        self.label = ""
        #: The blocks begun so far, each with the line that is kept for its phis.
        self.started: dict[Block, int] = {}
        self.count = 0
        self.incoming: dict[Block, list[tuple[str, list[str]]]] = {}
        self.bases: set[Node] = set()
        self.checked_results: dict[tuple[str, tuple[Node, ...]], tuple[Block | None, str]] = {}

    def emit(self, name: str, *, is_glue: bool = False) -> None:
        blocks = self.function.blocks()
        self.labels = {block: f"b{number}" for number, block in enumerate(blocks)}
        self.bases = {
            node.args[0] for block in blocks for node in block.nodes if node.op in ("load", "store")
        }
        for block in blocks:
            self.start(self.labels[block])
            self.names.update((param, self.fresh()) for param in block.params)
            self.started[block] = len(self.lines)
            self.lines.append("")
            for node in (*block.params, *block.nodes):
                self.emit_node(node)
        for block in blocks[1:]:
            self.lines[self.started[block]] = "\n".join(self.phis(block))
        self.finish()
        params = ", ".join(map(self.typed, blocks[0].params))
        traits = "nounwind strictfp" if self.function.raises_flags else "nounwind"
        # Half the time to compile. Unlike quick code, it still keeps its values in registers.
        traits += " optnone noinline" * is_glue
        body = "\n".join([*self.prologue, "br label %b0", *self.lines])
        if not self.module.defined:
            traits += f" prefix [{_stagger(body)} x i8] zeroinitializer"
        head = f"define {spell(self.function.result)} @{name}({params}) {traits}"
        self.module.defined.append(name)
        self.module.parts.append(f"{head} {{\n{body}\n}}")

    def finish(self) -> None:
        """Append blocks that are not in the IR."""

    def phis(self, block: Block) -> list[str]:
        return [
            self.phi(
                self.names[param],
                param.type,
                [(label, args[position]) for label, args in self.incoming[block]],
            )
            for position, param in enumerate(block.params)
        ]

    def phi(self, name: str, type_: Type, sources: list[tuple[str, str]]) -> str:
        return f"{name} = phi {spell(type_)} {', '.join(f'[{value}, %{label}]' for label, value in sources)}"

    def fresh(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def define(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def unless(self, test: str, target: str) -> None:
        """Go to a label in the rare case that the test fails."""
        onward = self.fresh()[1:]
        self.lines.append(f"br i1 {test}, label %{onward}, label %{target}, !prof !0")
        self.start(onward)

    def value(self, node: Node) -> str:
        if node in self.names:
            return self.names[node]
        if node.op == "const":
            return self.names.setdefault(node, literal(node.attr, node.type))
        if node.op == "symbol":
            return self.module.symbol(node.attr)
        assert node.op == "address_of", f"{node} is used before it is defined"
        return f"ptrtoint (ptr @{self.module.callee(node.attr)} to i64)"

    def typed(self, node: Node) -> str:
        return f"{spell(node.type)} {self.value(node)}"

    def as_word(self, node: Node) -> str:
        """The bits of a scalar, zero-extended to a word."""
        value, bits = self.value(node), node.type.bits
        if node.type.is_float:
            value = self.define(f"bitcast {self.typed(node)} to i{bits}")
        return value if bits == 64 else self.define(f"zext i{bits} {value} to i64")

    def offset(self, pointer: str, amount: int | str) -> str:
        return (
            self.define(f"getelementptr i8, ptr {pointer}, i64 {amount}")
            if amount not in (0, "0")
            else pointer
        )

    def pointer(self, node: Node) -> str:
        if node in self.bases and node.block:
            return f"{self.names[node]}.p"
        return self.define(f"inttoptr i64 {self.value(node)} to ptr")

    def reserve(self, size: int) -> str:
        name = self.fresh()
        self.prologue.append(f"{name} = alloca [{size} x i8], align {64 if size >= 1024 else 16}")
        return name

    def emit_node(self, node: Node) -> None:
        if node.op in self.templates:
            self.names[node] = self.arithmetic(node)
        elif node.op.endswith("_overflows"):
            self.names[node] = self.overflows(node)
        elif node.op != "param":
            self.names[node] = getattr(self, f"emit_{node.op}")(node) or ""
        # Made where the address is, so that it stays outside the loops that use it.
        if node in self.bases:
            self.lines.append(f"{self.names[node]}.p = inttoptr i64 {self.names[node]} to ptr")

    def arithmetic(self, node: Node) -> str:
        args = node.args
        if self.checked_results:
            block, result = self.checked_results.get((node.op, args), (None, ""))
            if block is node.block:
                return result
        template = with_types(self.templates[node.op], args[0].type, args[-1].type, node.type)
        return self.define(template.format(*map(self.value, args)))

    def overflows(self, node: Node) -> str:
        """The operation itself comes with the test, and is kept for the node that will ask for it."""
        name, type_ = node.op.removesuffix("_overflows"), node.args[0].type
        pair = f"{{{spell(type_)}, {spell(node.type)}}}"
        both = self.define(
            f"call {pair} @llvm.{name}.with.overflow.{suffix(type_)}({self.arguments(node.args)})"
        )
        result = self.define(f"extractvalue {pair} {both}, 0")
        for args in (node.args, node.args[::-1])[: 1 + OPS[name[1:]].commutes]:
            self.checked_results[name[1:], args] = node.block, result
        return self.define(f"extractvalue {pair} {both}, 1")

    def arguments(self, args: tuple[Node, ...]) -> str:
        return ", ".join(map(self.typed, args))

    def emit_finite(self, node: Node) -> str:
        type_ = node.args[0].type
        size = self.define(f"call {spell(type_)} @llvm.fabs.{suffix(type_)}({self.typed(node.args[0])})")
        return self.define(f"fcmp olt {spell(type_)} {size}, {literal(float('inf'), type_)}")

    def emit_splat(self, node: Node) -> str:
        vector, lanes = spell(node.type), node.type.lanes
        first = self.define(f"insertelement {vector} poison, {self.typed(node.args[0])}, i32 0")
        return self.define(
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )

    def emit_insert(self, node: Node) -> str:
        return self.define(f"insertelement {self.arguments(node.args)}, i32 {node.attr}")

    def emit_shuffle(self, node: Node) -> str:
        lanes = ", ".join(f"i32 {lane}" for lane in node.attr)
        return self.define(f"shufflevector {self.arguments(node.args)}, <{len(node.attr)} x i32> <{lanes}>")

    def emit_load(self, node: Node) -> str:
        place = self.offset(self.pointer(node.args[0]), self.value(node.args[1]))
        return self.define(
            f"load {'volatile ' * (node.attr == EVERYTHING)}{spell(node.type)}, ptr {place}, align 1"
        )

    def emit_store(self, node: Node) -> None:
        place = self.offset(self.pointer(node.args[0]), self.value(node.args[1]))
        volatile = "volatile " * (node.attr == EVERYTHING)
        self.lines.append(f"store {volatile}{self.typed(node.args[2])}, ptr {place}, align 1")

    def call(self, result: Type, target: str, arguments: str) -> str | None:
        instruction = f"call {spell(result)} {target}({arguments}) nounwind"
        if result is VOID:
            self.lines.append(instruction)
            return None
        return self.define(instruction)

    def emit_call(self, node: Node) -> str | None:
        return self.call(node.type, f"@{self.module.callee(node.attr)}", self.arguments(node.args))

    def emit_call_address(self, node: Node) -> str | None:
        return self.call(node.type, self.pointer(node.args[0]), self.arguments(node.args[1:]))

    def emit_call_words(self, node: Node) -> str | None:
        words = self.words_area(len(node.args))
        for position, arg in enumerate(node.args):
            self.lines.append(f"store i64 {self.as_word(arg)}, ptr {self.offset(words, 8 * position)}")
        return self.call(node.type, f"@{self.module.callee(node.attr)}", f"ptr {words}, i64 {len(node.args)}")

    def words_area(self, count: int) -> str:
        """Calls share an area for their arguments, one for each size class."""
        size = 8 << max(count - 1, 7).bit_length()
        line = f"%words{size} = alloca [{size} x i8], align 16"
        if line not in self.prologue:
            self.prologue.append(line)
        return f"%words{size}"

    def emit_scratch(self, node: Node) -> str:
        return self.define(f"ptrtoint ptr {self.reserve(node.attr)} to i64")

    def emit_atomic_add(self, node: Node) -> str:
        return self.define(
            f"atomicrmw add ptr {self.pointer(node.args[0])}, {self.typed(node.args[1])} seq_cst"
        )

    def emit_swap_if(self, node: Node) -> str:
        place = self.pointer(node.args[0])
        both = self.define(f"cmpxchg ptr {place}, {self.arguments(node.args[1:])} seq_cst seq_cst")
        return self.define(f"zext i1 {self.define(f'extractvalue {{i64, i1}} {both}, 1')} to i64")

    def emit_prefetch(self, node: Node) -> None:
        self.lines.append(
            f"call void @llvm.prefetch.p0(ptr {self.pointer(node.args[0])}, i32 0, i32 2, i32 1)"
        )

    def emit_pause(self, node: Node) -> None:
        self.lines.append(instructions.PAUSE[ARCHITECTURE])

    def emit_float_flags(self, node: Node) -> str:
        reading, shift = instructions.STATUS_REGISTER[ARCHITECTURE]
        name = self.fresh()
        self.lines.append(reading.format(name))
        middle = self.define(f"and i64 {self.define(f'lshr i64 {name}.s, {shift}')}, 7")
        invalid = self.define(f"and i64 {self.define(f'shl i64 {name}.s, 3')}, 8")
        return self.define(f"or i64 {middle}, {invalid}")

    def emit_keep(self, node: Node) -> None:
        pass

    def emit_retain(self, node: Node) -> None:
        self.retain(self.value(node.args[0]))

    def emit_release(self, node: Node) -> None:
        self.release(self.value(node.args[0]))

    def _count(self, value: str, operation: str) -> tuple[str, str]:
        """Change a reference count by one. Null counts in a dummy word, and an immortal is left as it is.

        The low half of the count is negative for an immortal object. Where there are none, the whole word is
        written, since CPython's next load of it would wait for a narrower store to finish.
        """
        is_null = self.define(f"icmp eq i64 {value}, 0")
        place = self.define(
            f"select i1 {is_null}, ptr %status, ptr {self.define(f'inttoptr i64 {value} to ptr')}"
        )
        width, step = "i32" if layout().immortal_objects else "i64", "1"
        old = self.define(f"load {width}, ptr {place}")
        if layout().immortal_objects:
            step = self.define(f"zext i1 {self.define(f'icmp sge i32 {old}, 0')} to i32")
        new = f"{width} {self.define(f'{operation} {width} {old}, {step}')}"
        self.lines.append(f"store {new}, ptr {place}")
        return new, is_null

    def retain(self, value: str) -> None:
        self._count(value, "add")

    def release(self, value: str) -> None:
        new, is_null = self._count(value, "sub")
        lives = self.define(f"or i1 {self.define(f'icmp ne {new}, 0')}, {is_null}")
        dies, onward = self.fresh()[1:], self.fresh()[1:]
        self.lines += (f"br i1 {lives}, label %{onward}, label %{dies}", f"{dies}:")
        self.call(VOID, f"@{self.module.callee(_DEALLOCATE)}", f"i64 {value}")
        self.lines.append(f"br label %{onward}")
        self.start(onward)

    def emit_jump(self, node: Node) -> None:
        assert node.block
        (target,) = node.block.successors
        self.incoming.setdefault(target, []).append((self.label, [self.value(arg) for arg in node.args]))
        self.lines.append(f"br label %{self.labels[target]}")

    def emit_branch(self, node: Node) -> None:
        assert node.block
        yes, no = (self.labels[block] for block in node.block.successors)
        self.lines.append(f"br {self.typed(node.args[0])}, label %{yes}, label %{no}")

    def emit_return(self, node: Node) -> None:
        self.lines.append(f"ret {self.typed(node.args[0])}")
