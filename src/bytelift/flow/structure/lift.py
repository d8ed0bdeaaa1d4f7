"""From steps on a stack to statements on temporaries.

Each operation becomes `temporary = operation(atoms)`, an atom being a temporary or a constant. The stack is
simulated, so copies, swaps and NULLs leave no trace. Where paths join with different atoms in one slot, each
path assigns its own to a common temporary.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from types import CodeType
from typing import Any

from bytelift.cpython.instructions import EFFECTS, Listing
from bytelift.flow.structure import tree
from bytelift.flow.structure.passage import Passage, PassageGraph
from bytelift.flow.structure.scopes import ScopedSteps
from bytelift.flow.structure.steps import Step, following
from bytelift.flow.structure.tree import Expr, Function, Statement
from bytelift.graph import reverse_postorder

Stack = list[Expr]
#: An edge that waits for its target: the passage, the place among its successors, and the stack.
_Arrival = tuple[Passage, int, Stack]

_NULL = Expr("null")

#: The places that can be loaded, stored and deleted: the expression's op and its number of operands.
_PLACES = {
    **dict.fromkeys(("local", "cell"), ("variable", 0)),
    "global": ("global", 0),
    "name": ("name", 0),
    "attr": ("attr", 1),
    "item": ("item", 2),
}
_ACCESSES = {f"{verb}_{place}": (verb, place) for verb in ("load", "store", "delete") for place in _PLACES}
_ACCESSES |= {"get_item": ("load", "item"), "set_item": ("store", "item")}
_RENAMED = {"build_tuple": "tuple", "build_list": "list", "build_set": "set", "load_closure": "cell"}
_METHOD_LOADS = {
    "load_method": "attr",
    "load_special": "load_special",
    "load_super_method": "load_super_attr",
}
_ADDITIONS = ("list_append", "list_extend", "set_add", "set_update", "map_add", "dict_update", "dict_merge")
#: How many slots under its operands an op looks at.
_PEEKS = {"match_keys": 2} | dict.fromkeys(
    ("check_exc_match", "get_len", "match_mapping", "match_sequence", "import_from"), 1
)
_UNLOCATED = frozenset({"const", "return", "pop", "swap", "nop", "jump", "pop_except"})


def lift(listing: Listing, graph: ScopedSteps, define: Callable[[CodeType], Function]) -> PassageGraph:
    """`define` gives the structured form of a nested function."""
    varying: set[tuple[Step, int]] = set()
    while True:
        known = len(varying)
        result = _Lifter(listing, graph, define, varying).run()
        if len(varying) == known:
            return result


class _Lifter:
    def __init__(
        self,
        listing: Listing,
        graph: ScopedSteps,
        define: Callable[[CodeType], Function],
        varying: set[tuple[Step, int]],
    ) -> None:
        self.graph = graph
        self.define = define
        #: The stack slots known to change around a loop. The compiler's own code has none.
        self.varying = varying
        #: An implicit `return` borrows the position of the code before it.
        self.positions = {each.position for each in listing.instructions if each.op not in _UNLOCATED}
        self.iterators: set[Expr] = set()
        self.step = graph.entry
        self.passage = Passage(graph.entry.index, graph.scope_of[graph.entry])
        self.result = PassageGraph(self.passage, Counter(), {}, set())
        #: Set when the last step took a loop's iterator off the stack, which ends the passage.
        self.left_loop = False

    def run(self) -> PassageGraph:
        order = reverse_postorder(self.graph.entry, following)
        entries = Counter(successor for step in order for successor in step.successors)
        entries[order[0]] += 1
        self.passage.successors = [self.passage]
        arrivals: dict[Step, list[_Arrival]] = {order[0]: [(self.passage, 0, [])]}
        joins: dict[Step, tuple[Passage, Stack, list[int]]] = {}
        for step in order:
            self.step = step
            waiting = arrivals.pop(step)
            source, _, stack = waiting[0]
            continues = entries[step] == 1 and len(source.successors) == 1 and source is self.passage
            alone = step.op in ("for_iter", "async_for") or self.left_loop
            if not continues or alone or source.scope is not self.graph.scope_of[step]:
                joins[step] = self.join(waiting)
                self.passage, stack = joins[step][0], joins[step][1].copy()
            self.left_loop = False
            stacks = self.execute(step, stack) or [stack] * len(step.successors)
            if step.op != "end_finally":
                self.passage.successors = [self.passage] * len(step.successors)  # until they are linked
            for slot, (successor, leaving) in enumerate(zip(step.successors, stacks, strict=True)):
                arrival = (self.passage, slot, leaving if len(stacks) == 1 else leaving.copy())
                if successor in joins:
                    self.link(arrival, successor, *joins[successor], closes_loop=True)
                else:
                    arrivals.setdefault(successor, []).append(arrival)
        return self.result

    def join(self, arrivals: list[_Arrival]) -> tuple[Passage, Stack, list[int]]:
        """A new passage for the current step, its stack, and the slots that each way in must assign."""
        stack = arrivals[0][2].copy()
        merged = [
            slot
            for slot, atom in enumerate(stack)
            if (self.step, slot) in self.varying or any(other[slot] is not atom for _, _, other in arrivals)
        ]
        for slot in merged:
            stack[slot] = Expr("temp")
        iterators = tuple(atom for atom in stack if atom in self.iterators)
        passage = Passage(self.step.index, self.graph.scope_of[self.step], iterators)
        passage.joined = tuple(stack[slot] for slot in merged)
        for arrival in arrivals:
            self.link(arrival, self.step, passage, stack, merged, closes_loop=False)
        return passage, stack, merged

    def link(
        self,
        arrival: _Arrival,
        step: Step,
        target: Passage,
        stack: Stack,
        merged: list[int],
        closes_loop: bool,
    ) -> None:
        source, slot, leaving = arrival
        moves = [(stack[place], leaving[place]) for place in merged]
        if closes_loop:
            self.varying.update(
                (step, place) for place, atom in enumerate(stack) if atom is not leaving[place]
            )
            # The moves happen at once, and one may read what another writes.
            spares = [Expr("temp") for _ in moves]
            moves = [(spare, old) for spare, (_, old) in zip(spares, moves, strict=True)] + [
                (new, spare) for spare, (new, _) in zip(spares, moves, strict=True)
            ]
        if moves and len(source.successors) > 1:
            edge = Passage(step.index, source.scope_of_edge(slot), source.iterators, [], [target])
            source.successors[slot] = edge
            source, slot = edge, 0
        for new, old in moves:
            self.result.uses[old] += 1
            source.statements.append(tree.Assign([new], old, index=step.index, position=step.position))
        source.successors[slot] = target

    def take(self, stack: Stack, count: int, peek: int = 0) -> list[Expr]:
        """Pop `count` slots as operands, with `peek` more that stay."""
        atoms = [atom for atom in stack[len(stack) - count - peek :] if atom is not _NULL]
        del stack[len(stack) - count :]
        for atom in atoms:
            self.result.uses[atom] += 1
        return atoms

    def expr(self, op: str, arg: Any = None, operands: list[Expr] | None = None) -> Expr:
        return Expr(op, arg, operands or [], self.step.position)

    def emit(self, statement: Statement) -> None:
        statement.index, statement.position = self.step.index, self.step.position
        self.passage.statements.append(statement)

    def compute(self, op: str, arg: Any, operands: list[Expr]) -> Expr:
        temp = Expr("temp")
        self.emit(tree.Assign([temp], self.expr(op, arg, operands)))
        return temp

    def execute(self, step: Step, stack: Stack) -> list[Stack] | None:
        """Change `stack` as `step` does; or return the stack for each successor, if they differ."""
        op, arg = step.op, step.arg
        if op in _ACCESSES:
            self.access(op, arg, stack)
        elif op in ("const", "null"):
            stack.append(_NULL if op == "null" else self.expr("const", arg))
        elif op in ("pop", "pop_except"):
            self.left_loop = stack.pop() in self.iterators
        elif op == "copy":
            stack.append(stack[-arg])
        elif op == "swap":
            stack[-1], stack[-arg] = stack[-arg], stack[-1]
        elif op == "push_exc_info":
            stack.insert(-1, _NULL)
        elif op == "bind":
            self.access(arg[0], arg[1], stack)
            self.result.bindings.add(self.passage.statements[-1])
        elif len(step.successors) != 1:
            return self.control(step, stack)
        elif op not in ("idle", "catch"):
            self.operate(op, arg, stack)
        return None

    def access(self, op: str, name: str | None, stack: Stack) -> None:
        verb, place = _ACCESSES[op]
        kind, count = _PLACES[place]
        operands = self.take(stack, count)
        if verb == "load":
            stack.append(self.compute(kind, name, operands))
        elif verb == "store":
            self.emit(tree.Assign([self.expr(kind, name, operands)], *self.take(stack, 1)))
        else:
            self.emit(tree.Delete(self.expr(kind, name, operands)))

    def control(self, step: Step, stack: Stack) -> list[Stack] | None:
        match step.op:
            case "branch":
                (test,) = self.take(stack, 1)
                self.emit(
                    tree.If(
                        test if step.arg == "true" else self.expr("is", False, [test, self.expr("const")])
                    )
                )
            case "for_iter" | "async_for":
                iterator, item = stack[-step.arg], Expr("temp")
                self.result.uses[iterator] += 1
                self.iterators.add(iterator)
                self.emit(tree.For(item, iterator, step.op == "async_for", header=step.index))
                return [[*stack, item], stack[: -step.arg]]
            case "try" | "finally":
                (kept, lasti), exception = step.arg, Expr("temp")
                self.passage.opens = self.graph.opens[step]
                self.emit(tree.Try(handlers=[tree.Handler(None, exception)]))
                if step.op == "finally":
                    handling = self.passage.opens[1]
                    self.result.finally_ends[handling] = Passage(step.index, handling)
                return [stack, [*stack[:kept], *[_NULL] * lasti, exception]]
            case "with":
                (is_async, exit_slots), value = step.arg, Expr("temp")
                self.passage.opens = (self.graph.opens[step][0], self.passage.scope)
                self.emit(tree.With(self.take(stack, 1)[0], value, is_async))
                stack += [_NULL] * exit_slots
                return [[*stack, value], [*stack, _NULL]]
            case "end_finally":
                self.passage.successors = [self.result.finally_ends[self.passage.scope]]
                self.passage.successors[0].index = step.index
            case "return":
                self.emit(tree.Return(*self.take(stack, 1)))
            case "return_const":
                borrowed = step.position in self.positions or step.position.lineno is None
                self.emit(
                    tree.Return(None if step.arg is None and borrowed else self.expr("const", step.arg))
                )
            case "raise":
                exception_and_cause = [*self.take(stack, step.arg), None, None]
                self.emit(tree.Raise(exception_and_cause[0], exception_and_cause[1]))
            case _:
                self.emit(tree.Raise(self.take(stack, 1)[0], again=True))
        return None

    def operate(self, op: str, arg: Any, stack: Stack) -> None:
        if op in _ADDITIONS:
            operands = self.take(stack, 2 if op == "map_add" else 1)
            self.result.uses[stack[-arg]] += 1
            # An addition gives the container back, for the next one; but not within a comprehension.
            result = self.compute(op, None, [stack[-arg], *operands])
            if arg == 1:
                stack[-1] = result
        elif op in ("unpack", "unpack_star"):
            items = [Expr("temp") for _ in range(arg if op == "unpack" else sum(arg) + 1)]
            pattern = items.copy()
            if op == "unpack_star":
                pattern[arg[0]] = self.expr("starred", None, [items[arg[0]]])
            self.emit(tree.Assign([self.expr("tuple", None, pattern)], *self.take(stack, 1)))
            stack += reversed(items)
        elif op == "exit_with_exception":
            operands = [atom for atom in stack[-arg:] if atom is not _NULL]
            self.result.uses.update(operands)
            stack.append(self.compute(op, None, operands))
        else:
            self.operate_plainly(op, arg, stack)

    def operate_plainly(self, op: str, arg: Any, stack: Stack) -> None:
        effect = (1, arg[1] + 1) if op == "enter_with" else EFFECTS.get(op, (1, 1))
        popped, pushed = effect if isinstance(effect, tuple) else effect(arg)
        operands = self.take(stack, popped, _PEEKS.get(op, 0))
        if op == "call":
            arg = arg[1]
        elif op == "make_function":
            op, arg = "function", (self.define(operands.pop().arg), arg)
        elif op in ("build_map", "build_keyed_map"):
            keys, values = operands[::2], operands[1::2]
            if op == "build_keyed_map":
                keys, values = [self.expr("const", key) for key in operands[-1].arg], operands[:-1]
            op, operands = (
                "dict",
                [self.expr("pair", None, list(pair)) for pair in zip(keys, values, strict=True)],
            )
        if op in _METHOD_LOADS:
            stack += (self.compute(_METHOD_LOADS[op], arg, operands), _NULL)
        elif pushed == 1:
            stack.append(self.compute(_RENAMED.get(op, op), arg, operands))
        elif pushed == 0:
            self.emit(tree.Evaluate(self.expr(op, arg, operands)))
        else:
            results = [Expr("temp") for _ in range(pushed)]
            self.emit(tree.Assign([self.expr("tuple", None, results)], self.expr(op, arg, operands)))
            stack += results
