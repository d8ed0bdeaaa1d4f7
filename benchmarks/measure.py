"""Checks and times one workload under several engines, in this process."""

import contextlib
import dataclasses
import functools
import gc
import inspect
import io
import operator
import random
import statistics
import time
import types

import numpy as np

import agreement
from engines import BASELINE, ENGINES
from workloads import load_module

MINIMUM_ROUNDS = 3
SECONDS_FOR_MORE_ROUNDS = 5
NAP_SECONDS, MOST_NAPS = 0.01, 50


@dataclasses.dataclass
class Measurement:
    verdict: str  # one of agreement.VERDICTS, or "fails", "crashed" or "timeout"
    seconds: float | None = None  # median run time; None unless the results were right
    compile_seconds: float | None = None  # what the first call took beyond that
    breaks: int | None = None
    error: str = ""


def prepare(workload, engine):
    module = load_module(workload.source)
    return module, ENGINES[engine](module, operator.attrgetter(workload.top)(module))


def call(workload, module, function):
    """One call on fresh arguments: its duration, and everything it may have changed."""
    arguments = workload.make_arguments(module)
    random.seed(0)
    np.random.seed(0)
    gc.collect()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        start = time.perf_counter()
        result = function(*arguments)
        if inspect.isgenerator(result):
            result = list(result)
        seconds = time.perf_counter() - start
    streams = random.random(), np.random.random()
    return seconds, (None if workload.returns_time else result, arguments, output.getvalue(), streams)


def defined_leaves(workload):
    """The baseline's outcome, masked wherever it depends on what `np.empty` happened to hold."""

    def filled(allocate, garbage, *arguments, **keywords):
        array = allocate(*arguments, **keywords)
        array.fill(garbage)
        return array

    runs = []
    for garbage in (0, 3):
        module, function = prepare(workload, BASELINE)
        module.np = types.SimpleNamespace(**{name: getattr(np, name) for name in np.__all__})
        for name in ("empty", "empty_like", "ndarray"):
            setattr(module.np, name, functools.partial(filled, getattr(np, name), garbage))
        runs.append(agreement.leaves(call(workload, module, function)[1]))
    return agreement.mask_differences(*runs)


def checker(workload):
    """A function that gives the verdict on an outcome."""
    expected = agreement.leaves(call(workload, *prepare(workload, BASELINE))[1])
    masked = functools.cache(lambda: defined_leaves(workload))

    def check(outcome):
        actual = agreement.leaves(outcome)
        verdict = agreement.verdict(expected, actual, workload.tolerance)
        if verdict == agreement.SAME:
            return verdict
        return agreement.verdict(masked(), actual, workload.tolerance)

    return check


def measure(workload, engines, rounds, announce):
    """Each engine's Measurement. `announce` hears which engine is about to run, in case it crashes."""
    announce(BASELINE)
    check = checker(workload)
    results, ready, first_call = {}, {}, {}
    for engine in engines:
        announce(engine)
        try:
            prepared = prepare(workload, engine)
            # The first call compiles; the second takes the path that will be timed.
            first_call[engine], outcome = call(workload, *prepared)
            verdict = agreement.worst([check(outcome), check(call(workload, *prepared)[1])])
        except Exception as error:
            results[engine] = Measurement("fails", error=" ".join(repr(error).split())[:200])
            continue
        results[engine] = Measurement(verdict)
        if verdict != agreement.WRONG:
            ready[engine] = prepared

    for engine, seconds in time_interleaved(workload, ready, rounds, announce).items():
        results[engine].seconds = seconds
        results[engine].compile_seconds = max(0.0, first_call[engine] - seconds)
    if "bytelift" in ready:
        import bytelift

        results["bytelift"].breaks = len(bytelift.explain(ready["bytelift"][1]).breaks)
    return results


def wait_for_idle_threads():
    """A thread pool spins for a while after its work, and would take a core from the next engine."""
    for _ in range(MOST_NAPS):
        worked = time.process_time()
        time.sleep(NAP_SECONDS)
        if time.process_time() - worked < NAP_SECONDS / 10:
            return


def time_interleaved(workload, ready, rounds, announce):
    """Median seconds per engine. Taking turns spreads the machine's drift evenly over the engines."""
    samples = {engine: [] for engine in ready}
    gc.freeze()  # the compilers' own objects must not slow the collections in a timed call
    deadline = time.monotonic() + SECONDS_FOR_MORE_ROUNDS
    for done in range(rounds):
        if done >= MINIMUM_ROUNDS and time.monotonic() > deadline:
            break
        for engine in reversed(ready) if done % 2 else ready:
            announce(engine)
            wait_for_idle_threads()
            samples[engine].append(call(workload, *ready[engine])[0])
    return {engine: statistics.median(seconds) for engine, seconds in samples.items()}
