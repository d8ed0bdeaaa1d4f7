"""What instruction handlers and library rules work with: the builder, the path, guards, forks and effects."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from bytelift.capture import calls, generators, lifting, loads, merge, procedures, snapshots, twins
from bytelift.capture.operations import apply_rules
from bytelift.capture.rules import Forward, refused_arguments, rules_accepting
from bytelift.capture.source import Source
from bytelift.capture.state import (
    Activation,
    CannotLeave,
    Checkpoint,
    Frame,
    Path,
    Profile,
    Unsupported,
)
from bytelift.capture.values import (
    NONE,
    NULL,
    Applied,
    Closure,
    Deferred,
    Function,
    Iterating,
    Known,
    LargeInt,
    ListDisplay,
    Method,
    Object,
    Scalar,
    Slice,
    Tuple,
    Value,
    substitute,
    walk,
)
from bytelift.capture.wording import describe_call
from bytelift.cpython.landings import Landing
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder, Operand
from bytelift.ir.exits import Bet, Exit, ExitKind, Recipe, Site
from bytelift.ir.nodes import Node
from bytelift.ir.types import F64, I1, I64, VOID

Forks = list[tuple[Path, Value]]
#: What an operation gives: a value on the current path, or one on each of several paths (perhaps none).
Result = Value | Forks
Keywords = MappingProxyType[str, Value] | dict[str, Value]
NO_KEYWORDS: Keywords = MappingProxyType({})
_LONGEST_VIRTUAL_TUPLE = 32
_AFTER_EFFECT = "a check after a side effect, in code that the interpreter cannot take over"


def _library(value: Deferred | None) -> str:
    return type(value).__module__.rpartition(".")[0]


class Capture:
    def __init__(
        self, source: Source, index: int, profile: Profile, resumer: Callable[[Source], list[Any]]
    ) -> None:
        self.b = Builder()
        self.profile = profile
        #: Gives the list in which a resumer's code is kept, after a function that puts it there.
        self.resumer = functools.cache(resumer)
        self.activations = 0
        self.root = self.activation(source, None)
        self.port_site = source.site(index)
        self.thread = self.b.entry.add_param(I64)
        self.real_frame = self.b.entry.add_param(I64)
        #: The objects that the port found in the frame's slots, and the values made of those that are used.
        self.found: list[object] = []
        #: The ids of the objects to which only the port's stack refers, directly or through another such.
        self.unshared: set[int] = set()
        self.found_namespaces: dict[str, Any] = {}
        self.incoming: dict[int, Value] = {}
        #: The object that a node stood for in the call being captured, or one like it.
        self.examples: dict[Node, Any] = {}
        #: Examples of what the region has stored, by the id of the container's example and the place in it.
        self.stored: dict[tuple[int, Hashable], Any] = {}
        #: Loads from the heap: the site, the classes expected there, and the guesses at the end.
        self.early_loads: list[tuple[Hashable, list[type], Callable[[], Iterable[Any]]]] = []
        #: The value that an object was built from, so that loading it again costs nothing.
        self.meanings: dict[Node, Value] = {}
        self.exits: list[Exit] = []
        self.steps = 0
        #: Whether a check has failed on constants, as one may in the first iteration of a loop only.
        self.depends_on_data = False
        #: False for PyTorch's arithmetic, which reports no floating-point error.
        self.heeds_errstate = True
        #: Whether the test of a branch seldom changes, so that only the way that it goes now is captured.
        self.is_setting: Callable[[Capture, Node], bool] | None = None
        #: The recursive functions that the region calls, by their signatures; those that may have to be
        #: captured again; and the one being captured.
        self.procedures: dict[Hashable, procedures.Procedure] = {}
        self.open_procedures: dict[procedures.Procedure, procedures.Call] = {}
        self.procedure: procedures.Procedure | None = None
        #: How often each instruction has been captured, by the calls that lead to it.
        self.visits: Counter[tuple[int, ...]] = Counter()
        self._declining = self._unobserved = False
        self._bet_override: tuple[Bet, Node] | None = None
        # The entry block stays open to the end, since variables are checked there when first used.
        self.body = self.b.block_after([self.b.entry])
        self.enter(Path(self.body, (), Frame(self.root, index, {}, frozenset(), [])))

    def nested(self, source: Source, procedure: procedures.Procedure) -> Capture:
        """The capture of a procedure that this region calls."""
        c = Capture(source, source.listing.start, self.profile, self.resumer)
        c.procedures, c.open_procedures, c.procedure = self.procedures, self.open_procedures, procedure
        c.examples, c.stored, c.steps = self.examples, self.stored, self.steps
        c.early_loads = self.early_loads
        return c

    def activation(
        self, source: Source, function: Value | None, *, atomic: bool = False, trusted: bool = False
    ) -> Activation:
        self.activations += 1
        return Activation(source, function, self.activations, atomic, trusted)

    # Paths

    @property
    def frame(self) -> Frame:
        return self.path.frame

    def enter(self, path: Path) -> None:
        self.path = path
        self.b.block = path.block

    def here(self) -> Path:
        self.path.block = self.b.block
        return self.path

    @property
    def user_frame(self) -> Frame:
        return next(frame for frame in reversed(self.path.frames) if not frame.activation.trusted)

    @property
    def site(self) -> Site:
        """The user's instruction that is being captured."""
        frame = self.user_frame
        return frame.activation.source.site(frame.index)

    def gain(self, nanoseconds: int) -> None:
        self.path.saved += nanoseconds

    def choose(
        self,
        test: Node,
        if_true: Callable[[], Result],
        if_false: Callable[[], Result],
        *,
        protects: bool = True,
    ) -> Result:
        if test.op == "const" or self.b.holds(test):
            return if_false() if test.constant == 0 else if_true()
        if not protects and self.is_setting and test.hint is not None and self.is_setting(self, test):
            wager = Bet("branch", self.site)
            if wager not in self.profile.lost_bets:
                self.guard(test if test.hint else self.b.negate(test), "a setting has changed", wager)
                return if_true() if test.hint else if_false()
        start, forks = self.here(), []
        for block, arm in zip(self.b.branch(test, protects=protects), (if_true, if_false), strict=True):
            self.enter(start.copy())
            self.b.block = block
            forks += self._attempt(arm)
        return forks

    def _attempt(self, arm: Callable[[], Result]) -> Forks:
        """An arm that is not supported is a break on its own path only."""
        mark, before = self.b.mark(), self.here().copy()
        try:
            return self.forks(arm())
        except Unsupported as reason:
            self.b.undo(mark)
            self.enter(before)
            self.exit(before.latest, "break", reason)
            return []

    def forks(self, result: Result) -> Forks:
        return result if isinstance(result, list) else [(self.here(), result)]

    def then(self, result: Result, step: Callable[[Any], Result]) -> Result:
        """Go on from each outcome."""
        if not isinstance(result, list):
            return step(result)
        forks: Forks = []
        for path, value in merge.merge_forks(self, result):
            self.enter(path)
            forks += self._attempt(lambda value=value: step(value))  # type: ignore[misc]
        return forks

    def single(self, result: Result) -> Value:
        """The outcome of an operation that must have just one."""
        if not isinstance(result, list):
            return result
        forks = merge.merge_forks(self, result)
        if len(forks) != 1:
            raise Unsupported("a result whose type varies" if forks else "an operation that always fails")
        self.enter(forks[0][0])
        return forks[0][1]

    # Leaving

    def checkpoint(self, kind: str = "before") -> Checkpoint | None:
        frame = self.frame
        landing: Landing = kind, frame.index
        if (
            self.path.pending
            or frame.activation.atomic
            or landing not in frame.activation.source.landings.routes
        ):
            return None
        return Checkpoint((*self.path.callers, frame.copy()), landing, self.path.saved)

    def leaving(
        self, checkpoint: Checkpoint | None, kind: ExitKind, reason: str | Unsupported, bet: Bet | None = None
    ) -> tuple[tuple[Node, ...], Exit]:
        """The snapshot arguments and the attribute of a node that leaves by the checkpoint."""
        site = getattr(reason, "site", None) or self.site
        if checkpoint is None:
            raise CannotLeave(_AFTER_EFFECT if kind == "check" else str(reason), site)
        plan, args = snapshots.snapshot(self, checkpoint)
        if self.procedure and (kind == "break" or (kind == "check" and bet is None)):
            kind, bet = "check", self.procedure.bet
        elif bet is None and (kind == "break" or reason == "yield"):
            frames = checkpoint.frames
            if len(frames) > 1 and not frames[-1].activation.consumer:
                bet = Bet("inline", frames[-2].activation.source.site(frames[-2].index))
            elif bet := generators.wager_on(frames):
                kind = "break"
        return args, Exit(kind, str(reason), site, plan, len(args), bet, checkpoint.saved)

    def exit(self, checkpoint: Checkpoint | None, kind: ExitKind, reason: str | Unsupported) -> None:
        """End the path."""
        wager, *witness = self._bet_override or (None,)
        if kind == "break" and checkpoint and checkpoint.frames:
            checkpoint = twins.with_twins(self, lifting.with_callees_lifted(self, checkpoint))
        args, exit_ = self.leaving(checkpoint, kind, reason, wager)
        self.exits.append(exit_)
        self.b.append("exit", VOID, (*witness, *args), exit_)

    def guard(self, test: Node, reason: str, bet: str | Bet | None = None) -> None:
        """Go on only if the test holds; otherwise CPython redoes what has run since the rollback point."""
        if self.b.holds(test):
            return
        if test.constant == 0:
            self.depends_on_data = True
            raise Unsupported(reason)
        if self._declining:
            self.b.guard((test,), Exit("decline", reason, self.port_site))
        else:
            bet = Bet(bet, self.site) if isinstance(bet, str) else bet
            wager, *witness = (bet,) if bet else self._bet_override or (None,)
            args, exit_ = self.leaving(self.path.rollback, "check", reason, wager)
            self.b.guard((test, *witness, *args), exit_)

    def may_bet(self, kind: str) -> bool:
        return kind not in self.profile.lost_kinds and Bet(kind, self.site) not in self.profile.lost_bets

    def bet(self, kind: str, test: Node, reason: str) -> bool:
        """Assume the test, unless it is false in this call or has failed before. True if it now holds."""
        if self.b.holds(test):
            return True
        if test.hint == 0 or not self.may_bet(kind):
            return False
        self.guard(test, reason, kind)
        return True

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Build at the region's entry, where a guard that fails declines the frame."""
        outer = self.b.block, self._declining
        self.b.block, self._declining = self.b.entry, True
        try:
            yield
        finally:
            self.b.block, self._declining = outer

    @contextmanager
    def learning(self, bet: Bet, witness: Node) -> Iterator[None]:
        """Guards built here are all one bet on the class of an object."""
        outer, self._bet_override = self._bet_override, (bet, witness)
        try:
            yield
        finally:
            self._bet_override = outer

    # Effects

    @contextmanager
    def effect(self, spared: Deferred | None = None) -> Iterator[None]:
        """Around a side effect. A guard inside may only fail if nothing has been changed."""
        self.settle(spared)
        yield
        if not self._unobserved:
            self.path.rollback = self.path.latest = None

    @contextmanager
    def unobserved(self) -> Iterator[None]:
        """Around changes to an object made since the last checkpoint, which going back would discard."""
        outer, self._unobserved = self._unobserved, True
        try:
            yield
        finally:
            self._unobserved = outer

    def defer(self, value: Deferred) -> Deferred:
        if self.path.rollback is None:
            raise CannotLeave("an array operation after a side effect")
        self.path.pending += (value,)
        return value

    def settle(self, spared: Deferred | None = None) -> None:
        """Compute what is pending. A dead variable whose value was fused away becomes unbound."""
        path = self.path
        if not path.pending:
            return
        needed: set[Deferred] = set()
        for frame in path.frames:
            source = frame.activation.source
            live = -1 if source.introspects else source.live(frame.index)
            kept = (*frame.stack, *(value for slot, value in frame.variables.items() if live >> slot & 1))
            needed.update(value for value in walk(kept) if isinstance(value, Deferred))
        # Each library settles its own. What is spared is about to write, so its library comes last.
        for library in sorted(
            dict.fromkeys(map(_library, path.pending)), key=lambda x: x == _library(spared)
        ):
            next(each for each in path.pending if _library(each) == library).settle(self, needed, spared)
        path.pending = ()
        self.replace(dict(path.computed))
        for frame in path.frames:
            lost = [
                s for s, value in frame.variables.items() if any(isinstance(v, Deferred) for v in walk(value))
            ]
            frame.variables = frame.variables | dict.fromkeys(lost, NULL)

    def replace(self, changes: dict[Value, Value]) -> None:
        """Put other values for the same objects into every frame."""
        path = self.path
        path.callers = tuple(frame.copy() for frame in path.callers)
        for frame in path.frames:
            old = frame.variables
            frame.variables = {slot: substitute(value, changes) for slot, value in old.items()}
            frame.stack[:] = [substitute(value, changes) for value in frame.stack]

    # Values

    def constant(self, value: Any) -> Value:
        b, kind = self.b, type(value)
        if kind in (bool, float) or (kind is int and I64.low <= value <= I64.high):
            return Scalar(kind, (b.const(value, {bool: I1, float: F64, int: I64}[kind]),), b.object(value))
        if kind is int:
            return LargeInt(self.heap_object(b.object(value), value).node, None)
        if kind is complex:
            return Scalar(kind, (b.const(value.real, F64), b.const(value.imag, F64)), b.object(value))
        if kind is tuple and len(value) <= _LONGEST_VIRTUAL_TUPLE:
            return Tuple(tuple(map(self.constant, value)), b.object(value))
        if kind is slice:
            start, stop, step = map(self.constant, (value.start, value.stop, value.step))
            return Slice(start, stop, step, b.object(value))
        if kind in (str, bytes, tuple, frozenset):
            return self.heap_object(b.object(value), value)
        return NONE if value is None else Known(value)

    def heap_object(self, node: Node, example: Any) -> Object:
        self.examples[node] = example
        return Object(node, type(example))

    def known(self, value: Value) -> Any:
        """The Python object that a value always is."""
        if isinstance(value, Tuple | ListDisplay):
            return tuple(map(self.known, value.items))
        if isinstance(value, Scalar) and len(value.parts) == 1 and value.node.op == "const":
            return value.kind(value.node.attr)
        if isinstance(value, Known) or (isinstance(value, Object) and value.node.op == "symbol"):
            return value.example(self)
        if isinstance(value, Scalar) and value.kind in (int, bool) and value.node.hint is not None:
            # An option that is passed in seldom changes.
            is_same = self.b.op("eq", value.node, value.node.hint)
            if self.bet("option", is_same, "an option has changed"):
                return value.kind(value.node.hint)
        raise Unsupported(f"an option ({value.describe()}) that is not a constant")

    def integer(self, operand: Operand) -> Scalar:
        return Scalar(int, (self.b.node(operand),))

    def boolean(self, test: Node | bool) -> Scalar:
        return Scalar(bool, (self.b.node(test, I1),))

    def loaded(self, node: Node, example: Any, part: Hashable = None) -> Result:
        """The value of an object read from the heap. `part` tells apart the loads of one instruction."""
        return loads.loaded(self, node, example, part)

    def class_of(self, node: Node) -> Node:
        return self.b.load(I64, node, layout().object_type)

    def concrete(self, value: Value) -> Value:
        """The value, computed now if it was deferred."""
        if isinstance(value, Deferred) and value not in self.path.computed:
            value.compute(self)
        return self.path.computed.get(value, value)

    def build(self, value: Value) -> Node:
        """The object itself. From here on every name for the value refers to this object."""
        value = self.concrete(value)
        if value.origin is not None:
            return value.origin
        if isinstance(value, Iterating):
            raise Unsupported("an iterator that is kept for later")
        recipe = value.recipe(self.b, self.build)
        node = self.make(recipe)
        if node is not recipe:
            self.examples[node] = value.example(self)
            self.meanings[node] = value
        if value.is_virtual:
            built = self.meanings[node] = value.built_as(node)
            self.path.computed = self.path.computed | {value: built}
            self.replace({value: built})
        return node

    def make(self, recipe: Node | Recipe) -> Node:
        """Carry out a recipe here and now."""
        if isinstance(recipe, Node):
            return recipe
        return self.checked(self.b.call_words(recipe.maker, *map(self.make, recipe.operands)))

    def checked(self, result: Node, reason: str = "memory ran out") -> Node:
        """Leave if a call gave null. CPython tries again, and raises the error if there is one."""
        self.guard(self.b.op("ne", result, 0), reason)
        return result

    def shareable(self, value: Value) -> Value:
        """The value in a form that more than one place may hold."""
        if isinstance(value, ListDisplay):
            return Object(self.build(value), list)
        if isinstance(value, Iterating) and not self.frame.activation.trusted:
            raise Unsupported("an iterator that is kept for later")
        return value

    # Calls

    def call(
        self,
        callee: Value,
        args: Sequence[Value],
        keywords: Keywords = NO_KEYWORDS,
        *,
        resumable: bool = False,
    ) -> Result:
        """`resumable` says that the result goes straight onto the stack, so a resumer can supply it."""
        if isinstance(callee, Method):
            return self.call(callee.function, (callee.owner, *args), keywords, resumable=resumable)
        if isinstance(callee, Applied):
            keywords = {**dict(zip(callee.names, callee.values, strict=True)), **keywords}
            return self.call(callee.function, (*callee.args, *args), keywords, resumable=resumable)
        if isinstance(callee, Function | Closure):
            return calls.inline(self, callee, args, keywords, resumable=resumable)
        result = None
        if isinstance(callee, Known):
            result = apply_rules(self, callee.value, args, keywords)
        if result is None:
            result = self.try_rules(operator.call, (callee, *args), keywords)
        if result is None:
            raise Unsupported(describe_call(self, callee, args, keywords))
        if isinstance(result, Forward):
            return self.call(result.callee, result.args, result.keywords, resumable=resumable)
        return result

    def apply(self, function: Any, /, *args: Value, **keywords: Value) -> Result:
        """Call something by its rules."""
        return self.call(Known(function), args, keywords)

    def try_rules(
        self, function: Any, args: Sequence[Value], keywords: Keywords = NO_KEYWORDS
    ) -> Result | None:
        computed = self.path.computed
        operands = tuple([computed.get(arg, arg) for arg in args]) if computed else tuple(args)
        for rule in rules_accepting(function, operands):
            if rule.inlined:
                result = calls.inline_library(self, rule.function, operands, keywords)
            else:
                try:
                    result = rule.function(self, *operands, **keywords)
                except TypeError as error:
                    if not refused_arguments(error):
                        raise
                    continue
            if result is not None:
                return result
        return None

    def truth(self, value: Value) -> Node:
        result = value if value.python_type is bool else self.single(self.apply(bool, value))
        assert isinstance(result, Scalar)
        return result.node
