"""Builds hosts and resumers: a function's own bytecode, with ports spliced in and landings appended.

A port stands just before its instruction, with that instruction's position and handler::

    if port.awake is not None:
        pad the stack to the host's width with False
        do:
            if port.enter():              # exactly True or False
                goto the landing tree
        while port.missed()
        pop the padding

`enter` either leaves the frame alone and returns False (or raises), or rewrites its slots and stack and
returns True. The tree then consumes the route, and nothing can raise until the landing is reached.

Even a dormant port costs three opcodes, and a running frame cannot be given other code. So the loops are
there a second time, without ports. A dormant loop header whose `body_awake` is None jumps into that copy, and
the copy jumps back at the first port after a loop, and wherever it enters one.

The entry port may have a door before it::

    push ATOMIC_CALL
    if -door:                             # the function's result has replaced ATOMIC_CALL
        return it
    if pop() is not ATOMIC_CALL:          # a region has run, and its stack has been set aside
        pad the stack
        ~door
        goto the landing tree
"""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from dis import Positions
from inspect import CO_VARARGS, CO_VARKEYWORDS
from opcode import opmap
from types import CodeType
from typing import Any, NamedTuple

from bytelift.cpython.atomic_call import ATOMIC_CALL
from bytelift.cpython.instructions import Listing
from bytelift.cpython.landings import Landing, Plan, Route, plan_landings, reachable, returns_at
from bytelift.cpython.raw import NO_POSITION, Handler, Raw, assemble
from bytelift.cpython.sites import port_sites
from bytelift.cpython.versions import CALL_OPCODES, NULL_BELOW_CALLABLE, VERSION

__all__ = ["ABOVE_PADDING", "Host", "build_host", "build_resumer", "plan_landings", "port_sites"]

_MATRIX_MULTIPLY = 4
#: The stack slots that a port uses above its padding.
ABOVE_PADDING = 2
_QUIET_JUMP = "JUMP_NO_INTERRUPT"

# A borrowed reference on the stack would dangle once a region had replaced the variable.
_OWNING_LOADS = {"LOAD_FAST_BORROW": "LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW": "LOAD_FAST_LOAD_FAST"}


class Host(NamedTuple):
    code: CodeType
    width: int
    routes: dict[Landing, Route]


def build_host(
    listing: Listing,
    ports: Mapping[int, object],
    loop_headers: Collection[int],
    plan: Plan | None = None,
    loop_exits: Collection[int] | None = None,
    door: object = None,
) -> Host:
    """The function's code with a port before each instruction in `ports`.

    The plan may be one for more ports. Loops are copied if the instructions at which they end are given.
    """
    plan = plan or plan_landings(listing, ports, loop_headers)
    return Host(_Writer(listing, ports, loop_headers, plan, loop_exits).write(door=door), *plan)


def build_resumer(
    listing: Listing,
    ports: Mapping[int, object],
    loop_headers: Collection[int],
    filler: object,
    plan: Plan | None = None,
    loop_exits: Collection[int] | None = None,
) -> CodeType:
    """Like the host, but it starts wherever `filler.enter()` sends it, with the frame which that writes.

    Only a first positional parameter is kept, because `super()` refuses to work without one.
    """
    code, plan = listing.code, plan or plan_landings(listing, ports, loop_headers)
    return _Writer(listing, ports, loop_headers, plan, loop_exits).write(
        filler,
        co_argcount=min(1, code.co_argcount),
        co_posonlyargcount=0,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~(CO_VARARGS | CO_VARKEYWORDS),
    )


def _copy(raw: Raw) -> Raw:
    return Raw(_OWNING_LOADS.get(raw.opname, raw.opname), raw.arg, raw.target, raw.handler, raw.position)


