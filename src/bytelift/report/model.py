"""What a report holds: plain data, as it stood when `explain` was called."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.runtime import regions

Mark = Literal["native", "fused", "threaded", "interpreted"]


@dataclass(frozen=True)
class Break:
    """An operation that was left to the interpreter."""

    filename: str
    line: int
    reason: str
    #: How often it was seen to run.
    taken: int
    #: The time that the interpreter spent on it and because of it, estimated from samples.
    seconds: float = 0.0
    #: It went on running after the counting had stopped.
    is_undercounted: bool = False
    #: The operation as the source spells it.
    expression: str = ""
    #: A rewrite that would avoid it.
    advice: str | None = None


@dataclass(frozen=True)
class Guard:
    """A test in machine code. When it fails, the interpreter takes over."""

    filename: str
    line: int
    #: What it watches for.
    reason: str
    #: An assumption that only makes code faster, and is given up if it fails.
    is_bet: bool
    failures: int


@dataclass(frozen=True)
class Region:
    """A piece of a function that was compiled to machine code, starting at a line."""

    number: int
    function: str
    filename: str
    line: int
    entries: int
    checks: int
    compile_seconds: float
    #: False once it has been replaced, or dropped because it did not pay.
    in_use: bool
    #: The variables that it takes over, with the types that it was compiled for.
    types: dict[str, str]
    guards: list[Guard]
    #: Why it was compiled, and why it is no longer in use.
    cause: str
    fate: str | None
    #: A `torch.fx.GraphModule` for each run of tensor operations.
    graphs: list[Any]
    _compiled: regions.Region = field(repr=False, compare=False)
    _source: Source = field(repr=False, compare=False)


@dataclass(frozen=True)
class Line:
    number: int
    #: Empty if the source cannot be found.
    text: str
    #: None for a line without code of its own.
    mark: Mark | None
    #: The time spent on it in the interpreter.
    seconds: float


@dataclass(frozen=True)
class Excerpt:
    """The source of the function, or of one that it calls."""

    function: str
    filename: str
    lines: list[Line]
    has_text: bool
    #: It belongs to Python or to an installed package.
    is_library: bool
    #: The code that it holds: that of the function, and of those defined within it.
    _sources: list[Source] = field(repr=False, compare=False)


@dataclass(frozen=True, repr=False)
class Report:
    name: str
    #: In the order in which they were compiled, those of callees last.
    regions: list[Region] = field(default_factory=list)
    #: The costliest first.
    breaks: list[Break] = field(default_factory=list)
    #: Code that took time in the interpreter although it is no break, as it ran seldom. The costliest first.
    cold: list[Break] = field(default_factory=list)
    #: The function first.
    excerpts: list[Excerpt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def costs(self) -> list[Break]:
        """The breaks and the cold code together, the costliest first."""
        return sorted(self.breaks + self.cold, key=lambda each: -each.seconds)

    @property
    def graphs(self) -> list[Any]:
        return [graph for region in self.regions for graph in region.graphs]

    @property
    def compile_seconds(self) -> float:
        return sum(region.compile_seconds for region in self.regions)

    @property
    def interpreted_seconds(self) -> float:
        return sum(each.seconds for each in self.breaks + self.cold)

    def to_dict(self) -> dict[str, Any]:
        """Only what JSON can hold. A graph becomes its code."""
        totals = {"compile_seconds": self.compile_seconds, "interpreted_seconds": self.interpreted_seconds}
        return {**_plain(self), **totals}

    def to_html(self) -> str:
        """One page that needs no network: source, bytecode, control flow, IR after each pass, assembly."""
        from bytelift.report.page import render

        return render([self], self.name)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page of `to_html`."""
        Path(path).write_text(self.to_html(), encoding="utf-8")

    def __str__(self) -> str:
        from bytelift.report.text import to_text

        return to_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from bytelift.report.page import render_for_notebook

        return render_for_notebook(self)


def _plain(value: Any) -> Any:
    if is_dataclass(value) and type(value).__module__ == __name__:
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value) if each.name[0] != "_"}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else value.code
