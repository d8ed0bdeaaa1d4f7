"""Captures any operation on tensors, by trying it on samples and watching the operators that it runs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from bytelift.capture.context import Capture, Result
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Tuple, Value
from bytelift.ir.exits import Bet
from bytelift.ir.nodes import Node
from bytelift.library.torch import internals, stretches
from bytelift.library.torch.arguments import Undecided, argument, sampled
from bytelift.library.torch.recording import Layout, Recording, Refusal, recorded, stand_in, tensors_in
from bytelift.library.torch.sequences import Special
from bytelift.library.torch.stretches import SAME_SIZES, Input, Operation, Pending, Role, Use, leaves
from bytelift.library.torch.values import Tensor, as_sample, usual_modes

Target = Callable[..., Any] | str
#: Operators that some functions run only for some layouts, and otherwise give back their argument.
_COPIES = ("aten::clone", "aten::_to_copy", "aten::copy_")
_READS_NUMBER = (
    "aten::_local_scalar_dense",
    "aten::item",
    "aten::is_nonzero",
    "aten::equal",
    "aten::allclose",
)
_MOST_RESULTS = 32


class Trial(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: The layouts of the tensors among the arguments, beforehand.
    layouts: list[Layout]
    result: Any
    recording: Recording


def invoke(target: Target, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return (
        getattr(args[0], target)(*args[1:], **kwargs) if isinstance(target, str) else target(*args, **kwargs)
    )


def name_of(target: Target) -> str:
    return f"Tensor.{target}" if isinstance(target, str) else str(getattr(target, "__name__", target))


def grad_mode(c: Capture) -> bool:
    """As the code that was captured last has left it. Like a sample, it is a guess that nothing relies on."""
    return bool(c.stored.get((id(torch), "grad mode"), torch.is_grad_enabled()))


def note_grad_mode(c: Capture, is_enabled: bool) -> None:
    c.stored[id(torch), "grad mode"] = is_enabled


def _refuse_unsafe_trial(target: Target, arguments: list[Any]) -> None:
    """A trial also runs on paths that the program may never take."""
    name = name_of(target)
    if name.startswith("_") and not any(isinstance(leaf, Input | Operation) for leaf in arguments):
        raise Unsupported(f"a call of {name}")
    places = [target, *(str(leaf) for leaf in arguments if isinstance(leaf, str | torch.device))]
    if any(str(each).startswith("cuda") for each in places) and not torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        raise Unsupported("the first use of the GPU")


def try_out(c: Capture, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Trial:
    """On the samples' own memory or, if that is refused or fails, on copies, which are no leaves."""
    _refuse_unsafe_trial(target, leaves((args, kwargs)))
    why = ""
    for copy in (stand_in, lambda tensor: stand_in(tensor).clone()):
        try:
            with torch.set_grad_enabled(grad_mode(c)):
                given = sampled(c, (args, kwargs), copy)
                tensors = list(tensors_in(given))
                layouts = list(map(Layout.of, tensors))
                with recorded(tensors if copy is stand_in else ()) as recording:
                    result = invoke(target, *given)
            return Trial(given[0], given[1], layouts, result, recording)
        except Unsupported:
            raise
        except Exception as error:
            why = str(error) if isinstance(error, Refusal) else f"raises {type(error).__name__}"
    raise Unsupported(f"{name_of(target)}, which {why}")


def _depends_on_values(trial: Trial) -> bool:
    for step in trial.recording.steps:
        tags = step.op.tags
        if internals.name_of(step.op) == "aten::index":
            if any(index.dtype in (torch.bool, torch.uint8) for index in tensors_in(step.args[1])):
                return True
        elif torch.Tag.dynamic_output_shape in tags or torch.Tag.data_dependent_output in tags:
            return True
    return False


def _is_private(c: Capture, leaf: Any) -> bool:
    return isinstance(leaf, Pending) and leaf.is_fresh and stretches.is_waiting(c, leaf)


def _sharing(given: Any, trial: Trial, tensors: list[torch.Tensor]) -> list[Any]:
    """The arguments that share their memory with one of the tensors."""
    storages = set(map(internals.storage_of, tensors))
    pairs = zip(leaves(given), leaves((trial.args, trial.kwargs)), strict=True)
    return [leaf for leaf, x in pairs if isinstance(x, torch.Tensor) and internals.storage_of(x) in storages]


def _has_effect(c: Capture, target: Target, given: Any, trial: Trial) -> bool:
    recording, name = trial.recording, name_of(target)
    changed = _sharing(given, trial, [tensor for step in recording.steps for tensor in step.written])
    is_named_so = name.endswith("_") and target not in (operator.and_, operator.or_)
    reshapes = any(
        (before.shape, before.strides) != (after.shape, after.stride())
        for before, after in zip(trial.layouts, tensors_in((trial.args, trial.kwargs)), strict=True)
    ) or any(torch.Tag.inplace_view in step.op.tags and step.written for step in recording.steps if changed)
    if recording.drew_numbers or reshapes or (is_named_so and not changed):
        return True
    return not all(_is_private(c, leaf) for leaf in changed)


def _is_fresh(c: Capture, target: Target, given: Any, trial: Trial, tensor: torch.Tensor) -> bool:
    if all(
        _is_private(c, leaf) for leaf in leaves(given) if isinstance(getattr(leaf, "value", leaf), Tensor)
    ):
        return True
    if shared := _sharing(given, trial, [tensor]):
        return all(_is_private(c, leaf) for leaf in shared)
    storage = internals.storage_of(tensor)
    makers = (s for s in trial.recording.steps if storage in map(internals.storage_of, tensors_in(s.result)))
    is_copy = any(internals.name_of(step.op) in _COPIES for step in makers)
    return not is_copy or name_of(target).endswith("clone")