class _Writer:
    """Appends raw instructions, each with the current position and handler."""

    def __init__(
        self,
        listing: Listing,
        ports: Mapping[int, object],
        loop_headers: Collection[int],
        plan: Plan,
        loop_exits: Collection[int] | None,
    ) -> None:
        self.listing = listing
        self.ports = ports
        self.plan = plan
        self.raws: list[Raw] = []
        self.position: Positions = NO_POSITION
        self.handler: Handler | None = None
        self.constants = list(listing.code.co_consts)
        self.names = list(listing.code.co_names)
        self.constant_indexes: dict[int, int] = {}
        self.paddings: dict[int, tuple[bool, ...]] = {}
        self.jumps_to_tree: list[Raw] = []
        # By original raw: its copy, and where jumps to it now go, which is its port if it has one.
        self.copies = {raw: _copy(raw) for raw in listing.raws}
        self.entries = dict(self.copies)
        self.loop_exits = loop_exits or ()
        self.copied_loops = set() if loop_exits is None else ports.keys() & loop_headers
        first = min((listing.instructions[index].origin or 0 for index in self.copied_loops), default=None)
        self.portless = {} if first is None else {raw: _copy(raw) for raw in listing.raws[first:]}

    def write(self, filler: object = None, door: object = None, **replacements: Any) -> CodeType:
        listing = self.listing
        port_at = {self.original(index): index for index in self.ports}
        first = self.original(listing.start)
        for raw, copy in self.copies.items():
            if raw is first and filler is not None:
                self.write_filler(filler)
            if raw is first and door is not None:
                self.write_door(door)
            if raw in port_at:
                self.entries[raw] = self.write_port(port_at[raw])
            self.raws.append(copy)
            follows_yield = VERSION >= (3, 12) and raw.opname == "RESUME" and raw.arg & 3 == 1
            if follows_yield or (VERSION == (3, 12) and raw.opname == "CALL"):
                # A tracer would be told the line again if the frame went on at a jump target.
                self.raws.append(Raw("NOP", handler=raw.handler, position=raw.position))
        # The tree comes last, since finding the line of a warning takes time in proportion to its offset.
        self.write_portless_copy()
        self.write_tree()

        # Until now, jumps and handlers that pass through a port have named original raws.
        handlers: dict[Handler, Handler] = {}
        for raw in self.raws:
            if raw.target is not None:
                raw.target = self.entries.get(raw.target, raw.target)
            if (handler := raw.handler) is not None:
                if handler not in handlers:
                    handlers[handler] = handler._replace(target=self.entries[handler.target])
                raw.handler = handlers[handler]
        room = self.plan.width * (1 if door is None else 2) + ABOVE_PADDING
        return assemble(
            self.raws,
            listing.code,
            co_consts=tuple(self.constants),
            co_names=tuple(self.names),
            co_stacksize=max(listing.code.co_stacksize, room),
            **replacements,
        )

    def original(self, index: int) -> Raw:
        origin = self.listing.instructions[index].origin
        assert origin is not None
        return self.listing.raws[origin]

    def act_as(self, index: int) -> None:
        self.position = self.listing.instructions[index].position
        self.handler = self.original(index).handler

    def emit(self, opname: str, arg: int = 0, target: Raw | None = None) -> Raw:
        raw = Raw(opname, arg, target, self.handler, self.position)
        self.raws.append(raw)
        return raw

    def load(self, value: object) -> Raw:
        index = self.constant_indexes.setdefault(id(value), len(self.constants))
        if index == len(self.constants):
            self.constants.append(value)
        return self.emit("LOAD_CONST", index)

    def load_attribute(self, owner: object, name: str) -> Raw:
        if name not in self.names:
            self.names.append(name)
        first = self.load(owner)
        self.emit("LOAD_ATTR", self.names.index(name) << (VERSION >= (3, 12)))
        return first

    def pad(self, count: int) -> None:
        if count:
            self.load(self.paddings.setdefault(count, (False,) * count))
            self.emit("UNPACK_SEQUENCE", count)

    def pop(self, count: int) -> None:
        for _ in range(count):
            self.emit("POP_TOP")

    def call(self) -> None:
        for opname in CALL_OPCODES:
            self.emit(opname)

    def enter(self, port: object) -> Raw:
        first = self.load_attribute(port, "enter")
        self.load(ATOMIC_CALL)
        self.emit("BINARY_OP", _MATRIX_MULTIPLY)
        return first

    def write_filler(self, filler: object) -> None:
        self.position, self.handler = self.raws[-1].position, None
        self.pad(self.plan.width - self.listing.instructions[self.listing.start].depth)
        self.enter(filler)
        self.pop(1)
        self.jumps_to_tree.append(self.emit("JUMP_FORWARD"))

    def write_door(self, door: object) -> None:
        self.act_as(self.listing.start)
        self.load(ATOMIC_CALL)
        self.load(door)
        self.emit("UNARY_NEGATIVE")
        unfinished = self.emit("POP_JUMP_IF_FALSE")
        self.emit("RETURN_VALUE")
        unfinished.target = self.load(ATOMIC_CALL)
        self.emit("IS_OP")
        self.emit("POP_JUMP_IF_TRUE", target=self.original(self.listing.start))
        self.pad(self.plan.width)
        self.load(door)
        self.emit("UNARY_INVERT")
        self.pop(1)
        self.jumps_to_tree.append(self.emit("JUMP_FORWARD"))

    def write_port(self, index: int) -> Raw:
        # All of it is in line: the dormant jump stays short, and a tracer sees no line twice.
        port = self.ports[index]
        padding = self.plan.width - self.listing.instructions[index].depth
        self.act_as(index)
        first = self.load_attribute(port, "awake")
        if index in self.copied_loops:
            awake = self.emit("POP_JUMP_IF_NOT_NONE")
            self.load_attribute(port, "body_awake")
            self.emit("POP_JUMP_IF_NOT_NONE", target=self.copies[self.original(index)])
            self.emit("JUMP_FORWARD", target=self.portless[self.original(index)])
            awake.target = self.emit("NOP")
        else:
            self.emit("POP_JUMP_IF_NONE", target=self.copies[self.original(index)])
        self.pad(padding)
        retry = self.enter(port)
        self.jumps_to_tree.append(self.emit("POP_JUMP_IF_TRUE"))

        if NULL_BELOW_CALLABLE:
            self.emit("PUSH_NULL")
        self.load_attribute(port, "missed")
        if not NULL_BELOW_CALLABLE:
            self.emit("PUSH_NULL")
        self.call()
        if "TO_BOOL" in opmap:
            self.emit("TO_BOOL")
        declined = self.emit("POP_JUMP_IF_FALSE")
        self.emit(_QUIET_JUMP, target=retry)
        after = len(self.raws)
        self.pop(padding)
        declined.target = self.raws[after] if padding else self.copies[self.original(index)]
        return first

    def write_portless_copy(self) -> None:
        after_loops = self.ports.keys() & reachable(self.listing, self.loop_exits, self.ports)
        ways_back = {self.original(index): index for index in after_loops | self.copied_loops}
        # Where the jumps of the copy go. Only a back edge may skip the way back at a header.
        places: dict[Raw, Raw] = {}
        forward: list[Raw] = []
        for raw, copy in self.portless.items():
            places[raw] = copy
            if raw in ways_back:
                self.position, self.handler = NO_POSITION, raw.handler
                places[raw] = self.emit(_QUIET_JUMP, target=raw)
            self.raws.append(copy)
            if (target := raw.target) in places:
                assert target
                is_circuit = ways_back.get(target) not in after_loops
                copy.target = self.portless[target] if is_circuit else places[target]
            elif target:
                forward.append(copy)
        for copy in forward:
            assert copy.target
            copy.target = places.get(copy.target, copy.target)

    def write_tree(self) -> None:
        paths = sorted((route[::-1], landing) for landing, route in self.plan.routes.items())
        # Subtrees still to write: the jumps to one, its range of paths, and how many bits are consumed.
        pending = [(self.jumps_to_tree, 0, len(paths), 0)]
        while pending:
            jumps, low, high, level = pending.pop()
            first = len(self.raws)
            self.position, self.handler = NO_POSITION, None
            path, landing = paths[low]
            for bit in range(level, len(path)):
                if path[bit] == paths[high - 1][0][bit]:
                    self.emit("POP_TOP")
                else:
                    split = bisect_left(paths, ((*path[:bit], True),), low, high)
                    pending.append(([self.emit("POP_JUMP_IF_TRUE")], split, high, bit + 1))
                    high = split
            self.write_landing(*landing)
            for jump in jumps:
                jump.target = self.raws[first]

    def write_landing(self, kind: str, index: int) -> None:
        original = self.original(index)
        if kind == "call":
            self.act_as(index)
            self.call()
            self.emit(_QUIET_JUMP, target=self.original(index + 1))
        elif kind == "poll":
            # Up to 3.12, an interrupted jump raises into the handler of whatever precedes its target.
            self.act_as(index)
            skip = self.emit("JUMP_FORWARD")
            onward = self.emit(_QUIET_JUMP, target=original)
            skip.target = self.emit("JUMP_BACKWARD", target=onward)
        elif returns_at(self.listing, index):
            self.act_as(index)
            self.emit(original.opname, original.arg)
        else:
            self.emit(_QUIET_JUMP, target=self.copies[original])
