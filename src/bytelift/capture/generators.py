"""Generators that are consumed on the spot: a suspended frame is a value, and `next` inlines a stretch of it.

Under the user's own `for`, an exit inside the generator hands over a real one that starts where the frame
stood, and the interpreter asks it for the next item. Anywhere else the generator is atomic.
"""

from __future__ import annotations

import builtins
import inspect
from types import GeneratorType
from typing import TYPE_CHECKING, ClassVar

from bytelift.capture import calls, snapshots
from bytelift.capture.makers import make_by_call
from bytelift.capture.source import Source
from bytelift.capture.state import Consumer, Frame, Path, Restart, Unsupported
from bytelift.capture.values import NONE, NULL, Iterating, Known, Made, Tuple, Value, walk
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Bet, Recipe
from bytelift.ir.records import record

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


@record
class Generator(Iterating):
    function: Value
    source: Source
    #: The list that holds the code of its resumer.
    holder: Known
    #: Where it goes on, or None if it has not started and `values` are its arguments.
    index: int | None
    slots: tuple[int, ...]
    values: tuple[Value, ...]
    stack: tuple[Value, ...]
    python_type: ClassVar[type] = GeneratorType

    def recipe(self, b: Builder, made: Made) -> Recipe:
        if self.index is None:
            return Recipe(make_by_call.callee, tuple(map(made, (self.function, *self.values))))
        slots = dict(zip(self.slots, map(made, self.values), strict=True))
        slots |= snapshots.landed(b, self.source, ("before", self.index), list(map(made, self.stack)))
        function, no_shadows = made(self.function), b.const(0)
        return snapshots.generator_of(
            snapshots.resumer_of(b, self.source, self.holder.value, function, slots, no_shadows)
        )

    def advance(self, c: Capture) -> Result:
        consumer = self._consumer(c)
        activation = calls.activate(c, self.source, self.function, atomic=consumer is None)
        activation.consumer = consumer
        variables = dict(zip(self.slots, self.values, strict=True))
        if self.index is None:
            frame = calls.new_frame(c, activation, variables)
            if _starts_iterating(self.source):
                frame.stack += variables.pop(0), NULL
        else:
            frame = Frame(activation, self.index, variables, frozenset(variables), list(self.stack))
        body = calls.capture_body(c, frame)
        ended = [calls.return_from(c, path, NULL) for path, _ in body.returns]
        return [self._suspend(c, path) for path in body.yields] + ended

    def likely_length(self, c: Capture) -> int | None:
        """A generator expression with one `for` and no `if` has that of its iterator."""
        source = self.source
        is_plain = source.code.co_name == "<genexpr>" and source.headers.keys() == source.yielding
        if self.index is not None or not is_plain or len(source.headers) != 1:
            return None
        (inner,) = self.values
        return inner.likely_length(c) if isinstance(inner, Iterating) else None

    def _consumer(self, c: Capture) -> Consumer | None:
        """The loop that asks for an item, if nothing has happened since it did."""
        frame, latest = c.frame, c.path.latest
        step = frame.activation.source.listing.instructions[frame.index]
        if latest is None or step.op != "for_iter":
            return None
        asked = latest.frames[-1]
        iterator = tuple(asked.stack[-step.arg :])
        is_now = asked.activation is frame.activation and asked.index == frame.index
        # The interpreter asks again from the start, so no other iterator may have been asked first.
        parts = (part for part in walk(iterator) if isinstance(part, Iterating))
        first = next((part for part in parts if part is self or self not in walk(part)), None)
        return Consumer(iterator, self) if is_now and first is self else None

    def _suspend(self, c: Capture, path: Path) -> tuple[Path, Value]:
        frame = path.frame
        *stack, item = frame.stack
        rest = suspended(c, self.function, self.source, frame.index, frame.variables, stack)
        return calls.return_from(c, path, Tuple((item, rest)))


def suspended(
    c: Capture, function: Value, source: Source, index: int, variables: dict[int, Value], stack: list[Value]
) -> Generator:
    """A generator that stands at a `yield`. It goes on after the instruction that resumes it."""
    index += 2
    if ("before", index) not in source.landings.routes:
        raise Unsupported("a generator that cannot be rebuilt after this yield")
    live = source.live(index)
    slots = tuple(slot for slot in sorted(variables) if live >> slot & 1)
    values = tuple(variables[slot] for slot in slots)
    return Generator(function, source, Known(c.resumer(source)), index, slots, values, (*stack, NONE))


def is_asked_directly(path: Path) -> bool:
    """Whether the path is in a generator of which something other than a loop wants one item."""
    caller = path.callers[-1] if path.callers else None
    return bool(caller and caller.activation.source.listing.instructions[caller.index].op != "for_iter")