def _role(c: Capture, target: Target, given: Any, trial: Trial, *, is_arithmetic: bool) -> Role:
    if _has_effect(c, target, given, trial):
        return Role.EFFECT
    names = [internals.name_of(step.op) for step in trial.recording.steps]
    if type(trial.result) in (bool, int, float, complex):
        if not any(name in _READS_NUMBER for name in names):
            raise Unsupported(f"a call of {name_of(target)}")
        return Role.NUMBER if len(names) == 1 and len(leaves(given)) == 1 else Role.VARYING
    is_free = any(isinstance(leaf, Input) and leaf.use is Use.NOTHING for leaf in leaves(given))
    return Role.VARYING if _depends_on_values(trial) or (is_free and not is_arithmetic) else Role.PURE


def _results(c: Capture, whole: Operation, sample: Any, is_fresh: Callable[[torch.Tensor], bool]) -> Value:
    """The value of an operation whose result has this structure, with an operation for each part."""
    if isinstance(whole, Pending):
        whole.is_fresh = is_fresh(sample)
        whole.set_sample(c, as_sample(sample))
        return whole
    if sample is None:
        return NONE
    items = []
    for index, part in enumerate(sample):
        item = _new_operation(c, operator.getitem, (whole, index), {}, whole.role, part)
        items.append(_results(c, item, part, is_fresh))
    return Tuple(tuple(items)) if type(sample) is tuple else Special(type(sample), tuple(items))


def _new_operation(c: Capture, target: Target, args: Any, kwargs: Any, role: Role, sample: Any) -> Operation:
    operation = (Pending if isinstance(sample, torch.Tensor) else Operation)(
        target, args, kwargs, role, c.site
    )
    stretches.defer(c, operation)
    return operation


def _is_structure(result: Any) -> bool:
    if isinstance(result, tuple):
        is_known = type(result) is tuple or type(result).__module__ == "torch.return_types"
        return is_known and len(result) <= _MOST_RESULTS and all(map(_is_structure, result))
    return result is None or (internals.is_plain_tensor(result) and result.layout is torch.strided)


def _check_count(c: Capture, whole: Operation, trial: Trial) -> None:
    """How many pieces `split` and its like give depends on sizes."""
    if not any(isinstance(step.result, list) for step in trial.recording.steps[-1:]):
        return
    if whole.role is not Role.PURE or not c.may_bet("count"):
        raise Unsupported(f"{name_of(whole.target)}, whose number of results varies")
    count = Operation(len, (whole,), {}, Role.CHECK, c.site)
    bet = Bet("count", c.site) if SAME_SIZES in c.profile.lost_bets else SAME_SIZES
    stretches.defer(c, count)
    stretches.defer(c, Operation(stretches.expect, (count, len(trial.result)), {}, Role.CHECK, c.site, bet))


def apply(
    c: Capture,
    target: Target,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
    *,
    is_arithmetic: bool = False,
    decided: dict[Node, bool] | None = None,
) -> Result:
    usual_modes(c)
    stretches.make_room(c)
    flags = decided or {}
    try:
        positional = tuple([argument(c, arg, flags, is_operand=is_arithmetic) for arg in args])
        named = {name: argument(c, value, flags) for name, value in keywords.items()}
    except Undecided as undecided:
        node = undecided.flag.node

        def given_flag(flag: bool) -> Result:
            return apply(c, target, args, keywords, is_arithmetic=is_arithmetic, decided=flags | {node: flag})

        return c.choose(node, lambda: given_flag(True), lambda: given_flag(False))
    return apply_to(c, target, positional, named, is_arithmetic=is_arithmetic)


def apply_to(
    c: Capture, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any], *, is_arithmetic: bool = False
) -> Result:
    """Like `apply`, for the arguments of a node."""
    given, trial = (args, kwargs), try_out(c, target, args, kwargs)
    role, sample = _role(c, target, given, trial, is_arithmetic=is_arithmetic), trial.result
    if type(sample) in (bool, int, float, complex) and role is not Role.EFFECT:
        return value_of(c, _new_operation(c, target, args, kwargs, role, sample), sample)
    writes = any(step.written for step in trial.recording.steps) and name_of(target).endswith("setitem")
    if not _is_structure(sample) or (sample is None and not writes):
        raise Unsupported(f"a call of {name_of(target)}")
    fresh = {id(x) for x in tensors_in(sample) if role is Role.PURE and _is_fresh(c, target, given, trial, x)}
    whole = _new_operation(c, target, args, kwargs, role, sample)
    if isinstance(sample, tuple):
        _check_count(c, whole, trial)
    value = _results(c, whole, sample, lambda tensor: id(tensor) in fresh)
    if role is Role.PURE:
        return value
    # The results are live from here on, although no frame holds them yet.
    c.frame.stack.append(value)
    if role is Role.EFFECT:
        with c.effect(whole):
            pass
    else:
        waiting = stretches.waiting(c)
        stretches.run_ahead(c, waiting[waiting.index(whole) :])
    return c.frame.stack.pop()


def value_of(c: Capture, operation: Operation, sample: Any) -> Result:
    """The result of an operation that Python code needs at once, whatever its type."""
    stretches.run_ahead(c, [operation])
    return c.loaded(operation.result(c), sample)
