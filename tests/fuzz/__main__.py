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
from tests.fuzz.generate import generate, written
from tests.fuzz.grammar import EXTRAS, THEMES
from tests.fuzz.worker import NotRunnable, Worker

PROGRESS_EVERY = 500


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    add, features = parser.add_argument, [*THEMES, *EXTRAS]
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--count", type=int, default=1000, help="how many seeds (default: 1000)")
    add("--features", nargs="*", choices=features, default=features, help="use only these")
    add("--without", nargs="+", choices=features, default=[], help="leave these out")
    add("--disable", nargs="+", metavar="PASS", default=[], help="switch these optional passes off")
    add("--shrink", type=int, default=300, metavar="N", help="edits to try on a failure (default: 300)")
    add("--show", action="store_true", help="only print the programs")
    add("--replay", type=Path, metavar="FILE", help="check the program in this file")
    return parser.parse_args()


def shrunk(worker, verdict, attempts):
    def still_fails(smaller):
        nonlocal verdict
        with contextlib.suppress(NotRunnable):
            if (found := worker.check(written, smaller)).kind == verdict.kind:
                verdict = found
                return True
        return False

    shrink(verdict.source, still_fails, attempts)
    return verdict


def campaign(worker, seeds, features, attempts):
    failures, tally = collections.defaultdict(list), collections.Counter()
    for seed in seeds:
        try:
            verdict = worker.check(generate, seed, features)
        except NotRunnable as reason:
            print(f"# seed {seed}: skipped: {reason}", flush=True)
            continue
        tally.update(checked=1, native=verdict.native, finished=verdict.finished, failed=bool(verdict.kind))
        tally.update(statements=verdict.statements)
        if verdict.kind:
            print(f"# seed {seed}: {verdict.kind}: {verdict.detail}", flush=True)
            if verdict.kind not in failures and attempts:
                small = shrunk(worker, verdict, attempts)
                print(f"{small.source}\n# {small.detail}\n", flush=True)
            failures[verdict.kind].append(seed)
        if tally["checked"] % PROGRESS_EVERY == 0:
            print(summary(tally), flush=True)
    for kind, failed in failures.items():
        print(f"{len(failed):6} x {kind} (seeds {', '.join(map(str, failed[:8]))})")
    print(summary(tally))
    return bool(failures)


def summary(tally):
    keys = "statements", "native", "finished"
    statements, native, finished = (tally[key] / max(tally["checked"], 1) for key in keys)
    shares = f"{native:.1%} ran native code, {finished:.1%} ran to their end"
    return f"{tally['checked']} programs of {statements:.1f} statements, {tally['failed']} failed; {shares}"


def main():
    options = parse_options()
    features = set(options.features) - set(options.without)
    seeds = range(options.seed, options.seed + options.count)
    if options.show:
        for seed in seeds:
            print(f"# seed {seed}\n{generate(seed, features).source}\n")
        return 0
    with tempfile.TemporaryDirectory() as cache:
        # For the worker, where bytelift is imported anew.
        os.environ.update(BYTELIFT_DEBUG="1", BYTELIFT_CACHE_DIR=cache)
        with contextlib.closing(Worker(frozenset(options.disable))) as worker:
            if not options.replay:
                return campaign(worker, seeds, features, options.shrink)
            verdict = worker.check(written, options.replay.read_text())
            print(verdict.detail or "no difference")
            return bool(verdict.kind)


if __name__ == "__main__":
    sys.exit(main())
