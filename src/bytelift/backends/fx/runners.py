"""The versions of a stretch, one for each signature, and when a new one is made."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from bytelift.backends.fx import native, partition
from bytelift.backends.fx.survey import survey
from bytelift.library.torch import graphs
from bytelift.library.torch.recording import Refusal, refusing_warnings
from bytelift.library.torch.stretches import Role, Stretch

#: The first few signatures get a version at once. Later ones must come back, since sizes may never repeat.
_PLANNED_AT_ONCE, _SIGHTINGS = 4, 3
_MOST_VERSIONS, _MOST_SIGHTED = 512, 4096


def _leave_to_interpreter(*inputs: Any) -> None:
    raise Refusal("warns")


class Runner:
    def __init__(self, stretch: Stretch, backend: Any, carefully: native.Carefully) -> None:
        self.graph = stretch.graph
        for node, use in zip(graphs.placeholders(self.graph), stretch.uses, strict=True):
            node.meta["use"] = use
        self.versions: dict[bytes | None, Callable[..., Any]] = {}
        self.plain = graphs.as_function(self.graph)
        #: For `explain`. A backward pass is compiled when it first runs.
        self.compile_seconds = 0.0
        self.native = native.Compiler(lambda compile_: self._timed(lambda: carefully(compile_)))
        self._backend, self._carefully, self._sizes_vary = backend, carefully, stretch.sizes_vary
        self._foreign: Any = None
        self._sightings: Counter[bytes] = Counter()
        roles = {node.meta["role"] for node in graphs.operations(self.graph)}
        self._has_effect, self._is_opaque = Role.EFFECT in roles, roles <= {Role.EFFECT, Role.VARYING}

    def miss(self, signature: bytes | None, *inputs: Any) -> Any:
        if self._is_opaque:
            self.versions[signature] = self.plain
            return self.plain(*inputs)
        if signature is not None and self._is_due(signature):
            self.versions[signature] = self._timed(lambda: self._plan(inputs))
            return self.versions[signature](*inputs)
        if self._has_effect:
            return self.plain(*inputs)
        # The interpreter gives a warning at the user's own line.
        with refusing_warnings():
            return self.plain(*inputs)

    def _timed(self, compile_: Callable[[], Any]) -> Any:
        earlier, started = self.compile_seconds, time.perf_counter()
        compiled = compile_()
        self.compile_seconds = earlier + time.perf_counter() - started
        return compiled

    def _is_due(self, signature: bytes) -> bool:
        if len(self._sightings) >= _MOST_SIGHTED:
            self._sightings.clear()
        self._sightings[signature] += 1
        count = len(self.versions)
        return count < _PLANNED_AT_ONCE or (
            self._sightings[signature] >= _SIGHTINGS and count < _MOST_VERSIONS
        )

    def _plan(self, inputs: tuple[Any, ...]) -> Callable[..., Any]:
        try:
            graph = survey(self.graph, inputs)
        except Refusal:
            return _leave_to_interpreter
        is_on_gpu = any(isinstance(each, torch.Tensor) and each.is_cuda for each in inputs)
        if self._backend is None and not is_on_gpu:
            accepts, compile_ = native.accepts, self.native
        else:
            from bytelift.backends.fx import foreign

            self._foreign = self._foreign or foreign.Compiler(self._backend, sizes_vary=self._sizes_vary)
            accepts, compile_ = foreign.accepts, self._foreign
        planned: Callable[..., Any] | None = self._carefully(lambda: partition.plan(graph, accepts, compile_))
        return planned or self.plain
