"""`compare`. It imports NumPy and the rest when it is called, which keeps `import bytelift` fast."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bytelift.report.comparison import Comparison


def compare(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Comparison:
    """Run a function plain and compiled, on copies of the arguments, and tell whether the two agree.

    The function may be jitted already. It runs several times, each from the same random state. Print the
    result, or read its `agree`, `speedup` and `compile_seconds`.
    """
    from bytelift.report.comparison import compare_call

    return compare_call(function, args, kwargs)
