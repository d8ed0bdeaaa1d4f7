"""The Python in the manual runs, and so do the example programs."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.auto.commands import python

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTIONAL_IMPORT = re.compile(r"^(?:import|from) (dask|distributed|numba|pandas|scipy|torch)\b", re.MULTILINE)
LOGGING_LAUNCHER = """
import logging, bytelift.cli
logging.basicConfig(filename="log", level=logging.DEBUG)
bytelift.cli.main()
"""
PAGES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.ecosystem] * (page.stem == "ecosystem"))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES)
def test_the_blocks_of_a_page_run_as_one_script(page, tmp_path):
    """Each keeps its line numbers. One that lacks a package is left out, and all are if it is the first."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        missing = [name for name in OPTIONAL_IMPORT.findall(block[1]) if not find_spec(name)]
        if missing and not script:
            pytest.skip(f"needs {missing[0]}")
        if not missing:
            script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    status, _, errors = python(tmp_path, "page.py")
    assert status == 0, errors
    assert "CompilerWarning" not in errors


@pytest.mark.parametrize(("name", "size"), [("collatz", 2000), ("epidemic", 3), ("ripples", 5)])
def test_an_example_prints_the_same_under_bytelift_run(name, size, tmp_path):
    """Debugging has it compiled, however short it is."""
    command = ROOT / "examples" / f"{name}.py", str(size)
    expected = python(tmp_path, *command)
    assert expected[0] == 0
    assert python(tmp_path, "-c", LOGGING_LAUNCHER, "run", *command, BYTELIFT_DEBUG="1") == expected
    assert ": compiled" in (tmp_path / "log").read_text()
