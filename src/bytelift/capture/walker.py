"""Runs one frame's instructions over all paths, in an order that finishes each loop before what follows."""

from __future__ import annotations

import heapq
from typing import TYPE_CHECKING

from bytelift.capture import catching, generators, instructions, loops, merge, snapshots, variants
from bytelift.capture.state import CannotLeave, Frame, Path, Unsupported
from bytelift.capture.values import NONE, NULL, Known, Null, Scalar
from bytelift.cpython.instructions import Instruction, stack_effect
from bytelift.cpython.landings import TRIVIAL_OPS
from bytelift.flow import Block
from bytelift.ir.builder import Mark
from bytelift.ir.exits import ExitKind

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Forks

#: Limits that keep compile time in proportion to the function. What passes them is interpreted.
MOST_VERSIONS, _MOST_COPIES = 10, 30
MOST_STEPS = 200_000
#: With more changed variables than this, they are spilled rather than listed in each snapshot.
_MOST_DIRTY = 16
#: Nanoseconds that the interpreter takes for a typical instruction, and that resuming a callee takes.
_INSTRUCTION_COST = 14
RESUME_COST = 600
_LOOP_END = 1 << 40
#: The back edges of a loop meet this long before its end, where new versions of it start.
_LATCH = 1


def _has_dropped(earlier: Frame, frame: Frame) -> bool:
    """Whether a variable has been deleted or set to None, while the earlier frame keeps its object."""
    if earlier.activation is not frame.activation or earlier.variables is frame.variables:
        return False
    return any(
        value in (NULL, NONE) and not isinstance(earlier.variables.get(slot, NULL), Null | Known | Scalar)
        for slot, value in frame.variables.items()
    )


def _has_used_up(frame: Frame, position: int) -> bool:
    """Whether the last instruction has made something new of the value at a position of the stack."""
    step = frame.activation.source.listing.instructions[frame.index - 1]
    return step.op in ("get_item", "call") and step.depth - stack_effect(step)[0] <= position


