"""Turns the branches and loops that came from expressions back into expressions."""

from __future__ import annotations

from collections import Counter

from bytelift.flow.structure.inline import Inliner, added_element, defined_temp, negate
from bytelift.flow.structure.passage import Passage, PassageGraph
from bytelift.flow.structure.tree import Assign, Body, Evaluate, Expr, For, If, With

#: Merging matters only within an expression; without a limit, a long function is copied again and again.
_LONGEST_MERGE = 8


def reduce(graph: PassageGraph) -> None:
    _Reducer(graph).run()


class _Reducer:
    def __init__(self, graph: PassageGraph) -> None:
        self.graph = graph
        self.uses = graph.uses
        self.inliner = Inliner(graph.uses)
        self.entries: Counter[Passage] = Counter()

    def run(self) -> None:
        order = self.graph.order()
        for passage in reversed(order):
            self.drop_unused(passage)
        self.coalesce(order)
        for passage in reversed(order):
            self.inliner.tidy(passage.statements)
            passage.successors = [_past_empty(successor) for successor in passage.successors]
        order = self.graph.order()
        self.entries.update(successor for passage in order for successor in passage.successors)
        rules = (self.merge, self.choice, self.condition, self.binding, self.comprehension)
        for passage in reversed(order):
            while any(rule(passage) for rule in rules):
                pass

    def drop_unused(self, passage: Passage) -> None:
        kept: Body = []
        for statement in reversed(passage.statements):
            temp = defined_temp(statement)
            if temp is None or self.uses[temp] or not isinstance(statement, Assign):
                kept.append(statement)
            elif statement.value.op in ("temp", "const", "null"):
                self.uses[statement.value] -= 1
            else:
                kept.append(Evaluate(statement.value, index=statement.index, position=statement.position))
        passage.statements = kept[::-1]

    def coalesce(self, order: list[Passage]) -> None:
        """Where a join does nothing but pass its temporary on to another join, let the two share one."""
        renamed: dict[Expr, Expr] = {}
        for passage in reversed(order):
            for statement in passage.statements:
                if isinstance(statement, Assign) and statement.targets[0] in renamed:
                    statement.targets = [renamed[statement.targets[0]]]
            match passage.statements:
                case [Assign([new], old)] if (
                    new.op == "temp" and old in passage.joined and self.uses[old] == 1
                ):
                    renamed[old] = new
                    passage.statements = []

    def owns(self, head: Passage, passage: Passage) -> bool:
        """Whether `passage` is reached from `head` alone, and could be a part of it."""
        return self.entries[passage] == 1 and passage.scope is head.scope and passage is not head

    def redirect(self, head: Passage, successors: list[Passage], absorbed: list[Passage]) -> None:
        for passage in (head, *absorbed):
            self.entries.subtract(passage.successors)
        head.successors = successors
        self.entries.update(successors)

    def merge(self, head: Passage) -> bool:
        if len(head.successors) != 1 or not self.owns(head, after := head.successors[0]):
            return False
        if not 0 < len(after.statements) <= _LONGEST_MERGE or isinstance(after.fork, For):
            return False
        if after.iterators != head.iterators:
            return False
        for statement in after.statements:
            self.inliner.append(head.statements, statement)
        head.opens = after.opens
        self.redirect(head, after.successors, [after])
        return True

    def choice(self, head: Passage) -> bool:
        """Two arms that only assign one temporary, or only test, and then go the same way."""
        fork = head.fork
        if not isinstance(fork, If):
            return False
        yes, no = head.successors
        if not all(self.owns(head, arm) and len(arm.statements) == 1 for arm in (yes, no)):
            return False
        (first,), (second,) = yes.statements, no.statements
        if isinstance(first, If) and isinstance(second, If) and set(yes.successors) == set(no.successors):
            other = second.test if yes.successors == no.successors else negate(second.test)
            fork.test = Expr("if_else", None, [fork.test, first.test, other], fork.position)
        elif isinstance(first, Assign) and isinstance(second, Assign) and yes.successors == no.successors:
            temp = defined_temp(first)
            if temp is None or temp is not defined_temp(second):
                return False
            value = self.choose(fork, first.value, second.value)
            head.statements.pop()
            self.inliner.append(
                head.statements, Assign([temp], value, index=fork.index, position=fork.position)
            )
        else:
            return False
        self.redirect(head, yes.successors, [yes, no])
        return True

    def choose(self, fork: If, yes: Expr, no: Expr) -> Expr:
        test = fork.test
        if test is not yes and test is not no:
            return Expr("if_else", None, [test, yes, no], fork.position)
        self.uses[test] -= 1
        op, other = ("or", no) if test is yes else ("and", yes)
        return self.inliner.simplify(Expr(op, None, [test, other], fork.position))

    def condition(self, head: Passage) -> bool:
        """A test that leads to a second one, with which it shares an outcome."""
        fork = head.fork
        if not isinstance(fork, If):
            return False
        for side, op in enumerate(("and", "or")):
            second, shared = head.successors[side], head.successors[1 - side]
            inner = second.fork
            if not (isinstance(inner, If) and self.owns(head, second) and shared in second.successors):
                continue
            aligned = second.successors[1 - side] is shared
            match second.statements[:-1]:
                case []:
                    operands = [fork.test, inner.test if aligned else negate(inner.test)]
                    fork.test = self.inliner.simplify(Expr(op, None, operands, fork.position))
                    self.inliner.append(head.statements, head.statements.pop())
                    self.redirect(head, second.successors[:: 1 if aligned else -1], [second])
                case [Assign([temp], value) as definition] if temp is inner.test:
                    # The second test's value is kept, but only on the way that the first test cannot take.
                    operands = [fork.test if aligned else negate(fork.test), value]
                    op = "and" if second.successors[1] is shared else "or"
                    definition.value = self.inliner.simplify(Expr(op, None, operands, fork.position))
                    definition.index = head.statements.pop().index
                    self.inliner.append(head.statements, definition)
                    head.statements.append(inner)
                    self.redirect(head, second.successors, [second])
                case _:
                    continue
            return True
        return False

    def binding(self, head: Passage) -> bool:
        """Move the assignment that opens the body of a `for` or `with` into its head."""
        fork = head.fork
        if not isinstance(fork, For | With) or fork.target is None or fork.target.op != "temp":
            return False
        body = head.successors[0]
        if isinstance(fork, With) and not self.uses[fork.target]:
            fork.target = None
            return True
        match body.statements[:1]:
            case [Assign([target], value)] if (
                value is fork.target and self.uses[value] == self.entries[body] == 1
            ):
                if target.op == "temp":
                    return False
                fork.target = target
                del body.statements[0]
                if not body.statements:
                    self.redirect(head, [body.successors[0], head.successors[1]], [body])
                return True
        return False

    def comprehension(self, head: Passage) -> bool:
        """An empty container, and then loops and tests that do nothing but add to it."""
        if len(head.successors) != 1 or not isinstance(loop := (outermost := head.successors[0]).fork, For):
            return False
        before, iterable = _split_iterable(head.statements[-2:], loop)
        match before[-1:]:
            case [Assign([container], Expr("list" | "set" | "dict" as kind, _, [])) as start]:
                parsed = self.clauses(outermost, iterable, container)
            case _:
                return False
        if parsed is None:
            return False
        operands, absorbed = parsed
        self.uses[container] -= 1
        while head.statements.pop() is not start:
            pass
        while (
            head.statements
            and isinstance(last := head.statements[-1], Evaluate)
            and last.value.op == "make_cell"
        ):
            head.statements.pop()
        start.value = Expr("comprehension", kind, operands, start.position)
        self.inliner.append(head.statements, start)
        self.redirect(head, outermost.successors[1:], absorbed)
        return True

    def clauses(
        self, passage: Passage, iterable: Expr, container: Expr
    ) -> tuple[list[Expr], list[Passage]] | None:
        operands: list[Expr] = []
        absorbed: list[Passage] = []
        header = passage
        while True:
            absorbed.append(passage)
            match passage.statements:
                case [For() as loop] if passage is header:
                    operands.append(Expr("for", loop.is_async, [iterable, loop.target], loop.position))
                    passage = passage.successors[0]
                case [If(test)] if header in passage.successors:
                    passes = passage.successors[1] is header
                    operands.append(Expr("if", None, [test if passes else negate(test)], test.position))
                    passage = passage.successors[0 if passes else 1]
                case [Assign()] if isinstance(inner := passage.successors[0].fork, For):
                    rest, iterable = _split_iterable(passage.statements, inner)
                    if rest or passage.successors[0].successors[1] is not header:
                        return None
                    header = passage = passage.successors[0]
                    continue
                case [Evaluate(addition)] if passage.successors == [header]:
                    element = added_element(addition)
                    return (
                        ([*operands, element], absorbed)
                        if element and addition.operands[0] is container
                        else None
                    )
                case _:
                    return None
            if self.entries[passage] != 1:
                return None


def _split_iterable(statements: Body, loop: For) -> tuple[Body, Expr]:
    """The `statements` less the definition of the loop's iterator, if they end in that, and the iterator."""
    match statements[-1:]:
        case [Assign([temp], value)] if temp is loop.iterable:
            return statements[:-1], value
    return statements, loop.iterable


def _past_empty(passage: Passage) -> Passage:
    seen = set()
    while not passage.statements and passage.successors and passage not in seen:
        seen.add(passage)
        passage = passage.successors[0]
    return passage
