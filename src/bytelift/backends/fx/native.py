"""bytelift's own backend for the CPU: which pieces pay, and how they are traced, forward and backward."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import fx

from bytelift.backends.fx import gradients, numbers
from bytelift.backends.fx.partition import Piece
from bytelift.backends.fx.programs import Program
from bytelift.backends.fx.survey import facts_of
from bytelift.backends.fx.traces import Trace, Tracer, Untraceable, is_view
from bytelift.capture.state import Unsupported
from bytelift.library.torch import graphs, internals
from bytelift.library.torch.recording import Layout, Recording, Refusal, Step, recorded, tensors_in
from bytelift.library.torch.stretches import Role, Use

#: Nanoseconds that PyTorch takes for a call from Python, for each operator in it, and for a node of autograd.
_CALL, _OPERATOR, _GRADIENT = 700, 900, 5000
#: The same for a piece, for each tensor that it makes, and for its node of autograd.
_PIECE, _RESULT, _FUSED_GRADIENT = 250, 650, 18_000
#: From this many bytes on, what counts is the passes over memory that a piece saves.
_LARGE = 1 << 16
#: How often one trace is compiled, each time for more of its numbers.
_MOST_GENERALISED = 4

Carefully = Callable[[Callable[[], Any]], Any]


def accepts(node: fx.Node) -> bool:
    return facts_of(node).work is not None and numbers.can_be_tensors(node)


def pays(piece: Piece) -> bool:
    facts = [facts_of(node) for node in graphs.operations(piece.graph)]
    operators = sum(each.work.operators for each in facts if each.work)
    made = sum(isinstance(facts_of(node).result, Layout) for node in graphs.results(piece.graph))
    has_root = piece.root is not None
    if max(each.work.size for each in facts if each.work) >= _LARGE:
        return operators > made + has_root
    eager = (
        _CALL * len(facts) + _OPERATOR * operators + _GRADIENT * sum(each.is_differentiable for each in facts)
    )
    return eager > _PIECE + _RESULT * made + _FUSED_GRADIENT * has_root


class _Traced(NamedTuple):
    trace: Trace
    numbers: list[int | float]


class _Backward(NamedTuple):
    """Its program takes a gradient of this layout, the saved tensors, and the numbers among the inputs."""

    traced: _Traced
    layout: Layout
    saved: list[torch.Tensor]
    numbers: list[int]
    reached: list[int]


def _refuse(*inputs: Any) -> None:
    raise RuntimeError("the interpreter must do this")


def _skip_checks(op: internals.Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return None if internals.name_of(op) == "aten::_linalg_check_errors" else op(*args, **kwargs)


@contextmanager
def _on_zeros() -> Iterator[Recording]:
    """Records what PyTorch does with stand-ins. Those are singular matrices, which it must not mind."""
    try:
        with recorded() as recording, internals.intercepting(_skip_checks):
            yield recording
    except RuntimeError as error:
        # Such as a backward pass that the program never asks for.
        raise Untraceable(f"an error: {error}") from error


class Compiler:
    """Compiles the pieces of one stretch. Those for a new size reuse the machine code of an earlier one."""

    def __init__(self, carefully: Carefully) -> None:
        self._carefully = carefully
        self._programs: dict[Trace, list[Program]] = {}
        self._samples: dict[Trace, list[list[int | float]]] = {}
        self.compiles = 0
        #: Why pieces that would have paid were left to PyTorch.
        self.declined: list[str] = []

    def _function(self, traced: _Traced, otherwise: Callable[..., Any]) -> Callable[..., Any] | None:
        programs, samples = (
            self._programs.setdefault(traced.trace, []),
            self._samples.setdefault(traced.trace, []),
        )
        for program in programs:
            if function := program.bind(traced.numbers, otherwise):
                return function
        if len(samples) >= _MOST_GENERALISED or len(samples) > len(programs):
            return None
        samples.append(traced.numbers)
        try:
            programs.append(Program(traced.trace, samples))
        except Unsupported as reason:
            self.declined.append(str(reason))
            return None
        self.compiles += 1
        return programs[-1].bind(traced.numbers, otherwise)

    def __call__(self, piece: Piece) -> Callable[..., Any] | None:
        try:
            return self._compile(piece) if pays(piece) else None
        except (Untraceable, Refusal) as reason:
            self.declined.append(str(reason))
            return None

    def _compile(self, piece: Piece) -> Callable[..., Any] | None:
        tracer, inputs = Tracer(), []
        for node in graphs.placeholders(piece.graph):
            value = facts_of(node).result
            if isinstance(value, Layout):
                tracer.add_input(value := value.zeros())
            elif node.meta["use"] is Use.NOTHING:
                tracer.add_input(value := numbers.as_tensor(value), type(facts_of(node).result))
            else:
                tracer.add_input(None)
            inputs.append(value)
        graph = numbers.on_tensors(piece.graph)
        kinds = []
        for node in graphs.results(graph):
            is_number = node.meta["role"] is Role.NUMBER
            kinds.append(type(facts_of(node).result) if is_number else None)
            if is_number:
                node.replace_all_uses_with(node.all_input_nodes[0])
                graph.erase_node(node)
        with _on_zeros() as recording:
            results = graphs.as_function(graph)(*inputs)
        for step in recording.steps:
            tracer.add_step(step)
        outputs = list(map(tracer.output, results, kinds))
        if not all(output.view.covers or kind for output, kind in zip(outputs, kinds, strict=True)):
            return None
        if piece.root is None:
            return self._function(
                _Traced(tracer.finish(outputs), tracer.numbers), graphs.as_function(piece.graph)
            )
        backward = _trace_backward(tracer, inputs, results, piece.root)
        pool: list[Any] = [
            *inputs,
            *(None if kind else result for result, kind in zip(results, kinds, strict=True)),
        ]
        positions = [_position_in(pool, tensor) for tensor in backward.saved]
        outputs += map(tracer.output, pool[len(inputs) + len(results) :])
        forward = self._function(_Traced(tracer.finish(outputs), tracer.numbers), _refuse)
        if forward is None or not backward.reached:
            return None
        return gradients.differentiable(piece, self._passes(forward, len(results), positions, backward))

    def _passes(
        self, forward: Callable[..., Any], count: int, positions: list[int], backward: _Backward
    ) -> gradients.Passes:
        """The backward pass is compiled when it is first needed, which in many programs is never."""
        traced, (dtype, shape, strides, *_) = backward.traced, backward.layout
        program = cache(lambda: self._carefully(lambda: self._function(traced, lambda *inputs: None)))
        numbers_at = backward.numbers
        select = operator.itemgetter(*positions, 0, 0)

        def run_forward(context: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
            results: tuple[Any, ...] = forward(*inputs)
            context.save_for_backward(*select(inputs + results)[:-2])
            return results[:count]

        def run_backward(context: Any, gradient: torch.Tensor) -> gradients.Gradients | None:
            # PyTorch's own nodes can be run twice if they have saved nothing.
            run, given = program(), context.saved_tensors if positions else ()
            if not run or type(gradient) is not torch.Tensor or gradient.is_neg():
                return None
            if numbers_at:
                if context.inputs is None:
                    return None
                given += tuple([context.inputs[position] for position in numbers_at])
            found: gradients.Gradients | None = run(gradient, *given)
            if found is None and internals.are_modes_usual() and gradient.stride() != strides:
                found = run(internals.empty_on_cpu(shape, strides, dtype).copy_(gradient), *given)
            return found

        return gradients.Passes(run_forward, run_backward, backward.reached)


def _position_in(pool: list[Any], tensor: torch.Tensor) -> int:
    """Among the inputs, the results, and the buffers that are only returned for the backward pass."""
    position = next((position for position, each in enumerate(pool) if each is tensor), len(pool))
    pool[position : position + 1] = [tensor]
    return position


def _trace_backward(forward: Tracer, inputs: list[Any], results: tuple[Any, ...], root: int) -> _Backward:
    wanted = [n for n, each in enumerate(inputs) if isinstance(each, torch.Tensor) and each.requires_grad]
    if not wanted:
        raise Untraceable("a gradient that leads to no input")
    layout = Layout.of(results[root])._replace(requires_grad=False)
    gradient = layout.zeros()
    with _on_zeros() as recording:
        found = internals.pull_back(results[root], gradient, [inputs[n] for n in wanted], keep=False)
    steps: list[Step] = [step for step in recording.steps if not is_view(step)]
    made = [each for each in found if each is not None]
    read = [
        each
        for each in tensors_in([[step.args for step in steps], made])
        if forward.knows(each) and each.numel()
    ]
    # A result is saved as itself, so that autograd notices if it is changed in place.
    named = {
        internals.storage_of(each): each for each in tensors_in((inputs, results)) if forward.covers(each)
    }
    wholes = {internals.storage_of(x): named.get(internals.storage_of(x), forward.whole_of(x)) for x in read}
    numbers_at = [n for n in forward.number_inputs if internals.storage_of(inputs[n]) in wholes]
    saved = [each for each in wholes.values() if not any(each is inputs[n] for n in numbers_at)]
    tracer = Tracer()
    for tensor in (gradient, *saved):
        tracer.add_input(tensor)
    for position in numbers_at:
        tracer.add_input(inputs[position], float if inputs[position].is_floating_point() else int)
    for step in steps:
        tracer.add_step(step)
    trace = tracer.finish(list(map(tracer.output, made)))
    reached = [position for position, each in zip(wanted, found, strict=True) if each is not None]
    return _Backward(_Traced(trace, tracer.numbers), layout, saved, numbers_at, reached)
