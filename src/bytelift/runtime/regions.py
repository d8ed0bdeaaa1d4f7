"""A compiled region: how it is made, and what is kept about it."""

from __future__ import annotations

import ctypes
import functools
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from bytelift import library, settings
from bytelift.backends.llvm import leaving, linker, machine
from bytelift.backends.llvm.loading import Batch
from bytelift.capture.procedures import Entry, entries_in
from bytelift.capture.region import capture_region
from bytelift.capture.source import Source
from bytelift.capture.state import Abandon, Profile, Unsupported
from bytelift.capture.trail import Trail
from bytelift.graph import loop_tree, reverse_postorder
from bytelift.ir.exits import Exit, Site
from bytelift.ir.nodes import Function, Node, serial_numbers, successors_of
from bytelift.library.numpy.errors import FLOATING_POINT_ERROR
from bytelift.library.sharing import flag_calls
from bytelift.passes import optimize
from bytelift.runtime import reviews
from bytelift.runtime.compiling import program_time
from bytelift.runtime.errors import GraphBreak
from bytelift.runtime.records import Captured, Launch, launch_of, log, types_at
from bytelift.runtime.stopwatch import Account, Stopwatch


def _follows_array_work(node: Node) -> bool:
    is_flag_test = node.op == "guard" and node.attr.reason == FLOATING_POINT_ERROR
    return is_flag_test and any(arg.op == "call_words" for arg in node.args[0].args)


@dataclass(eq=False, repr=False)
class Region:
    """It outlives its machine code, for `explain`."""

    site: Site
    exits: list[Exit]
    native: linker.NativeRegion | None = None
    table: ctypes.Array[ctypes.c_int64] | None = None
    checks: int = 0
    compile_seconds: float = 0.0
    has_loop: bool = False
    saved_per_round: int = 0
    #: The exits that throw away a whole array operation, for NumPy to do it again.
    wasteful: set[Exit] = field(default_factory=set)
    #: It counts the iterations of its loops.
    is_metered: bool = False
    #: Its machine code raises GraphBreak in place of a break.
    is_strict: bool = False
    #: By exit: its count and the time when it was last looked at.
    reviews: dict[int, tuple[int, int]] = field(default_factory=dict)
    #: When its savings were last added up: its entries, the nanoseconds saved, and the time.
    audit: tuple[int, int, int] | None = None
    #: The procedures that its machine code calls, and owns.
    callees: list[weakref.ref[Entry]] = field(default_factory=list)
    born: int = field(default_factory=program_time)

    # The rest is only for `explain`.
    #: The live variables at its port, with the types that it was compiled for.
    types: dict[str, str] = field(default_factory=dict)
    trail: Trail = field(default_factory=Trail)
    #: Nodes with a later serial number were made by a pass.
    captured_until: int = 0
    #: The machine code owns it, since both hold the same constants.
    captured: weakref.ref[Captured] | None = None
    #: The serial number of each exit's node.
    serials: dict[Exit, int] = field(default_factory=dict)
    launches: list[Launch] = field(default_factory=list)
    #: By exit: the time that the interpreter took from there.
    accounts: dict[int, Account] = field(default_factory=dict)
    #: The exits that made it outdated, and what its last audit found.
    outdated_by: list[Exit] = field(default_factory=list)
    pays: bool | None = None
    #: The runs of tensor operations that it calls.
    stretches: list[Any] = field(default_factory=list)

    @staticmethod
    def is_break(exit_: Exit) -> bool:
        """A failed check is one too, unless it is a bet: then the region is compiled again without it."""
        return exit_.kind == "break" or (exit_.kind == "check" and exit_.bet is None)

    def time_breaks(self, stopwatch: Stopwatch) -> None:
        assert self.native and self.table is not None
        for number, exit_ in enumerate(self.exits):
            if self.is_break(exit_):
                account = Account(
                    self.table, self.word(number, leaving.TAKEN), self.word(number, leaving.DUE)
                )
                self.accounts[number] = account
                self.native.kept.append(starter := stopwatch.starter(account))
                self.table[self.word(number, leaving.STARTER)] = id(starter)

    def word(self, number: int, name: int) -> int:
        return leaving.RECORDS + leaving.RECORD_SIZE * number + name

    def taken(self, number: int) -> int:
        return self.table[self.word(number, leaving.TAKEN)] if self.table else 0

    @property
    def was_in_vain(self) -> bool:
        """Whether it was compiled and then replaced, having hardly run."""
        is_replaced = self.table is not None and self.native is None
        return is_replaced and sum(map(self.taken, range(len(self.exits)))) <= reviews.FAILURES_PER_BET

    @property
    def wants_attention(self) -> bool:
        return self.table is not None and bool(self.table[leaving.ATTENTION])


