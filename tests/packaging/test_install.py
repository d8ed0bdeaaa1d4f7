"""An installed copy runs the README's example outside the checkout, with no C compiler on the PATH."""

import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).resolve().parents[2]


def install_and_run_example(requirement, folder):
    venv.create(folder / "venv", with_pip=True, symlinks=True)
    scripts = folder / "venv" / "bin"
    (scripts / "git").symlink_to(shutil.which("git"))
    ours = ("PYTHONPATH", "BYTELIFT_DEBUG", "CC")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    environment |= {"PATH": str(scripts), "BYTELIFT_CACHE_DIR": str(folder / "cache")}

    def run(*command):
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    run("python", "-m", "pip", "install", requirement)
    shutil.copy(ROOT / "examples" / "heat.py", folder)
    output = run("python", "-W", "error", "heat.py")
    assert re.search(r"entries into native code: [1-9]", output)
    assert "diffuse" in run("bytelift", "flow", "heat.py")
    shutil.copy(ROOT / "examples" / "collatz.py", folder)
    assert "230631" in run("bytelift", "run", "--report", "page.html", "collatz.py")
    assert "collatz.py" in (folder / "page.html").read_text(encoding="utf-8")


def test_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "bytelift/py.typed" in archive.namelist()
    install_and_run_example(wheel, tmp_path)


def test_git_url(tmp_path):
    install_and_run_example(f"git+{ROOT.as_uri()}", tmp_path)
