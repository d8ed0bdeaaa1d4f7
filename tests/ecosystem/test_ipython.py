"""The `%%bytelift` cell magic, in a real shell."""

import json

import pytest

from tests.auto.commands import python, write

pytestmark = pytest.mark.ecosystem

SHELL = """
    import json, sys
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output

    shell, seen = InteractiveShell.instance(colors="nocolor"), []
    for cell in json.load(sys.stdin):
        with capture_output(display=False) as captured:
            result = shell.run_cell(cell, store_history=True)
        seen.append([result.success, captured.stdout + captured.stderr])
    print(json.dumps(seen))
    """
CELLS = {
    "load": "%load_ext bytelift\nimport bytelift, logging",
    "define": "def walk(n):\n    x = 0\n    for i in range(n): x += i % 3\n    return x",
    "function": "%%bytelift\nx = walk(30_000_000)\nx + 1",
    "compiled": "any(region.entries for region in bytelift.explain(walk).regions)",
    "log": "logging.basicConfig(filename='log'); logging.getLogger('bytelift').setLevel('DEBUG')",
    "loop": "%%bytelift\ns = 0\nfor i in range(30_000_000):\n    s += i & 1\nprint(s, i)",
    "silenced": "%%bytelift\n%pwd\ns;",
    "error": "%%bytelift\nfor k in range(9):\n    1 / (k - 5)",
    "state": "k",
    "option": "%%bytelift --fast\ns",
}


def test_cells(tmp_path):
    pytest.importorskip("IPython")
    write(tmp_path, {"shell.py": SHELL})
    _, output, errors = python(
        tmp_path, "shell.py", stdin=json.dumps([*CELLS.values()]), IPYTHONDIR=str(tmp_path)
    )
    assert output, errors
    seen = dict(zip(CELLS, json.loads(output), strict=True))
    assert seen["function"] == [True, "Out[3]: 30000001\n"]
    assert seen["compiled"] == [True, "Out[4]: True\n"]
    assert seen["loop"] == [True, "15000000 29999999\n"]
    assert ":2: compiled" in (tmp_path / "log").read_text()
    assert seen["silenced"] == [True, ""]
    assert not seen["error"][0]
    assert "1 / (k - 5)" in seen["error"][1] and "magic.py" not in seen["error"][1]
    assert seen["state"] == [True, "Out[9]: 5\n"]
    assert seen["option"] == [False, "UsageError: %%bytelift takes no options, but was given '--fast'\n"]
