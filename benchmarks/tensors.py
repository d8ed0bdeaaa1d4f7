"""PyTorch programs under bytelift, beside eager and torch.compile. Results are checked before any timing.

    python benchmarks/tensors.py [NAME...] [--device cuda] [--engines bytelift]

Each engine's first call runs in a process of its own with empty caches, so that it is truly cold.
"""

import argparse
import copy
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch

import bytelift
from tensor_programs import LOOPS, MODELS

ENGINES = {"eager": lambda function: function, "bytelift": bytelift.jit, "torch.compile": torch.compile}
GPU_ENGINES = {
    f"torch.compile {mode}": functools.partial(torch.compile, mode=mode)
    for mode in ("reduce-overhead", "max-autotune")
}
WARM_UP_CALLS, ROUNDS, SECONDS_PER_ROUND = 5, 9, 0.02


def moved(value, device):
    return value.to(device) if isinstance(value, torch.Tensor | torch.nn.Module) else value


def loop(name, engine, device):
    torch.manual_seed(0)
    function, args = LOOPS[name]()
    for cell in getattr(function, "__wrapped__", function).__closure__ or ():
        moved(cell.cell_contents, device)
    return functools.partial(engine(function), *(moved(each, device) for each in args))


def inference(name, engine, device):
    torch.manual_seed(0)
    model, x = (moved(each, device) for each in MODELS[name]())
    return functools.partial(torch.no_grad()(engine(model.eval())), x)


def training(name, engine, device):
    """Without an update, so that every step has the same result."""
    torch.manual_seed(0)
    model, x = (moved(each, device) for each in MODELS[name]())
    compiled = engine(model)

    def step():
        model.zero_grad()
        loss = compiled(x).square().mean()
        loss.backward()
        return loss.detach(), [each.grad for each in model.parameters()]

    return step


def overhead(name, engine, device):
    function = {"one_addition": lambda x, y: x + y, "two_operations": lambda x, y: x * y + y}[name]
    return functools.partial(engine(function), torch.ones(4, device=device), torch.ones(4, device=device))


SUITES = {
    "loops": {name: functools.partial(loop, name) for name in LOOPS},
    "models": {
        f"{name}_{use.__name__}": functools.partial(use, name)
        for name in MODELS
        for use in (inference, training)
    },
    "calls": {name: functools.partial(overhead, name) for name in ("one_addition", "two_operations")},
}
WORKLOADS = {name: make for suite in SUITES.values() for name, make in suite.items()}


def timed(call, count=1):
    start = time.perf_counter()
    for _ in range(count):
        call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def agrees(expected, actual):
    if isinstance(expected, tuple | list):
        return len(expected) == len(actual) and all(map(agrees, expected, actual))
    if not isinstance(expected, torch.Tensor):
        return expected == actual
    scale = max(float(expected.abs().max()), 1e-3)
    return expected.shape == actual.shape and torch.allclose(actual, expected, rtol=1e-3, atol=1e-3 * scale)


def steady(name, engines, device):
    """Median seconds per call, for the engines that give eager's result."""
    calls = {engine: WORKLOADS[name](compile_, device) for engine, compile_ in engines.items()}
    expected = copy.deepcopy(calls["eager"]())
    calls = {
        e: call for e, call in calls.items() if all(agrees(expected, call()) for _ in range(WARM_UP_CALLS))
    }
    count = max(1, round(SECONDS_PER_ROUND / timed(calls["eager"])))
    samples = {engine: [] for engine in calls}
    for _ in range(ROUNDS):
        for engine, call in calls.items():
            samples[engine].append(timed(call, count))
    return {engine: statistics.median(seconds) for engine, seconds in samples.items()}


def cold(name, engine, device):
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            "BYTELIFT_CACHE_DIR": f"{folder}/own",
            "TORCHINDUCTOR_CACHE_DIR": f"{folder}/peer",
            "TMPDIR": folder,
        }
        command = [sys.executable, __file__, name, "--device", device, "--first-call", engine]
        return float(
            subprocess.run(command, env=os.environ | caches, check=True, stdout=subprocess.PIPE).stdout
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"of {', '.join([*SUITES, *WORKLOADS])}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--engines", help="separated by commas")
    parser.add_argument("--cold", action="store_true", help="time first calls instead")
    parser.add_argument("--first-call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    engines = ENGINES | (GPU_ENGINES if options.device != "cpu" else {})
    if options.device != "cpu":
        # Tensors that the programs make must land there too.
        torch.set_default_tensor_type(torch.cuda.FloatTensor)
    if options.first_call:
        print(timed(lambda: WORKLOADS[options.names[0]](engines[options.first_call], options.device)()))
        return
    if options.engines:
        engines = {name: engines[name] for name in ("eager", *options.engines.split(","))}
    for suite, workloads in SUITES.items():
        rows = []
        for name in [each for each in workloads if not options.names or {each, suite} & {*options.names}]:
            if options.cold:
                rows.append({engine: cold(name, engine, options.device) for engine in engines})
            else:
                rows.append(steady(name, engines, options.device))
            cells = (f"{e} {rows[-1][e] * 1e3:9.4f} ms" if e in rows[-1] else f"{e} WRONG" for e in engines)
            print(f"{name:24}", *cells, sep="  ", flush=True)
        for peer in [each for each in engines if rows and each != "bytelift" and "bytelift" in engines]:
            ratios = [row[peer] / row["bytelift"] for row in rows if peer in row and "bytelift" in row]
            mean = statistics.geometric_mean(ratios)
            print(f"{suite} against {peer}: mean {mean:.2f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
