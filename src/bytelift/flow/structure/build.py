"""The structured form of a `Flow`: the stages in order."""

from __future__ import annotations

import inspect
from types import CodeType, FunctionType

from bytelift.flow.analysis import Flow, analyze
from bytelift.flow.structure import tree
from bytelift.flow.structure.annotate import annotate
from bytelift.flow.structure.emit import emit
from bytelift.flow.structure.lift import lift
from bytelift.flow.structure.place import place
from bytelift.flow.structure.reduce import reduce
from bytelift.flow.structure.scopes import build_scopes
from bytelift.flow.structure.steps import build_steps
from bytelift.flow.structure.tree import Body, Expr, Function, Parameter, ParameterKind


def build_function(flow: Flow) -> Function:
    code = flow.listing.code
    nested: dict[int, Function] = {}

    def define(inner: CodeType) -> Function:
        if id(inner) not in nested:
            nested[id(inner)] = analyze(inner).structure
        return nested[id(inner)]

    # `except ... as name` is folded only if every such store ends up at the head of a clause.
    for bind_exceptions in (True, False):
        steps = build_scopes(flow.listing, build_steps(flow.listing, flow.variables, bind_exceptions))
        graph = lift(flow.listing, steps, define)
        reduce(graph)
        body, finally_spans = emit(graph, place(graph))
        if not graph.bindings:
            break
    _polish(body)
    annotate(body, flow.live_at, steps.copies, finally_spans)
    functions = sorted(nested.values(), key=lambda function: function.code.co_firstlineno)
    return Function(
        code, _parameters(code, flow.function), body, functions, code.co_cellvars, code.co_freevars
    )


def _polish(body: Body) -> None:
    """Number the temporaries in the order of their appearance, and drop the `iter` that a `for` implies."""
    count = 0
    for statement in tree.walk(body):
        if isinstance(statement, tree.For):
            statement.iterable = _without_iter(statement.iterable)
        for expr in statement.expressions():
            for part in expr.walk():
                if part.op == "for":
                    part.operands[0] = _without_iter(part.operands[0])
                elif part.op == "temp" and part.arg is None:
                    part.arg = count = count + 1


def _without_iter(iterable: Expr) -> Expr:
    while iterable.op in ("get_iter", "get_aiter"):
        iterable = iterable.operands[0]
    return iterable


def _parameters(code: CodeType, function: FunctionType | None) -> list[Parameter]:
    kinds: list[ParameterKind] = ["positional_only"] * code.co_posonlyargcount
    kinds += ["positional"] * (code.co_argcount - len(kinds))
    kinds += ["keyword_only"] * code.co_kwonlyargcount
    kinds += ["var_positional"] * bool(code.co_flags & inspect.CO_VARARGS)
    kinds += ["var_keyword"] * bool(code.co_flags & inspect.CO_VARKEYWORDS)
    defaults = {}
    if function is not None:
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
    parameters = [
        Parameter(name, kind, Expr("const", defaults[name]) if name in defaults else None)
        for name, kind in zip(code.co_varnames, kinds, strict=False)
    ]
    # The code object has `*args` after the keyword-only parameters.
    return sorted(parameters, key=lambda parameter: parameter.kind in ("keyword_only", "var_keyword"))
