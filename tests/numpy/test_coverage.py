"""Every NumPy function in the table of what is compiled has a trial here, and a statement in the sweep."""

import ast
import pathlib
import re

import pytest

from benchmarks.statements import STATEMENTS
from tests.catalogue import PAGE


def catalogued():
    """How code spells each name: `np.linalg.norm`, or `.sum` after anything but `np`."""
    for home, names in re.findall(r"^\| `numpy([\w.]*)` \| (.*) \|$", PAGE.read_text(), re.MULTILINE):
        owner = r"(?<!\bnp)" if home in (".ndarray", ".generic", ".ufunc") else re.escape(f"np{home}")
        if not home.startswith(".random"):
            yield from ((f"numpy{home}.{name}", rf"{owner}\.{name}\b") for name in names.split(", "))


def trials():
    """The code that tests compile is written in strings and lambdas."""
    for path in pathlib.Path(__file__).parent.glob("test_*.py"):
        if path.name != pathlib.Path(__file__).name:
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Lambda | ast.Constant):
                    yield ast.unparse(node)


@pytest.mark.parametrize("code", [trials, lambda: STATEMENTS], ids=["trials", "sweep"])
def test_every_compiled_function_is_covered(code):
    text, spellings = "\n".join(code()), dict(catalogued())
    assert len(spellings) > 100
    assert " ".join(name for name, spelling in spellings.items() if not re.search(spelling, text)) == ""
