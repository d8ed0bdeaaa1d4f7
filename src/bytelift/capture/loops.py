"""Loop headers: a version of the header for each signature that its back edges bring."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bytelift.capture import generators, merge, snapshots, widening
from bytelift.capture.merge import Meeting, Place
from bytelift.capture.state import CannotLeave, Checkpoint, Path
from bytelift.capture.values import Object, Value, fields_of, walk
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import EVERYTHING, Block
from bytelift.ir.types import I32, I64, VOID

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

POLL = "a signal or another thread was waiting"
#: Once a loop has so many versions, the objects that it carries are built.
_FEW_VERSIONS = 2


@dataclass(eq=False, repr=False)
class Circuit:
    """One entry into a loop."""

    preheader: Block
    #: The values on entry, and the places that the loop's own instructions change.
    entering: dict[Place, Value]
    changing: set[Place]
    #: The checkpoint that an atomic frame must still have when it comes round.
    rollback: Checkpoint | None
    versions: list[Meeting] = field(default_factory=list)
    comes_round: bool = False

    def admit(self, c: Capture, path: Path) -> bool:
        """Jump to a version that fits the path, as it is or with some of its classes forgotten."""
        if any(version.admit(c, path) for version in self.versions):
            return True
        for version in self.versions:
            widening.widen_to(c, path, merge.places(path), version.values, grow=False)
            if version.admit(c, path):
                return True
        return False


def open_circuit(c: Capture, path: Path) -> Circuit:
    c.enter(path)
    c.settle()
    frame, depth = path.frame, len(path.callers)
    source = frame.activation.source
    live = source.live(frame.index)
    assigned = {slot for slot in source.assigned(source.headers[frame.index]) if live >> slot & 1}
    frame.variables = frame.variables | {slot: merge.variable(c, frame, slot) for slot in assigned}
    frame.dirty -= assigned
    if not frame.activation.can_spill:
        snapshots.shed(c, frame, live_too=False)
    else:
        path.callers = tuple(caller.copy() for caller in path.callers)
        for each in path.frames:
            snapshots.shed(c, each, live_too=True)
    frame.dirty |= assigned
    changing = {(depth, slot) for slot in assigned}
    step = source.listing.instructions[frame.index]
    if step.op == "for_iter":
        changing.add((depth, ~(len(frame.stack) - step.arg)))
    merge.solidify(c, c.here(), list(changing))
    return Circuit(c.b.block, merge.places(path), changing, path.rollback)


def poll(c: Capture, checkpoint: Checkpoint) -> None:
    """Leave if a signal or another thread is waiting."""
    b, word = c.b, c.thread
    with c.at_entry():
        for offset in layout().eval_breaker[:-1]:
            word = b.load(I64, word, offset)
    waiting = b.load(I32, word, layout().eval_breaker[-1], EVERYTHING)
    args, exit_ = c.leaving(checkpoint, "quiet", POLL)
    # Building a resumer runs Python code, which would take the signal that the user's handlers must see.
    activations = [frame.activation for frame in checkpoint.frames]
    inlined = [each.source for each in activations if each.function and not each.trusted]
    for source in inlined + generators.started_in(checkpoint.frames):
        c.resumer(source)[0]()
    # An atomic loop would lose all its work, and has no side effect with which to leave cycles behind.
    mask = layout().eval_breaker_mask & ~(layout().collection_mask * c.frame.activation.atomic)
    b.guard((b.op("eq", b.op("and", waiting, mask), 0), *args), exit_)


def _build_links(c: Capture, circuit: Circuit) -> None:
    """An unbuilt object that holds its predecessor, as in `head = Node(x, head)`, would grow without end."""
    for place in circuit.changing:
        earlier = list(walk(tuple([version.values.get(place) for version in circuit.versions])))
        for part in walk(merge.places(c.here()).get(place)):
            held = walk(tuple(fields_of(part))) if part.holds_anything and part.is_virtual else ()
            if any(each.python_type is part.python_type and each in earlier for each in held):
                c.path.rollback = c.path.rollback or c.checkpoint()
                if c.path.rollback:
                    c.build(part)
                break


def come_round(c: Capture, path: Path, circuit: Circuit | None) -> None:
    """Finish an iteration: park the dead variables, and let signals and other threads in."""
    c.enter(path)
    c.settle()
    if circuit:
        _build_links(c, circuit)
        if len(circuit.versions) >= _FEW_VERSIONS:
            merge.flatten(c, c.here(), circuit.changing)
    frame = path.frame
    snapshots.shed(c, frame, live_too=False)
    if frame.activation.atomic and circuit and path.rollback is not circuit.rollback:
        raise CannotLeave("a loop with side effects in a function that cannot be resumed")
    checkpoint = path.rollback if frame.activation.atomic else c.checkpoint("poll")
    if checkpoint:
        poll(c, checkpoint)
    if circuit:
        circuit.comes_round = True
        values = merge.places(c.here())
        merge.solidify(
            c, path, [place for place in values if values[place] is not circuit.entering.get(place)]
        )
    c.here()


def _is_same(value: Value, entering: Value | None) -> bool:
    """An object whose class was told in the loop, and forgotten again, is still the one that entered."""
    if type(value) is Object and type(entering) is Object:
        return value.node is entering.node
    return value is entering


def add_version(c: Capture, circuit: Circuit, path: Path) -> Path:
    """Make a header that fits the path, jump to it, and return the path into the loop."""
    for version in circuit.versions:
        widening.widen_to(c, path, merge.places(path), version.values, grow=True)
    block = c.b.loop_header(circuit.preheader)
    values = merge.places(path)
    fixed = {
        place: value
        for place, value in values.items()
        if place not in circuit.changing and _is_same(value, circuit.entering.get(place))
    }
    known = {id(part): part for part in walk(tuple(fixed.values())) if part.is_virtual}
    general = {
        place: fixed.get(place) or merge.unify(c, block, [value], known, always=True)
        for place, value in values.items()
    }
    version = Meeting(block, merge.signature(values), general)
    admitted = version.admit(c, path)
    assert admitted
    circuit.versions.append(version)
    c.enter(inside := version.path([path]))
    inside.computed = {}
    inside.frame.dirty |= {slot for depth, slot in circuit.changing if slot >= 0}
    if not inside.frame.activation.atomic:
        inside.rollback = inside.latest = c.checkpoint()
    if inside.rollback:
        c.b.append(
            "anchor", VOID, *c.leaving(inside.rollback, "check", "a check that was moved out of a loop")
        )
    return inside
