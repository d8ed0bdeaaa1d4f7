"""Tensor operations that wait, and the `torch.fx` graph that a stretch of them becomes.

All operations of a stretch but the last change nothing that existed before it. So if it fails, CPython can do
it again, and raise the error at the right line.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from torch import fx, nn
from torch.fx.node import map_aggregate

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, Deferred, Object, Value
from bytelift.ir.exits import Bet, Site
from bytelift.ir.nodes import Function, Node
from bytelift.library.torch import dispatch, graphs
from bytelift.library.torch.values import Stored, Tensor, usual_modes

#: Limits that bound the size of a signature and of a compiled piece.
_MOST_OPERATIONS, _MOST_TENSORS = 600, 250
#: Nanoseconds that an operation saves.
_OPERATION_GAIN = 900
#: What a function's regions assume of the tensors whose metadata they read. Each is lost for all of them.
SAME_SIZES, SAME_FORM = Bet("tensor sizes", None), Bet("tensor form", None)


#: The target of what stands for an argument of a transformed function. It cannot be run.
FORMAL = "argument"


class Role(Enum):
    """What an operation is to the backend. The last three end their stretch."""

    PURE = "the layout of its result follows from the signature"
    CHECK = "it reads or checks metadata"
    NUMBER = "it gives the one element of a tensor"
    VARYING = "the layout or the type of its result depends on values"
    EFFECT = "it draws random numbers, or changes what existed before"


class Use(Enum):
    """What the versions of a stretch depend on, of an input. Its inputs come in this order."""

    LAYOUT, VALUE, NOTHING = range(3)


@dataclass(frozen=True)
class Input:
    value: Value
    use: Use


@dataclass(eq=False)
class Operation(Deferred):
    """`target` is a function or the name of a method. Its arguments are literals, inputs and operations."""

    target: Callable[..., Any] | str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    role: Role
    site: Site
    bet: Bet | None = None
    #: `path.computed` holds under this the results of the stretch that has run the operation.
    receipt: Value = field(default_factory=Value)

    def compute(self, c: Capture) -> None:
        result = self.result(c)
        assert isinstance(self, Tensor)
        if self in c.path.computed:
            return
        c.examples[result] = self.sample(c)
        stored = Stored(result)
        c.path.computed = c.path.computed | {self: stored}
        c.replace({self: stored})

    def result(self, c: Capture) -> Node:
        """A stretch gives the results that are asked for, even if that is after its call has been built."""
        if self.receipt not in c.path.computed:
            if self not in c.path.pending:
                raise Unsupported("a tensor that is no longer at hand")
            c.settle()
        results = c.path.computed[self.receipt]
        assert isinstance(results, Object)
        stretch, nodes = c.stored[id(results.node), "stretch"]
        return c.b.call(dispatch.take_result.callee, results.node, stretch.export(nodes[self]))

    def settle(self, c: Capture, needed: set[Deferred], spared: Deferred | None) -> None:
        run(c, waiting(c))
        for each in c.path.pending:
            if isinstance(each, Operation) and each in needed:
                c.concrete(each)


@dataclass(eq=False)
class Pending(Tensor, Operation):
    #: Nothing outside the stretch can share its memory.
    is_fresh: bool = False

    def sample(self, c: Capture) -> Any:
        return c.stored.get((id(self), "sample"), (None, NO_EXAMPLE))[1]

    def set_sample(self, c: Capture, sample: Any) -> None:
        # Kept with the capture's other examples, which are dropped as soon as it ends.
        c.stored[id(self), "sample"] = self, sample


def waiting(c: Capture) -> list[Operation]:
    pending = (each for each in c.path.pending if isinstance(each, Operation))
    return [each for each in pending if each.receipt not in c.path.computed]


def is_waiting(c: Capture, value: object) -> bool:
    return isinstance(value, Operation) and value.receipt not in c.path.computed


def leaves(item: Any) -> list[Any]:
    found: list[Any] = []
    map_aggregate(item, found.append)
    return found


def _is_cheap_in_eager(c: Capture, operation: Operation) -> bool:
    """Alone, such an operation saves less than asking for the modes costs. A number makes PyTorch slow."""
    tensors = (leaf for leaf in leaves(operation.args) if isinstance(leaf, Input) and leaf.use is Use.LAYOUT)
    return c.profile.tensors.backend is None and len(list(tensors)) == len(operation.args)


def defer(c: Capture, operation: Operation) -> None:
    usual_modes(c)
    c.defer(operation)
    c.profile.tensors.is_promising = True
    is_first = c.stored.setdefault((id(Operation), "first"), operation) is operation
    if operation.role is not Role.CHECK and not (is_first and _is_cheap_in_eager(c, operation)):
        c.gain(_OPERATION_GAIN)


def make_room(c: Capture) -> None:
    operations = waiting(c)
    if len(operations) >= _MOST_TENSORS:
        inputs = sum(
            isinstance(leaf, Input) for each in operations for leaf in leaves((each.args, each.kwargs))
        )
        if inputs > _MOST_TENSORS or len(operations) > _MOST_OPERATIONS:
            c.settle()


def run_ahead(c: Capture, operations: list[Operation]) -> None:
    """Run these now. If they need nothing of the stretch that is waiting, that goes on."""
    arguments = leaves([(each.args, each.kwargs) for each in operations])
    if any(is_waiting(c, leaf) and leaf not in operations for leaf in arguments):
        c.settle()
        return
    run(c, operations)
    for each in operations:
        if isinstance(each, Tensor):
            c.concrete(each)
    c.path.pending = tuple(each for each in c.path.pending if each not in operations)


class Stretch:
    """A graph whose placeholders are inputs. It holds nothing of the capture, or of the program's data."""

    def __init__(self, graph: fx.Graph, uses: list[Use], services: Any, *, sizes_vary: bool) -> None:
        self.graph, self.uses, self.sizes_vary = graph, uses, sizes_vary
        self._services = services
        self._results: list[fx.Node] | None = []
        #: The backend's object for it, once it has run.
        self.runner: Any = None
        self.handle: list[Any] = [{}, self._start, services.is_interruption]

    @property
    def compile_seconds(self) -> float:
        """Equal stretches share a runner, whose time counts for the first."""
        return self.runner.compile_seconds if self.runner and self.runner.graph is self.graph else 0.0

    def export(self, node: fx.Node) -> int:
        assert self._results is not None
        if node not in self._results:
            self._results.append(node)
        return self._results.index(node)

    def finish(self) -> Hashable:
        """Close the graph. Stretches that give the same key do the same."""
        if self._results is not None:
            self.graph.output(tuple(self._results))
            self._results = None
        return *self.uses, graphs.key_of(self.graph), *(node.meta.get("role") for node in self.graph.nodes)

    def module(self) -> fx.GraphModule:
        """For `explain`. Its `meta` says how many pieces of it bytelift has compiled, and why not others."""
        self.finish()
        module = fx.GraphModule(nn.Module(), graphs.copy_of(self.graph))
        native = self.runner and self.runner.native
        module.meta.update(
            compiled=native.compiles if native else 0, declined=native.declined if native else []
        )
        return module

    def _start(self, signature: bytes | None, *inputs: Any) -> Any:
        self.runner = self._services.runner(self)
        self.handle[: dispatch.IS_INTERRUPTION] = self.runner.versions, self.runner.miss
        version = self.runner.versions.get(signature)
        return version(*inputs) if version else self.runner.miss(signature, *inputs)


