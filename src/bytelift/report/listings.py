"""Bytecode, IR and assembly, each row with its line of source.

None of this is kept from the compile: the passes and the backend run again, on a copy of the captured IR.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from bytelift.backends.llvm.annotated import function_assembly, region_assembly
from bytelift.cpython.readable import opcodes_of
from bytelift.ir.exits import Exit
from bytelift.ir.printer import listing
from bytelift.library.sharing import flag_calls
from bytelift.passes import optimize
from bytelift.report.marks import lines_of
from bytelift.runtime import compiling
from bytelift.runtime.records import generated_callees

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.capture.trail import Spot
    from bytelift.ir.nodes import Block, Function, Node
    from bytelift.report.model import Region
    from bytelift.runtime import regions


class Row(NamedTuple):
    text: str
    spot: Spot | None = None
    #: The last pass has made or moved it.
    is_changed: bool = False


class Stage(NamedTuple):
    name: str
    #: None if the pass changed nothing.
    rows: list[Row] | None


class Unit(NamedTuple):
    """A region, or a kernel or task that it calls."""

    title: str
    stages: list[Stage]
    assembly: list[Row]
    #: The lines whose work a kernel does.
    spots: list[Spot]


def bytecode_of(source: Source, regions: list[Region]) -> list[Row]:
    """With the blocks of the control-flow graph, and the ports at which regions are entered."""
    starts = {block.start: block for block in source.flow.blocks}
    rows = [Row(f"function {source.code.co_qualname}")]
    for opcode in opcodes_of(source.listing):
        if opcode.instruction in starts:
            block = starts[opcode.instruction]
            rows.append(Row(f"block {block.id}:{'  # loop header' * block.is_loop_head}"))
        numbers = [str(each.number) for each in entered_at(source, opcode.instruction, regions)]
        remark = f"  # port of region {', '.join(numbers)}" if numbers else ""
        spot = (source.code.co_filename, opcode.line) if opcode.line else None
        rows.append(Row(f"{opcode.offset:6}  {opcode.name:22} {opcode.argument}".rstrip() + remark, spot))
    return rows


def entered_at(source: Source, instruction: int | None, regions: list[Region]) -> list[Region]:
    return [
        each for each in regions if each._source is source and each._compiled.site.instruction == instruction
    ]


def units_of(region: Region) -> list[Unit]:
    """Empty once its machine code is gone."""
    compiled = region._compiled
    captured = compiled.captured and compiled.captured()
    if not captured:
        return []
    with compiling.exclusively():
        function, profile = captured.rebuild()
        spot_of = _locator(compiled)
        stages = _Stages(function, spot_of)
        stages.add("captured")
        optimize(function, profile, stages.add)
        kernels = list(_kernels(function, compiled))
        flag_calls(function)
        numbers: dict[Spot | None, int] = {None: 0}
        assembly = region_assembly(
            function,
            lambda node: numbers.setdefault(spot_of(node), len(numbers)),
            metered=compiled.is_metered,
        )
    spots = list(numbers)
    rows = [Row(text, spots[number]) for text, number in assembly]
    return [Unit(f"Region {region.number}, from line {region.line}", stages.found, rows, []), *kernels]


def _locator(region: regions.Region) -> Callable[[Node], Spot | None]:
    """What a pass has made belongs to the line of its last operand."""

    def spot_of(node: Node) -> Spot | None:
        while node.id > region.captured_until and not isinstance(node.attr, Exit):
            operands = [arg for arg in node.args if arg.block and arg.op != "param"]
            if not operands:
                return None
            node = max(operands, key=lambda arg: arg.id)
        return node.attr.site[:2] if isinstance(node.attr, Exit) else region.trail.maker(node.id).spot

    return spot_of


class _Stages:
    def __init__(self, function: Function, spot_of: Callable[[Node], Spot | None]) -> None:
        self._function, self._spot_of = function, spot_of
        self.found: list[Stage] = []
        self._texts: list[str] = []
        self._places: dict[Node, Block | None] = {}

    def add(self, name: str) -> None:
        lines = listing(self._function)
        texts = [text for text, _ in lines]
        rows = None if texts == self._texts else [self._row(*line) for line in lines]
        self.found.append(Stage(name, rows))
        self._texts, self._places = texts, {node: node.block for _, node in lines if node}

    def _row(self, text: str, node: Node | None) -> Row:
        if node is None:
            return Row(text)
        return Row(text, self._spot_of(node), bool(self.found) and self._places.get(node) is not node.block)


def _kernels(function: Function, region: regions.Region) -> Iterator[Unit]:
    launches = {launch.serials[0]: launch for launch in region.launches if not launch.runs_loop}
    seen = set()
    for node in function.nodes():
        for callee in (each.attr for each in generated_callees(node) if node.op.startswith("call")):
            if callee.define and callee not in seen:
                seen.add(callee)
                spots = sorted(lines_of(launches[node.id], region)) if node.id in launches else []
                kernel = callee.define()
                rows = [Row(text) for text, _ in listing(kernel)]
                assembly = [Row(text) for text, _ in function_assembly(kernel, "kernel")]
                lines = ", ".join(str(line) for _, line in spots)
                title = f"its {callee.name.replace('_', ' ')}" + (lines and f" for line {lines}")
                yield Unit(title, [Stage("generated", rows)], assembly, spots)
