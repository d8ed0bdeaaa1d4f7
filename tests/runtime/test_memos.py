"""A remembered look-up is never believed once the dict has changed."""

import ctypes
import random
import sys

from bytelift.backends.llvm import linker
from bytelift.capture import memos
from bytelift.capture.entries import ABSENT, UNSURE
from bytelift.cpython.memory import read_word
from bytelift.cpython.versioning import give_version


def recaller(name):
    memo = (ctypes.c_int64 * 2)(*memos._BLANK)
    native = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 4)(linker.address_of(memos.recall_name.callee))
    return memo, lambda table: native(id(table), id(name), ctypes.addressof(memo))


def test_both_outcomes_are_remembered():
    memo, recall = recaller("len")
    lacking, holding = {"other": 1}, {"len": 1}
    assert recall(lacking) == ABSENT and tuple(memo) == memos._BLANK
    give_version(lacking)
    assert recall(lacking) == ABSENT and recall(holding) > UNSURE
    assert all(word != blank for word, blank in zip(memo, memos._BLANK, strict=True))


def test_any_sequence_of_changes():
    rng, (_, recall) = random.Random(0), recaller("len")
    names = ["len"] * 6 + ["".join("len"), *(sys.intern(f"name{number}") for number in range(12))]
    changes = [
        lambda table: table.__setitem__(rng.choice(names), object()),
        lambda table: table.setdefault(rng.choice(names), object()),
        lambda table: table.pop(rng.choice(names), None),
        lambda table: table and table.popitem(),
        lambda table: table.update(rng.choice(tables)),
        lambda table: tables.__setitem__(rng.randrange(3), table.copy()),
        lambda table: rng.random() < 0.2 and table.clear(),
        lambda table: rng.random() < 0.05 and table.update(dict.fromkeys(map(str, range(200)))),
        lambda table: rng.random() < 0.02 and table.setdefault(0),
        give_version,
        give_version,
    ]
    tables = [{}, {}, {}]
    for _ in range(20_000):
        rng.choice(changes)(table := rng.choice(tables))
        slot = recall(table)
        if slot == ABSENT:
            assert "len" not in table
        elif slot != UNSURE:
            assert read_word(slot) == id(table["len"])
