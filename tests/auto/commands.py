"""Runs `python` and `bytelift run` on files in a folder."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import bytelift

RUN = ("-m", "bytelift", "run")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())


def python(folder, *arguments, stdin="", **environment):
    """The exit status, the output and the errors, with the thresholds that users have."""
    ours = {"PYTHONPATH": str(Path(bytelift.__file__).parents[1]), "BYTELIFT_DEBUG": "0"}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | ours | environment,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done.returncode, done.stdout, done.stderr
