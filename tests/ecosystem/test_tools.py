"""Documentation tools, type checkers, debuggers, coverage and other compilers see the function as written."""

import json
import pydoc
from pathlib import Path

import pytest

import bytelift
from tests.auto.commands import RUN, python, write
from tests.oracle import ran_native_code

PROGRAM = """\
    import bytelift

    @bytelift.jit
    def count(n):
        total = 0
        for i in range(n):
            if i == 5000:
                total += 7
            if i < 0:
                total = None
            total += i
        return total

    def native():
        return sum(region.entries for region in bytelift.explain(count).regions)
    """


def test_help_shows_the_signature():
    def total(n: int, /, step: int = 1) -> int:
        """Adds up."""
        return sum([i * step for i in range(n)])

    jitted = bytelift.jit(total)
    assert pydoc.render_doc(jitted) == pydoc.render_doc(total)
    assert jitted(100) == total(100)
    assert ran_native_code(jitted)
    assert pydoc.render_doc(jitted) == pydoc.render_doc(total)


@pytest.mark.ecosystem
def test_mypy_sees_the_signature(tmp_path):
    pytest.importorskip("mypy")
    typed = """\
        import bytelift

        @bytelift.jit
        def bare(n: int, *, step: float = 1) -> str: return ""

        @bytelift.jit(strict=True)
        def strict(n: int) -> str: return ""

        reveal_type(bare)
        strict("1")
        """
    write(tmp_path, {"typed.py": typed})
    # Only the decorator's own modules are read, which takes a fraction of the time.
    write(tmp_path, {"mypy.ini": SHALLOW})
    output = python(tmp_path, "-m", "mypy", "typed.py", MYPYPATH=str(Path(bytelift.__file__).parents[1]))[1]
    assert "def (n: " in output and "*, step: " in output, output
    assert 'Argument 1 to "strict" has incompatible type "str"; expected "int"' in output


SHALLOW = "[mypy]\nfollow_imports = skip\n[mypy-bytelift,bytelift.runtime.jit]\nfollow_imports = silent\n"


def test_pdb_stops_in_a_loop_that_has_been_compiled(tmp_path):
    script = """\
        import pdb
        from program import count, native
        count(10_000)
        before = native()
        print(pdb.runcall(count, 6000), before > 0, native() == before)
        """
    write(tmp_path, {"program.py": PROGRAM, "script.py": script})
    commands = "break program.py:8\ncontinue\np 'at', i, total\n!total = 0\ncontinue\n"
    status, output, errors = python(tmp_path, "script.py", stdin=commands)
    assert (status, errors) == (0, "")
    assert f"('at', 5000, {sum(range(5000))})" in output
    assert f"{7 + sum(range(5000, 6000))} True True" in output


@pytest.mark.ecosystem
@pytest.mark.parametrize("launcher", [(), RUN], ids=["python", "bytelift run"])
def test_coverage_is_that_of_the_plain_function(launcher, tmp_path):
    pytest.importorskip("coverage")
    write(tmp_path, {"program.py": PROGRAM + "print(count(10_000), native())"})

    def measured(**environment):
        command = ("-m", "coverage", "run", "--branch", "--include=program.py", *launcher, "program.py")
        assert python(tmp_path, *command, **environment) == (0, "49995007 0\n", "")
        report = json.loads(python(tmp_path, "-m", "coverage", "json", "-q", "-o", "-")[1])
        return report["files"]["program.py"]

    found = measured()
    assert found["missing_lines"] == [10]
    assert found == measured(BYTELIFT_DISABLE="1")


@pytest.mark.ecosystem
def test_numba_compiles_its_own_functions_under_bytelift_run(tmp_path):
    pytest.importorskip("numba")
    script = """\
        import model
        import numba
        print(numba.njit(model.count)(100))
        """
    model = "def count(n):\n    return len([i for i in range(n) if i % 2])"
    write(tmp_path, {"script.py": script, "model.py": model})
    assert python(tmp_path, *RUN, "script.py") == (0, "50\n", "")
