"""Emits what only regions have: guards, exits and spills.

An exit stores its snapshot's values in a buffer and calls `leave`; all else about it is data. The buffer has
the shadows of each frame, room to rebuild one spilled variable, and then the exit's values and its own room.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from bytelift import settings
from bytelift.backends.llvm import leaving
from bytelift.backends.llvm.emit import Emitter, Module
from bytelift.backends.llvm.shortcuts import Departure, constant_word
from bytelift.ir.exits import Exit, Plan, Spill, exit_args
from bytelift.ir.nodes import Callee, Function, Node, Symbol
from bytelift.ir.types import I64, OBJECT

#: A word of the table: a number, a constant node, a routine, or a list whose address is wanted.
Word = int | Node | Callee | list["Word"]


class Link(NamedTuple):
    """A word that must hold the address of a routine."""

    words: ctypes.Array[ctypes.c_int64]
    position: int
    callee: Callee
    #: Only an exit's program uses it, so a shortcut does without.
    is_bypassed: bool


@dataclass(eq=False, repr=False)
class _Record:
    """Where a variable is spilled: the program's address, its references, then its other words."""

    references: int = 0
    words: int = 0
    offset: int = 0


@dataclass(eq=False, repr=False)
class _Stub:
    """The code that guards with the same snapshot share."""

    label: str
    node: Node
    sources: list[tuple[str, int, str]] = field(default_factory=list)


def _is_stored(node: Node) -> bool:
    return node.op not in ("const", "symbol", "address_of")


def _reports_effect(guard: Node) -> bool:
    """A routine with an effect fails only if it has done nothing, so that cannot be feigned."""
    return any(
        arg.op in ("call", "call_words") and arg.type is I64 and arg.attr.writes for arg in guard.args[0].args
    )


def _room(plan: Plan) -> int:
    return 8 * (len(plan.steps) + max((len(step.operands) for step in plan.steps), default=0))


