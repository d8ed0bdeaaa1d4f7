"""The decorator, as its user sees it."""

import cProfile
import functools
import gc
import inspect
import pickle
import pstats
import signal
import sys
import traceback
import warnings
import weakref
from pathlib import Path
from unittest import mock

import cloudpickle
import pytest

import bytelift
from bytelift.cpython.layout import LayoutError
from bytelift.runtime import regions
from bytelift.runtime.jit import lifted_state
from tests.oracle import fresh_compiler, ran_native_code
from tests.runtime.processes import run


@pytest.fixture(autouse=True)
def compiler():
    with fresh_compiler():
        yield


def triangle(n: int, step=1) -> int:
    """Adds up."""
    total = 0
    for i in range(0, n, step):
        total += i
    return total


# A C function that the compiler has no rule for.
unknown = sys.getswitchinterval


@bytelift.jit
def importable(n):
    return triangle(n)


@pytest.mark.parametrize("decorate", [bytelift.jit, bytelift.jit(), bytelift.jit(strict=True)])
def test_the_result_is_a_function_like_the_original(decorate):
    fast = decorate(triangle)
    for _ in ("before the first call", "after it"):
        assert inspect.isfunction(fast) and inspect.signature(fast) == inspect.signature(triangle)
        assert (fast.__name__, fast.__doc__, fast.__module__) == ("triangle", "Adds up.", __name__)
        assert inspect.getsource(fast) == inspect.getsource(triangle)
        with pytest.raises(TypeError, match=r"triangle\(\) missing 1 required positional argument: 'n'"):
            fast()
        assert fast(step=2, n=10) == 20
    assert ran_native_code(fast)


def test_every_kind_of_parameter():
    def function(a, /, b=2, *rest, c, d=4, **others):
        return a * b + c * d, rest, others

    fast = bytelift.jit(function)
    assert fast(1, 2, 3, c=5, a=6) == function(1, 2, 3, c=5, a=6)
    assert ran_native_code(fast)


def test_methods_lambdas_and_closures():
    scale = 3

    class Base:
        def size(self):
            return 2

    class Shape(Base):
        @bytelift.jit
        def size(self, n):
            return n * scale + super().size()

        @bytelift.jit
        @staticmethod
        def static(n):
            return n + 1

        @bytelift.jit
        @classmethod
        def made(cls, n):
            return cls, n * n

    captures_argument = bytelift.jit(lambda n: (n * scale, lambda: n))
    bound = bytelift.jit(Base().size)
    assert (Shape().size(4), Shape.static(1), Shape.made(3), bound()) == (14, 2, (Shape, 9), 2)
    assert captures_argument(2)[1]() == 2
    scale = 5
    assert (Shape().size(4), captures_argument(2)[0]) == (22, 10)
    assert all(map(ran_native_code, (Shape().size, Shape.static, Shape.made, captures_argument)))


def test_jit_twice_and_a_jitted_helper_that_has_not_run():
    helper = bytelift.jit(bytelift.jit(triangle))
    caller = bytelift.jit(lambda n: helper(n) + 1, strict=True)
    assert [caller(5), helper(5), bytelift.jit(helper)(5), *(caller(5) - 1 for _ in range(9))] == [11] + [
        10
    ] * 11


def test_other_callables_come_back_unchanged():
    for each in (len, dict, functools.partial(triangle, 3)):
        assert bytelift.jit(each) is each
    with pytest.raises(TypeError, match="expects a function, not str"):
        bytelift.jit("float64(float64)")
    with pytest.raises(TypeError, match=r"expects a function that bytelift\.jit returned"):
        bytelift.explain(triangle)


def test_the_first_call_shows_no_extra_frame_and_holds_no_argument():
    class Thing:
        pass

    def function(thing, log):
        alive = weakref.ref(thing)
        del thing
        log += (alive(), sys._getframe(1).f_code.co_name, len(traceback.extract_stack()))
        warnings.warn("up", stacklevel=2)
        raise KeyError

    def observe(function):
        log = []
        with pytest.warns(UserWarning) as caught, pytest.raises(KeyError) as error:
            function(Thing(), log)
        return log, caught[0].lineno, [(entry.name, entry.lineno) for entry in traceback.extract_tb(error.tb)]

    assert observe(bytelift.jit(function)) == observe(function)


def test_a_profile_of_the_first_call_counts_it_once():
    fast, profile = bytelift.jit(triangle), cProfile.Profile()
    assert profile.runcall(fast, 5) == 10
    assert pstats.Stats(profile).get_stats_profile().func_profiles["triangle"].ncalls == "1"


def test_a_first_call_with_the_stack_nearly_full():
    fast = bytelift.jit(triangle)

    def descend():
        try:
            return descend()
        except RecursionError:
            return fast(5)

    assert descend() == 10
    assert [fast(5) for _ in range(100)] == [10] * 100 and ran_native_code(fast)


def test_strict_raises_at_the_first_break_each_time():
    def function(log, n):
        log.append(n)
        if n:
            unknown()
        log.append(n)

    fast, log = bytelift.jit(function, strict=True), []
    fast(log, 0)
    for n in (1, 2):
        with pytest.raises(bytelift.GraphBreak, match="getswitchinterval") as error:
            fast(log, n)
        assert (error.value.filename, error.value.line) == (__file__, function.__code__.co_firstlineno + 3)
    assert log == [0, 0, 1, 2]
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


def test_strict_raises_when_nothing_can_be_captured():
    for function in (lambda x, y: unknown(), lambda x, y: x + 1.0 is y + 1.0):
        fast = bytelift.jit(function, strict=True)
        for _ in range(2):
            with pytest.raises(bytelift.GraphBreak):
                fast(1.0, 2.0)


