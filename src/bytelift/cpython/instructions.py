"""The one instruction set that the rest of bytelift sees, whatever the version of CPython.

Wherever `Instruction.origin` is not None, the stack described here mirrors the interpreter's value
stack slot for slot, NULLs included. `EFFECTS` lists every op; its comments give the arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from dis import Positions
from types import CodeType
from typing import Any

from bytelift.cpython.raw import Raw


@dataclass(slots=True, eq=False)
class Instruction:
    op: str
    arg: Any
    position: Positions
    #: The index in `Listing.raws` at which the interpreter can take over to execute this instruction.
    #: None for all but the first of the instructions that one opcode expands to.
    origin: int | None = None
    target: int | None = None
    handler: int | None = None
    #: The depth of the value stack before the instruction; -1 if it is unreachable.
    depth: int = -1


@dataclass(slots=True, eq=False, repr=False)
class Listing:
    code: CodeType
    raws: list[Raw]
    instructions: list[Instruction]
    #: The frame's variables in slot order: locals, other cells, free variables.
    slot_names: tuple[str, ...]
    #: The slots of cells and of free variables.
    cell_slots: frozenset[int]
    #: The first instruction after the prologue, which makes the cells and the generator.
    start: int
    #: By a handler's first instruction: the stack slots that it keeps, and whether the offset of the
    #: raising instruction is pushed under the exception.
    handlers: dict[int, tuple[int, bool]]

    @property
    def first_free(self) -> int:
        """The slot from which on the free variables lie."""
        return len(self.slot_names) - len(self.code.co_freevars)


#: Ops after which control never reaches the next instruction.
NO_FALL_THROUGH = frozenset({"jump", "return", "raise", "reraise"})

Effect = tuple[int, int]

#: Slots popped and pushed when an op falls through. Slots that are only looked at do not count.
EFFECTS: dict[str, Effect | Callable[[Any], Effect]] = {
    "nop": (0, 0),
    "const": (0, 1),  # the value
    "null": (0, 1),
    "pop": (1, 0),
    "copy": (0, 1),  # distance from the top, which is 1
    "swap": (0, 0),  # likewise
    # Variables, by slot.
    "load_local": (0, 1),
    "store_local": (1, 0),
    "delete_local": (0, 0),
    "take_local": (0, 1),  # moves the slot's content, possibly NULL, to the stack
    "load_closure": (0, 1),  # the cell itself
    "make_cell": (0, 0),
    "load_cell": (0, 1),
    "store_cell": (1, 0),
    "delete_cell": (0, 0),
    "load_mapping_or_cell": (1, 1),
    # Variables and attributes, by name.
    "load_global": (0, 1),
    "store_global": (1, 0),
    "delete_global": (0, 0),
    "load_name": (0, 1),
    "store_name": (1, 0),
    "delete_name": (0, 0),
    "load_mapping_or_global": (1, 1),
    "load_attr": (1, 1),
    "store_attr": (2, 0),  # stack: value, object
    "delete_attr": (1, 0),
    "load_method": (1, 2),
    "load_special": (1, 2),  # a method of the object's type
    "load_super_attr": (3, 1),  # (name, whether `super` was given arguments); stack: super, class, self
    "load_super_method": (3, 2),
    # Operators.
    "binary": (2, 1),  # '+', '//', '+=', ...
    "unary": (1, 1),  # '-', '+', '~', 'not'
    "to_bool": (1, 1),
    "compare": (2, 1),  # '<', '==', ...
    "is": (2, 1),  # whether negated
    "contains": (2, 1),  # whether negated; stack: item, container
    "get_item": (2, 1),
    "set_item": (3, 0),  # stack: value, container, key
    "delete_item": (2, 0),
    # Containers and strings, by count.
    "build_slice": lambda count: (count, 1),
    "build_tuple": lambda count: (count, 1),
    "build_list": lambda count: (count, 1),
    "build_set": lambda count: (count, 1),
    "build_map": lambda count: (2 * count, 1),
    "build_keyed_map": lambda count: (count + 1, 1),  # stack: the values, a tuple of keys
    "build_string": lambda count: (count, 1),
    "unpack": lambda count: (1, count),
    "unpack_star": lambda counts: (1, sum(counts) + 1),  # (before, after)
    "list_to_tuple": (1, 1),
    "convert": (1, 1),  # 's', 'r' or 'a'
    "format": lambda how: (1 + how[1], 1),  # (conversion or '', whether there is a format spec)
    "interpolate": lambda how: (2 + how[1], 1),  # likewise; stack: value, its source text, spec
    # Additions to a container, by its distance from the top once the operands are popped.
    "list_append": (1, 0),
    "list_extend": (1, 0),
    "set_add": (1, 0),
    "set_update": (1, 0),
    "map_add": (2, 0),
    "dict_update": (1, 0),
    "dict_merge": (1, 0),
    # Calls. Under the arguments lie a callable and NULL in either order, or a callable and self.
    "call": lambda how: (how[0] + 2, 1),  # (number of arguments, names of the trailing keyword arguments)
    "call_star": lambda slots: (slots, 1),  # 3, or 4 with a mapping (or NULL) of keywords on top
    # Some of 'defaults', 'kwdefaults', 'annotations', 'annotate', 'closure', as they lie under the code.
    "make_function": lambda parts: (len(parts) + 1, 1),
    "intrinsic": lambda how: (how[1], 1),  # (name, number of operands): a helper of the interpreter
    "import_name": (2, 1),  # (name, whether lazy); stack: level, names
    "import_from": (0, 1),  # name
    # Control.
    "jump": (0, 0),
    "branch": (1, 0),  # jumps if the value is 'true', 'false', 'none' or 'not_none'
    "get_iter": (1, 1),
    "for_iter": (0, 1),  # the number of iterator slots, which it pops before it jumps
    "return": (1, 0),
    "raise": lambda count: (count, 0),
    "reraise": (1, 0),
    # Handlers and `with`.
    "push_exc_info": (1, 2),  # leaves the exception handled before, under the new one
    "pop_except": (1, 0),
    "check_exc_match": (1, 1),
    "check_group_match": (2, 2),  # leaves the rest and the match
    "enter_with": (1, 2),  # whether async; leaves the bound exit method and the result of entering
    "exit_with_exception": (0, 1),  # the distance to the exit method
    # Generators and coroutines.
    "start_generator": (0, 1),
    "yield": (1, 1),
    "get_yield_from_iter": (1, 1),
    "get_awaitable": (1, 1),
    "get_aiter": (1, 1),
    "get_anext": (0, 1),
    "send": (1, 1),  # the slots it drops from under the result before it jumps
    "end_send": lambda slots: (slots + 1, 1),  # drops the slots under the top
    "cleanup_throw": (2, 1),
    "end_async_for": (2, 0),
    # Patterns. All but `match_class` leave their operands.
    "get_len": (0, 1),
    "match_mapping": (0, 1),
    "match_sequence": (0, 1),
    "match_keys": (0, 1),
    "match_class": (3, 1),  # the number of positional patterns; stack: subject, class, keyword names
}


def stack_effect(instruction: Instruction) -> Effect:
    """The slots that `instruction` pops and pushes when it falls through."""
    effect = EFFECTS[instruction.op]
    return effect if isinstance(effect, tuple) else effect(instruction.arg)


def depth_at_target(instruction: Instruction) -> int:
    """The depth of the stack once `instruction` has jumped."""
    if instruction.op in ("for_iter", "send"):
        dropped: int = instruction.arg
        return instruction.depth - dropped
    return instruction.depth - stack_effect(instruction)[0]
