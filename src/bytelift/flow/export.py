"""A `Flow` as JSON data and as Graphviz source."""

from __future__ import annotations

from types import CodeType
from typing import Any

from bytelift.cpython.instructions import Instruction
from bytelift.flow.analysis import Flow
from bytelift.flow.cfg import Block, successors_of
from bytelift.flow.structure.spell import spell_constant
from bytelift.graph import dot


def to_json(flow: Flow) -> dict[str, Any]:
    """Blocks are named by their ids, and a loop's parent by its header."""
    idom = flow.dominators.idom
    return {
        "qualname": flow.listing.code.co_qualname,
        "line": flow.listing.code.co_firstlineno,
        "blocks": [
            {
                "id": block.id,
                "successors": [successor.id for successor in block.successors],
                "idom": dominator.id if (dominator := idom[block]) else None,
                "live_in": sorted(flow.live_in(block)),
                "live_out": sorted(flow.live_out(block)),
            }
            for block in flow.blocks
        ],
        "loops": [
            {
                "header": loop.header.id,
                "blocks": sorted(block.id for block in loop.blocks),
                "parent": loop.parent.header.id if loop.parent else None,
                "irreducible": loop.irreducible,
            }
            for loop in flow.loops.loops
        ],
    }


def to_dot(flow: Flow) -> str:
    """Loops are nested clusters, and edges to handlers are dashed."""

    def label(block: Block) -> str:
        head = f"block {block.id}; live: {', '.join(sorted(flow.live_in(block))) or '-'}"
        return "\n".join([head, *(_line(flow, index) for index in range(block.start, block.stop))])

    def style(source: Block, target: Block) -> str:
        return "dashed" if target is source.handler else "solid"

    return dot.to_dot(flow.blocks[0], successors_of, flow.listing.code.co_qualname, label, style)


def _line(flow: Flow, index: int) -> str:
    instruction = flow.listing.instructions[index]
    variable = flow.variables.accessed.get(index)
    arg = _argument(instruction) if variable is None else flow.variables.names[variable]
    return f"{instruction.position.lineno or '':>4} {instruction.op} {arg}".rstrip()


def _argument(instruction: Instruction) -> str:
    if instruction.op != "const":
        return "" if instruction.arg is None else str(instruction.arg)
    if isinstance(instruction.arg, CodeType):
        return f"<code of {instruction.arg.co_name}>"
    text = spell_constant(instruction.arg)
    return text if len(text) <= 40 else text[:37] + "..."
