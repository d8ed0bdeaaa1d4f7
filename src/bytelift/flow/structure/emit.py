"""Writes the placed passages out as nested statements.

`after` is always the passage that control reaches by running off the end of the statements being written. An
edge to it costs nothing; any other edge is a `break` or a `continue`, labelled if it has to be.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from bytelift.flow.structure import tree
from bytelift.flow.structure.inline import Inliner, negate
from bytelift.flow.structure.passage import Passage, PassageGraph
from bytelift.flow.structure.place import Placement, only_returns
from bytelift.flow.structure.trampoline import Recursive, run
from bytelift.flow.structure.tree import Body, Expr

#: A passage to be written next in the same body; or, when the body is complete, whether its end is reached.
_Rest = Passage | bool

#: From this depth on, the rest of a loop's body follows `if ...: continue` instead of nesting further.
_DEEP = 8


@dataclass(slots=True)
class _OpenLoop:
    header: Passage
    statement: tree.Loop
    #: Where `break` leads.
    after: Passage | None
    has_break: bool = False


def emit(graph: PassageGraph, placement: Placement) -> tuple[Body, dict[tree.Statement, tuple[int, int]]]:
    """The function's body, and for each `Try` with a `finally` the indices at which it starts and ends."""
    emitter = _Emitter(graph, placement)
    body: Body = []
    run(emitter.fill(body, graph.entry, emitter.end))
    if body and isinstance(last := body[-1], tree.Return) and last.value and last.value.op == "const":
        body[-1:] = [] if last.value.arg is None else [last]
    return body, emitter.finally_spans


