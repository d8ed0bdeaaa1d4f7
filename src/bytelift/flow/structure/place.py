"""Decides where in the nesting each stretch goes, after Ramsey's "Beyond Relooper".

A stretch with one way in goes right there. Any other follows the statement of the nearest stretch that all
the ways in pass through, so each of them can get to it by leaving blocks. On top of that, a stretch is moved
out of the scopes that it is not in, as it must be, and out of the loops that the source seems to have left.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

from bytelift.flow.structure.inline import negate
from bytelift.flow.structure.scopes import Scope
from bytelift.flow.structure.stretch import Stretch, StretchGraph, successors_of
from bytelift.flow.structure.tree import Assign, Expr, For, If, Return, While
from bytelift.graph import Loop, LoopTree, loop_tree


@dataclass(slots=True)
class Placement:
    #: The stretches that are written at the one edge that leads to them.
    inline: set[Stretch] = field(default_factory=set)
    #: By stretch, those written after its statement, in order; for a loop's header, still inside the loop.
    followers: dict[Stretch, list[Stretch]] = field(default_factory=dict)
    #: By the header of each loop, the stretches written after the loop.
    exits: dict[Stretch, list[Stretch]] = field(default_factory=dict)
    #: The edges into each stretch, back edges aside, as the source and the place among its successors.
    entries: dict[Stretch, list[tuple[Stretch, int]]] = field(default_factory=dict)


def only_returns(stretch: Stretch) -> bool:
    """Whether `stretch` just returns a value at hand, which it may as well do within any scope."""
    match stretch.statements:
        case [Return(value)]:
            return value is None or value.op in ("const", "temp")
    return False


def place(graph: StretchGraph) -> Placement:
    while True:
        tree = loop_tree(graph.entry, successors_of)
        tangled = next((loop for loop in tree.loops if loop.irreducible), None)
        if tangled is None:
            break
        _add_dispatcher(graph, tangled)
    for loop in tree.loops:
        _make_while(loop)
    return _Placer(graph, tree).run()


def _add_dispatcher(graph: StretchGraph, loop: Loop[Stretch]) -> None:
    """Give a loop a single entry, which branches on a temporary to the entry that was meant."""
    order = graph.order()
    outside = [stretch for stretch in order if stretch not in loop.blocks]
    entries = list(
        dict.fromkeys(each for stretch in outside for each in stretch.successors if each in loop.blocks)
    )
    state = Expr("temp")
    graph.uses[state] = len(entries)  # more than one, so that it is never inlined
    dispatcher = entries[-1]
    for number, entry in enumerate(entries[:-1]):
        test = If(Expr("compare", "==", [state, Expr("const", number)]), index=entry.index)
        dispatcher = Stretch(entry.index, entry.scope, entry.iterators, [test], [entry, dispatcher])
    for stretch in order:
        for slot, entry in enumerate(stretch.successors):
            if entry in entries:
                choose = Assign([state], Expr("const", entries.index(entry)), index=entry.index)
                scope = stretch.scope_of_edge(slot)
                stretch.successors[slot] = Stretch(
                    entry.index, scope, stretch.iterators, [choose], [dispatcher]
                )


def _make_while(loop: Loop[Stretch]) -> None:
    header = loop.header
    match header.statements:
        case [If(test) as fork]:
            stays = [successor in loop.blocks for successor in header.successors]
            if not all(stays):
                test = test if stays[0] else negate(test)
                header.statements = [
                    While(test, header=header.index, index=fork.index, position=fork.position)
                ]
                header.successors = header.successors[:: 1 if stays[0] else -1]


class _Placer:
    def __init__(self, graph: StretchGraph, tree: LoopTree[Stretch]) -> None:
        self.graph = graph
        self.order = graph.order()
        self.rank = {stretch: rank for rank, stretch in enumerate(self.order)}
        self.loops = {loop.header: loop for loop in tree.loops}
        self.last_lines = {header: max(map(_line, loop.blocks)) for header, loop in self.loops.items()}
        self.result = Placement()
        self.parent: dict[Stretch, Stretch] = {}
        self.opener: dict[Scope, Stretch] = {}
        #: The header of the innermost loop whose body each stretch is written in.
        self.written_in: dict[Stretch, Stretch | None] = {graph.entry: None}

    def run(self) -> Placement:
        entries = self.result.entries
        ends = set(self.graph.finally_ends.values())
        for stretch in self.order:
            if stretch in self.loops or isinstance(stretch.fork, For):
                self.result.exits[stretch] = []
            if stretch.opens is not None:
                self.opener.update((scope, stretch) for scope in stretch.opens if scope is not stretch.scope)
            if stretch in ends:
                self.parent[stretch] = self.common_ancestor([source for source, _ in entries[stretch]])
            elif stretch is not self.graph.entry:
                self.place(stretch)
            for slot, successor in enumerate(stretch.successors):
                if self.rank[successor] > self.rank[stretch]:
                    entries.setdefault(successor, []).append((stretch, slot))
        return self.result

    def place(self, stretch: Stretch) -> None:
        edges = self.result.entries[stretch]
        parent = self.common_ancestor([source for source, _ in edges])
        slot = edges[0][1]
        inline = len(edges) == 1 and (only_returns(stretch) or parent.scope_of_edge(slot) is stretch.scope)
        while not inline and parent.scope is not stretch.scope:
            parent = self.opener[parent.scope]

        header = parent if parent in self.result.exits else self.written_in[parent]
        if inline and slot == 1 and isinstance(parent.fork, For | While):
            header = self.written_in[parent]
        after_loop = False
        while header is not None and self.belongs_after(header, stretch, parent, inline):
            parent, header, inline, after_loop = header, self.written_in[header], False, True

        self.parent[stretch], self.written_in[stretch] = parent, header
        if inline:
            self.result.inline.add(stretch)
        else:
            (self.result.exits if after_loop else self.result.followers).setdefault(parent, []).append(
                stretch
            )

    def belongs_after(self, header: Stretch, stretch: Stretch, parent: Stretch, inline: bool) -> bool:
        """Whether to write `stretch`, so far placed under `parent`, after the loop of `header`."""
        members = self.loops[header].blocks if header in self.loops else {header}
        if stretch in members:
            return False
        if parent is header and not inline:
            return True  # it may be reached from the code after the loop too
        if header.scope is not stretch.scope or (inline and only_returns(stretch)):
            return False
        if isinstance(fork := header.fork, For):
            return fork.iterable not in stretch.iterators
        if parent not in members:
            return False
        if len(self.result.entries[stretch]) > 1:
            return True
        ends_at_once = not stretch.successors and len(stretch.statements) == 1
        return not isinstance(fork, While) and not ends_at_once and _line(stretch) > self.last_lines[header]

    def common_ancestor(self, stretches: list[Stretch]) -> Stretch:
        seen = set(stretches)
        latest_first = [-self.rank[stretch] for stretch in seen]
        heapify(latest_first)
        while len(latest_first) > 1:
            parent = self.parent[self.order[-heappop(latest_first)]]
            if parent not in seen:
                seen.add(parent)
                heappush(latest_first, -self.rank[parent])
        return self.order[-latest_first[0]]


def _line(stretch: Stretch) -> int:
    return next((statement.position.lineno or 0 for statement in stretch.statements), 0)
