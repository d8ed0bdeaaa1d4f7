"""Makes a compiled piece one node of the autograd graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from bytelift.backends.fx.partition import Piece
from bytelift.backends.fx.survey import facts_of
from bytelift.library.torch import graphs, internals
from bytelift.library.torch.recording import Layout

Gradients = Sequence[torch.Tensor | None]


class Passes(NamedTuple):
    #: `(context, inputs)` gives the results, and keeps in the context what the other needs.
    forward: Callable[[Any, tuple[Any, ...]], tuple[Any, ...]]
    #: `(context, gradient)` gives those of the inputs that are reached, or None if it cannot.
    backward: Callable[[Any, torch.Tensor], Gradients | None]
    #: The positions of the inputs that gradients reach.
    reached: list[int]


def _differentiate_anew(
    plain: Callable[..., Any],
    root: int,
    reached: list[int],
    watched: list[int],
    context: Any,
    gradient: torch.Tensor,
) -> Gradients:
    """By PyTorch's own formulas, which can be differentiated again and run under any mode."""
    if context.inputs is None:
        raise RuntimeError("Trying to backward through the graph a second time")
    inputs = list(context.inputs)
    # This raises if a result that the backward pass needs has been changed.
    context.saved_tensors  # noqa: B018
    if context.versions != _versions(inputs, watched):
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace operation"
        )
    is_differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # One input may come from another, and each must only get its own part.
        for position in reached:
            inputs[position] = inputs[position].view_as(inputs[position])
        result = plain(*inputs)[root]
    sources = [inputs[position] for position in reached]
    return internals.pull_back(
        result, gradient, sources, keep=is_differentiable, differentiable=is_differentiable
    )


def _versions(inputs: Sequence[Any], positions: list[int]) -> list[int]:
    return [inputs[position]._version for position in positions if not inputs[position].is_inference()]


def _tensors_behind(piece: Piece, root: int) -> list[int]:
    """The positions of the tensors among the inputs on which a result may depend."""
    found = {graphs.results(piece.graph)[root]}
    for node in reversed(graphs.operations(piece.graph)):
        if node in found or facts_of(node).written:
            found.update(node.all_input_nodes)
    holders = enumerate(graphs.placeholders(piece.graph))
    return [n for n, node in holders if node in found and isinstance(facts_of(node).result, Layout)]


def differentiable(piece: Piece, passes: Passes) -> Callable[..., Any]:
    assert piece.root is not None
    root, (run_forward, run_backward, reached) = piece.root, passes
    results, plain = graphs.results(piece.graph), graphs.as_function(piece.graph)
    inert = [n for n, node in enumerate(results) if n != root and hasattr(facts_of(node).result, "dtype")]
    nothing: list[torch.Tensor | None] = [None] * len(piece.sources)
    watched = _tensors_behind(piece, root)
    reaches_all = len(reached) == len(nothing)

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> tuple[Any, ...]:
            outputs = run_forward(context, inputs)
            context.set_materialize_grads(False)
            context.inputs, context.versions = inputs, _versions(inputs, watched)
            if inert:
                context.mark_non_differentiable(*[outputs[position] for position in inert])
            return outputs

        @staticmethod
        def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
            gradient = gradients[root]
            if gradient is None:
                return tuple(nothing)
            found = None if torch.is_grad_enabled() else run_backward(context, gradient)
            if found is None:
                found = _differentiate_anew(plain, root, reached, watched, context, gradient)
            if not internals.keeps_graph():
                context.inputs = None
            if reaches_all:
                return tuple(found)
            placed = nothing.copy()
            for position, each in zip(reached, found, strict=True):
                placed[position] = each
            return tuple(placed)

    apply = internals.direct_apply(Fused, facts_of(results[root]).gradient_name)
    # An edge to one of these would make the backward pass run, and use up, the nodes behind it.
    cut = [n for n, node in enumerate(piece.sources) if n not in reached and facts_of(node).is_differentiable]

    def without_edges(*inputs: Any) -> Any:
        return apply(*[each.detach() if position in cut else each for position, each in enumerate(inputs)])

    return without_edges if cut else apply
