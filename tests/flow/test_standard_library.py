import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.flow.module_suites import MODULES, suites_installed
from tests.flow.sweep import check_file, library_files

ROOT = Path(__file__).parents[2]


def test_a_sample_of_the_library_is_analysed_and_structured():
    small = [path for path in library_files() if path.stat().st_size < 60_000]
    assert sum(check_file(path)["code objects"] for path in random.Random(0).sample(small, 40)) > 300


@pytest.mark.skipif(not suites_installed(), reason="this Python comes without CPython's test package")
# Compiling every function of every module takes minutes, so `jit` gets a few.
@pytest.mark.parametrize(
    ("transformer", "modules"),
    [("rebuild", MODULES), ("jit", ["colorsys", "copy", "textwrap"])],
    ids=["rebuild", "jit"],
)
def test_library_modules_pass_their_own_tests(transformer, modules, monkeypatch):
    monkeypatch.delenv("BYTELIFT_DEBUG", raising=False)
    command = [sys.executable, "-m", "tests.flow.module_suites", transformer, *modules]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(" 0 failed") == len(modules)
