"""Replays a piece that runs again and again, as a loop's body does, as one CUDA graph."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import torch

from bytelift.backends.fx.partition import Piece
from bytelift.backends.fx.survey import facts_of
from bytelift.library.torch import graphs
from bytelift.library.torch.recording import Layout
from bytelift.library.torch.stretches import Use

#: The calls that show which inputs stay where they are. They also warm up the kernels, which a capture needs.
_WATCHED_CALLS = 8
#: A replay copies its results, which pays only while launching the kernels is what takes the time.
_FEWEST_OPERATIONS, _MOST_ELEMENTS = 4, 1 << 18


def suits(piece: Piece) -> bool:
    """A number that changes from call to call would be frozen into the graph."""
    holders, nodes = graphs.placeholders(piece.graph), graphs.operations(piece.graph)
    layouts = [
        facts_of(node).result for node in (*holders, *nodes) if isinstance(facts_of(node).result, Layout)
    ]
    results = (torch.Size(facts_of(node).result.shape).numel() for node in graphs.results(piece.graph))
    return (
        len(nodes) >= _FEWEST_OPERATIONS
        and len({each.device for each in layouts}) == 1
        and all(node.meta["use"] is not Use.NOTHING for node in holders)
        and sum(results) <= _MOST_ELEMENTS
    )


class _Recording:
    def __init__(self, run: Callable[..., Any], inputs: tuple[Any, ...], moving: set[int]) -> None:
        self.addresses = {n: address for n, address in enumerate(_addresses(inputs)) if n not in moving}
        self.copies = {position: Layout.of(inputs[position]).zeros().detach() for position in moving}
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
            self.results = run(*[self.copies.get(position, each) for position, each in enumerate(inputs)])

    def replay(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """The results are copied out, since the next replay overwrites them."""
        addresses = _addresses(inputs)
        has_moved = any(addresses[position] != address for position, address in self.addresses.items())
        if has_moved or torch.cuda.current_stream() != self.stream:
            return None
        for position, copy in self.copies.items():
            copy.copy_(inputs[position].detach())
        self.graph.replay()
        return tuple([each.clone() for each in self.results])


def _addresses(inputs: tuple[Any, ...]) -> list[int]:
    return [each.data_ptr() if isinstance(each, torch.Tensor) else 0 for each in inputs]


def replayed(run: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    seen: list[list[int]] = []
    recordings: list[_Recording | None] = []
    lock = threading.Lock()

    def record(inputs: tuple[Any, ...]) -> _Recording | None:
        moving = {position for position, column in enumerate(zip(*seen, strict=True)) if len(set(column)) > 1}
        is_dense = all(0 not in inputs[position].stride() for position in moving)
        is_current = all(
            each.device.index == torch.cuda.current_device() for each in inputs if torch.is_tensor(each)
        )
        return _Recording(run, inputs, moving) if is_dense and is_current else None

    def call(*inputs: Any) -> tuple[Any, ...]:
        # The program may be recording a graph of its own.
        if torch.cuda.is_current_stream_capturing() or not lock.acquire(blocking=False):
            return run(*inputs)
        try:
            if not recordings:
                seen.append(_addresses(inputs))
                if len(seen) >= _WATCHED_CALLS:
                    # An operation that cannot be recorded raises, and is not tried again.
                    recordings.append(None)
                    recordings[0] = record(inputs)
            return (recordings and recordings[0] and recordings[0].replay(inputs)) or run(*inputs)
        finally:
            lock.release()

    return call
