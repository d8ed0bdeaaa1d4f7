"""The `bisect` module."""

import bisect
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import index
from typing import Any

from bytelift.capture.rules import implements
from bytelift.capture.values import Value


def _end(a: Sequence[Any], lo: int, hi: int | None) -> int:
    if lo < 0 or (hi is not None and hi < 0):
        raise ValueError
    return len(a) if hi is None else hi


implements(_end)(_end)


@implements(bisect.bisect_right, Value, Value)
def _right(a: Sequence[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    lo, hi = index(lo), index(_end(a, lo, hi))
    while lo < hi:
        middle = lo + hi >> 1
        if x < (a[middle] if key is None else key(a[middle])):
            hi = middle
        else:
            lo = middle + 1
    return lo


@implements(bisect.bisect_left, Value, Value)
def _left(a: Sequence[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    lo, hi = index(lo), index(_end(a, lo, hi))
    while lo < hi:
        middle = lo + hi >> 1
        if (a[middle] if key is None else key(a[middle])) < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


@implements(bisect.insort_right, list, Value)
def _insert_right(a: list[Any], x: Any) -> None:
    a.insert(bisect_right(a, x), x)


@implements(bisect.insort_left, list, Value)
def _insert_left(a: list[Any], x: Any) -> None:
    a.insert(bisect_left(a, x), x)
