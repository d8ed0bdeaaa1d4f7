"""Graphviz text for any directed graph, with loops as nested clusters."""

from __future__ import annotations

from collections.abc import Callable

from bytelift.graph.loops import Loop, loop_tree
from bytelift.graph.order import Node, Successors, reverse_postorder


def to_dot(
    entry: Node,
    successors: Successors[Node],
    title: str,
    label: Callable[[Node], str] = str,
    edge_style: Callable[[Node, Node], str] = lambda source, target: "solid",
) -> str:
    """One `digraph` of the nodes that `entry` reaches."""
    order = reverse_postorder(entry, successors)
    tree = loop_tree(entry, successors)
    ids = {node: index for index, node in enumerate(order)}

    def declare(node: Node) -> str:
        return f"  n{ids[node]} [label={_quote(label(node) + chr(10))}];"

    lines = [
        f"digraph {_quote(title)} {{",
        f"  label={_quote(title)};",
        "  node [shape=box, fontname=monospace];",
    ]
    lines += [declare(node) for node in order if node not in tree.innermost]
    # None closes the cluster opened last.
    pending: list[Loop[Node] | None] = [loop for loop in reversed(tree.loops) if loop.parent is None]
    while pending:
        loop = pending.pop()
        if loop is None:
            lines.append("  }")
            continue
        kind = "irreducible loop" if loop.irreducible else "loop"
        lines.append(f'  subgraph cluster_{ids[loop.header]} {{ label="{kind}, depth {loop.depth}";')
        lines += map(declare, sorted(loop.own_blocks, key=ids.__getitem__))
        pending += (None, *reversed(loop.children))
    for node in order:
        lines += [
            f"  n{ids[node]} -> n{ids[after]} [style={edge_style(node, after)}];"
            for after in successors(node)
        ]
    return "\n".join([*lines, "}"])


def _quote(text: str) -> str:
    """Each line ends in Graphviz's mark for "align left". Graphviz also reads HTML's entities."""
    text = text.replace("&", "&amp;")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\l") + '"'
