"""Run a script or a module as python does, and compile its hot functions and loops."""

from __future__ import annotations

from bytelift.auto import launching, reporting
from bytelift.cli.errors import CommandError


def main(arguments: list[str]) -> None:
    options, target = _split(arguments)
    report = _parse(options, target) if options or not target or target == ["-m"] else None
    if report is not None:
        report = _writable(report)
    try:
        if target[0] == "-m":
            program = launching.module(target[1], target[2:])
        else:
            program = launching.script(target[0], target[1:])
        if report:
            reporting.write_at_exit(report, title=target[target[0] == "-m"])
        launching.run(program)
    except launching.MissingProgram as error:
        reporting.cancel()
        raise CommandError(error) from None


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Our options, and the script or `-m` with all that follows, of which argparse must see nothing."""
    for index, word in enumerate(arguments):
        before, after = arguments[:index], arguments[index + 1 :]
        if word == "--":
            return before, after
        if word.startswith("-m"):
            return before, ["-m", *filter(None, [word[2:]]), *after]
        if before[-1:] != ["--report"] and (word == "-" or not word.startswith("-")):
            return before, [word, *after]
    return arguments, []


def _parse(options: list[str], target: list[str]) -> str | None:
    """Only where there are options or a mistake, since importing argparse would be slow."""
    from bytelift.cli.terminal import Parser

    parser = Parser("run", __doc__, "bytelift run [--report FILE.html] (SCRIPT | -m MODULE) [ARGUMENT ...]")
    parser.add_argument("--report", metavar="FILE.html", help="write a page about what was compiled, at exit")
    report: str | None = parser.parse_args(options).report
    if not target or target == ["-m"]:
        parser.error("expected a script, or -m and a module")
    return report


def _writable(name: str) -> str:
    """The absolute path, since the program may change its working directory."""
    from pathlib import Path

    path = Path(name).absolute()
    if path.suffix == ".py":
        raise CommandError(
            f"--report would overwrite {name}; it takes the name of a page, such as report.html"
        )
    try:
        is_new = not path.exists()
        path.open("a").close()
        if is_new:
            path.resolve().unlink()
    except OSError as error:
        raise CommandError(f"cannot write {name}: {error.strerror}") from None
    return str(path)
