import json
import subprocess
import sys

import pytest

from bytelift.cli import main

SOURCE = """\
print("this file must not be run") or exit(3)

class Café:
    def total(self, rows):
        result = 0
        for row in rows:
            for cell in row:
                try:
                    result += cell
                except TypeError:
                    print("é")
        return result

def outer():
    def inner():
        return 1
"""


@pytest.fixture
def sample(tmp_path):
    path = tmp_path / "sample.py"
    path.write_text(SOURCE, encoding="utf-8")
    return path


def flow(capsys, *arguments):
    assert main(["flow", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_text_shows_the_structure_with_live_variables(capsys, sample):
    lines = flow(capsys, f"{sample}:Café.total").splitlines()
    assert lines[0] == "def Café.total(self, rows):  # line 4"
    assert (
        lines[2]
        == "    for row in rows:  # live: result, rows; changes: cell, result, row; live after: result"
    )
    assert "def inner():" in flow(capsys, sample)


def test_json_describes_blocks_and_loops(capsys, sample):
    functions = json.loads(flow(capsys, sample, "--format", "json"))["functions"]
    assert [each["qualname"] for each in functions] == [
        "<module>",
        "Café",
        "Café.total",
        "outer",
        "outer.<locals>.inner",
    ]
    total = functions[2]
    entry, *others = total["blocks"]
    assert (total["line"], entry["idom"], entry["live_in"]) == (4, None, ["rows"])
    assert {each for block in total["blocks"] for each in block["successors"]} == {
        block["id"] for block in others
    }
    outer, inner = total["loops"]
    assert (outer["parent"], inner["parent"], inner["irreducible"]) == (None, outer["header"], False)
    assert set(inner["blocks"]) < set(outer["blocks"])


def test_dot_has_a_cluster_for_each_loop_and_dashes_for_handlers(capsys, sample):
    text = flow(capsys, f"{sample}:Café.total", "--format=dot")
    assert (text.count("digraph"), text.count("subgraph cluster_")) == (1, 2)
    assert "style=dashed" in text


def test_locals_may_be_left_out_of_a_name(capsys, sample):
    assert flow(capsys, f"{sample}:outer.inner") == flow(capsys, f"{sample}:outer.<locals>.inner")


def test_a_colon_may_be_part_of_the_path(capsys, sample):
    moved = sample.rename(sample.with_name("a:b.py"))
    assert "def outer" in flow(capsys, moved)
    assert "def outer" in flow(capsys, f"{moved}:outer")


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\n"), ("latin-1", "\n"), ("utf-8", "\r\n"), ("cp1252", "\r")]
)
def test_encodings_and_line_endings(capsys, sample, encoding, newline):
    sample.write_text("#\n" + SOURCE, encoding="utf-8")
    expected = flow(capsys, sample)
    declaration = "#" if "utf" in encoding else f"# coding: {encoding}"
    sample.write_text(f"{declaration}\n{SOURCE}", encoding=encoding, newline=newline)
    assert flow(capsys, sample) == expected


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        (b"", ".missing", "No such file"),
        (b"x = 1\ndef f(:\n", "", "sample.py:2: syntax error"),
        (b"x = '\xe9'\n", "", "xe9"),
        (b"x = 1\0\n", "", "null bytes"),
        (b"class A:\n def total(): pass\n", ":total", "named total; did you mean A.total?"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(capsys, sample, content, suffix, message):
    sample.write_bytes(content)
    assert main(["flow", f"{sample}{suffix}"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_runs_as_a_module_on_an_ascii_terminal(sample, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    result = subprocess.run(
        [sys.executable, "-m", "bytelift", "flow", sample], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "class Caf\\xe9:" in result.stdout
