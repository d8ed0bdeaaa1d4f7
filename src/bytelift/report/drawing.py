"""Lays out a control-flow graph. Graphviz is given only sizes: the page draws the boxes and their text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pygraphviz

from bytelift.report.listings import entered_at
from bytelift.report.text import printable

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.flow import Block
    from bytelift.graph import Loop
    from bytelift.report.model import Excerpt, Line, Region

#: Graphviz would take many seconds over more.
MOST_BLOCKS = 300
#: In pixels, which Graphviz calls points: a character, a row of text, and the padding of a box.
_CHARACTER, ROW, _PADDING = 7.0, 18, 20
_MOST_CHARACTERS, _MOST_ROWS, _POINTS_PER_INCH = 44, 12, 72


class Frame(NamedTuple):
    x: float
    y: float
    width: float
    height: float


@dataclass
class Box:
    heading: str
    #: Each line of source that has code in it, with the text to show.
    rows: list[tuple[Line, str]]
    #: The numbers of the regions that hold it.
    regions: list[int]
    is_entrance: bool
    frame: Frame = Frame(0, 0, 0, 0)  # noqa: RUF009


class Arrow(NamedTuple):
    path: str
    #: "back", "handler" or "onward".
    kind: str
    #: When it is taken, if it leaves a test.
    label: str
    label_at: tuple[float, float]


class Drawing(NamedTuple):
    frame: Frame
    loops: list[tuple[Frame, str]]
    boxes: list[Box]
    arrows: list[Arrow]


def draw(source: Source, excerpt: Excerpt, regions: list[Region]) -> Drawing | None:
    flow = source.flow
    if len(flow.blocks) > MOST_BLOCKS:
        return None
    holders: dict[Block, dict[int, None]] = {block: {} for block in flow.blocks}
    for region in regions:
        for each in region._compiled.trail if region.in_use else ():
            if each.source is source and each.is_compiled:
                holders[flow.block_of(each.instruction)][region.number] = None
    lines = {line.number: line for line in excerpt.lines}
    boxes = {block: _box(source, block, lines, list(holders[block]), regions) for block in flow.blocks}

    graph = pygraphviz.AGraph(directed=True, strict=False, nodesep=0.35, ranksep=0.5)
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    graph.edge_attr.update(arrowsize=0.6)
    clusters: dict[Loop[Block] | None, Any] = {None: graph}
    for loop in sorted(flow.loops.loops, key=lambda loop: loop.depth):
        clusters[loop] = clusters[loop.parent].add_subgraph(name=f"cluster{loop.header.id}", margin=24)
    for block, box in boxes.items():
        width = max([len(box.heading), *(len(text) for _, text in box.rows)]) * _CHARACTER + _PADDING
        size = {
            "width": width / _POINTS_PER_INCH,
            "height": (ROW * (len(box.rows) + 1) + 8) / _POINTS_PER_INCH,
        }
        clusters[flow.loops.innermost.get(block)].add_node(block.id, **size)
    for block in flow.blocks:
        for after in block.successors:
            graph.add_edge(block.id, after.id)
    graph.layout(prog="dot")

    for block, box in boxes.items():
        node = graph.get_node(block.id).attr
        (x, y), (width, height) = _point(node["pos"]), (float(node[each]) * _POINTS_PER_INCH for each in size)
        box.frame = Frame(round(x - width / 2), round(y - height / 2), round(width), round(height))
    arrows = [
        _arrow(source, block, after, graph.get_edge(block.id, after.id).attr["pos"])
        for block in flow.blocks
        for after in block.successors
    ]
    loops = [
        (_frame(cluster), f"loop, line {source.site(loop.header.start).line}")
        for loop, cluster in clusters.items()
        if loop
    ]
    return Drawing(_frame(graph), loops, list(boxes.values()), arrows)


def _box(
    source: Source, block: Block, lines: dict[int, Line], holders: list[int], regions: list[Region]
) -> Box:
    steps = source.listing.instructions[max(block.start, source.listing.start) : block.stop]
    rows = []
    for line in (lines[n] for n in dict.fromkeys(step.position.lineno for step in steps) if n in lines):
        text = f"{line.number} {printable(line.text.strip())}"
        rows.append((line, text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…"))
    indexes = range(block.start, block.stop)
    entered = [each.number for index in indexes for each in entered_at(source, index, regions)]
    names = [f"{'▸' * (number in entered)}R{number}" for number in holders]
    more = f" (+{len(rows) - _MOST_ROWS} lines)" if len(rows) > _MOST_ROWS else ""
    return Box(
        f"block {block.id}{more}  {' '.join(names)}".rstrip(), rows[:_MOST_ROWS], holders, bool(entered)
    )


def _point(text: str) -> tuple[float, float]:
    """Graphviz's y grows upwards."""
    x, y = text.split(",")[-2:]
    return round(float(x), 1), -round(float(y), 1)


def _frame(graph: Any) -> Frame:
    left, bottom, right, top = (round(float(each)) for each in graph.graph_attr["bb"].split(","))
    return Frame(left, -top, right - left, top - bottom)


def _arrow(source: Source, block: Block, after: Block, spline: str) -> Arrow:
    """A spline is the tip of the arrow, and then the control points of Bézier curves."""
    tip, start, *controls = map(_point, spline.split())
    path = "M{},{}C{}L{},{}".format(*start, " ".join(f"{x},{y}" for x, y in controls), *tip)
    last, label = block.instructions[-1], ""
    if last.op in ("branch", "for_iter") and after is not block.handler:
        taken, otherwise = _OUTCOMES[last.arg if last.op == "branch" else last.op]
        label = taken if after is block.jump else otherwise
    is_back = after.is_loop_head and source.ranks[after] <= source.ranks[block]
    return Arrow(
        path, "handler" if after is block.handler else "back" if is_back else "onward", label, controls[1]
    )


_OUTCOMES = {
    "true": ("true", "false"),
    "false": ("false", "true"),
    "none": ("None", "not None"),
    "not_none": ("not None", "None"),
    "for_iter": ("done", "next"),
}
