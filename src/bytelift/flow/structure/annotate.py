"""Gives each statement its live and changed variables, read off the liveness of the instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from bytelift.flow.structure import tree
from bytelift.flow.structure.tree import Body, Expr, Statement
from bytelift.graph import reverse_postorder

Names = frozenset[str]


def annotate(
    body: Body,
    live_at: Callable[[int], Names],
    copies: dict[int, list[int]],
    finally_spans: dict[Statement, tuple[int, int]],
) -> None:
    """`copies` gives the other instructions that one in a `finally` clause stands for."""

    def live(index: int) -> Names:
        if index not in copies:
            return live_at(index)
        return Names().union(*map(live_at, reverse_postorder(index, lambda each: copies.get(each, ()))))

    # A body, what is live after it, and what the `finally` clauses around it read.
    pending = [(body, Names(), Names())]
    while pending:
        statements, after, on_leaving = pending.pop()
        for statement in reversed(statements):
            statement.live_in = live(statement.index) | on_leaving
            jumps = isinstance(statement, tree.Return | tree.Raise | tree.Break | tree.Continue)
            statement.live_out = Names() if jumps else after
            after = statement.live_in
        for statement in statements:
            after = statement.live_out
            if isinstance(statement, tree.Loop):
                pending += [
                    (statement.body, live(statement.header), on_leaving),
                    (statement.orelse, after, on_leaving),
                ]
            elif isinstance(statement, tree.Try):
                inner = on_leaving
                if statement in finally_spans:
                    start, end = finally_spans[statement]
                    pending.append((statement.finalbody, live(end), on_leaving))
                    inner = live_at(start)
                after |= inner
                pending += [(handler.body, after, inner) for handler in statement.handlers]
                pending.append((statement.orelse, after, inner))
                pending.append(
                    (statement.body, live(statement.orelse[0].index) if statement.orelse else after, inner)
                )
            else:
                pending += [(inner_body, after, on_leaving) for inner_body in statement.bodies()]

    for statement in reversed(list(tree.walk(body))):
        inner_changes = (inner.changes for inner_body in statement.bodies() for inner in inner_body)
        statement.changes = Names(_bound_names(statement)).union(*inner_changes)


def _bound_names(statement: Statement) -> Iterator[str]:
    """The variables that the statement itself binds or unbinds; a comprehension's own do not count."""
    targets: list[Expr | None]
    if isinstance(statement, tree.Assign):
        targets = [*statement.targets]
    elif isinstance(statement, tree.Try):
        targets = [handler.name for handler in statement.handlers]
    else:
        targets = [getattr(statement, "target", None)]
    targets += [
        part.operands[1] for expr in statement.expressions() for part in expr.walk() if part.op == "assign"
    ]
    for target in targets:
        if target is not None and target.op == "variable":
            yield target.arg.rstrip("'")
        elif target is not None and target.op in ("tuple", "starred"):
            targets += target.operands
