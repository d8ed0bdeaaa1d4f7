"""The `bytelift` command. Each subcommand is a module with `main(arguments)`, imported when it is used."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module

from bytelift import settings
from bytelift.cli.errors import CommandError

_SUBCOMMANDS = ("run", "flow", "cache")


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or [""]
    if name not in _SUBCOMMANDS:
        return _explain_usage([name] if name else [])
    try:
        try:
            settings.current  # noqa: B018
        except settings.SettingError as error:
            raise CommandError(error) from None
        import_module(f"{__name__}.{name}").main(arguments)
    except CommandError as error:
        print(f"bytelift {name}: {error}", file=sys.stderr)
        return 2
    return 0


def _explain_usage(arguments: list[str]) -> int:
    import argparse
    from importlib.metadata import version

    parser = argparse.ArgumentParser(prog="bytelift", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for name in _SUBCOMMANDS:
        subparsers.add_parser(name, help=import_module(f"{__name__}.{name}").__doc__)
    if not parser.parse_args(arguments).version:
        parser.error(f"expected a command: {', '.join(_SUBCOMMANDS)}")
    print(f"bytelift {version('bytelift')}")
    return 0
