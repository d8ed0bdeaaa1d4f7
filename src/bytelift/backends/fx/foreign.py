"""Hands pieces to a backend of `torch.compile`: the one that the user named or, on a GPU, Inductor.

What such a backend returns has no guards, and its backward pass cannot be differentiated. The signature of
the stretch and `gradients` make up for both.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import fx

from bytelift.backends.fx import gradients, numbers, replay
from bytelift.backends.fx.partition import Piece
from bytelift.backends.fx.survey import facts_of
from bytelift.library.torch import graphs, internals, toolchain
from bytelift.library.torch.dispatch import autocast_modes
from bytelift.library.torch.recording import Layout
from bytelift.library.torch.stretches import Role, Use


def accepts(node: fx.Node) -> bool:
    return node.meta["role"] is Role.PURE and numbers.can_be_tensors(node)


class _Compiled(NamedTuple):
    function: Callable[..., Any]
    #: The inputs that it was compiled for; which of them it takes; and whether others may take their place.
    examples: list[Any]
    taken: list[int]
    fits: Callable[[Sequence[Any]], bool]


def _example(node: fx.Node) -> Any:
    value = facts_of(node).result
    if isinstance(value, Layout):
        return value.zeros()
    return numbers.as_tensor(value) if node.meta["use"] is Use.NOTHING else value


def _form(value: Any) -> Hashable:
    """What no backend treats as variable."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.device, value.ndim, value.requires_grad
    return int if type(value) is int else repr(value)


def _describe(value: Any) -> Any:
    return Layout.of(value) if isinstance(value, torch.Tensor) else value


def _varying(example: Any, earlier: list[Any]) -> Any:
    """For a tensor the axes whose length has changed, and for an integer whether it has."""
    if isinstance(example, torch.Tensor):
        return {
            axis
            for each in earlier
            for axis, length in enumerate(each.shape)
            if length != example.shape[axis]
        }
    return any(each != example for each in earlier)


class Compiler:
    """Compiles the pieces of one stretch: first for the sizes at hand, and then for any that have changed."""

    def __init__(self, backend: toolchain.Backend | None, *, sizes_vary: bool) -> None:
        self._backend, self._sizes_vary = (
            toolchain.backend_named("inductor") if backend is None else backend,
            sizes_vary,
        )
        self._is_default = backend is None
        self._compiled: dict[Hashable, list[_Compiled]] = {}

    def __call__(self, piece: Piece) -> Callable[..., Any] | None:
        graph = numbers.on_tensors(piece.graph)
        holders = graphs.placeholders(graph)
        examples = list(map(_example, holders))
        tensors = [each for each in examples if isinstance(each, torch.Tensor)]
        if self._is_default and not any(each.is_cuda for each in tensors):
            return None
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.get_default_dtype()
        key = graphs.key_of(graph), *map(_form, examples), modes, autocast_modes()
        versions = self._compiled.setdefault(key, [])
        compiled = next((each for each in versions if each.fits(examples)), None)
        if compiled is None:
            versions.append(compiled := self._compile(graph, examples, versions))
        wrapped = {n for n, node in enumerate(holders) if node.meta["use"] is Use.NOTHING}
        function, taken = compiled.function, compiled.taken

        def run(*inputs: Any) -> tuple[Any, ...]:
            return tuple(
                function(*[numbers.as_tensor(inputs[n]) if n in wrapped else inputs[n] for n in taken])
            )

        if piece.root is not None:
            return gradients.differentiable(piece, _passes(run, piece))
        return replay.replayed(run) if self._is_default and replay.suits(piece) else run

    def _compile(self, graph: fx.Graph, examples: list[Any], earlier: list[_Compiled]) -> _Compiled:
        columns = [[each.examples[position] for each in earlier] for position in range(len(examples))]
        varying = list(map(_varying, examples, columns))
        if self._sizes_vary:
            varying = [
                set(range(x.ndim)) if isinstance(x, torch.Tensor) else type(x) is int for x in examples
            ]
        graph, taken = graphs.copy_of(graph), []
        for position, (node, example) in enumerate(zip(graphs.placeholders(graph), examples, strict=True)):
            if isinstance(example, torch.Tensor) or varying[position]:
                taken.append(position)
            else:
                graphs.put_constant(node, example)
        described = list(map(_describe, examples))
        fixed = [position for position in range(len(examples)) if position not in taken]
        given = [examples[position] for position in taken]
        sizes_fit: Callable[[Sequence[Any]], bool]
        module = fx.GraphModule(torch.nn.Module(), graph)
        if any(varying):
            function, sizes_fit = toolchain.compile_for_any_size(
                self._backend, module, given, [varying[n] for n in taken]
            )
        else:
            function = toolchain.compile_graph(self._backend, module, given)
            sizes_fit = partial(_are_like, [described[position] for position in taken])

        def fits(others: Sequence[Any]) -> bool:
            return all(others[n] == described[n] for n in fixed) and sizes_fit([others[n] for n in taken])

        return _Compiled(function, described, taken, fits)


def _are_like(described: list[Any], others: Sequence[Any]) -> bool:
    return list(map(_describe, others)) == described


def _passes(run: Callable[..., tuple[Any, ...]], piece: Piece) -> gradients.Passes:
    """The backend's own autograd graph lives inside the piece's node."""
    root, reached = piece.root, _reached(piece)
    assert root is not None

    def forward(context: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        given = [each.detach().requires_grad_() if n in reached else each for n, each in enumerate(inputs)]
        with torch.enable_grad():
            results = run(*given)
        context.inner = torch.autograd.graph.get_gradient_edge(results[root]), [given[n] for n in reached]
        return tuple([each.detach() for each in results])

    def backward(context: Any, gradient: torch.Tensor) -> gradients.Gradients | None:
        edge, sources = context.inner
        is_plain = type(gradient) is torch.Tensor and internals.are_modes_usual()
        return (
            internals.pull_back(edge, gradient, sources, keep=internals.keeps_graph()) if is_plain else None
        )

    return gradients.Passes(forward, backward, reached)


def _reached(piece: Piece) -> list[int]:
    """The inputs from which a chain of differentiable nodes leads to the root, or into its memory."""
    assert piece.root is not None
    found = {graphs.results(piece.graph)[piece.root]}
    for node in reversed(piece.graph.nodes):
        if node.op != "output" and (node in found or facts_of(node).written):
            found.update(source for source in node.all_input_nodes if facts_of(source).is_differentiable)
    return [position for position, node in enumerate(graphs.placeholders(piece.graph)) if node in found]
