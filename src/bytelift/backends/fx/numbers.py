"""Python numbers that change from call to call. A compiler gets them as tensors without axes."""

from __future__ import annotations

import torch
from torch import fx

from bytelift.backends.fx.survey import facts_of
from bytelift.library.torch import graphs
from bytelift.library.torch.recording import Layout
from bytelift.library.torch.stretches import Use


def as_tensor(number: float) -> torch.Tensor:
    return torch.scalar_tensor(number, dtype=torch.float64 if type(number) is float else torch.int64)


def _free_numbers(node: fx.Node) -> list[fx.Node]:
    return [source for source in node.all_input_nodes if source.meta.get("use") is Use.NOTHING]


def _common_type(node: fx.Node) -> torch.dtype:
    """Of an arithmetic operator on a tensor and a number."""
    operands = [facts_of(source).result for source in node.all_input_nodes]
    return torch.result_type(
        *(torch.empty(0, dtype=x.dtype) if isinstance(x, Layout) else x for x in operands)
    )


def can_be_tensors(node: fx.Node) -> bool:
    """With a narrower type, PyTorch would keep more of the number than a tensor of that type holds."""
    return not _free_numbers(node) or _common_type(node) in (torch.float32, torch.float64, torch.int64)


def on_tensors(graph: fx.Graph) -> fx.Graph:
    """A copy that takes each such number as `as_tensor` gives it."""
    graph = graphs.copy_of(graph)
    for node in graphs.operations(graph):
        for number in _free_numbers(node):
            with graph.inserting_before(node):
                node.replace_input_with(number, graph.call_method("to", (number, _common_type(node))))
    return graph