def _bet(source: Source) -> Bet:
    return Bet("generator", id(source))


def places_of(frames: tuple[Frame, ...]) -> list[int]:
    """Where the generators of these frames' loops stand. Each place needs its own version of a loop."""
    held = walk(tuple(value for frame in frames for value in frame.stack if isinstance(value, Iterating)))
    running = [frame.activation.number for frame in frames if frame.activation.consumer]
    return running + [value.index or 0 for value in held if isinstance(value, Generator)]


def started_in(frames: tuple[Frame, ...]) -> list[Source]:
    """The code of the generators that are running or suspended."""
    held = walk(tuple(value for frame in frames for value in (*frame.stack, *frame.variables.values())))
    running = [frame.activation.source for frame in frames if frame.activation.consumer]
    return running + [
        value.source for value in held if isinstance(value, Generator) and value.index is not None
    ]


def is_discarded_cell(c: Capture, slot: int) -> bool:
    """Whether a cell was made since the rollback point, as that of a nested generator expression is."""
    activation, rollback = c.frame.activation, c.path.rollback
    source = activation.source
    is_own = slot < source.listing.first_free
    return activation.atomic and is_own and rollback is not None and source not in started_in(rollback.frames)


def wager_on(frames: tuple[Frame, ...]) -> Bet | None:
    """Handing over a generator that has started is dear. If that happens often, it is no longer inlined."""
    return next(map(_bet, started_in(frames)), None)


def abandon_if_handed_over(c: Capture, iterator: tuple[Value, ...]) -> None:
    """For a loop that needs the interpreter in every iteration: a real generator is then faster.

    One that is cut short by a check, or to learn a type, may still come round later.
    """
    bets = {_bet(value.source) for value in walk(iterator) if isinstance(value, Generator)}
    lost = bets.intersection(exit_.bet for exit_ in c.exits) - c.profile.lost_bets
    is_learning = any(exit_.bet and exit_.bet.kind == "class" for exit_ in c.exits)
    if lost and not (is_learning or c.depends_on_data):
        c.profile.lost_bets |= lost
        raise Restart


def _ignores_closing(source: Source, handler: int | None) -> bool:
    """Whether GeneratorExit passes a handler and those around it without running any of the user's code."""
    steps = source.listing.instructions
    while handler is not None:
        index = handler
        while steps[index].op not in ("reraise", "intrinsic"):
            step = steps[index]
            if step.op == "load_global":
                caught = getattr(builtins, step.arg, None)
                if not (isinstance(caught, type) and issubclass(caught, Exception)):
                    return False
            elif step.op == "branch" and steps[index - 1].op == "check_exc_match":
                assert step.target is not None
                index = step.target - 1
            elif step.op not in (
                "push_exc_info",
                "pop_except",
                "check_exc_match",
                "build_tuple",
                "copy",
                "nop",
            ):
                return False
            index += 1
        handler = steps[index].handler
    return True


def require_inlinable(c: Capture, source: Source) -> None:
    steps, name = source.listing.instructions, source.code.co_qualname
    handlers = {step.handler for step in steps if step.op == "yield"}
    if any(step.op == "send" for step in steps):
        raise Unsupported(f"the generator {name}, which uses yield from")
    if any(handler is not None and steps[handler].op == "copy" for handler in handlers):
        raise Unsupported(f"the generator {name}, which yields while it handles an exception")
    if not all(_ignores_closing(source, handler) for handler in handlers):
        raise Unsupported(f"the generator {name}, which cleans up when it is closed")
    if source.introspects or _bet(source) in c.profile.lost_bets:
        raise Unsupported(f"the generator {name}, which often needs the interpreter")


def _starts_iterating(source: Source) -> bool:
    """Whether this is a generator expression that puts its iterator on the stack when it is created."""
    return any(step.op == "get_iter" for step in source.listing.instructions[: source.listing.start])


def create(c: Capture, function: Value, source: Source, arguments: dict[int, Value]) -> Generator:
    """What a call of a generator function gives."""
    if source.code.co_kwonlyargcount or source.code.co_flags & _STARRED:
        raise Unsupported(
            f"the generator {function.describe()}, which has starred or keyword-only parameters"
        )
    require_inlinable(c, source)
    if _starts_iterating(source):
        arguments = {0: c.single(c.apply(iter, arguments[0]))}
    slots = tuple(sorted(arguments))
    values = tuple(arguments[slot] for slot in slots)
    return Generator(function, source, Known(c.resumer(source)), None, slots, values, ())
