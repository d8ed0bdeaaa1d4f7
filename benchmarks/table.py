"""Prints measurements: a line per workload, then geometric means."""

import statistics

from agreement import SAME
from engines import BASELINE
from suite_npbench import CORE_KERNELS

NAME_WIDTH = 25


def number(value, width, digits, unit=""):
    return ("-" if value is None else f"{value:.{digits}f}{unit}").rjust(width)


def milliseconds(measurement):
    return measurement.seconds and measurement.seconds * 1000


def speedup(row, engine, over=BASELINE):
    if engine in row and over in row and row[engine].seconds and row[over].seconds:
        return row[over].seconds / row[engine].seconds
    return None


def speedups(rows, engine, over=BASELINE):
    return {name: ratio for name, row in rows.items() if (ratio := speedup(row, engine, over))}


def print_header(suite, compilers):
    line = f"\n{suite:{NAME_WIDTH}}{BASELINE + ' ms':>10}"
    for engine in compilers:
        line += f" |{engine + ' ms':>12}{'speed-up':>9}{'compile s':>10}{'result':>10}"
    if "bytelift" in compilers:
        line += f"{'breaks':>7}" + (f"{'vs numba':>9}" if "numba" in compilers else "")
    print(line)


def print_row(name, row, compilers):
    line = f"{name:{NAME_WIDTH}}{number(milliseconds(row[BASELINE]), 10, 2)}"
    for engine in compilers:
        result = row[engine]
        line += f" |{number(milliseconds(result), 12, 3)}{number(speedup(row, engine), 9, 2, 'x')}"
        line += f"{number(result.compile_seconds, 10, 2)}{result.verdict:>10}"
    if "bytelift" in compilers:
        line += number(row["bytelift"].breaks, 7, 0)
        if "numba" in compilers:
            line += number(speedup(row, "bytelift", over="numba"), 9, 2, "x")
    # Numba refuses many programs by design, so its reasons would drown the table.
    errors = [f"    {engine}: {m.error}" for engine, m in row.items() if m.error and engine != "numba"]
    print(line, *errors, sep="\n", flush=True)


def spread(ratios):
    slowest = min(ratios, key=ratios.get)
    mean = statistics.geometric_mean(ratios.values())
    return f"geometric mean {mean:.2f}x over {len(ratios)}, lowest {ratios[slowest]:.2f}x ({slowest})"


def print_summary(rows, compilers):
    for engine in compilers:
        ratios = speedups(rows, engine)
        line = f"{engine}: {len(ratios)} of {len(rows)} right"
        if ratios:
            overall = statistics.geometric_mean(ratios.get(name, 1.0) for name in rows)
            compile_seconds = statistics.median(rows[name][engine].compile_seconds for name in ratios)
            line += f"; {spread(ratios)}; {overall:.2f}x with 1x for the rest"
            line += f"; {sum(ratio < 0.9 for ratio in ratios.values())} below 0.9x"
            line += f"; median compile {compile_seconds:.2f} s"
        print(line)
    if ratios := speedups(rows, "bytelift", over="numba"):
        print(f"bytelift against numba: {spread(ratios)}")


def print_core_summary(rows):
    core = {name: row for name, row in rows.items() if name in CORE_KERNELS and "bytelift" in row}
    if not core:
        return
    exact = sum(row["bytelift"].verdict == SAME for row in core.values())
    unbroken = sum(row["bytelift"].breaks == 0 for row in core.values())
    line = f"core kernels ({len(core)} of {len(CORE_KERNELS)}): {exact} same bits, {unbroken} with no break"
    for over in (BASELINE, "numba"):
        if ratios := speedups(core, "bytelift", over):
            line += f"\n    against {over}: {spread(ratios)}"
    print(line)