def build_graph(
    operations: list[Operation], placeholders: dict[Hashable, str], key_of: Callable[[Any], Hashable | None]
) -> tuple[fx.Graph, dict[Hashable, fx.Node]]:
    """`key_of` gives an argument's operation or its key among the placeholders, or None for a literal."""
    graph = fx.Graph()
    nodes = {key: graph.placeholder(name) for key, name in placeholders.items()}
    for each in operations:
        args, kwargs = map_aggregate(
            (each.args, each.kwargs), lambda leaf: leaf if (key := key_of(leaf)) is None else nodes[key]
        )
        kind = "call_method" if isinstance(each.target, str) else "call_function"
        node = nodes[each] = graph.create_node(kind, each.target, args, kwargs)
        node.meta.update(role=each.role, line=(each.site.filename, each.site.line))
    return graph, nodes


def input_key(item: Input) -> Hashable:
    value: Any = item.value
    return item.use, value.node, value.python_type


def foremost(bets: list[Bet]) -> Bet | None:
    """A stretch does not say which of its checks failed, so the likeliest is blamed."""
    return SAME_SIZES if SAME_SIZES in bets else next(iter(bets), None)


def run(c: Capture, operations: list[Operation]) -> None:
    if not operations:
        return
    if any(each.target is FORMAL for each in operations):
        raise Unsupported("a transformed function that needs the interpreter, or the values of its tensors")
    b, members = c.b, set(operations)
    inputs: dict[Hashable, Input] = {}

    def key_of(leaf: Any) -> Hashable | None:
        if isinstance(leaf, Operation) and leaf not in members:
            leaf = Input(c.concrete(leaf), Use.LAYOUT)
        if isinstance(leaf, Input):
            inputs.setdefault(input_key(leaf), leaf)
            return input_key(leaf)
        return leaf if isinstance(leaf, Operation) else None

    for each in operations:
        for leaf in leaves((each.args, each.kwargs)):
            key_of(leaf)
    ordered = dict(sorted(inputs.items(), key=lambda entry: entry[1].use.value))
    names = {key: f"{'tvx'[item.use.value]}{number}" for number, (key, item) in enumerate(ordered.items())}
    graph, nodes = build_graph(operations, names, key_of)
    uses = [item.use for item in ordered.values()]
    if all(each.role in (Role.VARYING, Role.EFFECT) for each in operations):
        # PyTorch runs these whatever their inputs are.
        uses = [Use.NOTHING] * len(uses)
    stretch = Stretch(graph, uses, c.profile.tensors, sizes_vary=SAME_SIZES in c.profile.lost_bets)
    values: list[Any] = [item.value for item in ordered.values()]
    numbers = [
        usual_modes(c),
        *(value.node for value, use in zip(values, uses, strict=True) if use is Use.VALUE),
    ]
    head = b.object(stretch.handle), uses.count(Use.LAYOUT), len(numbers), *numbers
    results = b.call_words(dispatch.run_stretch.callee, *head, *map(c.build, values))
    bet = foremost([each.bet for each in operations if each.bet])
    reason = "tensors of other sizes or types" if bet else "a tensor operation that raises or warns"
    c.guard(b.op("ne", results, 0), reason, bet)
    if len(operations) > 1:
        c.profile.trail.fuse(
            (each.site.filename, each.site.line) for each in operations if each.role is Role.PURE
        )
    c.stored[id(results), "stretch"] = stretch, nodes
    c.path.computed = c.path.computed | {each.receipt: Object(results, tuple) for each in operations}


def stretches_in(function: Function) -> list[Stretch]:
    """Those that a region's code runs. To be asked before it has run."""
    calls = (node for node in function.nodes() if node.attr is dispatch.run_stretch.callee)
    return [call.args[0].attr.owner[0][dispatch.MISS].__self__ for call in calls]


def expect(found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError("metadata is not what the region was compiled for")
