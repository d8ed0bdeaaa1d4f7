"""Whole scripts under `python` and under `bytelift run`, from the start of the process to its end.

A time counts only if the output is the same. It is the best of several runs, which take turns.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
LAUNCHER = [Path(sysconfig.get_path("scripts")) / "bytelift", "run"]

COLD_FUNCTION = """
def function{number}(rows, limit=3):
    found = []
    for row in rows:
        try:
            if len(row) > limit:
                found.append(row.upper())
        except TypeError:
            continue
    return {{word: len(word) for word in found}}
"""

NOTHING_TO_GAIN = {
    "one_line": "print('hello')",
    "short_loop": "s = 0\nfor i in range(500_000):\n    s += i % 7\nprint(s)",
    "json_and_regex": """
import hashlib, json, re
def digest(record):
    return hashlib.md5(re.sub("[0-9]+", "#", json.dumps(record)).encode()).hexdigest()
print(len({digest({"id": i, "name": chr(97 + i % 26)}) for i in range(120_000)}))
""",
    "cheap_c_calls": """
import os
def main():
    for _ in range(4_000_000):
        os.fspath("a")
main()
""",
    "blas": """
import numpy as np
a = np.random.default_rng(0).random((500, 500))
for _ in range(100):
    a = a @ a
    a /= a.max()
print(round(a.sum()))
""",
    "many_functions": """
import project
print(sum(len(function(["alpha"])) for name, function in vars(project).items() if name[0] == "f"))
""",
    "many_warm_functions": """
import project, zlib
functions = [function for name, function in vars(project).items() if name[0] == "f"]
for _ in range(300):
    zlib.compress(repr([function(["alpha"]) for function in functions] * 50).encode())
""",
}


def timed(command, cache):
    started = time.perf_counter()
    output = subprocess.check_output(command, env=os.environ | {"BYTELIFT_CACHE_DIR": cache})
    return time.perf_counter() - started, output


def measure(script, rounds):
    """Seconds under python, and under bytelift with an empty disk cache and with a warm one."""
    plain, cold, warm, outputs = [], [], [], set()
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            for samples, launcher in ((plain, [sys.executable]), (cold, LAUNCHER), (warm, LAUNCHER)):
                seconds, output = timed([*launcher, script], cache)
                samples.append(seconds)
                outputs.add(output)
    if len(outputs) > 1:
        sys.exit(f"{script.name} has different outputs: {outputs}")
    return min(plain), min(cold), min(warm)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the scripts to run (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    for name in ("ripples", "epidemic", "collatz"):
        if name in (options.names or [name]):
            plain, cold, warm = measure(EXAMPLES / f"{name}.py", options.rounds)
            ratios = f"cold {cold:.2f} s ({plain / cold:.1f}x), warm {warm:.2f} s ({plain / warm:.1f}x)"
            print(f"{name:20} python {plain:.2f} s, {ratios}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "project.py").write_text("".join(COLD_FUNCTION.format(number=n) for n in range(200)))
        for name, source in NOTHING_TO_GAIN.items():
            if name in (options.names or [name]):
                script = Path(folder, f"{name}.py")
                script.write_text(source)
                plain, *ours = (1e3 * seconds for seconds in measure(script, options.rounds))
                extra = f"bytelift {min(ours) - plain:+.0f} ms (5% and 50 ms are {0.05 * plain + 50:.0f} ms)"
                print(f"{name:20} python {plain:.0f} ms, {extra}", flush=True)


if __name__ == "__main__":
    main()
