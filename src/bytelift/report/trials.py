"""Runs a call again and again from the same state, plain or compiled, and notes all that it did."""

from __future__ import annotations

import gc
import inspect
import io
import random
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from itertools import islice
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from bytelift import settings
from bytelift.cpython.functions import set_code
from bytelift.cpython.originals import original_of
from bytelift.report.copying import copy_with_views
from bytelift.runtime.stopwatch import paused_since

#: A generator may never end.
_MOST_ITEMS = 1_000_000
#: Nanoseconds from which a run of the compiler is more than a look at a port.
_COMPILE = 1_000_000
#: A source of random numbers: how to read its state, and how to set it.
Stream = tuple[Callable[[], Any], Callable[[Any], object]]


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Trial(NamedTuple):
    seconds: float
    #: The compiler ran meanwhile, so a later run may be faster.
    was_compiling: bool
    #: The copy that was called, with its arguments as it left them.
    call: Call
    result: Any
    #: Each as text, with its class.
    exception: str | None
    warnings: list[str]
    output: str
    random_states: list[Any]


def random_streams(function: FunctionType) -> list[Stream]:
    """The global ones of Python, NumPy and PyTorch, and the generators among a function's outer variables."""
    streams: list[Stream] = [(random.getstate, random.setstate), _legacy_stream(np.random)]
    if torch := sys.modules.get("torch"):
        streams.append((torch.get_rng_state, torch.set_rng_state))
        if torch.cuda.is_initialized():
            streams.append((torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all))
    for value in [*function.__globals__.values(), *gc.get_referents(*function.__closure__ or ())]:
        if type(value) is random.Random:
            streams.append((value.getstate, value.setstate))
        elif type(value) is np.random.RandomState:
            streams.append(_legacy_stream(value))
        elif type(value) is np.random.Generator:
            bits = value.bit_generator
            streams.append((partial(getattr, bits, "state"), partial(setattr, bits, "state")))
    return streams


def _legacy_stream(owner: Any) -> Stream:
    return partial(owner.get_state, legacy=False), owner.set_state


def run_trial(call: Call, streams: list[Stream]) -> Trial:
    """It runs on a copy, and puts the random streams back."""
    call, states = copy_with_views(call), [read() for read, _ in streams]
    function, args, kwargs = call
    result = exception = None
    try:
        with warnings.catch_warnings(record=True) as seen, redirect_stdout(io.StringIO()) as output:
            # Each warning shows once in every run, and those that the program has made errors still are.
            warnings.simplefilter("default", append=True)
            started = time.perf_counter_ns()
            try:
                result = function(*args, **kwargs)
                if inspect.isgenerator(result):
                    result = list(islice(result, _MOST_ITEMS))
            except Exception as error:
                exception = f"{type(error).__qualname__}: {error}"
            seconds = (time.perf_counter_ns() - started) / 1e9
        shown = [f"{each.category.__name__} at line {each.lineno}: {each.message}" for each in seen]
        was_compiling, drawn = paused_since(started) > _COMPILE, [read() for read, _ in streams]
        return Trial(seconds, was_compiling, call, result, exception, shown, output.getvalue(), drawn)
    finally:
        for (_, write), state in zip(streams, states, strict=True):
            write(state)


@contextmanager
def as_plain_python() -> Iterator[None]:
    """Meanwhile every jitted function has its own code, and `jit` does nothing.

    The function under trial may call other jitted functions, or make some, or call itself by its name.
    """
    functions = (each for each in gc.get_objects() if type(each) is FunctionType)
    jitted = [(each, each.__code__) for each in functions if original_of(each.__code__) is not each.__code__]
    was_disabled, settings.current.disabled = settings.current.disabled, True
    try:
        for function, code in jitted:
            set_code(function, original_of(code))
        yield
    finally:
        settings.current.disabled = was_disabled
        for function, code in jitted:
            set_code(function, code)
