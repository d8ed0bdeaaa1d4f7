"""A graph of single instructions, in which the compiler's idioms and duplicated code are undone.

Ops that appear here first:

    branch       arg: 'true' or 'none'; successors: where to go if so, and if not
    await, yield_from, async_for
    bind         the store of `except ... as name`, which also stands for the unbinding after the clause
    mark         does nothing, but lies just outside a `try`, so that an edge through it enters the `try` anew
    return_const kept apart from other returns, whose position it may share
    idle         the body of an empty infinite loop
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from dis import Positions
from typing import Any

from bytelift.cpython.instructions import NO_FALL_THROUGH, Listing
from bytelift.flow.variables import STORES, Variables
from bytelift.graph import reverse_postorder

_DELEGATIONS = {"get_awaitable": "await", "get_yield_from_iter": "yield_from", "get_anext": "async_for"}
_NAME_STORES = STORES | {"store_name", "store_global"}
_SPECIAL_METHOD_WITH = ["copy", "load_special", "swap", "swap", "load_special", "call"]


@dataclass(slots=True, eq=False, repr=False)
class Step:
    op: str
    arg: Any
    index: int
    position: Positions
    #: The index of the handler's first instruction.
    handler: int | None
    successors: list[Step]

    def become(self, op: str, arg: Any = None, successors: list[Step] | None = None) -> None:
        self.op, self.arg = op, arg
        if successors is not None:
            self.successors = successors


def past_nops(step: Step) -> Step:
    trail: dict[Step, None] = {}
    while step.op == "nop":
        if step in trail:
            step.op = "idle"
            break
        trail[step] = None
        step = step.successors[0]
    for passed in trail:
        passed.successors = [step]
    return step


def following(step: Step) -> list[Step]:
    """The successors of `step`, past any that have become nops."""
    step.successors = [past_nops(each) if each.op == "nop" else each for each in step.successors]
    return step.successors


def build_steps(listing: Listing, variables: Variables, bind_exceptions: bool) -> list[Step]:
    """One step for each instruction. Without `bind_exceptions`, `except ... as` stays stores and deletes."""
    steps = [
        Step(each.op, each.arg, index, each.position, each.handler, [])
        for index, each in enumerate(listing.instructions)
    ]
    reachable = [step for step in steps if listing.instructions[step.index].depth >= 0]
    for step in reachable:
        target = listing.instructions[step.index].target
        if step.op not in NO_FALL_THROUGH:
            step.successors.append(steps[step.index + 1])
        if target is not None:
            step.successors.append(steps[target])
    for step in reachable:
        if step.index in variables.accessed:
            step.arg = variables.names[variables.accessed[step.index]]
        elif step.op == "store_local":
            step.become("pop")  # restores a slot that a comprehension had parked
    _cover_branches(reachable)
    for step in reachable:
        _simplify(step, steps, listing)
    if bind_exceptions:
        _bind_exceptions(reachable, steps)
    _drop_invisible_handlers(reachable, steps)
    _mark_tries(reachable, steps)
    _merge_duplicates(listing, steps)
    return steps


def _cover_branches(reachable: list[Step]) -> None:
    """The compiler forgets the handler of some branches that it rewrites: use that of the value tested."""
    steps = [step for step in reachable if step.op not in ("nop", "jump")]
    for number, step in enumerate(steps):
        if step.op == "branch" and step.handler is None:
            first = number
            while steps[first - 1].op in ("copy", "to_bool") and steps[first - 1].handler is None:
                first -= 1
            for each in steps[first : number + 1]:
                each.handler = steps[first - 1].handler


def _simplify(step: Step, steps: list[Step], listing: Listing) -> None:
    index = step.index
    match step.op:
        case "jump":
            step.become("nop")
        case "make_cell" if index < listing.start:
            step.become("nop")
        case "intrinsic" if step.arg[0] in ("async_gen_wrap", "stopiteration_error"):
            step.become("nop")  # both are part of what a generator means
        case "take_local" | "start_generator":
            step.become("null")
        case "to_bool" if steps[index + 1].op == "branch" or (steps[index + 1].op, steps[index + 1].arg) == (
            "unary",
            "not",
        ):
            step.become("nop")
        case "const" if steps[index + 1].op == "return" and step.position == steps[index + 1].position:
            step.become("return_const", step.arg, [])
        case "branch":
            if step.arg in ("true", "none"):
                step.successors.reverse()
            step.arg = "none" if "none" in step.arg else "true"
        case "send":
            _fold_delegation(step, steps)
        case "enter_with":
            step.arg = (step.arg, 1)
        case "copy":
            window = steps[index : index + 6]
            ops = [each.op for each in window]
            if ops == _SPECIAL_METHOD_WITH:
                step.become("enter_with", (window[1].arg == "__aexit__", 2), window[-1].successors)
            elif ops[1:4] == ["const", "is", "branch"] and callable(window[1].arg):
                # A shortcut for `all(...)` and the like, in front of the ordinary call.
                step.become("nop", None, window[3].successors[1:])


def _fold_delegation(send: Step, steps: list[Step]) -> None:
    """The loop of `send` and `yield` is one `await`, `yield from` or step of an `async for`."""
    index = send.index
    while steps[index].op not in _DELEGATIONS:
        index -= 1
    opener, done = steps[index], send.successors[1]
    successors = [steps[done.index + 1] if done.op == "end_send" else done]
    if opener.op == "get_anext" and opener.handler is not None:
        successors.append(steps[opener.handler + 1])
    opener.become(_DELEGATIONS[opener.op], 1, successors)


def _bind_exceptions(reachable: list[Step], steps: list[Step]) -> None:
    names = set()
    for step in reachable:
        if step.op == "check_exc_match":
            store = past_nops(past_nops(step.successors[0]).successors[0])
            if store.op in _NAME_STORES:
                names.add(store.arg)
                store.become("bind", (store.op, store.arg))
    for step in reachable:
        if step.op in _NAME_STORES and step.arg in names:
            # The compiler's `name = None; del name` has one position; a programmer's has three.
            clear = steps[step.index - 1 : step.index + 2]
            if (
                clear[0].op == "const"
                and clear[2].op.startswith("delete")
                and clear[2].position == step.position
            ):
                for each in clear:
                    each.become("nop")


def _drop_invisible_handlers(reachable: list[Step], steps: list[Step]) -> None:
    """Some handlers only tidy the stack and pass the exception on; that of an `async for` is its exit."""
    visible: dict[int | None, int | None] = {None: None}
    for step in reachable:
        chain = []
        handler = step.handler
        while handler is not None and handler not in visible:
            chain.append(handler)
            first = steps[handler]
            while first.op in ("nop", "swap", "pop"):
                first = first.successors[0]
            if first.op in ("reraise", "end_async_for"):
                handler = first.handler
            else:
                visible[handler] = handler
        visible.update(dict.fromkeys(chain, visible[handler]))
        step.handler = visible[handler]


def outer_handler(handler: int, steps: list[Step]) -> int | None:
    """The handler around the statement that `handler` belongs to."""
    first = steps[handler]
    if first.op == "push_exc_info" and first.handler is not None:
        first = steps[first.handler]
    return first.handler


def _mark_tries(reachable: list[Step], steps: list[Step]) -> None:
    first_covered: dict[int | None, int] = {}
    for step in reachable:
        handler = step.handler
        while handler is not None and handler not in first_covered:
            first_covered[handler] = step.index
            handler = outer_handler(handler, steps)
    for step in reversed(reachable):
        if step.op == "nop" and (after := step.successors[0]).index == step.index + 1:
            handler = after.handler
            if handler is not None and after.index <= first_covered[handler]:
                step.op, step.handler = "mark", outer_handler(handler, steps)


def _merge_duplicates(listing: Listing, steps: list[Step]) -> None:
    """The compiler copies the test of a `while` to the end of its body, and short tails into each branch."""

    def edges(step: Step) -> list[Step]:
        return following(step) if step.handler is None else [*following(step), past_nops(steps[step.handler])]

    seen: dict[Hashable, Step] = {}
    for step in reversed(reverse_postorder(past_nops(steps[0]), edges)):
        if step.position.col_offset is not None:
            depth = listing.instructions[step.index].depth
            # Copies of one loop have the same body, which cannot be found out from its end backward.
            successors = following(step)[step.op in ("for_iter", "async_for") :]
            key = (step.op, identity(step), step.position, step.handler, depth, *successors)
            twin = seen.setdefault(key, step)
            if twin is not step:
                step.become("nop", None, [twin])


def identity(step: Step) -> Hashable:
    """The argument in a form that tells 1 from 1.0 and True."""
    return id(step.arg) if step.op in ("const", "return_const") else step.arg
