"""A just-in-time compiler for Python bytecode that changes nothing but the time."""

from bytelift.report.compare import compare
from bytelift.report.explain import explain
from bytelift.runtime.errors import CompilerWarning, GraphBreak
from bytelift.runtime.jit import jit

__all__ = ["CompilerWarning", "GraphBreak", "compare", "explain", "jit"]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext bytelift` adds the cell magic `%%bytelift`."""
    from bytelift.auto.magic import register

    register(shell)
