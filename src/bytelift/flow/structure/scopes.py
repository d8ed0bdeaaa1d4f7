"""Makes the range of each handler a scope with one entry, and recognises `with` and `finally`.

A scope is entered by one of these steps, whose successors are its first step and a second way on:

    try        then `catch`, which receives the exception; arg: the stack that the handler keeps
    finally    likewise, but the handler ends in `end_finally` and its copies on the other exits are gone
    with       then the code after a swallowed exception; the calls of the exit method are gone

Whatever is not recognised stays a `try`, which is always correct.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from bytelift.cpython.instructions import Listing
from bytelift.flow.structure.steps import Step, following, identity, outer_handler, past_nops
from bytelift.graph import reverse_postorder

_STACK_TIDYING = ("swap", "pop")

_Edge = tuple[Step, int]


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    """The body of a `try` or `with`, the handling of an exception, or the whole function."""

    parent: Scope | None
    handler: int | None

    def contains(self, other: Scope | None) -> bool:
        while other is not None and other is not self:
            other = other.parent
        return other is self


@dataclass(slots=True)
class ScopedSteps:
    entry: Step
    scope_of: dict[Step, Scope]
    #: For each step that enters a scope, that scope and the one that handles its exceptions.
    opens: dict[Step, tuple[Scope, Scope]]
    #: By the index of an instruction in a `finally` clause, the indices of its removed copies.
    copies: dict[int, list[int]] = field(default_factory=dict)


def build_scopes(listing: Listing, steps: list[Step]) -> ScopedSteps:
    graph = _Explorer(listing, steps).explore()
    order = reverse_postorder(graph.entry, following)
    managers = {_after_await(step.successors[0]): step for step in order if step.op == "enter_with"}
    # Backward, so that the statements inside a clause and its copies are treated before they are compared.
    for step in reversed(order):
        if step in managers and step.op == "try":
            _recognise_with(graph, step, managers[step])
        elif step.op == "try":
            _recognise_finally(graph, step)
    graph.entry = past_nops(graph.entry)
    return graph


class _Explorer:
    """Copies the steps into scopes. A range entered at two points becomes two scopes."""

    def __init__(self, listing: Listing, steps: list[Step]) -> None:
        self.listing = listing
        self.steps = steps
        self.scope_of: dict[Step, Scope] = {}
        self.opens: dict[Step, tuple[Scope, Scope]] = {}
        self.made: dict[tuple[Scope, Step], Step] = {}
        self.unlinked: list[tuple[Step, list[tuple[Scope, Step]]]] = []

    def explore(self) -> ScopedSteps:
        entry = self.reach(Scope(None, None), self.steps[0])
        while self.unlinked:
            step, edges = self.unlinked.pop()
            step.successors = [self.reach(scope, original) for scope, original in edges]
        for step in self.scope_of:
            if step.op == "mark":
                step.op = "nop"
        return ScopedSteps(past_nops(entry), self.scope_of, self.opens)

    def reach(self, scope: Scope, original: Step) -> Step:
        """The step that an edge from within `scope` to `original` leads to."""
        original = past_nops(original)
        handlers = [original.handler]
        if original.handler != scope.handler:
            while (handler := handlers[-1]) is not None:
                handlers.append(outer_handler(handler, self.steps))
                if len(handlers) > len(self.listing.handlers) + 1:
                    raise ValueError("the exception handlers do not nest")
        while scope.handler not in handlers and scope.parent is not None:
            scope = scope.parent
        if (scope, original) not in self.made:
            step = self.made[scope, original] = replace(original)
            self.scope_of[step] = scope
            level = handlers.index(scope.handler)
            if level and (handler := handlers[level - 1]) is not None:
                self.open(step, original, handler)
            else:
                self.unlinked.append((step, [(scope, each) for each in original.successors]))
        return self.made[scope, original]

    def open(self, step: Step, original: Step, handler: int) -> None:
        first = self.steps[handler]
        outer = self.scope_of[step]
        # A handler that does not push the exception runs in the outer scope; only its `catch` does not.
        handling = Scope(outer, first.handler if first.op == "push_exc_info" else -1)
        body = Scope(outer, handler)
        step.become("try", self.listing.handlers[handler])
        catch = Step("catch", None, handler, first.position, None, [])
        self.scope_of[catch] = handling
        self.made[handling, catch] = catch
        catch.handler = handling.handler
        self.opens[step] = (body, handling)
        self.unlinked += [(step, [(body, original), (handling, catch)]), (catch, [(handling, first)])]


def _after_await(step: Step) -> Step:
    return following(step)[0] if step.op == "await" else step


def _match(step: Step, ops: tuple[str, ...]) -> Step | None:
    """The step after a run of `ops`, any of which may be awaited. A branch is taken to be true."""
    for op in ops:
        if step.op != op:
            return None
        step = _after_await(following(step)[0])
    return step


def _survey(graph: ScopedSteps, opener: Step, side: int) -> tuple[list[Step], list[_Edge]]:
    """The steps in one of the scopes that `opener` opens, and the edges that leave it."""
    scope = graph.opens[opener][side]
    inside: dict[Step, None] = {}
    exits = []
    edges = [(opener, side)]
    for source, slot in edges:
        step = following(source)[slot]
        if not scope.contains(graph.scope_of[step]):
            exits.append((source, slot))
        elif step not in inside:
            inside[step] = None
            edges += [(step, slot) for slot in range(len(step.successors))]
    return list(inside), exits


def _past_tidying(edge: _Edge) -> tuple[list[Step], Step]:
    tidying = []
    step = edge[0].successors[edge[1]]
    while step.op in _STACK_TIDYING:
        tidying.append(step)
        step = following(step)[0]
    return tidying, step


def _reroute(graph: ScopedSteps, edge: _Edge, kept: list[Step], destination: Step) -> None:
    """Lead `edge` through copies of the steps `kept` to `destination`."""
    for step in reversed(kept):
        destination = replace(step, successors=[destination])
        graph.scope_of[destination] = graph.scope_of[step]
    edge[0].successors[edge[1]] = destination


def _recognise_with(graph: ScopedSteps, opener: Step, enter: Step) -> None:
    handling = ("catch", "push_exc_info", "exit_with_exception", "branch", "pop", "pop_except")
    swallowed = _match(opener.successors[1], handling)
    if swallowed is None:
        return
    reroutes = []
    for edge in _survey(graph, opener, 0)[1]:
        tidying, step = _past_tidying(edge)
        result = _match(step, ("const", "const", "const", "call"))
        if result is None or result.op != "pop":
            return
        # The pop of the exit method's result serves to pop the method.
        reroutes.append((edge, tidying + [result] * enter.arg[1], following(result)[0]))
    for reroute in reroutes:
        _reroute(graph, *reroute)
    opener.become("with", enter.arg, [opener.successors[0], swallowed])
    opener.position = enter.position
    enter.become("nop", None, [opener])


def _recognise_finally(graph: ScopedSteps, opener: Step) -> None:
    push = following(opener.successors[1])[0]
    if push.op != "push_exc_info":
        return
    clause = following(push)[0]
    inside, escapes = _survey(graph, opener, 1)
    own = [step for step in inside if graph.scope_of[step] is graph.opens[opener][1]]
    looks_at_exception = clause.op == "pop" or any(
        step.op.startswith(("check_", "exit_with")) for step in own
    )
    ends = {step for step in own if step.op == "reraise"}
    if escapes or looks_at_exception or not ends:
        return
    reroutes = []
    pairs: list[tuple[Step, Step]] = []
    for edge in _survey(graph, opener, 0)[1]:
        copy = edge[0].successors[edge[1]]
        matched = _compare(clause, copy, ends)
        if matched is None:
            return
        # Where the code after the clause is short, the compiler has copied it into each of the clause's ends.
        after, *others = [step for end, step in matched if end in ends]
        if any(_compare(after, other, set()) is None for other in others):
            return
        reroutes.append((edge, after))
        pairs += matched
    for edge, after in reroutes:
        _reroute(graph, edge, [], after)
    for step, copy in pairs:
        graph.copies.setdefault(step.index, []).append(copy.index)
    for end in ends:
        end.become("end_finally")
    opener.op = "finally"


def _compare(first: Step, second: Step, ends: set[Step]) -> list[tuple[Step, Step]] | None:
    """The corresponding steps if the code from `second` is the same as that from `first` up to `ends`."""
    pairs = [(first, second)]
    seen = set(pairs)
    for a, b in pairs:
        if a in ends or a is b:
            continue
        # What a handler keeps of the stack differs between the copies.
        if a.op != b.op or (a.op not in ("try", "finally") and identity(a) != identity(b)):
            return None
        for pair in zip(following(a), following(b), strict=True):
            if pair not in seen:
                seen.add(pair)
                pairs.append(pair)
    return pairs
