"""`explain`. It imports the rest of the report when it is called, which keeps `import bytelift` fast."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bytelift.report.model import Report


def explain(function: Callable[..., Any]) -> Report:
    """What has been compiled of a jitted function, and what was left to the interpreter. It calls nothing.

    Print the report, show it in a notebook, or use its `to_dict()` or `save("page.html")`.
    """
    from bytelift.report.gather import report_on

    return report_on(function)
