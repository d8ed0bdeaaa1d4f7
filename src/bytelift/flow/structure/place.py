"""Decides where in the nesting each passage goes, after Ramsey's "Beyond Relooper".

A passage with one way in goes right there. Any other follows the statement of the nearest passage that all
the ways in pass through, so each of them can get to it by leaving blocks. On top of that, a passage is moved
out of the scopes that it is not in, as it must be, and out of the loops that the source seems to have left.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

from bytelift.flow.structure.inline import negate
from bytelift.flow.structure.passage import Passage, PassageGraph, successors_of
from bytelift.flow.structure.scopes import Scope
from bytelift.flow.structure.tree import Assign, Expr, For, If, Return, While
from bytelift.graph import Loop, LoopTree, loop_tree


@dataclass(slots=True)
class Placement:
    #: The passages that are written at the one edge that leads to them.
    inline: set[Passage] = field(default_factory=set)
    #: By passage, those written after its statement, in order; for a loop's header, still inside the loop.
    followers: dict[Passage, list[Passage]] = field(default_factory=dict)
    #: By the header of each loop, the passages written after the loop.
    exits: dict[Passage, list[Passage]] = field(default_factory=dict)
    #: The edges into each passage, back edges aside, as the source and the place among its successors.
    entries: dict[Passage, list[tuple[Passage, int]]] = field(default_factory=dict)


def only_returns(passage: Passage) -> bool:
    """Whether `passage` just returns a value at hand, which it may as well do within any scope."""
    match passage.statements:
        case [Return(value)]:
            return value is None or value.op in ("const", "temp")
    return False


def place(graph: PassageGraph) -> Placement:
    while True:
        tree = loop_tree(graph.entry, successors_of)
        tangled = next((loop for loop in tree.loops if loop.irreducible), None)
        if tangled is None:
            break
        _add_dispatcher(graph, tangled)
    for loop in tree.loops:
        _make_while(loop)
    return _Placer(graph, tree).run()


def _add_dispatcher(graph: PassageGraph, loop: Loop[Passage]) -> None:
    """Give a loop a single entry, which branches on a temporary to the entry that was meant."""
    order = graph.order()
    outside = [passage for passage in order if passage not in loop.blocks]
    entries = list(
        dict.fromkeys(each for passage in outside for each in passage.successors if each in loop.blocks)
    )
    state = Expr("temp")
    graph.uses[state] = len(entries)  # more than one, so that it is never inlined
    dispatcher = entries[-1]
    for number, entry in enumerate(entries[:-1]):
        test = If(Expr("compare", "==", [state, Expr("const", number)]), index=entry.index)
        dispatcher = Passage(entry.index, entry.scope, entry.iterators, [test], [entry, dispatcher])
    for passage in order:
        for slot, entry in enumerate(passage.successors):
            if entry in entries:
                choose = Assign([state], Expr("const", entries.index(entry)), index=entry.index)
                scope = passage.scope_of_edge(slot)
                passage.successors[slot] = Passage(
                    entry.index, scope, passage.iterators, [choose], [dispatcher]
                )


def _make_while(loop: Loop[Passage]) -> None:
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
    def __init__(self, graph: PassageGraph, tree: LoopTree[Passage]) -> None:
        self.graph = graph
        self.order = graph.order()
        self.rank = {passage: rank for rank, passage in enumerate(self.order)}
        self.loops = {loop.header: loop for loop in tree.loops}
        self.last_lines = {header: max(map(_line, loop.blocks)) for header, loop in self.loops.items()}
        self.result = Placement()
        self.parent: dict[Passage, Passage] = {}
        self.opener: dict[Scope, Passage] = {}
        #: The header of the innermost loop whose body each passage is written in.
        self.written_in: dict[Passage, Passage | None] = {graph.entry: None}

    def run(self) -> Placement:
        entries = self.result.entries
        ends = set(self.graph.finally_ends.values())
        for passage in self.order:
            if passage in self.loops or isinstance(passage.fork, For):
                self.result.exits[passage] = []
            if passage.opens is not None:
                self.opener.update((scope, passage) for scope in passage.opens if scope is not passage.scope)
            if passage in ends:
                self.parent[passage] = self.common_ancestor([source for source, _ in entries[passage]])
            elif passage is not self.graph.entry:
                self.place(passage)
            for slot, successor in enumerate(passage.successors):
                if self.rank[successor] > self.rank[passage]:
                    entries.setdefault(successor, []).append((passage, slot))
        return self.result

    def place(self, passage: Passage) -> None:
        edges = self.result.entries[passage]
        parent = self.common_ancestor([source for source, _ in edges])
        slot = edges[0][1]
        inline = len(edges) == 1 and (only_returns(passage) or parent.scope_of_edge(slot) is passage.scope)
        while not inline and parent.scope is not passage.scope:
            parent = self.opener[parent.scope]

        header = parent if parent in self.result.exits else self.written_in[parent]
        if inline and slot == 1 and isinstance(parent.fork, For | While):
            header = self.written_in[parent]
        after_loop = False
        while header is not None and self.belongs_after(header, passage, parent, inline):
            parent, header, inline, after_loop = header, self.written_in[header], False, True

        self.parent[passage], self.written_in[passage] = parent, header
        if inline:
            self.result.inline.add(passage)
        else:
            (self.result.exits if after_loop else self.result.followers).setdefault(parent, []).append(
                passage
            )

    def belongs_after(self, header: Passage, passage: Passage, parent: Passage, inline: bool) -> bool:
        """Whether to write `passage`, so far placed under `parent`, after the loop of `header`."""
        members = self.loops[header].blocks if header in self.loops else {header}
        if passage in members:
            return False
        if parent is header and not inline:
            return True  # it may be reached from the code after the loop too
        if header.scope is not passage.scope or (inline and only_returns(passage)):
            return False
        if isinstance(fork := header.fork, For):
            return fork.iterable not in passage.iterators
        if parent not in members:
            return False
        if len(self.result.entries[passage]) > 1:
            return True
        ends_at_once = not passage.successors and len(passage.statements) == 1
        return not isinstance(fork, While) and not ends_at_once and _line(passage) > self.last_lines[header]

    def common_ancestor(self, passages: list[Passage]) -> Passage:
        seen = set(passages)
        latest_first = [-self.rank[passage] for passage in seen]
        heapify(latest_first)
        while len(latest_first) > 1:
            parent = self.parent[self.order[-heappop(latest_first)]]
            if parent not in seen:
                seen.add(parent)
                heappush(latest_first, -self.rank[parent])
        return self.order[-latest_first[0]]


def _line(passage: Passage) -> int:
    return next((statement.position.lineno or 0 for statement in passage.statements), 0)
