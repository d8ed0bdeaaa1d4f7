"""`torch.func.grad`, `vmap` and their like. The function becomes a graph of its own, inside one node."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any, ClassVar

import torch
from torch.fx.node import map_aggregate

from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import make_by_call
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Made, Object, Tuple, Value
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.library.torch import graphs, operations, stretches
from bytelift.library.torch.arguments import Undecided, argument, sampled
from bytelift.library.torch.recording import stand_in
from bytelift.library.torch.stretches import Input, Operation, Pending, Role, leaves
from bytelift.library.torch.values import Tensor, as_sample

Transform = Callable[[Callable[..., Any]], Callable[..., Any]]
_NOT_ONE_GRAPH = "a transformed function that branches on its tensors, or has side effects"


@dataclass(frozen=True, eq=False)
class Transformed(Value):
    transform: Transform
    function: Value
    python_type: ClassVar[None] = None

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_by_call.callee, (b.object(self.transform), made(self.function)))

    def built_as(self, node: Node) -> Value:
        return Object(node, None)

    def describe(self) -> str:
        return f"a transform of {self.function.describe()}"


def _define(transform: FunctionType) -> None:
    @rule(transform, Value)
    def wrap(c: Capture, function: Value, /, *args: Value, **keywords: Value) -> Value:
        options, named = (
            [c.known(each) for each in args],
            {key: c.known(each) for key, each in keywords.items()},
        )
        return Transformed(lambda inner: transform(inner, *options, **named), c.shareable(function))


for _name in ("grad", "grad_and_value", "vmap", "jacrev"):
    _define(getattr(torch.func, _name))


class _Seen(Exception):
    pass


def _inner_samples(c: Capture, transform: Transform, given: tuple[Any, ...]) -> list[Any]:
    """Tensors like those that the function itself is called with."""

    def note(*args: Any) -> None:
        raise _Seen([(x.shape, x.dtype, x.device) for x in leaves(args) if isinstance(x, torch.Tensor)])

    try:
        transform(note)(*sampled(c, given, stand_in))
    except _Seen as seen:
        return [torch.ones(shape, dtype=dtype, device=device) for shape, dtype, device in seen.args[0]]
    except Exception as error:
        raise Unsupported(f"a transform that raises {type(error).__name__}") from None
    raise Unsupported(_NOT_ONE_GRAPH)


def _with_formals(c: Capture, value: Value, samples: list[Any], formals: list[Operation]) -> Value:
    if value.python_type is tuple:
        return Tuple(tuple(_with_formals(c, item, samples, formals) for item in unpack(c, value)))
    if not isinstance(value, Tensor):
        return value
    formals.append(formal := Pending(stretches.FORMAL, (), {}, Role.PURE, c.site))
    formal.set_sample(c, as_sample(samples[len(formals) - 1]))
    stretches.defer(c, formal)
    return formal


def _run(transform: Transform, body: Callable[..., Any], args: tuple[Any, ...], free: tuple[Any, ...]) -> Any:
    def function(*inner: Any) -> Any:
        return body(*[each for each in leaves(inner) if isinstance(each, torch.Tensor)], *free)

    return transform(function)(*args)


@rule(operator.call, Transformed, first=True)
def _call(c: Capture, callee: Transformed, /, *args: Value) -> Result:
    transform, function = callee.transform, callee.function
    while isinstance(function, Transformed):
        transform = partial(lambda outer, inner, f: outer(inner(f)), transform, function.transform)
        function = function.function
    try:
        given = tuple([argument(c, each, {}) for each in args])
        samples, earlier, rollback = _inner_samples(c, transform, given), c.path.pending, c.path.rollback
        formals: list[Operation] = []
        inner = [_with_formals(c, each, samples, formals) for each in args]
        result = argument(c, c.single(c.call(function, inner)), {})
    except Undecided:
        raise Unsupported(_NOT_ONE_GRAPH) from None
    body: list[Any] = list(c.path.pending[len(earlier) + len(formals) :])
    is_whole = c.path.rollback is rollback and c.path.pending[: len(earlier) + len(formals)] == (
        *earlier,
        *formals,
    )
    is_pure = all(stretches.is_waiting(c, each) and each.role in (Role.PURE, Role.CHECK) for each in body)
    if not (is_whole and is_pure and len(formals) == len(samples)):
        raise Unsupported(_NOT_ONE_GRAPH)
    c.path.pending = earlier
    free: dict[Hashable, Any] = {}

    def key_of(leaf: Any) -> Hashable | None:
        key = (
            stretches.input_key(leaf)
            if isinstance(leaf, Input)
            else leaf
            if isinstance(leaf, Operation)
            else None
        )
        if key is not None and key not in body and key not in formals:
            free.setdefault(key, leaf)
        return key

    for leaf in leaves(([(each.args, each.kwargs) for each in body], result)):
        key_of(leaf)
    names = {key: f"input_{number}" for number, key in enumerate((*formals, *free))}
    graph, nodes = stretches.build_graph(body, names, key_of)
    graph.output(map_aggregate(result, lambda leaf: leaf if (key := key_of(leaf)) is None else nodes[key]))
    run = graphs.as_function(graph)

    def transformed(args: tuple[Any, ...], free: tuple[Any, ...]) -> Any:
        return _run(transform, run, args, free)

    bets = [each.bet for each in body if each.bet]
    value = operations.apply_to(c, transformed, (given, tuple(free.values())), {})
    for each in c.path.pending[len(earlier) : len(earlier) + 1]:
        assert isinstance(each, Operation)
        each.bet = stretches.foremost(bets)
    return value
