import functools
import gc
import json
import logging
import math
import sys
import weakref
from unittest import mock

import numpy as np
import pytest

import bytelift
from bytelift.backends.llvm import machine
from bytelift.capture import walker
from bytelift.library import workers
from tests.oracle import fresh_compiler
from tests.report.programs import called, damped, mixed, mixed_arguments, module_from
from tests.runtime.processes import run


@pytest.fixture(autouse=True)
def _fresh():
    with fresh_compiler():
        yield


def marks(report):
    return {line.text.strip(): line.mark for excerpt in report.excerpts for line in excerpt.lines}


def total(values):
    result = 0
    for value in values:
        result += value
    return result


def test_each_line_is_marked_by_how_it_ran():
    report = bytelift.explain(called(mixed, *mixed_arguments()))
    large = "threaded" if workers.thread_count() > 1 else "fused"
    expected = {
        "def mixed(a, small, n):": None,
        "total += damped(math.sqrt(i))": "native",
        "return x * 0.5 + 1.0": "native",
        "large = np.exp(a) * 2.0": large,
        "large = large + a": large,
        "little = small * 2.0 + 1.0": "fused",
        'raise ValueError("negative")': "interpreted",
        "return np.linalg.svd(large[:2, :2]), little": "interpreted",
    }
    assert {text: marks(report)[text] for text in expected} == expected
    (only,) = report.breaks
    assert (only.expression, only.taken) == ("np.linalg.svd(large[:2, :2])", 1)
    assert only.reason == "a call of numpy.linalg.svd(float64[:, :])" and only.advice
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data["breaks"][0]["line"] == only.line and data["excerpts"][1]["function"] == "damped"
    assert data["compile_seconds"] == report.compile_seconds > 0


@pytest.mark.skipif(workers.thread_count() < 2, reason="needs two cores")
def test_a_loop_is_threaded_only_if_it_was():
    def sines(a):
        count = len(a)
        for i in range(count):
            for j in range(a.shape[1]):
                a[i, j] = math.sin(a[i, j])

    found = marks(bytelift.explain(called(sines, np.ones((500, 500)))))
    assert (found["count = len(a)"], found["a[i, j] = math.sin(a[i, j])"]) == ("native", "threaded")


def test_each_recompile_has_its_cause():
    jitted = called(total, np.ones(9))
    jitted(np.ones(9, np.float32))
    regions = bytelift.explain(jitted).regions
    first, second = (each for each in regions if "result" not in each.types)
    assert (first.cause, first.types) == ("the function was called", {"values": "float64[:]"})
    assert "values is float32[:], not float64[:]" in second.cause

    jitted([1] * 9)
    jitted([1, 0.5] * 9)
    jitted([1] * 9)
    regions = bytelift.explain(jitted).regions
    retired = next(each for each in regions if not each.in_use)
    assert "an assumption failed at line" in retired.fate
    assert any(guard.is_bet and guard.failures for guard in retired.guards)
    assert any(each.cause == f"region {retired.number} was {retired.fate}" for each in regions)


def test_a_dropped_region_says_why():
    with fresh_compiler(debug=False), pytest.warns(RuntimeWarning):
        jitted = bytelift.jit(lambda a: np.log(a) * 2.0)
        for _ in range(10):
            jitted(np.arange(5000.0))
    report = bytelift.explain(jitted)
    assert "NumPy had to do its work again" in report.regions[0].fate
    assert "np.errstate" in report.breaks[0].advice


def test_code_that_is_too_large_says_so():
    with mock.patch.object(machine, "MOST_OPTIMISED_LINES", 0):
        assert "optimisations were left out" in str(bytelift.explain(called(damped, 1.0)))
    with mock.patch.object(walker, "MOST_STEPS", 4):
        breaks = bytelift.explain(called(total, [1, 2])).breaks
    assert "too large" in breaks[0].reason and "Split" in breaks[0].advice


def test_what_holds_a_jitted_function_can_be_explained():
    class Model:
        @bytelift.jit
        def forward(self, x):
            return x + 1

    model = Model()
    assert "not been called" in str(bytelift.explain(Model.forward))
    model.forward(1)
    for subject in (
        model,
        model.forward,
        functools.partial(model.forward, 1),
        functools.cache(Model.forward),
    ):
        assert bytelift.explain(subject).regions[0].entries == 1


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (total, "total, which is not jitted"),
        (3, "not int"),
        (len, "not builtin_function"),
        (dict, "not type"),
    ],
)
def test_wrong_use(subject, message):
    with pytest.raises(TypeError, match=message):
        bytelift.explain(subject)


def test_a_function_without_a_file():
    namespace = {"sys": sys}
    exec("def f(n):\n    n += 1\n    return sys.intern('x'), n", namespace)
    report = bytelift.explain(called(namespace["f"], 1))
    assert [(line.number, line.mark) for line in report.excerpts[0].lines] == [
        (2, "native"),
        (3, "interpreted"),
    ]
    assert "source was not found" in str(report) and "source was not found" in report.to_html()


SOURCE = "import sys\n\x0c\ndef f(é):\n\tß = 'ü' * é; return sys.intern(ß)"


@pytest.mark.parametrize(
    "content",
    [
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("\n", "\r").encode(),
        f"# coding: latin-1\n{SOURCE}".encode("latin-1"),
    ],
    ids=["bom", "crlf", "cr", "latin-1"],
)
def test_source_files_as_people_save_them(tmp_path, content):
    report = bytelift.explain(called(module_from(tmp_path / "saved.py", content).f, 2))
    assert [line.text for line in report.excerpts[0].lines] == SOURCE.split("\n")[2:]
    assert report.breaks[0].expression == "sys.intern(ß)"


def test_a_file_that_was_edited_is_read_again_and_never_misquoted(tmp_path):
    path = tmp_path / "edited.py"
    old = called(module_from(path, b"def f(x):\n    return x + 1\n").f, 1)
    assert "x + 1" in str(bytelift.explain(old))
    new = called(module_from(path, b"import sys\n\n\ndef f(x):\n    return x + 2\n").f, 1)
    assert "x + 2" in str(bytelift.explain(new))
    assert not bytelift.explain(old).excerpts[0].has_text


def test_the_terminal_gets_no_control_characters(tmp_path):
    module = module_from(tmp_path / "a\x1b[2Jb.py", b"def f(x):\n    return x + 1  # \x1b[31m\x07\n")
    text = str(bytelift.explain(called(module.f, 1)))
    assert r"\x1b[31m\x07" in text and r"a\x1b[2Jb.py" in text and "\x1b" not in text


def test_compiles_and_breaks_are_logged(caplog):
    with caplog.at_level(logging.DEBUG, "bytelift"):
        called(lambda n: sys.intern("x" * (n + 1)), 1)
    compiled, broken = caplog.messages[:2]
    assert "compiled a region of" in compiled and broken.startswith(__file__)
    assert "break: a call of sys.intern(str)" in broken


def test_neither_logging_nor_the_report_is_imported_to_run_a_function():
    program = """
        import sys, bytelift
        bytelift.jit(lambda x: x + 1)(1)
        print(sorted({"logging", "jinja2", "bytelift.report.gather"} & sys.modules.keys()))
    """
    assert run(program) == "[]"


def test_nothing_keeps_the_arguments_alive():
    values = np.ones(9)
    jitted, reference = called(total, values), weakref.ref(values)
    report = bytelift.explain(jitted)
    report.to_html()
    del values
    gc.collect()
    assert reference() is None and report.regions
