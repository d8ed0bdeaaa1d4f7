"""Shares the iterations of a long counted loop among threads.

The loop may carry only counters, and call only what needs no GIL. Each iteration must keep to its own row of
every array that the loop writes. That is guessed from the addresses and checked as the task runs. The loop
itself stays in place, after a call that does as many of its iterations as it can.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from bytelift.capture.entries import find_string
from bytelift.capture.loops import POLL
from bytelift.capture.memos import recall_name
from bytelift.capture.state import Profile
from bytelift.graph import Loop, loop_tree
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import (
    ARRAY_DATA,
    EVERYTHING,
    FROZEN,
    Block,
    Callee,
    Function,
    Node,
    Symbol,
    successors_of,
)
from bytelift.ir.ops import OPS
from bytelift.ir.rewrites import split_offset
from bytelift.ir.types import I1, I64, OBJECT
from bytelift.library import workers
from bytelift.library.numpy import jobs, rows
from bytelift.library.numpy.launches import Launch, is_launch, launch_of
from bytelift.passes.counters import Counter, counter_steps, find_counter
from bytelift.passes.tasks import Outline, Window, outline_task

#: A task is compiled if the call being captured looks like this many operations.
_WORTH_COMPILING = 400_000
_GUESSED_TRIPS, _CALL_WEIGHT, _LONG_STATEMENT = 30, 30, 8192


class _Candidate(NamedTuple):
    loop: Loop[Block]
    counter: Counter
    entering: Node


class _Access(NamedTuple):
    owner: Node
    #: Their sum is the address.
    parts: tuple[Node, ...]
    is_store: bool


def thread_loops(function: Function, _: Profile) -> None:
    if workers.thread_count() < 2:
        return
    predecessors = function.predecessors()
    counted: dict[Loop[Block], _Candidate] = {}
    loops = loop_tree(function.entry, successors_of).loops
    for loop in loops:
        outside = [block for block in predecessors[loop.header] if block not in loop.blocks]
        if len(outside) == 1 and not loop.irreducible:
            entering = outside[0].nodes[-1]
            if counter := find_counter(loop, entering, _outside_of(loop)):
                counted[loop] = _Candidate(loop, counter, entering)
    pending = [loop for loop in loops if loop.parent is None]
    for loop in pending:
        candidate = counted.get(loop)
        is_long = candidate and _work(loop, counted) >= _WORTH_COMPILING
        if not (candidate and is_long and _share(candidate, list(predecessors))):
            pending += loop.children


def _outside_of(loop: Loop[Block]) -> Callable[[Node], bool]:
    return lambda node: node.block not in loop.blocks


def _work(loop: Loop[Block], counted: dict[Loop[Block], _Candidate]) -> int:
    trips = _GUESSED_TRIPS
    if loop in counted:
        _, start, stop, step = counted[loop].counter
        if start.hint is not None and stop.hint is not None:
            # An inner loop that is empty at first is likely to grow.
            trips = (stop.hint - start.hint) // step or _GUESSED_TRIPS
    own = sum(_weight(node) for block in loop.own_blocks for node in block.nodes)
    return trips * (own + sum(_work(child, counted) for child in loop.children))


def _is_lookup(node: Node) -> bool:
    """Of a global name, which the caller's holding the GIL protects."""
    return node.attr in (find_string.callee, recall_name.callee)


def _is_short_statement(launch: Launch, invariant: Callable[[Node], bool]) -> bool:
    """A long one is shared by itself, and other passes do better with those on columns."""
    target, *sources = launch.operands
    return (
        not launch.traits & (jobs.NEEDS_GIL | jobs.FRESH)
        and bool(launch.traits & jobs.IN_PLACE or target not in sources)
        and target.strides[0].op == "const"
        and _hinted_items(launch) < _LONG_STATEMENT
        and all(invariant(each.owner) for each in launch.operands)
    )


def _hinted_items(launch: Launch) -> int:
    return math.prod(length.hint or _GUESSED_TRIPS for length in launch.shape)


def _weight(node: Node) -> int:
    if is_launch(node):
        return 2 * _CALL_WEIGHT + _hinted_items(launch := launch_of(node)) * launch.cost // 8
    return _CALL_WEIGHT if node.op == "call" else 1


def _accesses(node: Node) -> list[_Access]:
    if is_launch(node):
        operands = launch_of(node).operands
        return [_Access(each.owner, (each.data,), each is operands[0]) for each in operands]
    is_access = node.op in ("load", "store") and node.attr == ARRAY_DATA
    return [_Access(node.args[-1], node.args[:2], node.op == "store")] if is_access else []


def _is_concurrent(node: Node, invariant: Callable[[Node], bool]) -> bool:
    if node.op in ("load", "store") and node.attr == ARRAY_DATA:
        return node.args[-1].type is OBJECT and invariant(node.args[-1])
    if is_launch(node):
        return _is_short_statement(launch_of(node), invariant)
    if node.op == "store":
        return node.args[0].op == "scratch" and not invariant(node.args[0])
    if node.op == "call":
        is_arithmetic = node.attr.reads == FROZEN and not node.attr.writes
        return node.type is not OBJECT and (is_arithmetic or node.attr.concurrent or _is_lookup(node))
    if node.op == "spill":
        varying = [arg for arg in node.args if not invariant(arg)]
        return len(varying) < rows.SLOT_WORDS and all(arg.type is not OBJECT for arg in varying)
    return (
        OPS[node.op].pure
        or OPS[node.op].ends_block
        or node.op in ("load", "guard", "scratch", "anchor", "keep")
    )


