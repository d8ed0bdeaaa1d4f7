"""Chooses the instructions that get a port.

Wherever the interpreter may have had to step in, a port follows soon. But a dormant port still costs three
opcodes, so there is none that would only lead to the next one or out of the function.
"""

from collections.abc import Collection

from bytelift.cpython.instructions import NO_FALL_THROUGH, Listing, stack_effect
from bytelift.cpython.landings import TRIVIAL_OPS, can_enter, jump_targets, returns_at

_STATEMENT_ENDS = NO_FALL_THROUGH | (
    {"nop", "pop", "branch", "pop_except", "set_item", "delete_item"}
    | {f"{verb}_{place}" for verb in ("store", "delete") for place in ("local", "cell", "global", "attr")}
)

#: Ops that are not worth entering a region for.
_IDLE_OPS = TRIVIAL_OPS | (
    {"load_global", "load_cell", "load_closure", "take_local", "delete_local"}
    | {"unpack", "get_iter", "pop_except"}
)

#: Ops at which any region ends.
_FINAL_OPS = frozenset(
    {"return", "raise", "reraise", "check_exc_match", "check_group_match", "import_name", "intrinsic"}
    | {"yield", "get_awaitable", "get_yield_from_iter", "get_aiter", "get_anext"}
    | {"enter_with", "load_special"}
)


def port_sites(listing: Listing, loop_headers: Collection[int]) -> list[int]:
    """The indexes of the instructions that should have a port, in order."""
    fixed = {index for index in (listing.start, *loop_headers) if can_enter(listing, index)}
    candidates = {
        index
        for index in range(listing.start, len(listing.instructions))
        if (
            listing.instructions[index - 1].op in ("call", "call_star", "for_iter") or _starts(listing, index)
        )
        and can_enter(listing, index)
    }
    targets = jump_targets(listing)
    for index in fixed:
        # No region stops on the way from a port to these.
        while listing.instructions[index].op in TRIVIAL_OPS - {"jump"} and index + 1 not in targets:
            index += 1
            candidates.discard(index)
    possible = fixed | candidates
    return sorted(fixed | {index for index in candidates if _leads_to_work(listing, index, possible)})


def end_sites(listing: Listing, width: int) -> list[int]:
    """The returns and yields before which a port fits into a host of this width."""
    return [
        index
        for index, instruction in enumerate(listing.instructions)
        if instruction.op in ("return", "yield", "const", "load_local")
        and (instruction.op == "yield" or returns_at(listing, index))
        and can_enter(listing, index)
        and instruction.depth <= width
    ]


def _starts(listing: Listing, index: int) -> bool:
    """Whether a statement begins here, as far as bytecode shows: a new line needs nothing of the last."""
    previous, instruction = listing.instructions[index - 1 : index + 1]
    return (
        previous.op in _STATEMENT_ENDS
        and previous.position.lineno != instruction.position.lineno
        and instruction.op not in ("nop", "copy", "swap", "jump")
        and stack_effect(instruction)[0] == 0
    )


def _leads_to_work(listing: Listing, index: int, ports: set[int]) -> bool:
    """Whether a region entered here would do anything before it reached one of `ports`, or its end."""
    while (instruction := listing.instructions[index]).op in _IDLE_OPS:
        following = index + 1 if instruction.target is None else instruction.target
        if following in ports or following == index:
            return False
        if following < index and listing.instructions[following].op in _IDLE_OPS:
            return True  # Perhaps a loop, which must not be followed for ever.
        index = following
    return instruction.op not in _FINAL_OPS and not _leaves_with_block(listing, index)


def _leaves_with_block(listing: Listing, index: int) -> bool:
    """Whether this is the call `__exit__(None, None, None)`."""
    arguments = listing.instructions[index - 3 : index]
    is_call = listing.instructions[index].op == "call"
    return is_call and all(argument.op == "const" and argument.arg is None for argument in arguments)
