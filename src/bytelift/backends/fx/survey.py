"""Runs a graph once on trial, to learn what each of its nodes does for one signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
from torch import fx

from bytelift.backends.fx import traces
from bytelift.library.torch import graphs, internals
from bytelift.library.torch.operations import invoke
from bytelift.library.torch.recording import Layout, Refusal, recorded, stand_in, tensors_in
from bytelift.library.torch.stretches import Role


class Facts(NamedTuple):
    #: A Layout, the value of a number, or None for anything else.
    result: Any
    is_differentiable: bool = False
    #: The name of the autograd node that it makes.
    gradient_name: str = ""
    #: The argument whose memory the result shares, and those that the node writes.
    base: fx.Node | None = None
    written: tuple[fx.Node, ...] = ()
    #: All its tensors are real and lie plainly in memory.
    is_plain: bool = True
    #: What our own code generator would have to do for it; None if it cannot.
    work: traces.Work | None = None


def facts_of(node: fx.Node) -> Facts:
    facts: Facts = node.meta["facts"]
    return facts


def _describe(value: Any) -> Facts:
    tensors = list(tensors_in(value))
    is_plain = all(
        internals.is_plain_tensor(each) and not (each.is_complex() or each.is_neg() or each.is_quantized)
        for each in tensors
    )
    if not isinstance(value, torch.Tensor):
        number = value if type(value) in (bool, int, float) else None
        return Facts(number, any(each.requires_grad for each in tensors), is_plain=is_plain)
    name = type(value.grad_fn).__name__ if value.requires_grad and torch.is_grad_enabled() else ""
    return Facts(Layout.of(value), value.requires_grad, name, is_plain=is_plain)


def _sharing(
    node: fx.Node, values: dict[fx.Node, Any], tensors: Sequence[torch.Tensor]
) -> tuple[fx.Node, ...]:
    storages = set(map(internals.storage_of, tensors))
    return tuple(
        source
        for source in node.all_input_nodes
        if not storages.isdisjoint(map(internals.storage_of, tensors_in(values[source])))
    )


def _try_node(node: fx.Node, values: dict[fx.Node, Any], protected: list[torch.Tensor]) -> None:
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    with recorded(protected) as recording:
        result = values[node] = invoke(node.target, args, kwargs)
    if recording.drew_numbers:
        node.meta["role"] = Role.EFFECT
    facts = _describe(result)
    written = _sharing(node, values, [tensor for step in recording.steps for tensor in step.written])
    # An item of a tuple of new tensors is new as well.
    shared = _sharing(node, values, list(tensors_in(result)))
    bases = [each for each in shared if isinstance(values[each], torch.Tensor) or facts_of(each).base]
    facts = facts._replace(
        base=next(iter(bases), None),
        written=written,
        is_differentiable=facts.is_differentiable and torch.is_grad_enabled(),
        is_plain=facts.is_plain and all(facts_of(source).is_plain for source in node.all_input_nodes),
    )
    node.meta["facts"] = facts._replace(work=traces.work_of(recording.steps, facts.is_differentiable))
    same = next((each for each in bases if values[each] is result), None)
    if same is not None:
        # What is left of the node is its write, if it has one.
        node.replace_all_uses_with(same)


def _follow_write(written: torch.Tensor, alive: Mapping[fx.Node, torch.Tensor]) -> None:
    """What shares its memory may have come to carry gradients, as `y` does by `y[0] = x`."""
    for node, tensor in list(alive.items()):
        if internals.storage_of(tensor) == internals.storage_of(written) and tensor.requires_grad:
            if not (tensor.is_floating_point() or tensor.is_complex()):
                raise Refusal("makes integers carry gradients")
            now = _describe(tensor)
            node.meta["facts"] = facts_of(node)._replace(
                result=now.result,
                is_differentiable=facts_of(node).is_differentiable or torch.is_grad_enabled(),
                gradient_name=now.gradient_name or facts_of(node).gradient_name,
            )


def survey(graph: fx.Graph, inputs: Sequence[Any]) -> fx.Graph:
    """A copy whose nodes have their facts, without those that do nothing. Raises if a check fails."""
    graph = graphs.copy_of(graph)
    given = [stand_in(each) if isinstance(each, torch.Tensor) else each for each in inputs]
    values: dict[fx.Node, Any] = dict(zip(graphs.placeholders(graph), given, strict=True))
    for node, value in values.items():
        node.meta["facts"] = _describe(value)
    protected, nodes = list(tensors_in(given)), graphs.operations(graph)
    for node in nodes:
        node.meta["facts"] = Facts(None, is_plain=False)
    # A view keeps its base here, after the graph is done with that.
    alive: WeakValueDictionary[fx.Node, torch.Tensor] = WeakValueDictionary()
    for position, node in enumerate(nodes):
        if node.meta["role"] in (Role.EFFECT, Role.VARYING):
            break
        sources = node.all_input_nodes
        _try_node(node, values, protected)
        if isinstance(values[node], torch.Tensor):
            alive[node] = values[node]
        for written in tensors_in([values[each] for each in facts_of(node).written]):
            _follow_write(written, alive)
        done = nodes[: position + 1]
        for source in sources:
            if all(user in values or user in done for user in source.users):
                values.pop(source, None)
    for node in reversed(nodes):
        facts = facts_of(node)
        is_idle = node.meta["role"] is Role.CHECK or (facts.base and not facts.written)
        if is_idle and not node.users:
            graph.erase_node(node)
    return graph
