"""The state of the abstract interpreter on one path through the program."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from bytelift.capture.source import Source
from bytelift.capture.trail import Trail
from bytelift.capture.values import Deferred, Value
from bytelift.cpython.landings import Landing
from bytelift.ir.exits import Bet, Plan, Site
from bytelift.ir.nodes import Block, Node

_BETS_LOST_PER_KIND = 2


class Unsupported(Exception):
    """The instruction being captured is left to the interpreter. The message tells the user why."""

    def __init__(self, reason: str, site: Site | None = None) -> None:
        super().__init__(reason)
        #: Where the cause lies, if that is inside a function which the instruction calls.
        self.site = site


class CannotLeave(Unsupported):
    """A side effect has happened since the last place at which the interpreter could take over."""


class Restart(Exception):
    """The profile has learnt something, with which the region must be captured anew."""


class Abandon(Exception):
    """No part of this function may be compiled."""


class Consumer(NamedTuple):
    """A `for` loop that is running a generator: its slots on the stack, and the generator among them."""

    iterator: tuple[Value, ...]
    generator: Value


@dataclass(eq=False, repr=False)
class Activation:
    """One call of a function: the region's own, or one that is inlined."""

    source: Source
    #: None for the function that holds the port.
    function: Value | None
    number: int
    #: No frame can be rebuilt for it, so its exits go back to before the call.
    atomic: bool = False
    #: It belongs to the library: its globals are constants, and breaks are blamed on its caller.
    trusted: bool = False
    has_spills: bool = False
    consumer: Consumer | None = None

    @property
    def can_spill(self) -> bool:
        """A generator outlives its activation, so it carries its variables along."""
        return not (self.atomic or self.trusted) and self.consumer is None


@dataclass(slots=True, eq=False, repr=False)
class Frame:
    activation: Activation
    #: The instruction that runs next or, in a caller, the call.
    index: int
    #: Replaced and never changed. A variable that is absent is dead, or as the port found it.
    variables: dict[int, Value]
    #: The variables that an exit must write. The others are in the real frame, or have been spilled.
    dirty: frozenset[int]
    stack: list[Value]

    def copy(self) -> Frame:
        return Frame(self.activation, self.index, self.variables, self.dirty, self.stack.copy())


@dataclass(slots=True, eq=False, repr=False)
class Checkpoint:
    """Frames that the interpreter can take over."""

    frames: tuple[Frame, ...]
    landing: Landing
    saved: int
    #: What finishes a call that the last frame has made, and that native code did not finish.
    unfinished: Value | None = None
    snapshot: tuple[Plan, tuple[Node, ...]] | None = None


@dataclass(slots=True, eq=False, repr=False)
class Path:
    block: Block
    #: Replaced and never changed, outermost first.
    callers: tuple[Frame, ...]
    frame: Frame
    #: Values that wait to be computed, oldest first. While there are any, no checkpoint can be taken.
    pending: tuple[Deferred, ...] = ()
    computed: dict[Value, Value] = field(default_factory=dict)
    #: The oldest and the newest checkpoint since the last side effect. Checks share the oldest, which
    #: keeps exits few; breaks take the newest.
    rollback: Checkpoint | None = None
    latest: Checkpoint | None = None
    #: An estimate of the nanoseconds saved over the interpreter so far.
    saved: int = 0

    def copy(self) -> Path:
        return Path(
            self.block,
            self.callers,
            self.frame.copy(),
            self.pending,
            self.computed,
            self.rollback,
            self.latest,
            self.saved,
        )

    @property
    def frames(self) -> tuple[Frame, ...]:
        return (*self.callers, self.frame)


@dataclass(eq=False, repr=False)
class Profile:
    """What earlier versions of a function's regions have learnt from their exits."""

    lost_bets: set[Bet] = field(default_factory=set)
    #: The kinds of bet that have been lost so often that none is made any more.
    lost_kinds: set[str] = field(default_factory=set)
    #: By site, weak references to the classes of the objects that were loaded there.
    classes: dict[Hashable, list[weakref.ref[type]]] = field(default_factory=dict)
    lessons: Counter[Hashable] = field(default_factory=Counter)
    #: Whether some place on the heap holds ints at one time and floats at another.
    mixes_numbers: bool = False
    #: By site, the sizes that its ints often outgrow, named by the reasons of those exits.
    overflows: dict[Hashable, set[str]] = field(default_factory=dict)
    #: Sites whose checks fail so often that they are breaks, with the reason.
    breaks: dict[Hashable, str] = field(default_factory=dict)
    #: The runtime's records of the recursive functions that were compiled for the regions.
    procedures: list[Any] = field(default_factory=list)
    #: The procedures that later regions may call too, and by source how many instructions inlining took.
    shared: dict[Hashable, Any] = field(default_factory=dict)
    sizes: dict[int, int] = field(default_factory=dict)
    #: The ids of the sources that are known to call themselves, perhaps through others.
    recursive: set[int] = field(default_factory=set)
    #: Whether the capture that is under way has learnt something too late, and what it has covered.
    has_news: bool = False
    #: For its next attempt: by site, examples of what it had not expected.
    late_examples: dict[Hashable, list[Any]] = field(default_factory=dict)
    trail: Trail = field(default_factory=Trail)
    #: What the runtime does for code on tensors: it runs graphs, and lifts callees.
    tensors: Any = None
    #: What gives ports to the functions that the interpreter runs at a break.
    twins: Any = None

    def learning_with(self, other: Profile) -> Profile:
        """A function that is inlined and resumed meets the same objects either way."""
        return replace(
            other, tensors=self.tensors, twins=self.twins, trail=self.trail, lost_kinds=set(), breaks={}
        )

    def note_classes(self, site: Hashable, classes: list[type]) -> bool:
        """True if any of them is new at the site."""
        known = self.classes.setdefault(site, [])
        new = [weakref.ref(cls) for cls in classes if not any(reference() is cls for reference in known)]
        known += new
        return bool(new)

    def lose(self, bet: Bet) -> None:
        self.lost_bets.add(bet)
        if sum(lost.kind == bet.kind for lost in self.lost_bets) >= _BETS_LOST_PER_KIND:
            self.lost_kinds.add(bet.kind)
