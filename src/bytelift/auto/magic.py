"""The `%%bytelift` cell magic."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand, output_can_be_silenced

from bytelift.auto.importing import is_users_file, watch_imports
from bytelift.auto.watching import is_enabled, watched
from bytelift.cpython.functions import set_code
from bytelift.cpython.originals import original_of


def register(shell: Any) -> None:
    def bytelift(line: str, cell: str) -> object:
        """Run the cell as usual, and compile the loops and functions in which it spends its time."""
        __tracebackhide__ = True
        if line.strip():
            raise UsageError(f"%%bytelift takes no options, but was given {line.strip()!r}")
        return _run(shell, cell)

    shell.register_magic_function(no_var_expand(output_can_be_silenced(bytelift)), "cell")


def _run(shell: Any, cell: str) -> object:
    """The value of the last statement, if that is an expression."""
    __tracebackhide__ = True
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    codes = [shell.compile(tree, name, "exec")]
    if last:
        codes.append(shell.compile(ast.Expression(last.value), name, "eval"))
    if is_enabled():
        watch_imports()
        _watch_existing(shell.user_global_ns)
        codes = list(map(watched, codes))
    value = None
    for code in codes:
        value = eval(code, shell.user_global_ns, shell.user_ns)
    return value


def _watch_existing(namespace: dict[str, Any]) -> None:
    """The cell may spend its time in what earlier cells have defined or imported."""
    for function in _functions_in(namespace, set()):
        code = function.__code__
        if is_users_file(code.co_filename) and original_of(code) is code:
            set_code(function, watched(code))


def _functions_in(namespace: Any, seen: set[int]) -> Iterator[FunctionType]:
    for value in list(namespace.values()):
        kind = type(value)
        if kind in (staticmethod, classmethod, property):
            value = value.fget if kind is property else value.__func__
        if type(value) is FunctionType:
            yield value
        elif id(value) not in seen and _is_users(value):
            seen.add(id(value))
            yield from _functions_in(vars(value), seen)


def _is_users(value: Any) -> bool:
    """Whether it is a module or a class of the user's."""
    if issubclass(type(value), type):
        name = vars(value).get("__module__")
        return name == "__main__" or (isinstance(name, str) and _is_users(sys.modules.get(name)))
    file = vars(value).get("__file__") if type(value) is ModuleType else None
    return bool(file and is_users_file(file))
