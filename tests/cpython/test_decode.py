import argparse
import asyncio.base_events
import dataclasses
import dis
import itertools
import opcode
import types
from pathlib import Path

import pytest

from bytelift.cpython import versions
from bytelift.cpython.decode import decode
from bytelift.cpython.opcodes import RULES
from bytelift.cpython.raw import Raw, assemble, disassemble
from bytelift.flow import code_objects
from tests.flow.sources import define

CODES = [
    code
    for module in (argparse, asyncio.base_events, dataclasses)
    for code in code_objects(compile(Path(module.__file__).read_bytes(), module.__file__, "exec"))
]


def decoded(source):
    listing = decode(define(source).__code__)
    return [(each.op, each.arg) for each in listing.instructions[listing.start :] if each.op != "nop"]


def test_every_opcode_has_a_rule():
    joined = {"KW_NAMES", "PRECALL", "CALL_KW", "SET_FUNCTION_ATTRIBUTE", "END_FOR"}
    never_compiled = {"RESERVED", "INTERPRETER_EXIT", "EXIT_INIT_CHECK", "ENTER_EXECUTOR", "TRACE_RECORD"}
    names = {name for name, number in opcode.opmap.items() if number < 256 and "INSTRUMENTED" not in name}
    assert names - joined - never_compiled - {"CACHE", "EXTENDED_ARG"} <= RULES.keys()


def test_reassembly_changes_nothing():
    for code in CODES:
        again = assemble(disassemble(code), code)
        assert (again.co_code, again.co_exceptiontable) == (code.co_code, code.co_exceptiontable)
        assert list(again.co_positions()) == list(code.co_positions())


def test_depths_mirror_the_interpreter_wherever_it_can_take_over():
    for code in CODES:
        listing = decode(code)
        resumable = [each for each in listing.instructions[listing.start :] if each.origin is not None]
        for first, second in itertools.pairwise(resumable):
            raws = listing.raws[first.origin : second.origin]
            if first.depth >= 0 and not any(
                raw.target or raw.opname.startswith(("RE", "RAISE")) for raw in raws
            ):
                codes = [(opcode.opmap[raw.opname], raw.arg) for raw in raws]
                effect = sum(
                    dis.stack_effect(op, arg if op >= dis.HAVE_ARGUMENT else None) for op, arg in codes
                )
                assert second.depth - first.depth == effect, (code, raws)


def test_a_call_with_keywords_is_one_instruction():
    callee = [("null", None), ("load_global", "g")][:: 1 if versions.NULL_BELOW_CALLABLE else -1]
    assert decoded("def f(a, b): return g(a, k=b)") == [
        *callee,
        ("load_local", 0),
        ("load_local", 1),
        ("call", (2, ("k",))),
        ("return", None),
    ]


def test_slices_and_constant_returns_are_spelled_out():
    assert decoded("def f(a, i):\n a[i:] = 1\n return 2") == [
        *[("const", 1), ("load_local", 0), ("load_local", 1), ("const", None)],
        *[("build_slice", 2), ("set_item", None), ("const", 2), ("return", None)],
    ]


def test_a_closure_is_made_of_cells():
    assert [op for op, _ in decoded("def f(a): return lambda b=a: a")] == [
        *["load_cell", "build_tuple", "load_closure", "build_tuple", "const", "make_function", "return"]
    ]
    assert ("make_function", ("defaults", "closure")) in decoded("def f(a): return lambda b=a: a")


def test_slots_are_locals_then_cells_then_free_variables():
    inner = define("def f(free):\n def g(a, b):\n  c = 1\n  return lambda: (b, c, free)\n return g")(0)
    listing = decode(inner.__code__)
    assert (listing.slot_names, listing.cell_slots) == (("a", "b", "c", "free"), {1, 2, 3})


def test_an_exhausted_loop_leaves_an_empty_stack():
    instructions = decode(define("def f(a):\n for x in a: pass\n return 'after'").__code__).instructions
    (loop,) = [each for each in instructions if each.op == "for_iter"]
    assert loop.depth == loop.arg == versions.ITERATOR_SLOTS
    assert (instructions[loop.target].arg, instructions[loop.target].depth) == ("after", 0)


@pytest.mark.parametrize("padding", [0, 300, 70_000])
def test_jumps_are_turned_and_lengthened_as_needed(padding):
    code = define("def f(a):\n if a:\n  return 'yes'\n return 'no'").__code__
    raws = disassemble(code)
    split = raws.index(next(raw.target for raw in raws if raw.target))
    head, otherwise = raws[1:split], raws[split:]
    moved = [raws[0], Raw("JUMP", target=head[0]), *otherwise, *(Raw("NOP") for _ in range(padding)), *head]
    function = types.FunctionType(assemble(moved, code, co_name="moved"), {})
    assert (function(1), function(0), function.__name__) == ("yes", "no", "moved")


def test_a_loop_cannot_be_exhausted_backward():
    code = define("def f(a):\n for x in a: pass").__code__
    raws = disassemble(code)
    next(raw for raw in raws if raw.opname == "FOR_ITER").target = raws[0]
    with pytest.raises(ValueError, match="FOR_ITER"):
        assemble(raws, code)


def test_a_call_that_is_only_jumped_to_keeps_its_handler():
    code = define("def f(g):\n try:\n  g()\n except KeyError:\n  return 'caught'").__code__
    raws = disassemble(code)
    call = next(raw for raw in raws if raw.opname in ("PRECALL", "CALL"))
    raws[raws.index(call) : raws.index(call)] = [Raw("JUMP", target=call), Raw("NOP")]
    assert types.FunctionType(assemble(raws, code), {})(lambda: {}[0]) == "caught"
