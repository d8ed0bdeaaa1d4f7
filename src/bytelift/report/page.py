"""Reports as one self-contained HTML page, and a report as a notebook's output."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from bytelift.report import text

if TYPE_CHECKING:
    from bytelift.report.listings import Row
    from bytelift.report.model import Excerpt, Report

_TOKEN_CLASSES = {
    Comment: "comment",
    Keyword: "keyword",
    Operator.Word: "keyword",
    String: "string",
    Number: "number",
    Name.Function: "name",
    Name.Decorator: "name",
}


def render(reports: Sequence[Report], title: str) -> str:
    """The function that spends most time in the interpreter comes first."""
    from bytelift.report import drawing

    ordered, keys = sorted(reports, key=lambda report: -report.interpreted_seconds), _Keys()
    script = _asset("page.js")
    return _template("page.html").render(
        title=title,
        reports=ordered,
        listings=[_listings(report, keys) for report in ordered],
        key=keys,
        drawing=drawing,
        style=Markup(_asset("report.css") + _asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_for_notebook(report: Report) -> str:
    """Without scripts, which notebooks may remove, and without listings, which take a compile to make."""
    return _template("notebook.html").render(report=report, key=_Keys(), style=Markup(_asset("report.css")))


class _Keys(dict[str, int]):
    """Short names for lines of source, by which the views are linked."""

    def __call__(self, filename: str, line: int) -> str:
        return f"{self.setdefault(filename, len(self))}:{line}"


def _listings(report: Report, key: _Keys) -> dict[str, Any]:
    """What the script shows on demand."""
    from bytelift.report.listings import bytecode_of, units_of

    def packed(rows: list[Row]) -> list[tuple[str, str, int]]:
        return [
            (text.printable(row.text), key(*row.spot) if row.spot else "", +row.is_changed) for row in rows
        ]

    sources = [source for excerpt in report.excerpts for source in excerpt._sources]
    units = [
        {
            "region": region.number,
            "entries": region.entries,
            "title": unit.title,
            "lines": [key(*spot) for spot in unit.spots],
            "stages": [(name, rows and packed(rows)) for name, rows in unit.stages],
            "assembly": packed(unit.assembly),
        }
        for region in report.regions
        for unit in units_of(region)
    ]
    return {
        "bytecode": packed([row for each in sources for row in bytecode_of(each, report.regions)]),
        "units": units,
    }


def _highlighted(excerpt: Excerpt) -> list[list[tuple[str, str]]]:
    """For each line its tokens, as a class and a text."""
    source = "\n".join(text.printable(line.text.expandtabs()) for line in excerpt.lines)
    lines: list[list[tuple[str, str]]] = [[]]
    for _, kind, token in PythonLexer().get_tokens_unprocessed(source):
        name = next((name for family, name in _TOKEN_CLASSES.items() if kind in family), "")
        first, *others = token.split("\n")
        lines[-1].append((name, first))
        lines += ([(name, piece)] for piece in others)
    return lines


def _asset(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    return text.printable(value) if type(value) is str else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(text=text, highlighted=_highlighted)
    environment.filters["basename"] = text.short_name
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _template(name: str) -> jinja2.Template:
    return _environment().get_template(name)
