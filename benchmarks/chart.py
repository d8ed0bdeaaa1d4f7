"""Draws the README's chart from the NPBench results that `run.py --json FILE` has written."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot

from engines import BASELINE

COLOURS = {"bytelift": "#1f6feb", "numba": "#d97706"}
#: Readable on a light page and on a dark one.
INK = "#7d8590"


def speedup(row, engine):
    """None where the engine fails."""
    seconds = row[engine]["seconds"]
    return seconds and row[BASELINE]["seconds"] / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    rows = json.loads(options.results.read_text())["npbench"]
    names = sorted(rows, key=lambda name: -speedup(rows[name], "bytelift"))
    inks = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
    pyplot.rcParams.update(dict.fromkeys(inks, INK) | {"svg.fonttype": "none", "svg.hashsalt": ""})
    figure, axes = pyplot.subplots(figsize=(10, 4), layout="constrained")
    for engine, marker in ("bytelift", "o"), ("numba", "x"):
        points = [(position, speedup(rows[name], engine)) for position, name in enumerate(names)]
        right = [point for point in points if point[1]]
        label = f"{engine.replace('numba', 'Numba')} ({len(right)} of {len(names)} run)"
        axes.scatter(*zip(*right, strict=True), color=COLOURS[engine], marker=marker, s=22, label=label)
    axes.axhline(1, color=INK, linewidth=0.8)
    axes.set(yscale="log", ylabel="speed-up over NumPy", xlim=(-1, len(names)))
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(options.picture, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
