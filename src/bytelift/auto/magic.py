"""The `%%bytelift` cell magic."""

from __future__ import annotations

import ast
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand, output_can_be_silenced

from bytelift.auto.existing import watch_from_now
from bytelift.auto.watching import is_enabled, watched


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
        # The cell may spend its time in what earlier cells have defined or imported.
        watch_from_now(shell.user_global_ns)
        codes = list(map(watched, codes))
    value = None
    for code in codes:
        value = eval(code, shell.user_global_ns, shell.user_ns)
    return value
