"""Reports as one self-contained HTML page."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from bytelift.report.explain import Report


def render(reports: Sequence[Report], title: str) -> str:
    body = "".join(f"<pre>{escape(str(report))}</pre>" for report in reports)
    return f'<!doctype html><meta charset="utf-8"><title>{escape(title)}</title>{body}'