def test_strict_lets_the_function_raise_its_own_errors():
    @bytelift.jit(strict=True)
    def function(n):
        if n < 0:
            raise ValueError(f"{n} is {unknown() and 'negative'}")
        return 1 // n

    with pytest.raises(ValueError, match="-1 is negative"):
        function(-1)
    with pytest.raises(ZeroDivisionError):
        function(0)


def test_explain_lists_the_breaks_of_a_resumed_callee():
    def callee(n):
        total = triangle(n)
        unknown()
        total += triangle(n)
        sys.getrecursionlimit()
        return total

    fast = bytelift.jit(lambda n: callee(n) + 1)
    assert bytelift.explain(fast).regions == []
    assert fast(10) == 91
    report, first = bytelift.explain(fast), callee.__code__.co_firstlineno
    found = sorted((each.filename, each.line - first, each.taken) for each in report.breaks)
    assert found == [(__file__, 2, 1), (__file__, 4, 1)], str(report)
    assert f"break at {__file__}:{first + 4}: " in str(report)


def test_an_internal_error_costs_one_warning():
    with mock.patch.object(regions, "optimize", side_effect=KeyError("bug")):
        with pytest.raises(KeyError):
            bytelift.jit(triangle)(5)
        with (
            fresh_compiler(debug=False),
            pytest.warns(bytelift.CompilerWarning, match="triangle.*bug") as caught,
        ):
            fast = bytelift.jit(triangle)
            assert [fast(500) for _ in range(3)] == [triangle(500)] * 3
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("where", ["bytelift.runtime.lifted.build_host", "bytelift.cpython.frames.layout"])
def test_an_error_before_any_capture_costs_one_warning(where):
    with fresh_compiler(debug=False), mock.patch(where, side_effect=LayoutError):
        fast = bytelift.jit(triangle)
        with pytest.warns(bytelift.CompilerWarning) as caught:
            assert [fast(500) for _ in range(3)] == [triangle(500)] * 3
    assert [warning.filename for warning in caught] == [__file__]


def test_an_error_from_a_signal_handler_is_not_taken_for_a_bug():
    def handler(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGINT, handler)
    try:
        with fresh_compiler(debug=False), pytest.raises(TimeoutError):  # noqa: SIM117
            with mock.patch.object(regions, "optimize", lambda *_: signal.raise_signal(signal.SIGINT)):
                bytelift.jit(triangle)(5)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_disabled():
    program = "import bytelift; f = lambda: 1; print(bytelift.jit(f) is f, bytelift.explain(f).regions)"
    assert run(program, BYTELIFT_DISABLE=1) == "True []"


def test_an_unsupported_python_warns_once():
    program = """
        import sys, warnings
        sys.abiflags = "t"
        import bytelift
        f = lambda: 1
        with warnings.catch_warnings(record=True, action="always") as caught:
            print(bytelift.jit(f) is f, bytelift.jit(f) is f, [each.category.__name__ for each in caught])
    """
    assert run(program) == "True True ['CompilerWarning']"


def test_decorating_loads_no_compiler():
    program = """
        import sys, bytelift
        bytelift.jit(lambda x: x + 1)
        print(sorted({"numpy", "llvmlite", "bytelift.flow"} & sys.modules.keys()))
    """
    assert run(program) == "[]"


def test_a_function_travels_to_another_process_and_compiles_there():
    def make(scale):
        return bytelift.jit(lambda n: sum([scale * i for i in range(n)]) + scale * n)

    used, unused = make(2), make(3)
    assert used(5) == 30 and importable(5) == 10
    assert pickle.loads(pickle.dumps(importable)) is importable
    program = """
        import pickle, sys, bytelift
        for function in pickle.loads(bytes.fromhex(sys.argv[1])):
            print(function(5), function(5), bytelift.explain(function).regions[0].entries > 0)
    """
    assert run(program, cloudpickle.dumps((used, unused)).hex()).splitlines() == ["30 30 True", "45 45 True"]


@pytest.mark.parametrize("body", ["helper(n)", "n and function(n - 1) + 1", "(unknown(), helper(n))"])
def test_a_function_is_collected_with_its_globals_and_machine_code(body):
    namespace = {"jit": bytelift.jit, "unknown": unknown, "held": (held := {1})}
    exec(f"def helper(n): return n * n + len(held)\n@jit\ndef function(n): return {body}", namespace)
    function = namespace["function"]
    for _ in range(9):
        function(3)
    natives = [region.native for region in lifted_state(function).regions if region.native]
    assert natives
    references = [weakref.ref(each) for each in (function, held, function.__code__, *natives)]
    del namespace, function, held, natives
    # The collector does not look into code objects, so what they hold goes in later rounds.
    for _ in range(3):
        gc.collect()
    assert [reference() for reference in references] == [None] * len(references)


def test_closures_decorated_in_a_loop_share_their_code():
    def make(scale):
        return bytelift.jit(lambda n: n * scale + 1)

    codes = []
    for scale in range(20):
        function = make(scale)
        assert function(2) == 2 * scale + 1
        codes.append(weakref.ref(function.__code__))
        (region,) = bytelift.explain(function).regions
        del function
    assert region.entries == 20 and codes[0]() is codes[-1]() is not None


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_pages_of_a_dead_function_are_given_back():
    def is_mapped(address):
        spans = (
            line.split()[0].split("-")
            for line in Path("/proc/self/maps").read_text().splitlines()
            if " r-x" in line
        )
        return any(int(start, 16) <= address < int(end, 16) for start, end in spans)

    function = bytelift.jit(eval("lambda n: sum(i * i for i in range(n))"))
    assert function(4) == 14
    entry = lifted_state(function).regions[0].native.entry
    assert is_mapped(entry)
    del function
    for _ in range(3):
        gc.collect()
    assert not is_mapped(entry)