def compile_region(
    source: Source,
    index: int,
    frame: FrameType,
    profile: Profile,
    resumer: Callable[[Source], list[Any]],
    *,
    strict: bool,
    metered: bool,
    only_tensors: bool = False,
) -> Region:
    """A region that would not pay gets no machine code, nor one that lacks the tensors it was meant for."""
    started = time.perf_counter()
    library.load()
    reviews.review_procedures(profile)
    site, profile.trail = source.site(index), Trail()
    try:
        # What NumPy makes of a constant or an example is no reason to warn the program.
        with np.errstate(all="ignore"):
            function = capture_region(source, index, frame, profile, resumer)
    except (Abandon, Unsupported) as reason:
        log(site, f"break: {reason}")
        raise
    exits = [node.attr for node in function.nodes() if node.op == "exit"]
    is_empty = not any(exit_.saved for exit_ in exits) and len(function.blocks()) <= 2
    has_loop = bool(loop_tree(function.entry, successors_of).loops)
    may_pay = has_loop or sum(reviews.surplus(exit_) for exit_ in exits if exit_.kind != "check") > 0
    is_empty |= only_tensors and not profile.tensors.is_promising
    if not strict and (is_empty or not (may_pay or settings.current.debug)):
        log(site, f"left {function.name} to the interpreter here, since compiling would not pay", exits)
        return Region(site, exits, trail=_trail_of(function, profile), serials=_serials_of(function))
    quick = profile.tensors.is_mostly_glue(function, has_loop=has_loop)
    region = _link(function, site, profile, strict=strict, metered=metered and has_loop, quick=quick)
    region.has_loop = has_loop
    region.saved_per_round = reviews.saved_per_round(exits)
    region.types = types_at(source, index, frame)
    region.compile_seconds = time.perf_counter() - started
    log(site, f"compiled a region of {function.name} in {region.compile_seconds * 1e3:.0f} ms", exits)
    return region


def _serials_of(function: Function) -> dict[Exit, int]:
    return {node.attr: node.id for node in function.nodes() if node.op in ("exit", "guard")}


def _trail_of(function: Function, profile: Profile) -> Trail:
    """Without what a capture that was started again, or that of a procedure's caller, left before it."""
    return Trail(profile.trail[profile.trail.before(function.entry.params[0].id) :])


def _link(
    function: Function, site: Site, profile: Profile, *, strict: bool, metered: bool, quick: bool
) -> Region:
    """Together with the procedures that it calls. Other regions are offered all of those or none."""
    root = Entry(site, function=function)
    entries = reverse_postorder(root, lambda each: entries_in(each.function) if each.function else [])[1:]
    with Batch() as batch:
        begin = functools.partial(_begin, batch, profile, strict=strict)
        finish = begin(function, site, metered=metered, quick=quick)
        begun = {each: begin(each.function, each.site, is_port=False) for each in entries if each.function}
        region, procedures = finish(), {entry: end() for entry, end in begun.items()}
    for entry, procedure in procedures.items():
        assert procedure.native
        entry.function, entry.region, entry.address.value = None, procedure, procedure.native.entry
    profile.procedures += procedures.values()
    return region


def _begin(
    batch: Batch,
    profile: Profile,
    function: Function,
    site: Site,
    *,
    strict: bool,
    metered: bool = False,
    quick: bool = False,
    is_port: bool = True,
) -> Callable[[], Region]:
    captured, captured_until = Captured(function, profile), next(serial_numbers)
    with machine.loading_llvm():
        optimize(function, profile)
        flags = flag_calls(function)
        finish_native = linker.begin_region(batch, function, metered=metered, quick=quick)

    def finish() -> Region:
        native = finish_native()
        region = Region(
            site, native.exits, native, native.table, native.checks, is_metered=metered, is_strict=strict
        )
        native.kept.append(captured)
        region.callees = [weakref.ref(entry) for entry in entries_in(function)]
        region.captured, region.captured_until = weakref.ref(captured), captured_until
        region.trail, region.serials = _trail_of(function, profile), _serials_of(function)
        region.launches = [launch_of(call, flag, function, captured_until) for call, flag in flags.items()]
        region.stretches = profile.tensors.stretches_in(function) if profile.tensors else []
        region.wasteful = {node.attr for node in function.nodes() if _follows_array_work(node)}
        _arm(region, native, is_port=is_port)
        return region

    return finish


def _arm(region: Region, native: linker.NativeRegion, *, is_port: bool) -> None:
    """Each exit asks for a review when it has been taken often, or raises if it is a strict break."""
    for number, exit_ in enumerate(native.exits):
        if is_port or exit_.kind != "quiet":
            native.table[region.word(number, leaving.ALARM)] = reviews.patience(region, exit_)
        if region.is_strict and exit_.kind == "break":
            native.kept.append(error := (GraphBreak, (exit_.site.filename, exit_.site.line, exit_.reason)))
            native.table[region.word(number, leaving.ERROR)] = id(error)
