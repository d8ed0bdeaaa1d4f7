"""What is kept of a compile for `explain`, and what the `bytelift` logger is told.

Little is worked out here, since compile time matters: listings are made later, from the captured IR.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from types import FrameType, FunctionType
from typing import NamedTuple

import numpy as np

from bytelift.capture.source import Source
from bytelift.capture.state import Profile
from bytelift.cpython.frames import NULL, read_frame
from bytelift.graph import loop_tree
from bytelift.ir.exits import Exit, Site
from bytelift.ir.nodes import Function, Node, successors_of
from bytelift.library import sharing
from bytelift.library.numpy.values import describe_array
from bytelift.runtime.compiling import outside_the_lock

_ARGS, _ATTR = attrgetter("args"), attrgetter("attr")


class Captured:
    """A function as capture left it. The passes work in place, so this notes all that they change."""

    def __init__(self, function: Function, profile: Profile) -> None:
        self._function = copy.copy(function)
        self._blocks = [
            (block, block.params.copy(), block.nodes.copy(), block.successors) for block in function.blocks()
        ]
        nodes = [node for _, _, nodes, _ in self._blocks for node in nodes]
        self._args, self._attrs = list(map(_ARGS, nodes)), list(map(_ATTR, nodes))
        self._lost = profile.lost_bets.copy(), profile.lost_kinds.copy()

    def rebuild(self) -> tuple[Function, Profile]:
        """A copy, on which the passes do again what they did."""
        blocks = {block: copy.copy(block) for block, *_ in self._blocks}
        twins = {node: copy.copy(node) for _, params, nodes, _ in self._blocks for node in params + nodes}
        contents = zip(self._args, self._attrs, strict=True)
        for original, params, nodes, successors in self._blocks:
            block = blocks[original]
            block.params, block.nodes = [twins[each] for each in params], [twins[each] for each in nodes]
            block.successors = tuple(blocks[each] for each in successors)
            for node in block.params + block.nodes:
                node.block = block
            for node in block.nodes:
                args, node.attr = next(contents)
                node.args = tuple(twins.get(arg, arg) for arg in args)
        lost_bets, lost_kinds = self._lost
        function = replace(self._function, entry=blocks[self._function.entry])
        return function, Profile(lost_bets=lost_bets, lost_kinds=lost_kinds)


class Launch(NamedTuple):
    """A call that may run a kernel, or share its work among threads."""

    #: The serial numbers of the call or, if it runs a Python loop, of that loop's nodes.
    serials: tuple[int, ...]
    flag: int
    runs_kernel: bool
    runs_loop: bool

    @property
    def has_shared(self) -> bool:
        return sharing.has_shared(self.flag)


def generated_callees(node: Node) -> Iterable[Node]:
    """The arguments that are kernels or tasks, and not routines."""
    return (arg for arg in node.args if arg.op == "address_of" and arg.attr.unit is None)


def launch_of(call: Node, flag: int, function: Function, captured_until: int) -> Launch:
    is_generated = any(generated_callees(call))
    if call.id < captured_until or not is_generated:
        return Launch((call.id,), flag, is_generated, False)
    # A pass has put the call in front of the loop whose iterations it runs.
    block = call.block
    while block and not block.is_header:
        block = next(iter(block.successors), None)
    loops = loop_tree(function.entry, successors_of).loops
    inside = [each for loop in loops if loop.header is block for each in loop.blocks]
    return Launch(tuple(node.id for each in inside for node in each.nodes), flag, False, True)


def types_at(source: Source, index: int, frame: FrameType) -> dict[str, str]:
    """The live variables at a port, each with its type in words."""
    slots, live = read_frame(frame, source.slot_count, 0).slots, source.live(index)
    return {
        name: _describe(value)
        for slot, (name, value) in enumerate(zip(source.listing.slot_names, slots, strict=True))
        if live >> slot & 1 and slot not in source.listing.cell_slots and value is not NULL
    }


def _describe(value: object) -> str:
    if type(value) is np.ndarray:
        flags = value.flags
        order = "" if flags.c_contiguous else " in Fortran order" if flags.f_contiguous else " with gaps"
        return describe_array(value.dtype.type, value.ndim) + order
    if type(value) is FunctionType:
        return f"the function {value.__qualname__}"
    return "None" if value is None else type(value).__name__


def log(site: Site, message: str, exits: Iterable[Exit] = ()) -> None:
    """Tell of an event, and of the breaks among the exits. Nobody listens who has not imported `logging`."""
    if "logging" in sys.modules:
        outside_the_lock(lambda: _log(site, message, exits))


def _log(site: Site, message: str, exits: Iterable[Exit]) -> None:
    import logging

    logger = logging.getLogger("bytelift")
    if logger.isEnabledFor(logging.DEBUG):
        logger.debug("%s:%d: %s", site.filename, site.line, message)
        breaks = ((*exit_.site[:2], exit_.reason) for exit_ in exits if exit_.kind == "break")
        for each in dict.fromkeys(breaks):
            logger.debug("%s:%d: break: %s", *each)
