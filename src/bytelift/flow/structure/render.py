"""The structured form as Python-like text. `$1` is a temporary, and `break L1` leaves the block `L1:`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

from bytelift.flow.structure import tree
from bytelift.flow.structure.spell import bare_target, lambda_value, spell, spell_parameters
from bytelift.flow.structure.tree import Body, Expr, Function, Statement

_INDENT = "    "

#: A line, and the body that is indented under it, if any.
_Clause = tuple[str, Body | None]


def render(function: Function, live: bool = False) -> str:
    """With `live`, a comment gives the live variables of each statement, and what a compound one changes."""
    lines = []
    pending: list[tuple[int, Statement | _Clause]] = [(0, _definition(function, None))]
    while pending:
        depth, item = pending.pop()
        if isinstance(item, Statement):
            pending += [(depth, clause) for clause in reversed(list(_clauses(item, live)))]
            continue
        line, body = item
        lines.append(_INDENT * depth + line)
        if body is not None:
            pending += [(depth + 1, each) for each in reversed(body)] or [(depth + 1, ("pass", None))]
    return "\n".join(lines)


def _definition(function: Function, definition: Expr | None) -> _Clause:
    code = function.code
    name = code.co_name if definition else code.co_qualname
    if code.co_flags & inspect.CO_OPTIMIZED:
        is_async = bool(code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR))
        line = f"{'async ' * is_async}def {name}({spell_parameters(function, definition)}):"
    else:
        line = "module:" if name == "<module>" else f"class {name}:"
    notes = [f"{code.co_qualname}, " * (name != code.co_qualname) + f"line {code.co_firstlineno}"]
    if function.free_variables:
        notes.append("captures " + ", ".join(function.free_variables))
    if definition is not None:
        parts = zip(definition.arg[1], definition.operands, strict=True)
        notes += [f"{part} {spell(value)}" for part, value in parts if not _shown_elsewhere(part, value)]
    return f"{line}  # {'; '.join(notes)}", function.body


def _shown_elsewhere(part: str, value: Expr) -> bool:
    return part in ("closure", "annotate") or (
        part.endswith("defaults") and value.op in ("const", "tuple", "dict")
    )


def _nested_definitions(statement: Statement) -> Iterator[_Clause]:
    """A function that is no lambda is written ahead of the statement, which refers to it as `<name>`."""
    exprs = statement.expressions()
    for expr in exprs:
        for part in expr.walk():
            if part.op == "function":
                if value := lambda_value(part.arg[0]):
                    exprs.append(value)
                elif part.arg[0].code.co_name != "__annotate__":
                    yield _definition(part.arg[0], part)


def _clauses(statement: Statement, live: bool) -> Iterator[_Clause]:
    yield from _nested_definitions(statement)
    match statement:
        case tree.Assign([target], Expr("function", (function, _))) if target.arg == function.code.co_name:
            return
    (line, body), *others = _own_clauses(statement, live)
    yield line + _note(statement) * live, body
    yield from others


def _note(statement: Statement) -> str:
    def names(variables: frozenset[str]) -> str:
        return ", ".join(sorted(variables)) or "-"

    note = f"  # live: {names(statement.live_in)}"
    if statement.bodies():
        note += f"; changes: {names(statement.changes)}; live after: {names(statement.live_out)}"
    return note


def _own_clauses(statement: Statement, live: bool) -> Iterator[_Clause]:
    orelse: Body = getattr(statement, "orelse", [])
    label = f"{statement.label}: " if isinstance(statement, tree.Loop) and statement.label else ""
    match statement:
        case tree.If(test, body):
            yield f"if {spell(test)}:", body
            while len(orelse) == 1 and isinstance(inner := orelse[0], tree.If):
                if any(_nested_definitions(inner)):
                    break
                yield f"elif {spell(inner.test)}:" + _note(inner) * live, inner.body
                orelse = inner.orelse
        case tree.While(test):
            yield f"{label}while {spell(test)}:", statement.body
        case tree.For(target, iterable, is_async):
            yield (
                f"{label}{'async ' * is_async}for {bare_target(target)} in {spell(iterable)}:",
                statement.body,
            )
        case tree.With(manager, name, is_async, body):
            yield f"{'async ' * is_async}with {spell(manager)}{_as(name)}:", body
        case tree.Try(body, handlers):
            yield "try:", body
            for handler in handlers:
                kind = "" if handler.type is None else " " + spell(handler.type)
                yield f"except{kind}{_as(handler.name)}:", handler.body
        case tree.Labeled(block, body):
            yield f"{block}:", body
        case _:
            yield _simple(statement), None
    if orelse:
        yield "else:", orelse
    if isinstance(statement, tree.Try) and (statement.finalbody or not statement.handlers):
        yield "finally:", statement.finalbody


def _as(name: Expr | None) -> str:
    return "" if name is None else f" as {spell(name)}"


def _simple(statement: Statement) -> str:
    match statement:
        case tree.Assign([target], Expr("import_name", (module, False), [_, Expr("const", None)])) if (
            target.arg == module.partition(".")[0]
        ):
            return f"import {module}"
        case tree.Assign(
            [target], Expr("import_from", name, [Expr("import_name", (module, False), [level, names])])
        ) if names.arg:
            return (
                f"from {'.' * level.arg}{module} import {name}{_as(None if target.arg == name else target)}"
            )
        case tree.Assign(targets, value):
            return " = ".join(map(bare_target, [*targets, value]))
        case tree.AugAssign(target, operator, value):
            return f"{spell(target)} {operator} {spell(value)}"
        case tree.Delete(target):
            return f"del {spell(target)}"
        case tree.Return(result):
            if result is not None and result.op.startswith("yield"):
                return f"return ({spell(result)})"
            return "return" if result is None else f"return {bare_target(result)}"
        case tree.Raise(exception, cause, again):
            words = ["reraise" if again else "raise", *map(spell, statement.expressions())]
            return " ".join(words if exception is None or cause is None else [*words[:2], "from", words[2]])
        case tree.Break(label) | tree.Continue(label):
            return f"{type(statement).__name__.lower()} {label or ''}".rstrip()
    return spell(statement.expressions()[0])
