"""Compare `jit` with plain CPython on random programs: python -m tests.fuzz --count 50000

The first failure of each kind is shrunk and printed. Give its source to --replay to see it again.
"""

import argparse
import collections
import contextlib
import os
import sys
import tempfile
from pathlib import Path

from tests.fuzz.editing import shrink
from tests.fuzz.generate import generate
from tests.fuzz.grammar import FEATURES

PROGRESS_EVERY = 500


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--count", type=int, default=1000, help="how many seeds (default: 1000)")
    add("--features", nargs="*", choices=FEATURES, default=FEATURES, help="use only these")
    add("--without", nargs="+", choices=FEATURES, default=[], help="leave these out")
    add("--disable", nargs="+", metavar="PASS", default=[], help="switch these optional passes off")
    add("--force-exit", type=int, metavar="N", help="make the Nth check of every region fail")
    add("--shrink-seconds", type=float, default=60, help="for each kind of failure (default: 60)")
    add("--show", action="store_true", help="only print the programs")
    add("--replay", type=Path, metavar="FILE", help="check the program in this file, in this process")
    return parser.parse_args()


def report_shrunk(worker, source, verdict, seconds):
    def still_fails(smaller):
        nonlocal verdict
        found = worker.check(smaller)
        if found is None or found.kind != verdict.kind:
            return False
        verdict = found
        return True

    print(f"{shrink(source, still_fails, seconds)}\n# {verdict.detail}\n", flush=True)


def campaign(worker, programs, shrink_seconds):
    failures, tally = collections.defaultdict(list), collections.Counter()
    for seed, source in programs:
        verdict = worker.check(source)
        if verdict is None:
            print(f"# seed {seed}: skipped, too slow undecorated", flush=True)
            continue
        tally.update(checked=1, native=verdict.native, finished=verdict.finished, failed=bool(verdict.kind))
        if verdict.kind:
            print(f"# seed {seed}: {verdict.kind}: {verdict.detail}", flush=True)
            if verdict.kind not in failures and shrink_seconds:
                report_shrunk(worker, source, verdict, shrink_seconds)
            failures[verdict.kind].append(seed)
        if tally["checked"] % PROGRESS_EVERY == 0:
            print(summary(tally), flush=True)
    for kind, seeds in failures.items():
        print(f"{len(seeds):6} x {kind} (seeds {', '.join(map(str, seeds[:8]))})")
    print(summary(tally))
    return bool(failures)


def summary(tally):
    native, finished = (tally[key] / max(tally["checked"], 1) for key in ("native", "finished"))
    shares = f"{native:.1%} ran native code, {finished:.1%} ran to their end"
    return f"{tally['checked']} programs, {tally['failed']} failed; {shares}"


def main():
    options = parse_options()
    features = set(options.features) - set(options.without)
    programs = (
        (seed, generate(seed, features)) for seed in range(options.seed, options.seed + options.count)
    )
    if options.show:
        for seed, source in programs:
            print(f"# seed {seed}\n{source}\n")
        return 0
    settings = {"disabled_passes": frozenset(options.disable), "forced_exit": options.force_exit}
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(BYTELIFT_DEBUG="1", BYTELIFT_CACHE_DIR=cache)
        # These import bytelift, which reads the environment.
        from tests.fuzz.checking import check
        from tests.fuzz.execution import observe
        from tests.fuzz.worker import Worker

        if options.replay:
            source = options.replay.read_text()
            verdict = check(source, observe(source), **settings)
            print(verdict.detail or "no difference")
            return bool(verdict.kind)
        with contextlib.closing(Worker(**settings)) as worker:
            return campaign(worker, programs, options.shrink_seconds)


if __name__ == "__main__":
    sys.exit(main())
