"""Judges whether the plain and the compiled function did the same, and times both."""

from __future__ import annotations

import inspect
import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import FunctionType, MethodType
from typing import Any, Literal

import numpy as np

from bytelift.report.agreement import Difference, differences, is_tensor
from bytelift.report.copying import arrays_in, copy_with_views
from bytelift.report.gather import is_jitted, report_on, underlying_function
from bytelift.report.model import Report
from bytelift.report.text import duration, line_in_words, printable
from bytelift.report.trials import Call, Trial, as_plain_python, random_streams, run_trial
from bytelift.runtime.jit import jit

#: Each version runs again until so many seconds have passed, and at most so often. That is enough
#: for a function to settle: to have its parts compiled, or to get its own code back.
_TIMING_SECONDS, _MOST_RUNS = 0.3, 300
_MOST_LISTED, _MOST_EXAMINED = 10, 100_000
#: The operations that the promise lets round differently. A sum may only if NumPy would buffer it.
_PRODUCTS = {"@", "@=", "matmul", "dot", "vdot", "inner", "einsum", "tensordot", "norm", "cov"}
_SUMS = {"sum", "mean", "var", "std", "nansum", "nanmean", "nanvar", "nanstd", "reduce"}

Verdict = Literal["identical", "within rounding", "different", "not repeatable"]


@dataclass(frozen=True, repr=False)
class Comparison:
    verdict: Verdict
    #: What differs, each as the compiled function left it and then as the plain one did.
    differences: list[str]
    #: The operation that may round differently, if there is one.
    rounding: str | None
    #: What the plain function raised.
    exception: str | None
    #: The best run of each.
    plain_seconds: float
    compiled_seconds: float
    report: Report

    @property
    def agree(self) -> bool:
        return self.verdict in ("identical", "within rounding")

    @property
    def speedup(self) -> float:
        return self.plain_seconds / self.compiled_seconds

    @property
    def compile_seconds(self) -> float:
        return self.report.compile_seconds

    def __bool__(self) -> bool:
        return self.agree

    def __str__(self) -> str:
        heading = {
            "identical": "plain and compiled agree, bit for bit",
            "within rounding": f"plain and compiled agree within rounding, as allowed for {self.rounding}",
            "different": "plain and compiled DIFFER",
            "not repeatable": "cannot be compared, since two plain runs already differ. It may read a clock,"
            " a changing global, an unseeded generator or an array from np.empty",
        }[self.verdict]
        lines = [f"{self.report.name}: {heading}", *(f"  {each}" for each in self.differences)]
        if self.verdict == "different" and self.rounding:
            lines.append(f"  Rounding may differ in {self.rounding}, and later steps can magnify that.")
        if self.exception:
            lines.append(f"  {'both' if self.agree else 'plain'} raised {self.exception}")
        times = f"{duration(self.plain_seconds)} plain, {duration(self.compiled_seconds)} compiled"
        lines.append(f"  speed-up {self.speedup:.2f}x: {times}")
        lines.append(
            f"  compile time {duration(self.compile_seconds)}"
            if self.report.regions
            else "  nothing was compiled"
        )
        if self.report.breaks:
            worst = self.report.breaks[0]
            lines.append(f"  costliest break at {worst.filename}:{worst.line}: {worst.reason}")
        return "\n".join(map(printable, lines))

    __repr__ = __str__