class Walker:
    def __init__(self, c: Capture) -> None:
        self.c = c
        self.source = c.frame.activation.source
        #: The paths on which an inlined call returns, and those on which a generator yields.
        self.returns: Forks = []
        self.yields: list[Path] = []
        self.found_loop = self._has_break = False
        self._waiting: dict[tuple[int, int], list[tuple[Path, loops.Circuit | None]]] = {}
        self._keys: list[tuple[int, int]] = []
        self._circuits: dict[int, loops.Circuit] = {}
        self._onward: list[Path] = []

    def run(self) -> None:
        start = self.c.steps
        self._schedule(self.c.here(), None)
        while self._keys:
            key = heapq.heappop(self._keys)
            arrivals = self._waiting.pop(key)
            index = arrivals[0][0].frame.index
            if index not in self.source.headers:
                paths = self._merge(arrivals)
            elif key == self._end_of_loop(index, _LATCH):
                self._come_round([path for path, _ in arrivals])
                continue
            else:
                paths = self._enter_loop(arrivals)
            parting = merge.where_stacks_part(paths)
            for path in paths:
                self._run_block(path, parting)
        # A procedure would have to be left from inside a loop that needs the interpreter.
        is_broken = self.found_loop and self._has_break
        sizes, code = self.c.profile.sizes, id(self.source)
        sizes[code] = 0 if is_broken or not self.returns else max(sizes.get(code, 0), self.c.steps - start)
        for circuit in self._circuits.values():
            if not (circuit.comes_round or self.yields):
                generators.abandon_if_handed_over(
                    self.c, tuple(map(circuit.entering.__getitem__, circuit.changing))
                )

    def go(self, index: int) -> None:
        """Called by a handler for each way on."""
        self.c.frame.index = index
        self._onward.append(self.c.here())

    def leave(self, kind: ExitKind, reason: str | Unsupported) -> None:
        """Hand the frame over at the current instruction, or as little before it as possible."""
        c = self.c
        c.settle()
        checkpoint, rollback = c.checkpoint() or c.path.latest, c.path.rollback
        in_callee = checkpoint and rollback and len(rollback.frames) < len(checkpoint.frames)
        if in_callee and rollback and c.path.saved - rollback.saved < RESUME_COST:
            checkpoint = rollback
        c.exit(checkpoint, kind, reason)

    def _wait(self, key: tuple[int, int], path: Path, circuit: loops.Circuit | None = None) -> None:
        if key not in self._waiting:
            heapq.heappush(self._keys, key)
        self._waiting.setdefault(key, []).append((path, circuit))

    def _end_of_loop(self, index: int, lead: int = 0) -> tuple[int, int]:
        loop = self.source.headers[index]
        return self.source.ranks[loop.header] + len(loop.blocks) - 1, _LOOP_END - 2 * loop.depth - lead

    def _schedule(self, path: Path, previous: Block | None) -> None:
        source, index = self.source, path.frame.index
        block, loop = source.flow.block_of(index), source.headers.get(index)
        retreats = (
            previous is not None and index == block.start and source.ranks[block] <= source.ranks[previous]
        )
        self.c.enter(path)
        if (
            previous
            and block is not previous
            and block in source.doomed
            and not catching.expected(path.frames)
        ):
            self.leave("quiet", "the way to a raise statement")
        elif (loop and index not in source.polled) or (retreats and not loop):
            self.leave("break", "a loop with several entries, or one that awaits")
        elif loop and retreats:
            self._wait(self._end_of_loop(index, _LATCH), path)
        else:
            self._wait((source.ranks[block], index), path)

    def _come_round(self, paths: list[Path]) -> None:
        c, index = self.c, paths[0].frame.index
        circuit = self._circuits.get(index)
        self.found_loop |= circuit is not None
        for path in merge.merge(c, paths, may_spill=True):
            loops.come_round(c, path, circuit)
            if not (circuit and circuit.admit(c, path)):
                self._wait(self._end_of_loop(index), path, circuit)

    def _merge(self, arrivals: list[tuple[Path, loops.Circuit | None]]) -> list[Path]:
        index = arrivals[0][0].frame.index
        may_spill = ("before", index) in self.source.landings.routes
        paths = merge.merge(self.c, [path for path, _ in arrivals], may_spill=may_spill)
        return [path for path in paths if self._may_version(path)]

    def _may_version(self, path: Path) -> bool:
        """Past the limit the path leaves, and the next port compiles for the types that really occur."""
        c = self.c
        calls = (number for frame in path.frames for number in (id(frame.activation.source), frame.index))
        point = (*calls, *generators.places_of(path.frames))
        # A callee is inlined anew for each class that its arguments have.
        here = (-path.frame.activation.number, *point)
        c.visits.update((point, here))
        is_too_often = c.visits[here] > MOST_VERSIONS or c.visits[point] > _MOST_COPIES
        if is_too_often and not path.frame.activation.trusted:
            c.enter(path)
            self.leave("break", "variables that take too many different types")
            return False
        return True

    def _enter_loop(self, arrivals: list[tuple[Path, loops.Circuit | None]]) -> list[Path]:
        """Start one version of the loop. The other arrivals wait until that has been captured."""
        c, index = self.c, arrivals[0][0].frame.index
        if index in self.source.yielding and generators.is_asked_directly(arrivals[0][0]):
            # No path comes round, so positions that are constants can stay so.
            return self._merge(arrivals)
        back = [(path, circuit) for path, circuit in arrivals if circuit and not circuit.admit(c, path)]
        entering = [arrival for arrival in arrivals if arrival[1] is None]
        waiting = back + (
            entering if back or not entering else [(path, None) for path in self._merge(entering)]
        )
        if not waiting:
            return []
        (path, circuit), *others = waiting
        for other in others:
            self._wait(self._end_of_loop(index), *other)
        if circuit is None:
            circuit = self._circuits[index] = loops.open_circuit(c, path)
        elif path.frame.activation.trusted and len(circuit.versions) >= MOST_VERSIONS:
            raise CannotLeave("loop variables that take too many different types")
        elif not self._may_version(path):
            return []
        return [loops.add_version(c, circuit, path)]

    def _run_block(self, path: Path, parting: int | None) -> None:
        """Paths that differ only from `parting` up on the stack wait for each other once that is used up."""
        block, pending = self.source.flow.block_of(path.frame.index), path.pending
        onward = [path]
        while True:
            self.c.enter(onward[0])
            onward = self._step()
            if len(onward) != 1 or not block.start < onward[0].frame.index < block.stop:
                break
            # Versions of this block that were merged at its start may wait further on in it.
            if (self.source.ranks[block], onward[0].frame.index) in self._waiting:
                break
            if (
                parting is not None
                and onward[0].pending == pending
                and _has_used_up(onward[0].frame, parting)
            ):
                break
        if len(onward) > 1 and all(self._is_decided(path) for path in onward):
            # Merged before the branch, they would forget what the test has told them.
            for path in onward:
                self._run_block(path, None)
            return
        for path in onward:
            self._schedule(path, block)

    def _is_decided(self, path: Path) -> bool:
        """Whether it is about to branch on a constant."""
        steps, index, top = self.source.listing.instructions, path.frame.index, path.frame.stack[-1:]
        index += steps[index].op == "to_bool"
        is_constant = any(isinstance(each, Scalar) and each.node.op == "const" for each in top)
        return (
            is_constant
            and steps[index].op == "branch"
            and self.source.flow.block_of(index).start < path.frame.index
        )

    def _take_checkpoint(self) -> None:
        c, path = self.c, self.c.path
        checkpoint = c.checkpoint()
        if checkpoint and path.rollback is None and len(path.frame.dirty) > _MOST_DIRTY:
            snapshots.shed(c, path.frame, live_too=True)
            checkpoint = c.checkpoint()
        if checkpoint:
            path.latest = checkpoint
            # Going back over much work, or into a call that has returned, would cost more than it saves.
            old = path.rollback
            if (
                old is None
                or path.saved - old.saved > RESUME_COST
                or len(old.frames) > len(checkpoint.frames)
                or _has_dropped(old.frames[-1], path.frame)
            ):
                path.rollback = checkpoint

    def _step(self) -> list[Path]:
        """Run the instruction once for each kind of operand that it may meet."""
        c = self.c
        self._take_checkpoint()
        step = self.source.listing.instructions[c.frame.index]
        if not variants.has_mixed_operand(c, step):
            return self._execute(step)
        mark, before = c.b.mark(), c.here().copy()
        try:
            forks = variants.narrow_operands(c, step)
        except Unsupported as reason:
            return self._give_up(mark, before, reason)
        onward = []
        for path in forks:
            c.enter(path)
            self._take_checkpoint()
            onward += self._execute(step)
        return onward

    def _give_up(self, mark: Mark, before: Path, reason: Unsupported) -> list[Path]:
        c = self.c
        c.b.undo(mark)
        c.enter(before)
        if isinstance(reason, CannotLeave) and c.frame.activation.atomic:
            # Not `reason` itself: with this frame it would make a cycle, which holds the user's frame too.
            raise CannotLeave(str(reason), reason.site)
        self._has_break = True
        self.leave("break", reason)
        return []

    def _execute(self, step: Instruction) -> list[Path]:
        c = self.c
        mark, before = c.b.mark(), c.here().copy()
        self._onward = []
        c.steps += 1
        trodden = c.profile.trail.tread(before)
        try:
            if c.steps > MOST_STEPS:
                raise Unsupported("a function that is too large to compile in one piece")
            if c.profile.breaks and c.site in c.profile.breaks:
                raise Unsupported(c.profile.breaks[c.site])
            if step.op not in TRIVIAL_OPS:
                c.gain(_INSTRUCTION_COST)
            if step.op == "yield" and c.frame.activation is not c.root:
                c.frame.stack.append(c.shareable(c.frame.stack.pop()))
                c.settle()
                self.yields.append(c.here())
            elif step.op == "store_cell" and generators.is_discarded_cell(c, step.arg):
                with c.unobserved():
                    instructions.execute(c, self, step)
            else:
                instructions.execute(c, self, step)
        except Unsupported as reason:
            c.profile.trail.undo(trodden)
            return self._give_up(mark, before, reason)
        return self._onward
