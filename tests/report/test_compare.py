import dataclasses
import functools
import itertools
import random
import sys
import threading
import warnings
from unittest import mock

import numpy as np
import pytest

import bytelift
from bytelift.report import comparison
from bytelift.report.agreement import differences
from bytelift.report.copying import copy_with_views
from tests.oracle import fresh_compiler

generator = np.random.default_rng(1)


@pytest.fixture(autouse=True)
def _few_runs():
    with fresh_compiler(), mock.patch.object(comparison, "_MOST_RUNS", 2):
        yield


def is_compiled():
    """Only a jitted function's code holds a port."""
    return any(type(each).__name__ == "Port" for each in sys._getframe(1).f_code.co_consts)


@dataclasses.dataclass
class Walker:
    path: list

    def advance(self, steps, *, stride=1.0):
        for _ in range(steps):
            self.path.append(self.path[-1] + stride * random.random())
        return np.random.random(), generator.random()


def test_both_runs_start_alike_and_the_callers_state_is_left_alone():
    def states():
        return random.getstate(), np.random.get_state(), generator.bit_generator.state

    walker, before = Walker([0.0]), states()
    outcome = bytelift.compare(walker.advance, 20, stride=2.0)
    assert outcome and outcome.verdict == "identical" and outcome.report.regions[0].entries
    assert outcome.speedup == outcome.plain_seconds / outcome.compiled_seconds and outcome.compile_seconds > 0
    assert walker.path == [0.0] and not list(differences(before, states(), "states"))
    assert "bit for bit" in str(outcome)


def test_copies_keep_views_aliases_order_and_flags():
    whole = np.asfortranarray(np.arange(24.0).reshape(4, 6))
    row, frozen = whole[1, ::-2], np.broadcast_to(whole[:, :1], (4, 3))
    left, right = (pool := np.arange(10))[:6], pool[4:]
    given = [whole, Walker([row]), {"frozen": frozen}, whole, left, right]
    copied = copy_with_views(given)
    assert not list(differences(given, copied, "copy"))
    new_whole, holder, table, alias, new_left, new_right = copied
    assert alias is new_whole and holder.path[0].base is new_whole and holder.path[0].strides == row.strides
    new_whole[1], new_left[5] = -1, -1
    assert set(holder.path[0]) == set(table["frozen"][1]) == {new_right[1]} == {-1}
    assert whole.min() == pool.min() == 0


def test_a_file_behind_an_array_is_not_written(tmp_path):
    def fill(a):
        a[:] = 1

    mapped = np.memmap(tmp_path / "data", np.int64, "w+", shape=4)
    assert bytelift.compare(fill, mapped) and not mapped.any()


@bytelift.jit
def helper(seen):
    seen(is_compiled())


def test_the_plain_run_compiles_nothing_that_it_calls():
    seen = []
    bytelift.compare(bytelift.jit(lambda: helper(lambda flag: seen.append(flag))))
    helper(seen.append)
    assert seen[:2] == [False, False] and seen[-1]


def wrong_result(a):
    return {"sum": [a + is_compiled()]}


def wrong_argument(a):
    a[1] = -0.0 if is_compiled() else 0.0


def wrong_exception(a):
    return a[9 if is_compiled() else 0]


def wrong_output(a):
    print(is_compiled())


def wrong_warning(a):
    if is_compiled():
        warnings.warn("odd", stacklevel=1)


def wrong_draws(a):
    random.getrandbits(64 if is_compiled() else 1)


def wrong_last_bit(a):
    return a * (1 + 2.0**-52 * is_compiled())


def wrong_product(a):
    return a @ a + is_compiled()


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (wrong_result, "result['sum'][0][0] is 2.0, not 1.0 (3 of 3 items differ)"),
        (wrong_argument, "argument a is array([ 1., -0., 1.])"),
        (wrong_exception, "IndexError"),
        (wrong_output, "the output"),
        (wrong_warning, "the warnings"),
        (wrong_draws, "other random numbers"),
        (wrong_last_bit, "1.0000000000000002"),
        (wrong_product, "result is np.float64(4.0)"),
    ],
)
def test_a_difference_is_found_and_named(function, text):
    outcome = bytelift.compare(function, np.ones(3))
    assert not outcome and outcome.verdict == "different" and text in str(outcome)


def test_rounding_is_allowed_where_the_promise_allows_it():
    outcome = bytelift.compare(lambda a: a @ a * (1 + 2.0**-50 * is_compiled()), np.ones(3))
    assert outcome.verdict == "within rounding" and outcome.agree and "`@` at line" in str(outcome)


def test_a_function_that_differs_from_itself_is_not_blamed_on_the_compiler():
    counter = itertools.count()
    outcome = bytelift.compare(lambda: next(counter))
    assert outcome.verdict == "not repeatable" and not outcome.agree


def test_exceptions_generators_and_partials():
    outcome = bytelift.compare(functools.partial(lambda x, function: x // function, 1), function=0)
    assert outcome.agree and "both raised ZeroDivisionError" in str(outcome)
    assert not bytelift.compare(lambda: (yield is_compiled()))


def test_tensors():
    torch = pytest.importorskip("torch")
    x = torch.ones(4, requires_grad=True) * 2
    assert bytelift.compare(lambda x: x.add_(torch.rand(4)), x).agree and x.tolist() == [2.0] * 4
    assert bytelift.compare(lambda x: x + 3e-7 * is_compiled(), x).verdict == "within rounding"
    assert bytelift.compare(lambda x: x + 1 * is_compiled(), x).verdict == "different"
    layer = torch.nn.Linear(4, 2)
    outcome = bytelift.compare(layer, x)
    assert outcome.agree and outcome.report.graphs and "linear" in outcome.report.to_html()


async def waits():
    pass


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ((3,), "expects a function written in Python and its arguments, not int"),
        ((len, []), "not len"),
        ((wrong_result,), "not given the arguments of wrong_result: missing"),
        ((wrong_result, threading.Lock()), "cannot copy the arguments of wrong_result"),
        ((waits,), "async"),
    ],
)
def test_wrong_use(call, message):
    with pytest.raises(TypeError, match=message):
        bytelift.compare(*call)