class _Emitter:
    def __init__(self, graph: PassageGraph, placement: Placement) -> None:
        self.graph = graph
        self.placement = placement
        self.inliner = Inliner(graph.uses)
        #: Stands for the end of the function.
        self.end = Passage(0, graph.entry.scope)
        self.loops: list[_OpenLoop] = []
        self.depth = 0
        self.labels: dict[Passage, str] = {}
        self.label_count = 0
        self.finally_spans: dict[tree.Statement, tuple[int, int]] = {}

    def fill(self, body: Body, rest: _Rest, after: Passage | None) -> Recursive[bool]:
        """Write a whole body, and tell whether its end is reached."""
        self.depth += 1
        completes: bool = yield self.finish(body, rest, after)
        self.depth -= 1
        self.inliner.tidy(body)
        return completes

    def fill_edge(self, body: Body, target: Passage, after: Passage | None) -> Recursive[bool]:
        return self.fill(body, self.go(body, target, after), after)

    def finish(self, body: Body, rest: _Rest, after: Passage | None) -> Recursive[bool]:
        while isinstance(rest, Passage):
            if rest in self.placement.exits:
                rest = yield from self.followed(
                    body, rest, self.write_loop, self.placement.exits[rest], after
                )
            else:
                rest = yield from self.write_passage(body, rest, after)
        return rest

    def followed(
        self,
        body: Body,
        head: Passage,
        write: Callable[[Body, Passage, Passage | None], Recursive[_Rest]],
        followers: list[Passage],
        after: Passage | None,
    ) -> Recursive[_Rest]:
        """Write `head` and all but the last of its `followers`."""
        start = len(body)
        rest = yield from write(body, head, followers[0] if followers else after)
        for follower in followers:
            completes = yield self.finish(body, rest, follower)
            self.close_block(body, start, follower)
            # Each jump to a bare `return` has been given a copy of it.
            rest = follower if completes or not only_returns(follower) else False
        return rest

    def close_block(self, body: Body, start: int, target: Passage | None) -> None:
        """If a labelled `break` leads to `target`, which comes next, wrap `body` from `start` on."""
        if target is not None and (label := self.labels.pop(target, None)):
            first, inner = body[start], body[start:]
            self.inliner.tidy(inner)
            body[start:] = [tree.Labeled(label, inner, index=first.index, position=first.position)]

    def new_label(self) -> str:
        self.label_count += 1
        return f"L{self.label_count}"

    def go(self, body: Body, target: Passage, after: Passage | None) -> _Rest:
        """Take an edge to `target`."""
        if target is after:
            return True
        loop = next((loop for loop in reversed(self.loops) if loop.header is target), None)
        jump: tree.Statement
        if self.loops and target is self.loops[-1].after:
            self.loops[-1].has_break = True
            jump = tree.Break()
        elif loop is not None:
            if loop is not self.loops[-1]:
                loop.statement.label = loop.statement.label or self.new_label()
            jump = tree.Continue(None if loop is self.loops[-1] else loop.statement.label)
        elif target in self.placement.inline:
            return target
        elif only_returns(target):
            jump = replace(target.statements[0])
            self.graph.uses.update(jump.expressions())
        else:
            jump = tree.Break(self.labels.get(target) or self.labels.setdefault(target, self.new_label()))
        jump.index = target.index
        body.append(jump)
        return False

    def write_passage(self, body: Body, passage: Passage, after: Passage | None) -> Recursive[_Rest]:
        fork = passage.fork
        body += passage.statements[: -1 if fork else None]
        if not passage.successors:
            if after is self.end and _ends_implicitly(passage):
                body.pop()
                return True
            return False
        else_clause = self.else_clause(passage)
        followers = [each for each in self.placement.followers.get(passage, ()) if each is not else_clause]
        return (yield from self.followed(body, passage, self.write_fork, followers, after))

    def write_fork(self, body: Body, passage: Passage, after: Passage | None) -> Recursive[_Rest]:
        fork = passage.fork
        if isinstance(fork, tree.If):
            return (yield from self.write_if(body, fork, passage, after))
        if isinstance(fork, tree.Try):
            return (yield from self.write_try(body, fork, passage, after))
        if isinstance(fork, tree.With):
            inside, swallowed = passage.successors
            body.append(fork)
            ends = after is self.end and len(swallowed.statements) == 1 and _ends_implicitly(swallowed)
            yield self.fill_edge(fork.body, inside, after if ends else swallowed)
            return self.go(body, swallowed, after)
        return self.go(body, passage.successors[0], after)

    def write_if(
        self, body: Body, fork: tree.If, passage: Passage, after: Passage | None
    ) -> Recursive[_Rest]:
        skips = after if self.depth < _DEEP or not self.loops or after is not self.loops[-1].header else None

        def precedence(arm: Passage) -> tuple[int, int]:
            """A jump goes under the `if`, else the arm that the source has first."""
            written_here = arm in self.placement.inline and self.placement.entries[arm][0][0] is passage
            return (2 if arm is skips else 1 if written_here else 0), arm.index

        first, second = sorted(passage.successors, key=precedence)
        if first is not passage.successors[0]:
            fork.test = negate(fork.test)
        body.append(fork)
        completes = yield self.fill_edge(fork.body, first, skips if first is after else after)
        if not completes:
            return self.go(body, second, after)
        yield self.fill_edge(fork.orelse, second, after)
        if fork.orelse and not fork.body:
            fork.test, fork.body, fork.orelse = negate(fork.test), fork.orelse, []
        return True

    def write_loop(self, body: Body, header: Passage, after: Passage | None) -> Recursive[_Rest]:
        fork = header.fork
        if not isinstance(fork, tree.Loop):
            position = header.statements[0].position if header.statements else Expr("const").position
            loop = tree.While(Expr("const", True), header=header.index, index=header.index, position=position)
            body.append(loop)
            self.loops.append(_OpenLoop(header, loop, after))
            rest = yield from self.write_passage(loop.body, header, header)
            yield self.fill(loop.body, rest, header)
            return self.loops.pop().has_break

        inside, exhausted = header.successors
        body.append(fork)
        # Unless other code has to come right after the loop, `break` may as well lead where exhaustion does.
        shared = not self.placement.exits[header] and exhausted not in self.placement.inline
        self.loops.append(_OpenLoop(header, fork, exhausted if shared else after))
        yield self.fill_edge(fork.body, inside, header)
        if not self.loops.pop().has_break or shared:
            return self.go(body, exhausted, after)
        yield self.fill_edge(fork.orelse, exhausted, after)
        return True

    def else_clause(self, passage: Passage) -> Passage | None:
        """The follower of a `try` with `except` clauses that only its body leads to, if there is one."""
        followers = self.placement.followers.get(passage)
        if not followers or not isinstance(passage.fork, tree.Try) or passage.opens is None:
            return None
        inside, handling = passage.opens
        if handling in self.graph.finally_ends:
            return None
        from_body = [
            follower
            for follower in followers
            if all(
                inside.contains(source.scope_of_edge(slot))
                for source, slot in self.placement.entries[follower]
            )
        ]
        return max(from_body, key=lambda follower: follower.index, default=None)

    def write_try(
        self, body: Body, fork: tree.Try, passage: Passage, after: Passage | None
    ) -> Recursive[_Rest]:
        inside, catch = passage.successors
        body.append(fork)
        else_clause = self.else_clause(passage)
        completes: bool = yield self.fill_edge(fork.body, inside, else_clause or after)
        self.close_block(fork.body, 0, else_clause)

        if finally_end := self.graph.finally_ends.get(passage.scope_of_edge(1)):
            fork.handlers = []
            self.finally_spans[fork] = (catch.index, finally_end.index)
            yield self.fill_edge(fork.finalbody, catch, finally_end)
            self.close_block(fork.finalbody, 0, finally_end)
            match fork.body:
                case [tree.Try(finalbody=[], handlers=[_, *_]) as inner]:
                    fork.body, fork.handlers, fork.orelse = inner.body, inner.handlers, inner.orelse
            return completes

        recovers = False
        for handler, start in self.except_clauses(fork, catch):
            recovers |= yield self.fill_edge(handler.body, start, after)
            if handler.body and (binding := handler.body[0]) in self.graph.bindings and handler.type:
                self.graph.bindings.remove(binding)
                self.graph.uses[binding.expressions()[0]] -= 1
                handler.name = handler.body.pop(0).expressions()[1]
        for handler in fork.handlers:
            if handler.name and handler.name.op == "temp" and not self.graph.uses[handler.name]:
                handler.name = None
        if else_clause is None:
            return completes or recovers
        if not recovers:
            return else_clause
        yield self.fill(fork.orelse, else_clause, after)
        return True

    def except_clauses(self, fork: tree.Try, start: Passage) -> list[tuple[tree.Handler, Passage]]:
        """Split the one handler of `fork`, a chain of tests that begins at `start`, into clauses."""
        exception = fork.handlers[0].name
        clauses = []
        while start in self.placement.inline and start not in self.placement.followers:
            match start.statements:
                case [tree.If(Expr("check_exc_match", _, [tested, kind]))] if tested is exception:
                    self.graph.uses[tested] -= 1
                    clauses.append((tree.Handler(kind, exception), start.successors[0]))
                    start = start.successors[1]
                case _:
                    break
        match start.statements:
            case [tree.Raise(Expr() as raised, again=True)] if clauses and raised is exception:
                self.graph.uses[raised] -= 1
            case _:
                clauses.append((tree.Handler(None, exception), start))
        fork.handlers = [handler for handler, _ in clauses]
        return clauses


def _ends_implicitly(passage: Passage) -> bool:
    last = passage.statements[-1] if passage.statements else None
    return isinstance(last, tree.Return) and last.value is None
