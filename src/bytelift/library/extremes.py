"""The builtins `min` and `max`, which return one of their operands."""

import operator
from collections.abc import Iterable
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.draining import drain
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Known, ListDisplay, Scalar, Tuple, Value
from bytelift.library.tuples import are_alike_scalars, select_scalar

_NOTHING = object()
_NO_DEFAULT = Known(_NOTHING)


def _best(items: Iterable[Any], beats: Any, key: Any, default: Any, so_far: tuple[Any, ...]) -> Any:
    record = None
    for item in items:
        score = item if key is None else key(item)
        if not so_far or beats(score, record):
            so_far, record = (item,), score
    if so_far:
        return so_far[0]
    if default is _NOTHING:
        raise ValueError
    return default


def _define(function: Any, beats: Any) -> None:
    @rule(function, Value, Value)
    def of_several(c: Capture, best: Value, rival: Value, /, *others: Value) -> Result:
        test = c.truth(c.single(c.apply(beats, rival, best)))
        result: Result
        if isinstance(best, Scalar) and isinstance(rival, Scalar) and are_alike_scalars((best, rival)):
            result = select_scalar(c, test, rival, best)
        else:
            result = c.choose(test, lambda: rival, lambda: best, protects=False)
        return c.then(result, lambda winner: of_several(c, winner, *others)) if others else result

    @rule(function, (Tuple, ListDisplay))
    def of_display(c: Capture, items: Tuple, /) -> Result | None:
        return of_several(c, *items.items) if len(items.items) > 1 else None

    @rule(function, Value)
    def of_iterable(
        c: Capture, items: Value, /, *others: Value, key: Value = NONE, default: Value = _NO_DEFAULT
    ) -> Result | None:
        if others and default is not _NO_DEFAULT:
            return None
        items = Tuple(tuple(map(c.shareable, (items, *others)))) if others else items
        callers = (function,) if key is NONE else ()
        return drain(c, _best, callers, items, Known(beats), key, c.shareable(default), Tuple(()))


_define(min, operator.lt)
_define(max, operator.gt)
