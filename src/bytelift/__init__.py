"""A just-in-time compiler for Python bytecode that changes nothing but the time."""

from bytelift.report.compare import compare
from bytelift.report.explain import explain
from bytelift.runtime.errors import CompilerWarning, GraphBreak
from bytelift.runtime.jit import jit

__all__ = ["CompilerWarning", "GraphBreak", "compare", "explain", "jit"]
