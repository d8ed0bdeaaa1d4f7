"""A loop with two entries, which no Python source gives, is left to the interpreter."""

from types import FunctionType

import bytelift
from bytelift.flow import analyze
from tests.oracle import ran_native_code


def alternate(n, skip):
    total = n * 3
    if skip:
        total += 1000
    while True:
        total += 7
        if total % 2:
            total += 1
        n -= 1
        if n <= 0:
            return total


def with_second_entry():
    cfg = analyze(alternate).cfg.copy()

    def block_on(line):
        wanted = alternate.__code__.co_firstlineno + line
        steps = ((block, step) for block in cfg.blocks for step in block.instructions)
        return next(block for block, step in steps if step.position.lineno == wanted)

    block_on(3).fall_through = block_on(8)
    cfg.update()
    return FunctionType(cfg.to_code(), {})


def test_it_gives_the_same_result():
    plain = with_second_entry()
    assert any(loop.irreducible for loop in analyze(plain).loops.loops)
    compiled = bytelift.jit(plain)
    calls = [(n, skip) for n in (1, 2, 500) for skip in (False, True)]
    assert [compiled(*call) for call in calls] == [plain(*call) for call in calls]
    assert ran_native_code(compiled)
    assert any("several entries" in each.reason for each in bytelift.explain(compiled).breaks)
