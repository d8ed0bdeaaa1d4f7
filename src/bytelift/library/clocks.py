"""Reading a clock. That counts as a side effect, so that no work moves from one side of it to the other."""

import time
from functools import partial
from typing import Any

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.values import Scalar, Value
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import c_word, load_float, release
from bytelift.ir.routines import routine

_NAN = float("nan")


@routine()
def read_clock(clock: int) -> float:
    seconds = c_word.PyObject_CallNoArgs(clock)
    if not seconds:
        return _NAN
    result = load_float(seconds + layout().float_value)
    release(seconds)
    return result


def _read(clock: Any, c: Capture) -> Value:
    with c.effect():
        seconds = c.b.call(read_clock.callee, c.b.object(clock))
        c.guard(c.b.op("feq", seconds, seconds), "a clock that fails")
    return Scalar(float, (seconds,))


for _clock in (time.time, time.perf_counter, time.monotonic, time.process_time):
    rule(_clock)(partial(_read, _clock))
