"""How a region hands its frame back: recipes for values, and the snapshots made of them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal, NamedTuple

from bytelift.ir.nodes import Callee, Node
from bytelift.ir.records import record


@record
class Recipe:
    """An object that has not been built: `maker(words, count)` returns a new reference to it."""

    maker: Callee
    operands: tuple[Node | Recipe, ...]


class Step(NamedTuple):
    maker: Callee
    #: Indexes of the arguments of the node that holds the plan; ~n is what step n made.
    operands: tuple[int, ...]


class Plan(NamedTuple):
    """A recipe with its nodes taken out, so that passes see them as ordinary arguments."""

    steps: tuple[Step, ...]
    result: int


def flatten(recipe: Node | Recipe) -> tuple[Plan, tuple[Node, ...]]:
    """A recipe that occurs twice becomes one step, which keeps `is` true."""
    steps: list[Step] = []
    leaves: list[Node] = []
    places: dict[Node | Recipe, int] = {}

    def place(item: Node | Recipe) -> int:
        if item not in places:
            if isinstance(item, Node):
                places[item] = len(leaves)
                leaves.append(item)
            else:
                steps.append(Step(item.maker, tuple([place(operand) for operand in item.operands])))
                places[item] = -len(steps)
        return places[item]

    result = place(recipe)
    return Plan(tuple(steps), result), tuple(leaves)


class Site(NamedTuple):
    """An instruction of the user's program."""

    filename: str
    line: int
    code_id: int
    instruction: int


class Bet(NamedTuple):
    """An assumption that makes code faster. One that keeps failing is left out of the next compile."""

    kind: str
    site: Hashable


#: "break": an operation that is not compiled. "check": an operation whose operands need CPython.
#: "quiet": a return, a poll or a path that ends in `raise`. "decline": the region does not fit the frame.
ExitKind = Literal["break", "check", "quiet", "decline"]


@record
class Exit:
    """The attribute of a `guard` or `exit`. The plan's operands index the node's last `width` arguments."""

    kind: ExitKind
    reason: str
    site: Site
    plan: Plan | None = None
    width: int = 0
    bet: Bet | None = None
    #: Nanoseconds that the region has saved on its way here, loops counted once.
    saved: int = 0
    #: How many arguments just before the snapshot's are references that the exit must drop.
    owned: int = 0


class ExitArgs(NamedTuple):
    test: Node | None
    #: The object whose class is reported when the bet fails.
    witness: Node | None
    owned: tuple[Node, ...]
    snapshot: tuple[Node, ...]


def exit_args(node: Node) -> ExitArgs:
    args, is_guard = node.args, node.op == "guard"
    snapshot = len(args) - node.attr.width
    owned = snapshot - node.attr.owned
    witness = args[is_guard] if owned > is_guard else None
    return ExitArgs(args[0] if is_guard else None, witness, args[owned:snapshot], args[snapshot:])


class Spill(NamedTuple):
    """The attribute of a `spill`: a variable's recipe is parked until an exit needs it."""

    frame: int
    slot: int
    plan: Plan
