"""Runs programs in fresh interpreters."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import bytelift


def start(program, *arguments, **environment):
    source = str(Path(bytelift.__file__).parents[1])
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": source} | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, ""), errors
    return output.strip()


def run(program, *arguments, **environment):
    return finish(start(program, *arguments, **environment))
