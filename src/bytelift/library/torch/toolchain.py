"""The private parts of `torch.compile` that find and call its backends. They are slow to import."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch import fx
from torch._dynamo.source import ConstantSource
from torch._guards import TracingContext, tracing
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext

Backend = Callable[[fx.GraphModule, list[Any]], Callable[..., Any]]


def backend_named(name: str) -> Backend:
    known = torch.compiler.list_backends(exclude_tags=())
    if name not in known:
        raise ValueError(f"bytelift.jit: there is no backend {name!r}; PyTorch has {', '.join(known)}")
    backend: Backend = torch._dynamo.lookup_backend(name)
    return backend


@contextmanager
def _like_eager() -> Iterator[None]:
    """Half precision rounds at every step, and a graph may be kept for a second backward pass."""
    inductor: Any = torch._inductor.config
    functorch: Any = torch._functorch.config
    with inductor.patch(emulate_precision_casts=True), functorch.patch(donated_buffer=False):
        yield


def compile_graph(backend: Backend, module: fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
    # Without a ShapeEnv, Inductor passes by its disk cache.
    with _like_eager(), tracing(TracingContext(FakeTensorMode(shape_env=ShapeEnv()))):
        return backend(module, inputs)


def compile_for_any_size(
    backend: Backend, module: fx.GraphModule, inputs: list[Any], varying: list[Any]
) -> tuple[Callable[..., Any], Callable[[Sequence[Any]], bool]]:
    """`varying` has a set of axes for each tensor. Also gives the test of whether other inputs fit."""
    shapes: Any = ShapeEnv()
    mode = FakeTensorMode(shape_env=shapes)
    fakes = []
    for number, (value, axes) in enumerate(zip(inputs, varying, strict=True)):
        source = ConstantSource(f"input{number}")
        if isinstance(value, torch.Tensor):
            sizes = [DimDynamic.DYNAMIC if axis in axes else DimDynamic.STATIC for axis in range(value.ndim)]
            context: Any = StatelessSymbolicContext(dynamic_sizes=sizes)
            fakes.append(mode.from_tensor(value, source=source, symbolic_context=context))
        else:
            fakes.append(shapes.create_unspecified_symint_and_symbol(value, source, DimDynamic.DYNAMIC))
    with _like_eager(), tracing(TracingContext(mode)):
        function = backend(module, fakes)
    guards = shapes.produce_guards_expression(fakes, ignore_static=False)
    return function, lambda others: not guards or bool(shapes.evaluate_guards_expression(guards, others))
