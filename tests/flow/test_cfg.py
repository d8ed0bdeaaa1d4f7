import types

import pytest

import bytelift
from bytelift.flow import Flow, analyze
from tests.flow.module_suites import shuffled
from tests.flow.programs import random_program, record
from tests.flow.sources import block_with, define, two_entry_loop
from tests.flow.sweep import check_analyses

RETRY = """
    def f(attempt):
        while True:
            try:
                return attempt("try")
            except OSError:
                attempt("recover")
"""


def test_blocks_have_edges_of_three_kinds():
    flow = analyze(define("def f(x):\n try:\n  return 'yes' if x else 'no'\n except:\n  return 'caught'"))
    test = next(block for block in flow.blocks if block.instructions[-1].op == "branch")
    assert flow.dominators.dominates(test.fall_through, block_with(flow.cfg, "yes"))
    assert test.jump is block_with(flow.cfg, "no")
    assert flow.dominators.dominates(test.handler, block_with(flow.cfg, "caught"))
    assert test.successors == [test.fall_through, test.jump, test.handler]
    assert test in test.handler.predecessors
    assert flow.block_of(test.stop - 1) is test
    assert test.instructions[-1].position.lineno == 3


def test_a_loop_may_close_through_a_handler():
    flow = analyze(define(RETRY))
    (loop,) = flow.loops.loops
    assert {block_with(flow.cfg, "try"), block_with(flow.cfg, "recover")} <= loop.blocks
    assert [block for block in flow.blocks if block.is_loop_head] == [loop.header]


def test_a_join_post_dominates_its_branch():
    flow = analyze(define("def f(x):\n if x: x('arm')\n x('join')\n x(x, x, x)"))
    assert flow.post_dominators.ipdom[flow.blocks[0]] is block_with(flow.cfg, "join")


def test_a_copy_is_edited_alone_and_loses_its_dead_blocks():
    flow = analyze(define("def f(x):\n if x:\n  return 'yes'\n return 'no'"))
    copy = flow.cfg.copy()
    dead = copy.blocks[0].fall_through
    copy.blocks[0].fall_through = copy.blocks[0].jump
    copy.update()
    assert copy.dead_blocks == [dead]
    assert len(Flow(copy).order) == len(flow.order) - 1
    assert types.FunctionType(copy.to_code(), {})(True) == "no"
    assert types.FunctionType(flow.cfg.to_code(), {})(True) == "yes"


def test_a_loop_with_two_entries_is_flagged():
    function = two_entry_loop()
    assert function([], 3) == ["odd", "second", "first", "second", "first"]
    assert analyze(function).loops.loops[0].irreducible


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_programs_behave_the_same_with_their_blocks_shuffled(first):
    for seed in range(first, first + 50):
        source, code = random_program(seed)
        check_analyses(code)
        rebuilt = shuffled(code, seed)
        for arguments in ((0, 1), (2, 0), (1, 2)):
            expected, found = (
                record(lambda namespace, each=each: types.FunctionType(each, namespace), *arguments)
                for each in (code, rebuilt)
            )
            assert found == expected, source


def test_analyze_takes_methods_and_refuses_what_has_no_bytecode():
    function = define(RETRY)
    assert analyze(types.MethodType(function, 1)).function is function
    with pytest.raises(TypeError, match="not builtin_function_or_method"):
        analyze(len)


def test_a_jitted_function_is_analysed_as_it_was_written():
    def count(n):
        while n:
            n -= 1

    compiled = bytelift.jit(count)
    before = str(analyze(compiled).structure)
    compiled(3)
    assert before == str(analyze(compiled).structure) == str(analyze(count).structure)
