"""Writes docs/compiled.md and the library's index from the rules: python -m tests.catalogue"""

import collections
import pathlib
import sys

from bytelift import library
from bytelift.capture.rules import RULES
from tests import rule_index

PAGE = pathlib.Path(__file__).parents[1] / "docs" / "compiled.md"
INTRODUCTION = """\
# What is compiled

Control flow, unpacking, globals, closures, generators consumed on the spot, recursion, and calls of Python
functions and methods are compiled. So are the operators, comparisons and indexing of the types below,
attributes and construction of plain classes, random draws, and every elementwise ufunc of any package.

The table is generated from the code, by `python -m tests.catalogue`. A name is compiled for its usual
arguments; with others it is a break, which `bytelift.explain` reports.

| in | names |
|---|---|
"""


def home_of(target):
    """The class or module under which users know a callable."""
    owner = (
        None
        if isinstance(target, type)
        else getattr(target, "__objclass__", getattr(target, "__self__", None))
    )
    if owner is not None and not isinstance(owner, type(sys)):
        cls = owner if isinstance(owner, type) else type(owner)
        return f"{cls.__module__.lstrip('_')}.{cls.__name__}".removeprefix("builtins.")
    return target.__module__.lstrip("_").removesuffix(".integer")


def page():
    library.load_all()
    names = collections.defaultdict(set)
    for target, rules in RULES.values():
        # PyTorch has a page of its own, and no list.
        if all(".torch." in each.module or ".fx." in each.module for each in rules):
            continue
        home = home_of(target)
        if home != "operator" and not home.startswith("bytelift") and not target.__name__.startswith("_"):
            names[home].add(target.__name__)
    rows = (f"| `{home}` | {', '.join(sorted(names[home], key=str.lower))} |\n" for home in sorted(names))
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
    rule_index.FILE.write_text(rule_index.derive())
