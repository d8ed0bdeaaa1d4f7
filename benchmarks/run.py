"""Run programs undecorated, under Numba and under bytelift, and print the times side by side.

Only the top function gets `bytelift.jit`; Numba gets `njit` on the helpers too. A time counts only if the
result, the arguments, the output and the random streams agree with the undecorated run ("numpy"). Run time is
the median of interleaved calls on fresh arguments. Compile time is what the first call, with an empty disk
cache, takes beyond that; the engines share a process here, so first_call.py compares them more fairly.
"""

import argparse
import dataclasses
import importlib.util
import json
import multiprocessing
import os
import platform
import sys
import tempfile
import warnings
from pathlib import Path

import suite_npbench
import suite_pyperformance
import table
from agreement import CLOSE, SAME
from engines import BASELINE, ENGINES
from measure import Measurement, measure
from workloads import own_programs

SUITES = {
    "npbench": lambda options: options.npbench and suite_npbench.workloads(options.npbench, options.preset),
    "arrays": lambda options: own_programs("arrays"),
    "ordinary": lambda options: own_programs("ordinary"),
    "pyperformance": lambda options: suite_pyperformance.workloads(),
}
THREAD_VARIABLES = ("BYTELIFT_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def child_main(pipe, options, suite, name, engines):
    warnings.simplefilter("ignore")
    pipe.send(measure(SUITES[suite](options)[name], engines, options.rounds, announce=pipe.send))


def measure_in_child(options, suite, name, engines):
    """Measure in a new process. An engine that hangs or crashes it is noted, and the rest start again."""
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=child_main, args=(writer, options, suite, name, engines))
    running, fate = BASELINE, "timeout"
    with tempfile.TemporaryDirectory() as cache, reader:
        os.environ["BYTELIFT_CACHE_DIR"] = cache
        child.start()
        writer.close()
        try:
            while reader.poll(options.timeout):
                message = reader.recv()
                if isinstance(message, dict):
                    return message
                running = message
        except EOFError:
            fate = "crashed"
        finally:
            child.kill()
            child.join()
    if running == BASELINE:
        return dict.fromkeys(engines, Measurement(fate))
    others = [engine for engine in engines if engine != running]
    return measure_in_child(options, suite, name, others) | {running: Measurement(fate)}


def comma_list(choices):
    def parse(text):
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))}: not among {', '.join(choices)}")
        return [choice for choice in choices if choice in text.split(",")]

    return parse


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    installed = [engine for engine in ENGINES if engine != "numba" or importlib.util.find_spec(engine)]
    add = parser.add_argument
    add("names", nargs="*", help="workloads to run (default: all); 'core' is twelve NPBench loop kernels")
    add("--npbench", type=Path, metavar="PATH", help="a checkout of github.com/spcl/npbench")
    add("--preset", default="M", choices=["S", "M", "L", "paper"], help="NPBench's sizes (default: M)")
    add("--suite", type=comma_list(SUITES), help=f"some of {','.join(SUITES)} (default: all that are there)")
    add("--engines", type=comma_list(installed), default=installed, help=f"some of {','.join(installed)}")
    add("--threads", type=int, help="threads for bytelift, Numba and BLAS (default: their own choice)")
    add("--rounds", type=int, default=9, help="timed calls per engine, at most (default: 9)")
    add("--timeout", type=float, default=120, help="seconds that one engine may take at a stretch")
    add("--json", type=Path, metavar="FILE", help="also write the measurements to this file")
    return parser


def select(parser, options):
    """The names to run in each suite."""
    wanted = set(options.names)
    if "core" in wanted:
        wanted = (wanted - {"core"}) | set(suite_npbench.CORE_KERNELS)
    selected = {}
    for suite in options.suite or SUITES:
        available = SUITES[suite](options) or {}
        if not available and (options.suite or (suite == "npbench" and options.npbench)):
            parser.error(f"found no {suite} programs; see --npbench, and the package's `bench` extra")
        if names := [name for name in available if name in wanted or not wanted]:
            selected[suite] = names
    if unknown := wanted.difference(*selected.values()):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    return selected


def main():
    parser = make_parser()
    options = parser.parse_intermixed_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    selected = select(parser, options)
    if options.threads:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(options.threads)))
    os.environ["PYTHONHASHSEED"] = "0"
    compilers = [engine for engine in options.engines if engine != BASELINE]
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, threads: {options.threads or 'all'}")

    results = {}
    for suite, names in selected.items():
        table.print_header(f"{suite} ({options.preset})" if suite == "npbench" else suite, compilers)
        rows = results[suite] = {}
        for name in names:
            rows[name] = measure_in_child(options, suite, name, [BASELINE, *compilers])
            table.print_row(name, rows[name], compilers)
        table.print_summary(rows, compilers)
        table.print_core_summary(rows)
    if options.json:
        options.json.write_text(json.dumps(results, default=dataclasses.asdict, indent=1))
    ours = [row["bytelift"] for rows in results.values() for row in rows.values() if "bytelift" in row]
    return any(result.verdict not in (SAME, CLOSE) for result in ours)


if __name__ == "__main__":
    sys.exit(main())
