"""The builtins `min` and `max`, which return one of their operands."""

import operator
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import rule
from bytelift.capture.values import Scalar, Tuple, Value
from bytelift.library.tuples import are_alike_scalars, select_scalar


def _define(function: Any, beats: Any) -> None:
    @rule(function, Value, Value)
    def of_several(c: Capture, best: Value, rival: Value, *others: Value) -> Result:
        test = c.truth(c.single(c.apply(beats, rival, best)))
        result: Result
        if isinstance(best, Scalar) and isinstance(rival, Scalar) and are_alike_scalars((best, rival)):
            result = select_scalar(c, test, rival, best)
        else:
            result = c.choose(test, lambda: rival, lambda: best, protects=False)
        return c.then(result, lambda winner: of_several(c, winner, *others)) if others else result

    @rule(function, Tuple)
    def of_tuple(c: Capture, items: Tuple) -> Result | None:
        return of_several(c, *items.items) if len(items.items) > 1 else None


_define(min, operator.lt)
_define(max, operator.gt)
