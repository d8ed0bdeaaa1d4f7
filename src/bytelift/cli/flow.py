"""Show the control flow and live variables of a Python file, which is compiled but never run."""

from __future__ import annotations

import argparse
import difflib
import json
import warnings
from pathlib import Path
from types import CodeType

from bytelift.cli.errors import CommandError
from bytelift.cli.terminal import Parser, show
from bytelift.flow import analyze, code_objects
from bytelift.flow.export import to_dot, to_json
from bytelift.flow.structure.render import render


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser("flow", __doc__)
    parser.add_argument("target", metavar="FILE.py[:QUALNAME]", help="a file, or one function or class in it")
    parser.add_argument(
        "--format",
        choices=("text", "dot", "json"),
        default="text",
        help="the structured form (default), Graphviz source, or blocks and loops as JSON",
    )
    return parser.parse_args(arguments)


def main(words: list[str]) -> None:
    arguments = _parse(words)
    path, qualname = _split_target(arguments.target)
    module = _compile(path)
    if qualname:
        codes = _find(module, qualname, path)
    elif arguments.format == "text":
        codes = [module]  # which shows the others within it
    else:
        codes = [code for code in code_objects(module) if code.co_name != "__annotate__"]
    try:
        flows = [analyze(code) for code in codes]
    except NotImplementedError as error:
        raise CommandError(error) from None

    if arguments.format == "json":
        show(json.dumps({"functions": [to_json(flow) for flow in flows]}))
    elif arguments.format == "dot":
        show("\n".join(map(to_dot, flows)))
    else:
        show("\n\n".join(render(flow.structure, live=True) for flow in flows))


def _split_target(target: str) -> tuple[Path, str]:
    """A colon may also be a part of the path, as in `C:\\work\\model.py`."""
    path, colon, qualname = target.rpartition(":")
    if not colon or "/" in qualname or "\\" in qualname or Path(target).is_file():
        return Path(target), ""
    return Path(path), qualname


def _compile(path: Path) -> CodeType:
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(path.read_bytes(), str(path), "exec", dont_inherit=True, optimize=0)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except SyntaxError as error:
        line = f":{error.lineno}" if error.lineno else ""
        raise CommandError(f"{path}{line}: syntax error: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise CommandError(f"{path}: Python cannot compile it: {error}") from None


def _find(module: CodeType, qualname: str, path: Path) -> list[CodeType]:
    """Everything of that name, as a property's getter and setter are. `<locals>` may be left out."""
    codes = list(code_objects(module))
    found = [
        code for code in codes if qualname in (code.co_qualname, code.co_qualname.replace(".<locals>", ""))
    ]
    if not found:
        similar = [code.co_qualname for code in codes if code.co_name == qualname]
        similar += difflib.get_close_matches(qualname, [code.co_qualname for code in codes], 1)
        hint = f"; did you mean {similar[0]}?" if similar else ""
        raise CommandError(f"{path} has no function or class named {qualname}{hint}")
    return found
