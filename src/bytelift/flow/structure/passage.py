"""The graph that the later stages work on: runs of statements, not yet nested."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter

from bytelift.flow.structure.scopes import Scope
from bytelift.flow.structure.tree import Body, Expr, For, If, Statement, Try, While, With
from bytelift.graph import reverse_postorder


@dataclass(slots=True, eq=False, repr=False)
class Passage:
    """Statements that run in sequence. Where there are two successors, the last has bodies yet to be filled:

    If            the successors if true and if false
    For, While    the body, and what follows exhaustion; the statement is alone in its passage
    Try           the body and the handler
    With          the body, and what follows a swallowed exception
    """

    index: int
    scope: Scope
    #: The iterators of the `for` loops that the source has this code in.
    iterators: tuple[Expr, ...] = ()
    statements: Body = field(default_factory=list)
    successors: list[Passage] = field(default_factory=list)
    #: The temporaries that each way in assigns.
    joined: tuple[Expr, ...] = ()
    #: The scopes that a final `Try` or `With` opens for the two successors.
    opens: tuple[Scope, Scope] | None = None

    @property
    def fork(self) -> Statement | None:
        last = self.statements[-1] if len(self.successors) == 2 else None
        return last if isinstance(last, If | For | While | Try | With) else None

    def scope_of_edge(self, slot: int) -> Scope:
        return self.scope if self.opens is None else self.opens[slot]


successors_of = attrgetter("successors")


@dataclass(slots=True)
class PassageGraph:
    entry: Passage
    #: How often each temporary is read.
    uses: Counter[Expr]
    #: The handling scopes that are `finally` clauses, each with the passage that stands for its end.
    finally_ends: dict[Scope, Passage]
    #: The stores of `except ... as name` that no `Handler` has taken over yet.
    bindings: set[Statement]

    def order(self) -> list[Passage]:
        return reverse_postorder(self.entry, successors_of)
