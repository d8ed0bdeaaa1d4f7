"""The builder, the printer, the verifier, routines, and pre-headers in SSA form."""

import ctypes
import operator
import random

import pytest

from bytelift.backends.llvm import linker
from bytelift.capture.state import Profile
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ALLOCATOR, ARRAY_DATA, LISTS, Callee, Function
from bytelift.ir.ops import OPS
from bytelift.ir.printer import show
from bytelift.ir.routines import routine
from bytelift.ir.types import F64, I8, I64, OBJECT, VOID
from bytelift.ir.verifier import InvalidIR, verify
from bytelift.passes.hoist import hoist_invariants


def test_constants_fold_and_floats_keep_their_zeros():
    b = Builder()
    x, y = b.entry.add_param(I64), b.entry.add_param(F64)
    assert b.sub(b.add(x, 3), b.sub(x, 4)).constant == 7
    assert b.add(x, 1) is b.add(1, x)
    assert b.op("fadd", y, 0.0) is not y
    assert b.op("fdiv", y, 3.0).op == "fdiv"


def test_a_load_is_reused_until_its_memory_is_written():
    b = Builder()
    address = b.entry.add_param(I64)
    first = b.load(I64, address, 0, LISTS)
    b.store(address, 8, first, ARRAY_DATA)
    assert b.load(I64, address, 0, LISTS) is first
    b.store(address, 8, first, LISTS)
    assert b.load(I64, address, 0, LISTS) is not first


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.bounds and op.shape != "free"])
def test_bounds_and_rewrites_hold_for_every_value_in_range(name):
    rng = random.Random(name)
    for _ in range(300):
        b, count = Builder(), 1 if name == "popcount" else 2
        limits = [sorted(rng.choices([-128, -9, -1, 0, 1, 3, 7, 100, 127], k=2)) for _ in range(count)]
        node = b.op(name, *(b.entry.add_param(I8).narrow(*each) for each in limits))
        values = [rng.choice([*each, rng.randint(*each)]) for each in limits]
        is_undefined = values[-1] not in range(8) if name in ("shl", "ashr") else values[-1] == 0
        if not is_undefined:
            assert node.low <= b.op(name, *(b.const(value, I8) for value in values)).constant <= node.high


def two_ways_into_a_loop():
    b = Builder()
    n, k = b.entry.add_param(I64), b.entry.add_param(I64)
    header = b.loop_header(b.entry)
    arms = b.branch(b.op("lt", n, 5))
    for b.block, start in zip(arms, (1, 2), strict=True):
        b.jump(header, [b.const(start)])
    b.block = header
    i = header.add_param(I64)
    b.block, done = b.branch(b.op("lt", i, n))
    b.jump(header, [b.add(i, b.mul(k, k))])
    b.block = done
    b.append("return", VOID, (i,))
    return Function("count", b.entry), header


def test_a_preheader_takes_over_the_entering_arguments():
    function, header = two_ways_into_a_loop()
    hoist_invariants(function, Profile())
    verify(function)
    preheader, _latch = function.predecessors()[header]
    assert [node.op for node in preheader.nodes] == ["mul", "jump"]
    assert preheader.nodes[-1].args == tuple(preheader.params)
    assert sorted(each.nodes[-1].args[0].constant for each in function.predecessors()[preheader]) == [1, 2]


def test_the_printer_shows_parameters_and_edges():
    text = show(two_ways_into_a_loop()[0])
    assert "b0(%0: i64, %1: i64):\n  %2: i1 = lt %0, 5\n  branch <protects> %2 -> b" in text


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda header: header.params.append(header.params[0]), "wrong arguments"),
        (lambda header: header.nodes.reverse(), "does not dominate"),
        (lambda header: header.nodes.pop(), "out of place"),
        (lambda header: setattr(header.nodes[0], "type", I64), "wrong type"),
    ],
)
def test_the_verifier_rejects(damage, complaint):
    function, header = two_ways_into_a_loop()
    damage(header)
    with pytest.raises(InvalidIR, match=complaint):
        verify(function)


def test_the_verifier_rejects_a_reference_released_twice():
    b = Builder()
    made = b.call(Callee("make", OBJECT, writes=(ALLOCATOR,)))
    for _ in range(2):
        b.append("release", VOID, (made,))
    b.append("return", VOID, (b.const(0),))
    with pytest.raises(InvalidIR, match="not held"):
        verify(Function("twice", b.entry), ownership=True)


@routine()
def steps_to_one(n: int, limit: int) -> int:
    steps = 0
    for _ in range(limit):
        if n == 1 or n <= 0:
            break
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return min(steps, 100)


def test_a_routine_computes_what_its_source_does():
    native = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(linker.address_of(steps_to_one.callee))
    calls = [(n, limit) for n in range(-1, 40) for limit in (0, 5, 500)]
    assert all(
        map(operator.eq, (native(*call) for call in calls), (steps_to_one.source(*call) for call in calls))
    )