def _terms(node: Node) -> Iterator[Node]:
    if node.op == "add":
        for arg in node.args:
            yield from _terms(arg)
    else:
        yield node


def _window(access: _Access, counter: Counter, invariant: Callable[[Node], bool]) -> Window | None:
    """The row that an access seems to lie in, from the term of its address that the counter multiplies."""
    terms = [term for arg in access.parts for term in _terms(arg)]
    # The terms for the fastest axis, which are constant multiples, lie within a row.
    origin = [
        t
        for t in terms
        if invariant(t) and t.op != "const" and not (t.op == "mul" and t.args[1].op == "const")
    ]
    for term in terms:
        for index, stride in (term.args, term.args[::-1]) if term.op == "mul" else ():
            if split_offset(index)[0] is counter.param and invariant(stride):
                return Window(tuple(sorted(origin, key=attrgetter("id"))), split_offset(index)[1], stride)
    return None


def _share(candidate: _Candidate, order: list[Block]) -> bool:
    loop, counter, entering = candidate
    invariant, steps = _outside_of(loop), counter_steps(loop)
    blocks = [block for block in order if block in loop.blocks]
    nodes = [node for block in blocks for node in block.nodes]
    if counter.step != 1 or steps is None or not all(_is_concurrent(node, invariant) for node in nodes):
        return False
    is_light = not loop.children and all(node.op not in ("call", "call_words") for node in nodes)
    if is_light or any(param.type is OBJECT for block in blocks for param in block.params):
        return False
    accesses = [access for node in nodes for access in _accesses(node)]
    windows: dict[Node, Window] = {}
    written = {access.owner for access in accesses if access.is_store}
    for access in (access for access in accesses if access.owner in written):
        window = _window(access, counter, invariant)
        if window is None or windows.setdefault(access.owner, window) != window:
            return False
    spills = [node for node in nodes if node.op == "spill"]
    if not windows or len({node.attr[:2] for node in spills}) > rows.MOST_SLOTS:
        return False
    read = list(dict.fromkeys(access.owner for access in accesses if access.owner not in written))
    _call_rows(candidate, outline_task(blocks, steps, entering.args, windows, read), steps, windows, read)
    return True


def _polls_if_self_contained(loop: Loop[Block]) -> list[Node]:
    """The polls that end an iteration, if it always gets there and reads nothing that needs the GIL."""
    for block in loop.blocks:
        if block is not loop.header and not loop.blocks.issuperset(block.successors):
            return []
        loaded = {node.attr for node in block.nodes if node.op == "load"}
        if loaded - {ARRAY_DATA, FROZEN, EVERYTHING} or any(map(_is_lookup, block.nodes)):
            return []
    polls = [
        [node for node in latch.nodes if node.op == "guard" and node.attr.reason == POLL]
        for latch in loop.latches
    ]
    return [each[-1] for each in polls] if all(polls) else []


def _call_rows(
    candidate: _Candidate, outline: Outline, steps: list[int], windows: dict[Node, Window], read: list[Node]
) -> None:
    loop, counter, entering = candidate
    b, starts = Builder(), entering.args
    assert entering.block
    entering.args, entering.block.successors = (), (b.entry,)
    record = b.append("scratch", I64, (), 8 * rows.SLOT_WORDS * rows.MOST_SLOTS)
    described: list[Node] = []
    for array, (terms, shift, stride) in windows.items():
        origin = b.mul(b.add(counter.start, shift), stride)
        for term in terms:
            origin = b.add(origin, term)
        described += (array, origin, stride, b.const(0))
    task, state = Callee("task", define=lambda: outline.task), (ctypes.c_int64 * rows.STATE_WORDS)()
    trips = b.select(b.op("lt", counter.start, counter.stop), b.sub(counter.stop, counter.start), 0)
    polls = _polls_if_self_contained(loop)
    outcome = b.call_words(
        rows.run_rows.callee,
        *(b.address_of(task), b.symbol(Symbol("state", ctypes.addressof(state), state)), trips),
        *(record, outline.slots, len(windows), len(read), int(bool(polls))),
        *described,
        *read,
        *outline.inputs,
    )
    done, is_undisturbed = b.op("ashr", outcome, 1), b.op("eq", b.op("and", outcome, 1), 0)
    for poll in polls:
        # Another thread may have changed whatever the region has loaded, so it leaves after one iteration.
        assert poll.block
        test = Node("and", I1, (poll.args[0], is_undisturbed))
        test.block, poll.args = poll.block, (test, *poll.args[1:])
        poll.block.nodes.insert(poll.block.nodes.index(poll), test)
    for number, (spill, offset) in enumerate(outline.spills, 1):
        ran, skipped = b.branch(b.op("eq", b.load(I64, record, offset, EVERYTHING), number))
        b.block, place = ran, iter(range(offset + 8, offset + 8 * rows.SLOT_WORDS, 8))
        is_noted = [arg.block in loop.blocks for arg in spill.args]
        args = (
            b.load(a.type, record, next(place), EVERYTHING) if n else a
            for a, n in zip(spill.args, is_noted, strict=True)
        )
        b.copy(spill, tuple(args))
        b.join([ran, skipped])
    b.jump(loop.header, [b.add(start, b.mul(done, step)) for start, step in zip(starts, steps, strict=True)])
