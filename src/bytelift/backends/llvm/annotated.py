"""Assembly for people: each instruction with the number of the source line that it was made for.

The text is emitted again with a line table, which does not change the code that LLVM generates.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from bytelift.backends.llvm import machine
from bytelift.backends.llvm.emit import Emitter, Module
from bytelift.backends.llvm.regions import RegionEmitter
from bytelift.ir.nodes import Function, Node

_FIRST_LOCATION = 100
_LINE_TABLE = """
!llvm.module.flags = !{!90}
!llvm.dbg.cu = !{!91}
!90 = !{i32 2, !"Debug Info Version", i32 3}
!91 = distinct !DICompileUnit(language: DW_LANG_Python, file: !92, emissionKind: LineTablesOnly)
!92 = !DIFile(filename: "region", directory: "")
!93 = distinct !DISubprogram(name: "region", unit: !91, file: !92, type: !94, spFlags: DISPFlagDefinition)
!94 = !DISubroutineType(types: !{})
"""
_LOCATION = re.compile(r"\s*\.loc\s+\d+ (\d+)")
#: Directives, comments, and the labels that only the line table needs.
_CLUTTER = re.compile(r"\s+\.(?!quad|long|zero|byte|short|xword|word)|\s*(#|//|;|$)|\.?L(tmp|func_)")


class _LocatingEmitter(RegionEmitter):
    def __init__(
        self, module: Module, function: Function, metered: bool, line_of: Callable[[Node], int]
    ) -> None:
        super().__init__(module, function, metered=metered)
        self.line_of, self.last_line = line_of, 0

    def emit_node(self, node: Node) -> None:
        start = len(self.lines)
        super().emit_node(node)
        self._locate(start, self.line_of(node))

    def finish(self) -> None:
        start = len(self.lines)
        super().finish()
        self._locate(start, 0)

    def _locate(self, start: int, line: int) -> None:
        self.last_line = max(self.last_line, line)
        mark = f", !dbg !{_FIRST_LOCATION + line}"
        self.lines[start:] = [each if each.endswith(":") else each + mark for each in self.lines[start:]]


def region_assembly(
    function: Function, line_of: Callable[[Node], int], *, metered: bool
) -> list[tuple[str, int]]:
    """`line_of` numbers the lines from 1 on, with 0 for none."""
    module = Module()
    emitter = _LocatingEmitter(module, function, metered, line_of)
    emitter.emit("region")
    text = re.sub(r"^(define .* @region\(.*) \{$", r"\1 !dbg !93 {", module.text(), flags=re.MULTILINE)
    locations = (
        f"!{_FIRST_LOCATION + line} = !DILocation(line: {line}, scope: !93)"
        for line in range(emitter.last_line + 1)
    )
    return _tidied(machine.assembly(text + _LINE_TABLE + "\n".join(locations)), module)


def function_assembly(function: Function, name: str) -> list[tuple[str, int]]:
    module = Module()
    Emitter(module, function).emit(name)
    return _tidied(machine.assembly(module.text()), module)


def _tidied(assembly: str, module: Module) -> list[tuple[str, int]]:
    """The module names its data by number, so each use gets the symbol's own name as a comment."""
    names = {name: symbol.name for name, symbol in module.symbols.values()}
    rows, line = [], 0
    for text in assembly.split("\n"):
        if "debug_" in text and ".section" in text:
            break
        if location := _LOCATION.match(text):
            line = int(location[1])
        elif not _CLUTTER.match(text):
            remarks = "".join(
                f"  # {names[each]}" for each in re.findall(r"data\.\d+", text) if each in names
            )
            is_label = not text[0].isspace()
            rows.append((text.expandtabs(12).replace(" " * 12, "  ", 1) + remarks, 0 if is_label else line))
    return rows
