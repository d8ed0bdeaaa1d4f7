"""Ticks change nothing else about a code object."""

import argparse
import asyncio.base_events
import difflib
import gc
import pickle
import weakref
from pathlib import Path

import cloudpickle
import pytest

from bytelift.auto.watching import Site, watch_of, watched
from bytelift.cpython.raw import disassemble
from bytelift.cpython.transfer import switch_off
from bytelift.flow import code_objects

#: The jumps of this loop come to need an EXTENDED_ARG as its body grows.
GROWING = "\n".join(
    f"def f{size}(a):\n    while a:\n        for b in a:\n" + "            c = b\n" * size
    for size in range(90, 135)
)
SOURCES = {
    each.__name__: Path(each.__file__).read_bytes() for each in (argparse, asyncio.base_events, difflib)
}


def outline(code):
    """The instructions other than ticks. What aims at a tick is taken to aim at the instruction behind it."""
    raws, kept, number = disassemble(code), [], {}
    skipped_until = None
    for index, raw in enumerate(raws):
        number[raw] = len(kept)
        following = raws[min(index + 1, len(raws) - 1)]
        if raw is skipped_until:
            skipped_until = None
        if (
            raw.opname == "NOP"
            and following.opname == "LOAD_CONST"
            and type(code.co_consts[following.arg]) is Site
        ):
            skipped_until = next(each for each in raws[index:] if each.opname == "JUMP_FORWARD").target
            assert raw.position == skipped_until.position
        if not skipped_until:
            kept.append(raw)
    return [
        (
            raw.opname,
            number[raw.target] if raw.target else raw.arg,
            raw.position,
            raw.handler and (number[raw.handler.target], *raw.handler[1:]),
        )
        for raw in kept
    ]


@pytest.mark.parametrize("name", [*SOURCES, "growing"])
def test_instructions_keep_their_targets_positions_and_handlers(name):
    module = compile(SOURCES.get(name, GROWING), name, "exec")
    pairs = list(zip(code_objects(module), code_objects(watched(module)), strict=True))
    assert sum(bool(watch_of(ticking)) for _, ticking in pairs) > 40
    for written, ticking in pairs:
        assert outline(ticking) == outline(written), written.co_qualname


def defined(source):
    namespace = {"__name__": "__main__"}
    exec(watched(compile(source, "<test>", "exec")), namespace)
    return namespace["f"]


def test_a_tick_that_is_switched_off_counts_no_more(monkeypatch):
    alarms = []
    monkeypatch.setattr(Site, "alarm", lambda site, *_: alarms.append(site.loop))
    f = defined("def f(n):\n    for i in range(n): pass\n    return i")
    assert f(3) == 2
    assert alarms == [0, 0, 0]
    switch_off(f.__code__, next(each for each in f.__code__.co_consts if getattr(each, "loop", None) == 0))
    assert f(300) == 299
    assert alarms == [0, 0, 0, None]


def test_a_function_is_pickled_by_value_without_bytelift():
    f = defined("def f(n):\n    'Its text.'\n    return [i * i for i in range(n)]")
    data = cloudpickle.dumps(f)
    assert b"bytelift" not in data
    assert pickle.loads(data)(50) == [i * i for i in range(50)]
    assert pickle.loads(cloudpickle.dumps(pickle.loads(data))).__doc__ == "Its text."


def test_compiled_code_dies_with_its_function():
    f = defined("def f(n):\n    s = 0\n    for i in range(n): s += i\n    return s")
    ticking = weakref.ref(f.__code__)
    assert f(100) == 4950
    host = weakref.ref(f.__code__)
    assert host() is not ticking()
    del f
    gc.collect()
    assert (ticking(), host()) == (None, None)