class RegionEmitter(Emitter):
    def __init__(self, module: Module, function: Function, *, metered: bool) -> None:
        super().__init__(module, function)
        self.metered = metered
        nodes = list(function.nodes())
        self.exits = [
            node.attr for node in nodes if isinstance(node.attr, Exit) and node.attr.kind != "decline"
        ]
        self.checks = [node for node in nodes if node.op == "guard" and node.attr.kind != "decline"]
        spills = [node for node in nodes if node.op == "spill"]
        self.frames: dict[int, dict[int, _Record]] = {}
        self.areas: dict[int, int] = {}
        self.work = self._lay_out_shadows(spills)
        self.values = self.work + max((_room(node.attr.plan) for node in spills), default=0)
        self.size = self.values
        self.stubs: dict[tuple[int, tuple[Node, ...]], _Stub] = {}
        self.records: list[Word] = []
        self.departures: dict[int, Departure] = {}
        # Lists whose addresses the code needs are reached through the table, after the records.
        self.pointed: list[list[Word]] = []
        self.table = (ctypes.c_int64 * (self._pointers_start + len(spills) + len(self.frames)))()
        self.table_symbol = Symbol("table", ctypes.addressof(self.table), self.table)

    @property
    def _pointers_start(self) -> int:
        return leaving.RECORDS + leaving.RECORD_SIZE * len(self.exits)

    def _lay_out_shadows(self, spills: list[Node]) -> int:
        for node in spills:
            record = self.frames.setdefault(node.attr.frame, {}).setdefault(node.attr.slot, _Record())
            references = sum(arg.type is OBJECT for arg in node.args if _is_stored(arg))
            record.references = max(record.references, references)
            record.words = max(record.words, sum(map(_is_stored, node.args)) - references)
        end = 0
        for frame, records in self.frames.items():
            self.areas[frame] = end
            end += 8
            for record in records.values():
                record.offset = end
                end += 8 * (1 + record.references + record.words)
        return end

    def _reference_offsets(self, records: list[_Record]) -> list[int]:
        return [record.offset + 8 + 8 * index for record in records for index in range(record.references)]

    @cached_property
    def _spilled_references(self) -> list[int]:
        return self._reference_offsets(
            [each for records in self.frames.values() for each in records.values()]
        )

    def _address_of(self, words: list[Word]) -> str:
        self.pointed.append(words)
        place = self._in_table(self._pointers_start + len(self.pointed) - 1)
        return self.define(f"load i64, ptr {place}, !invariant.load !{{}}")

    def _in_table(self, word: int) -> str:
        table = f"inttoptr (i64 {self.module.symbol(self.table_symbol)} to ptr)"
        return f"getelementptr (i8, ptr {table}, i64 {8 * word})"

    def _increment(self, word: int) -> None:
        count = self.define(f"add i64 {self.define(f'load i64, ptr {self._in_table(word)}')}, 1")
        self.lines.append(f"store i64 {count}, ptr {self._in_table(word)}")

    def _put(self, offset: int, word: str) -> None:
        self.lines.append(f"store i64 {word}, ptr {self.offset('%buffer', offset)}")

    def value(self, node: Node) -> str:
        if node.op != "shadows":
            return super().value(node)
        if node.attr not in self.areas:
            return "0"
        return self.define(f"ptrtoint ptr {self.offset('%buffer', self.areas[node.attr])} to i64")

    def emit_jump(self, node: Node) -> None:
        if node.block is self.function.entry and self.work:
            self.lines.append(f"call void @llvm.memset.p0.i64(ptr %buffer, i8 0, i64 {self.work}, i1 false)")
            for frame, records in self.frames.items():
                places = [
                    word
                    for slot, record in records.items()
                    for word in (slot, record.offset - self.areas[frame])
                ]
                self._put(self.areas[frame], self._address_of([len(records), *places]))
        if self.metered and node.block and node.block.successors[0] in self.started:
            self._increment(leaving.ROUNDS)
        super().emit_jump(node)

    def _program(self, plan: Plan, args: tuple[Node, ...], offsets: dict[Node, int], room: int) -> list[Word]:
        def operand(index: int) -> Word:
            if index < 0:
                return room + 8 * ~index
            return offsets[args[index]] if _is_stored(args[index]) else [args[index]]

        program: list[Word] = [len(plan.steps), room, room + 8 * len(plan.steps), operand(plan.result)]
        for step in plan.steps:
            program += (step.maker, len(step.operands), *map(operand, step.operands))
        return program

    def emit_spill(self, node: Node) -> None:
        spill: Spill = node.attr
        record = self.frames[spill.frame][spill.slot]
        stored = [arg for arg in dict.fromkeys(node.args) if _is_stored(arg)]
        references = [arg for arg in stored if arg.type is OBJECT]
        offsets = {arg: 8 + 8 * index for index, arg in enumerate(references)}
        others = (arg for arg in stored if arg.type is not OBJECT)
        offsets |= {arg: 8 * (1 + record.references + index) for index, arg in enumerate(others)}
        for arg in references:
            self.retain(self.value(arg))
        self._drop(self._reference_offsets([record]))
        for arg, offset in offsets.items():
            self._put(record.offset + offset, self.as_word(arg))
        program = self._program(spill.plan, node.args, offsets, self.work - record.offset)
        self._put(record.offset, self._address_of(program))

    def _drop(self, offsets: list[int]) -> None:
        for offset in offsets:
            old = self.define(f"load i64, ptr {self.offset('%buffer', offset)}")
            self._put(offset, "0")
            self.release(old)

    def emit_unspill(self, node: Node) -> None:
        records = list(self.frames.get(node.attr, {}).values())
        self._drop(self._reference_offsets(records))
        for record in records:
            self._put(record.offset, "0")

    def _route(self, node: Node) -> str:
        """The label by which a guard or an exit leaves."""
        exit_: Exit = node.attr
        if exit_.kind == "decline":
            return "decline"
        args = exit_args(node)
        key = id(exit_.plan), (*args.owned, *args.snapshot)
        stub = self.stubs.setdefault(key, _Stub(f"stub{len(self.stubs)}", node))
        number = len(self.records) // leaving.RECORD_SIZE
        stub.sources.append((self.label, number, self.value(args.witness) if args.witness else "0"))
        self.records += [0] * leaving.RECORD_SIZE
        return stub.label

    def emit_guard(self, node: Node) -> None:
        forced = settings.current.forced_exit
        is_forced = (
            forced is not None and self.checks[forced : forced + 1] == [node] and not _reports_effect(node)
        )
        self.unless("false" if is_forced else self.value(node.args[0]), self._route(node))

    def emit_exit(self, node: Node) -> None:
        self.lines.append(f"br label %{self._route(node)}")

    def finish(self) -> None:
        self.lines += ("decline:", f"ret i64 {leaving.DECLINED}")
        for stub in self.stubs.values():
            self._emit_stub(stub)
        if self.stubs:
            self.start("leave")
            for name in ("number", "witness", "raised"):
                sources = [(stub.label, f"%{stub.label}.{name}") for stub in self.stubs.values()]
                self.lines.append(self.phi(f"%{name}", I64, sources))
            table = self.module.symbol(self.table_symbol)
            leave = self.define(f"load ptr, ptr {self._in_table(leaving.LEAVE)}")
            result = self.call(
                I64, leave, f"i64 {table}, i64 %number, ptr %buffer, i64 %witness, i64 %raised"
            )
            self.lines.append(f"ret i64 {result}")
        self.prologue.insert(0, f"%buffer = alloca [{self.size} x i8], align 16")

    def _emit_stub(self, stub: _Stub) -> None:
        plan, args, label = stub.node.attr.plan, exit_args(stub.node), stub.label
        may_have_raised = any(self.exits[number].kind == "check" for _, number, _ in stub.sources)
        self.start(label)
        self.lines += (
            self.phi(f"%{label}.number", I64, [(source, str(number)) for source, number, _ in stub.sources]),
            self.phi(f"%{label}.witness", I64, [(source, witness) for source, _, witness in stub.sources]),
            f"%{label}.raised = add i64 0, {int(may_have_raised)}",
        )
        stored = [arg for arg in dict.fromkeys(args.owned + args.snapshot) if _is_stored(arg)]
        offsets = {arg: self.values + 8 * index for index, arg in enumerate(stored)}
        for arg, offset in offsets.items():
            self._put(offset, self.as_word(arg))
        self.lines.append("br label %leave")
        room = self.values + 8 * len(stored)
        self.size = max(self.size, room + _room(plan))
        program = self._program(plan, args.snapshot, offsets, room)
        owned: list[Word] = [len(args.owned), *(offsets[arg] for arg in args.owned)]
        departure = Departure(
            plan,
            [offsets.get(arg, arg) for arg in args.snapshot],
            [*(offsets[arg] for arg in args.owned), *self._spilled_references],
        )
        for _, number, _ in stub.sources:
            self.departures[number] = departure
            self.records[leaving.RECORD_SIZE * number + leaving.PROGRAM] = program
            self.records[leaving.RECORD_SIZE * number + leaving.OWNED] = owned

    def fill_table(self) -> tuple[list[Link], list[object]]:
        """Write all of the table but its links. Also returns what must live for as long as it is used."""
        references = self._spilled_references
        links: list[Link] = []
        kept: list[object] = []
        addresses: dict[int, int] = {}

        def fill(
            array: ctypes.Array[ctypes.c_int64], words: list[Word], start: int, is_bypassed: bool
        ) -> None:
            for position, word in enumerate(words, start):
                if isinstance(word, int):
                    array[position] = word
                elif isinstance(word, list):
                    if id(word) not in addresses:
                        kept.append(inner := (ctypes.c_int64 * len(word))())
                        fill(inner, word, 0, is_bypassed)
                        addresses[id(word)] = ctypes.addressof(inner)
                    array[position] = addresses[id(word)]
                elif isinstance(word, Callee) or word.op == "address_of":
                    callee = word if isinstance(word, Callee) else word.attr
                    links.append(Link(array, position, callee, is_bypassed))
                elif word.op == "symbol":
                    kept.append(word.attr)
                    array[position] = word.attr.address
                else:
                    array[position] = constant_word(word)

        head: list[Word] = [[len(references), *references], leaving.leave.callee]
        fill(self.table, head, leaving.SPILLED_REFERENCES, is_bypassed=False)
        fill(self.table, self.records, leaving.RECORDS, is_bypassed=True)
        fill(self.table, [*self.pointed], self._pointers_start, is_bypassed=False)
        return links, kept