def compare_call(subject: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Comparison:
    call, function = _jitted_call(subject, args, kwargs)
    run = partial(run_trial, call, random_streams(function))
    with as_plain_python():
        plain = run()
        _, plain_seconds = _repeat(run, plain)
    # Code is compiled as it becomes hot, so the last run is checked as well as the first.
    first = run()
    last, compiled_seconds = _repeat(run, first)
    found = list(dict.fromkeys([*_differences(plain, first), *_differences(plain, last)]))
    report = report_on(call.function)
    rounding = _rounding_operation(report, plain)

    verdict: Verdict = "identical"
    if found:
        with as_plain_python():
            unrepeatable = list(_differences(plain, run()))
        # A Python float may have been computed in the precision of the arguments.
        epsilon = max(map(_epsilon, arrays_in(call)), default=0.0)
        serious = [each for each in found if each.error > math.sqrt(max(each.epsilon, epsilon))]
        verdict = (
            "not repeatable"
            if unrepeatable
            else "different"
            if serious or not rounding
            else "within rounding"
        )
        found = unrepeatable or serious or found
    texts = [each.text for each in found[:_MOST_LISTED]]
    return Comparison(verdict, texts, rounding, plain.exception, plain_seconds, compiled_seconds, report)


def _jitted_call(subject: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call, FunctionType]:
    """A copy of the call, of which every further copy runs the same jitted function; and that function."""
    while isinstance(subject, partial):
        subject, args, kwargs = subject.func, subject.args + args, subject.keywords | kwargs
    subject, function = _jitted(subject)
    name = function.__qualname__
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"bytelift.compare cannot run {name}, which is async: compare a function that it calls"
        )
    try:
        inspect.signature(subject, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"bytelift.compare was not given the arguments of {name}: {error}") from None
    try:
        call = copy_with_views(Call(subject, args, kwargs))
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"bytelift.compare cannot copy the arguments of {name}: {error}") from None
    if _is_module(subject):
        vars(call.function)["forward"] = MethodType(function, call.function)
    return call, function


def _is_module(subject: object) -> bool:
    """Whether it is a torch.nn.Module that runs the `forward` of its class."""
    module_class = getattr(sys.modules.get("torch.nn"), "Module", ())
    return isinstance(subject, module_class) and "forward" not in vars(subject)


def _jitted(subject: Any) -> tuple[Any, FunctionType]:
    """A module comes back plain, since each copy of a jitted one would be compiled anew."""
    function = underlying_function(subject) if callable(subject) else None
    if function is None:
        found = getattr(subject, "__qualname__", type(subject).__name__)
        raise TypeError(
            f"bytelift.compare expects a function written in Python and its arguments, not {found}"
        )
    if _is_module(subject):
        forward = (subject if is_jitted(function) else jit(subject)).forward
        return forward.__self__, forward.__func__
    if is_jitted(function):
        return subject, function
    if not isinstance(subject, FunctionType | MethodType):
        subject = subject.__call__ if isinstance(subject.__call__, MethodType) else function
    subject = jit(subject)
    return subject, getattr(subject, "__func__", subject)


def _repeat(run: Callable[[], Trial], first: Trial) -> tuple[Trial, float]:
    """The last of the runs, and the seconds of the best."""
    last, best, end = first, first.seconds, time.perf_counter() + _TIMING_SECONDS
    for _ in range(_MOST_RUNS - 1):
        if last.was_compiling:
            end = time.perf_counter() + _TIMING_SECONDS
        elif time.perf_counter() + best > end:
            break
        last = run()
        best = min(best, last.seconds)
    return last, max(best, time.get_clock_info("perf_counter").resolution)


def _differences(plain: Trial, other: Trial) -> Iterator[Difference]:
    expected, actual = _observations(plain), _observations(other)
    for name, value in expected.items():
        yield from islice(differences(value, actual[name], name), _MOST_EXAMINED)
    if any(differences(plain.random_states, other.random_states, "")):
        yield Difference("other random numbers were drawn")


def _observations(trial: Trial) -> dict[str, object]:
    function, args, kwargs = trial.call
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs).arguments
    return {
        "the exception": trial.exception,
        "result": trial.result,
        "self": getattr(function, "__self__", function),
        **{f"argument {name}": value for name, value in bound.items()},
        "the warnings": trial.warnings,
        "the output": trial.output.splitlines(keepends=True),
    }


def _epsilon(array: Any) -> float:
    if is_tensor(array):
        return float(sys.modules["torch"].finfo(array.dtype).eps) if array.is_floating_point() else 0.0
    return float(np.finfo(array.dtype).eps) if array.dtype.kind in "fc" else 0.0


def _rounding_operation(report: Report, plain: Trial) -> str | None:
    if any(map(is_tensor, arrays_in((plain.call, plain.result)))):
        return "PyTorch's arithmetic"
    footprints = [each for region in report.regions for each in region._compiled.trail if each.is_compiled]
    for names in (_PRODUCTS, _SUMS):
        for each in footprints:
            step = each.source.listing.instructions[each.instruction]
            is_named = step.op in ("binary", "load_attr", "load_method") or (step.op, names) == (
                "load_global",
                _PRODUCTS,
            )
            if is_named and step.arg in names and each.spot:
                return f"`{step.arg}` at {line_in_words(*each.spot, report.excerpts[0].filename)}"
    return None
