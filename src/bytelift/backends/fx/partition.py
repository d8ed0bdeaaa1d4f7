"""Cuts a surveyed graph into pieces for a compiler, and the nodes between them that PyTorch runs.

Autograd must not be able to tell. So a piece has at most one result that carries gradients, which makes it
stand for a chain of PyTorch's nodes that nothing else can reach. And a view that is needed outside its piece
is taken by PyTorch afterwards, so that it is a real view.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import fx

from bytelift.backends.fx.survey import facts_of
from bytelift.library.torch import graphs
from bytelift.library.torch.recording import Layout
from bytelift.library.torch.stretches import Role, Use


@dataclass(eq=False)
class Segment:
    """Consecutive nodes. It is filled from its end."""

    members: dict[fx.Node, None] = field(default_factory=dict)
    #: The members that are needed outside: those that the piece returns, and the views.
    returned: list[fx.Node] = field(default_factory=list)
    retaken: list[fx.Node] = field(default_factory=list)

    def admit(self, node: fx.Node) -> bool:
        facts = facts_of(node)
        inside = [user for user in node.users if user in self.members and user not in self.retaken]
        if len(inside) < len(node.users):
            has_root = any(facts_of(each).is_differentiable for each in self.returned)
            if facts.is_differentiable and (inside if facts.base else has_root):
                return False
            (self.retaken if facts.base else self.returned).insert(0, node)
        self.members[node] = None
        return True

    def owns(self, node: fx.Node | None) -> bool:
        """Whether the memory of a node was made here."""
        return node is None or (node in self.members and self.owns(facts_of(node).base))


@dataclass(eq=False)
class Piece:
    graph: fx.Graph
    #: The nodes of the whole graph that its placeholders stand for.
    sources: list[fx.Node]

    @property
    def root(self) -> int | None:
        """The position of the result that carries gradients."""
        results = enumerate(graphs.results(self.graph))
        return next((position for position, node in results if facts_of(node).is_differentiable), None)


Compile = Callable[[Piece], Callable[..., Any] | None]


def _segments(nodes: Sequence[fx.Node], accepted: set[fx.Node]) -> list[Segment]:
    found = [Segment()]
    for node in reversed(nodes):
        if node not in accepted or not found[-1].admit(node):
            found.append(Segment())
            if node in accepted:
                found[-1].admit(node)
    strays = {
        node for each in found for node in each.members if not all(map(each.owns, facts_of(node).written))
    }
    return _segments(nodes, accepted - strays) if strays else [each for each in found if each.returned]


def _piece_of(segment: Segment) -> Piece | None:
    used = set(segment.returned)
    for node in segment.members:
        # A result that nothing uses is still computed, in case it raises.
        if node in used or not facts_of(node).base or facts_of(node).written:
            used.update((node, *node.all_input_nodes))
    members = [node for node in reversed(segment.members) if node in used]
    inputs = (source for node in members for source in node.all_input_nodes)
    sources = list(dict.fromkeys(source for source in inputs if source not in segment.members))
    if any(facts_of(node).result is None for node in (*sources, *segment.returned)):
        return None
    graph = fx.Graph()
    copies = {source: graph.placeholder(f"input_{number}") for number, source in enumerate(sources)}
    for source, copy in copies.items():
        copy.meta.update(facts=facts_of(source), use=source.meta.get("use", Use.LAYOUT))
    graphs.copy_into(graph, members, copies)
    graph.output(tuple(copies[node] for node in segment.returned))
    return Piece(graph, sources)


def _is_candidate(node: fx.Node) -> bool:
    facts = facts_of(node)
    takes_numbers = [
        facts_of(each).result for each in node.all_input_nodes if each.meta.get("role") is Role.NUMBER
    ]
    is_empty = isinstance(facts.result, Layout) and 0 in facts.result.shape
    return (
        node.meta["role"] in (Role.PURE, Role.NUMBER) and facts.is_plain and not (takes_numbers or is_empty)
    )


def _memory_of(node: fx.Node) -> fx.Node:
    base = facts_of(node).base
    return node if base is None else _memory_of(base)


def _feeds_own_input(piece: Piece, last: fx.Node) -> bool:
    """As in `h += f(h)`. The piece's node holds its inputs, so it would hold itself and never be freed."""
    held, later = set(map(_memory_of, piece.sources)), last.next
    while later.op != "output":
        may_write = later.meta["role"] is Role.EFFECT and len(later.all_input_nodes) > 1
        written = later.all_input_nodes[:1] if may_write else facts_of(later).written
        if not held.isdisjoint(map(_memory_of, written)):
            return True
        later = later.next
    return False


def _compiled(
    nodes: Sequence[fx.Node], wanted: Callable[[fx.Node], bool], compile_: Compile
) -> Iterator[tuple[Segment, Piece, Callable[..., Any]]]:
    accepted: set[fx.Node] = set()
    for node in nodes:
        # An item is taken from a tuple by whoever has made that.
        tuples = [each for each in node.all_input_nodes if facts_of(each).result is None]
        if wanted(node) and accepted.issuperset(tuples):
            accepted.add(node)
    for segment in _segments(nodes, accepted):
        piece = _piece_of(segment)
        is_safe = piece and (piece.root is None or not _feeds_own_input(piece, next(iter(segment.members))))
        if piece and is_safe and (function := compile_(piece)):
            yield segment, piece, function
            continue
        inert = {node for node in segment.members if not facts_of(node).is_differentiable}
        if len(inert) < len(segment.members):
            yield from _compiled(nodes, inert.__contains__, compile_)


def plan(
    graph: fx.Graph,
    accepts: Callable[[fx.Node], bool],
    compile_: Compile,
) -> Callable[..., Any]:
    """A function that does what the graph does. `compile_` may decline a piece."""
    nodes = graphs.operations(graph)
    found = _compiled(nodes, lambda node: _is_candidate(node) and accepts(node), compile_)
    compiled = {next(iter(segment.members)): (segment, piece, function) for segment, piece, function in found}
    for segment, piece, function in compiled.values():
        is_all = len(segment.members) == len(nodes) and piece.sources == graphs.placeholders(graph)
        if is_all and tuple(segment.returned) == graphs.results(graph):
            return function
    whole = fx.Graph()
    callees = {last: whole.placeholder(f"piece_{number}") for number, last in enumerate(compiled)}
    copies: dict[fx.Node, Any] = {}
    replaced = {node for segment, *_ in compiled.values() for node in segment.members}
    for node in graph.nodes:
        if node in compiled:
            segment, piece, _ = compiled[node]
            call = whole.call_function(operator.call, (callees[node], *map(copies.get, piece.sources)))
            for position, result in enumerate(segment.returned):
                copies[result] = whole.call_function(operator.getitem, (call, position))
            graphs.copy_into(whole, segment.retaken, copies)
        elif node not in replaced:
            graphs.copy_into(whole, (node,), copies)
    function = graphs.as_function(whole)
    return partial(function, *(each for *_, each in compiled.values())) if compiled else function
