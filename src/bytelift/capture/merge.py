"""Where paths meet: those whose values have the same forms share a block, and the others stay apart."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bytelift.capture import loads, snapshots, variants, widening
from bytelift.capture.state import Frame, Path
from bytelift.capture.values import (
    NULL,
    Deferred,
    Iterating,
    Plain,
    Scalar,
    Value,
    fields_of,
    form,
    walk,
    with_fields,
)
from bytelift.ir.nodes import Block, Node
from bytelift.ir.types import OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Forks

#: A frame's depth, and a variable's slot or the complement of a position on the stack.
Place = tuple[int, int]
#: Where more paths than this would stay apart, objects are built so that they can meet.
_MOST_GROUPS = 4


def variable(c: Capture, frame: Frame, slot: int) -> Value:
    """The content of a live slot."""
    if slot in frame.variables:
        return frame.variables[slot]
    return loads.incoming(c, slot) if frame.activation is c.root else NULL


def places(path: Path) -> dict[Place, Value]:
    found: dict[Place, Value] = {}
    for depth, frame in enumerate(path.frames):
        found.update(((depth, slot), frame.variables[slot]) for slot in sorted(frame.variables))
        found.update(((depth, ~position), value) for position, value in enumerate(frame.stack))
    return found


def signature(values: dict[Place, Value]) -> Hashable:
    numbers: dict[int, int] = {}
    return tuple([(place, form(value, numbers)) for place, value in values.items()])


@dataclass(eq=False, repr=False)
class Meeting:
    """A block that paths with one signature jump to, and the state in it."""

    block: Block
    signature: Hashable
    values: dict[Place, Value]

    def admit(self, c: Capture, path: Path) -> bool:
        """Jump here from the end of the path, if it fits."""
        values = places(path)
        args: dict[Node, Node] = {}
        if signature(values) != self.signature:
            return False
        if not all(self._match(self.values[place], value, args) for place, value in values.items()):
            return False
        c.enter(path)
        c.b.jump(self.block, [args[param] for param in self.block.params])
        return True

    def _match(self, mine: Any, theirs: Any, args: dict[Node, Node]) -> bool:
        if isinstance(mine, Node):
            if mine.block is self.block and mine.op == "param":
                return args.setdefault(mine, theirs) is theirs
            return mine is theirs
        if isinstance(mine, Value):
            if mine.origin is not None and mine.origin is not theirs.origin:
                return False
            mine, theirs = tuple(fields_of(mine)), tuple(fields_of(theirs))
        return not isinstance(mine, tuple) or all(map(self._match, mine, theirs, [args] * len(mine)))

    def path(self, paths: list[Path]) -> Path:
        """The one path that goes on from here."""
        first = paths[0]
        path = first.copy()
        path.block, path.callers = self.block, tuple(frame.copy() for frame in first.callers)
        # Not the most: the path that saves least is often the usual one.
        path.saved = sum(other.saved for other in paths) // len(paths)
        for depth, frame in enumerate(path.frames):
            frame.dirty = frame.dirty.union(*(other.frames[depth].dirty for other in paths))
            frame.variables = dict(frame.variables)
        for (depth, slot), value in self.values.items():
            frame = path.frames[depth]
            if slot < 0:
                frame.stack[~slot] = value
            elif value is not frame.variables[slot]:
                frame.variables[slot] = value
                frame.dirty |= {slot}
        if any(other.computed is not first.computed for other in paths):
            path.computed = {}
        if any(other.rollback is not first.rollback for other in paths):
            path.rollback = None
        if any(other.latest is not first.latest for other in paths):
            path.latest = path.rollback
        return path


def unify(c: Capture, block: Block, items: list[Any], known: dict[int, Value], *, always: bool) -> Any:
    """One item for several of the same form, with a parameter where they differ, or `always`."""
    first = items[0]
    if not always and all(item is first for item in items):
        return first
    if isinstance(first, Node):
        param = block.add_param(first.type, first.hint)
        if not always:
            param.narrow(min(item.low for item in items), max(item.high for item in items))
        if first.type is OBJECT:
            variants.inherit(c, param, items)
        return param
    if isinstance(first, tuple):
        return tuple(
            [unify(c, block, list(parts), known, always=always) for parts in zip(*items, strict=True)]
        )
    if not isinstance(first, Value) or not fields_of(first):
        return first
    if id(first) in known:
        return known[id(first)]
    fields = unify(c, block, [tuple(fields_of(item)) for item in items], known, always=always)
    value = with_fields(first, list(fields))
    if first.is_virtual:
        known[id(first)] = value
    return value


def solidify(c: Capture, path: Path, changing: list[Place]) -> None:
    """An object that exists and has an identity must travel as that object, and not as its parts."""
    c.enter(path)
    values = places(path)
    parts = [part for place in changing for part in walk(values[place])]
    changes: dict[Value, Value] = {
        part: part.on_heap() for part in parts if part.origin and not isinstance(part, Plain)
    }
    if changes:
        c.replace(changes)


def _is_one_scalar(frames: list[Frame], slot: int) -> bool:
    """Such a variable is cheaper to pass along than to spill on each path."""
    values = [frame.variables.get(slot) for frame in frames]
    return isinstance(values[0], Scalar) and len({form(value, {}) for value in values}) == 1


def align(c: Capture, paths: list[Path], *, may_spill: bool) -> None:
    """Give all the paths the same variables, and nothing pending unless it is the same."""
    frames = [path.frame for path in paths]
    source, first = frames[0].activation.source, frames[0].variables
    live = source.live(frames[0].index) if may_spill else -1
    slots = {slot for frame in frames for slot in frame.variables}
    differing = {slot for slot in slots if any(f.variables.get(slot) is not first.get(slot) for f in frames)}
    dead = {slot for slot in differing if not live >> slot & 1 and not _is_one_scalar(frames, slot)}
    must_settle = bool(dead) or any(path.pending != paths[0].pending for path in paths)
    for path in paths:
        c.enter(path)
        if must_settle:
            c.settle()
        frame = path.frame
        snapshots.spill(c, frame, dead & frame.dirty)
        frame.variables = {slot: variable(c, frame, slot) for slot in slots - dead}
        c.here()
    changing = _changing(paths)
    for path in paths:
        solidify(c, path, [place for place in changing if place in places(path)])


def _changing(paths: list[Path]) -> list[Place]:
    every = [places(path) for path in paths]
    return [place for place, value in every[0].items() if any(x.get(place) is not value for x in every)]


def flatten(c: Capture, path: Path, changing: Collection[Place]) -> None:
    """Build the unbuilt objects that hold others, whose many forms keep paths apart."""
    c.enter(path)
    for place in changing:
        value = places(c.here()).get(place, NULL)
        parts = list(walk(value))
        is_nest = value.holds_anything and not all(isinstance(part, Scalar) for part in parts[1:])
        if is_nest and value.is_virtual and not any(isinstance(x, Iterating | Deferred) for x in parts):
            path.rollback = path.rollback or c.checkpoint()
            if path.rollback:
                c.build(value)
    solidify(c, c.here(), [place for place in changing if place in places(path)])


def merge(c: Capture, paths: list[Path], *, may_spill: bool) -> list[Path]:
    if len(paths) < 2:
        return paths
    align(c, paths, may_spill=may_spill)
    groups = _by_signature(paths)
    if len(groups) > 1:
        widening.widen(c, {path: places(path) for path in paths}, may_box=may_spill)
        groups = _by_signature(paths)
    if len(groups) > _MOST_GROUPS and may_spill:
        changing = _changing(paths)
        for path in paths:
            flatten(c, path, changing)
        widening.widen(c, {path: places(path) for path in paths}, may_box=True)
        groups = _by_signature(paths)
    return [_join(c, group, key) if len(group) > 1 else group[0] for key, group in groups.items()]


def where_stacks_part(paths: list[Path]) -> int | None:
    """The lowest position at which the stacks of these paths differ in form, if nothing else does."""
    if len(paths) < 2 or any(path.pending != paths[0].pending for path in paths):
        return None
    every = [places(path) for path in paths]
    differing = [
        (depth, slot)
        for depth, slot in every[0]
        if len({form(each.get((depth, slot)), {}) for each in every}) > 1
    ]
    is_on_stack = all(depth == len(paths[0].callers) and slot < 0 for depth, slot in differing)
    return min((~slot for _, slot in differing), default=None) if is_on_stack else None


def _by_signature(paths: list[Path]) -> dict[Hashable, list[Path]]:
    groups: dict[Hashable, list[Path]] = {}
    for path in paths:
        groups.setdefault(signature(places(path)), []).append(path)
    return groups


def _join(c: Capture, paths: list[Path], key: Hashable) -> Path:
    # The first path gives the hints.
    paths = sorted(paths, key=lambda path: path.block.is_off_example)
    block = c.b.block_after([path.block for path in paths])
    every = [places(path) for path in paths]
    known: dict[int, Value] = {}
    values = {
        place: unify(c, block, [each[place] for each in every], known, always=False) for place in every[0]
    }
    meeting = Meeting(block, key, values)
    for path in paths:
        admitted = meeting.admit(c, path)
        assert admitted
    return meeting.path(paths)


def merge_forks(c: Capture, forks: Forks) -> Forks:
    if len(forks) < 2:
        return forks
    for path, value in forks:
        path.frame.stack.append(value)
    return [(path, path.frame.stack.pop()) for path in merge(c, [path for path, _ in forks], may_spill=False)]
