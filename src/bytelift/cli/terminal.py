"""What the subcommands read from the command line, and how they print."""

import argparse
import io
import os
import sys
from typing import NoReturn

from bytelift.cli.errors import CommandError


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str | None, usage: str | None = None) -> None:
        super().__init__(f"bytelift {name}", usage, description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message} (see {self.prog} --help)")


def show(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # The reader has left, as `head` does. Keep the interpreter's last flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(1) from None
