"""Set up a virtual environment in this checkout, then run the example or the tests in it."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
OLDEST_PYTHON = (3, 11)
TASKS = {  # what to install, and what to give to Python
    "example": (".", ["examples/heat.py"]),
    "test": (".[test]", ["-m", "pytest", "--numprocesses=auto"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to pytest")
    options = parser.parse_args()
    if sys.version_info < OLDEST_PYTHON:
        parser.error("bytelift needs Python {}.{} or later".format(*OLDEST_PYTHON))

    folder = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    if not any(scripts.glob("pip*")):
        print(f"Setting up {folder}", flush=True)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    python = scripts / "python"
    requirement, command = TASKS[options.task]
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", requirement]
    return subprocess.call(install, cwd=ROOT) or subprocess.call(
        [python, *command, *options.arguments], cwd=ROOT
    )


if __name__ == "__main__":
    sys.exit(main())
