"""The nodes of the structured form. Each statement means what it does in Python, unless noted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from dis import Positions
from types import CodeType
from typing import Any, ClassVar, Literal

from bytelift.cpython.raw import NO_POSITION


@dataclass(slots=True, eq=False)
class Expr:
    """An expression, or the target of an assignment. Operands are in the order of evaluation.

    Most ops are those of `bytelift.cpython.instructions`, with the same `arg` and with the stack as operands.
    The others:

        variable, global, name     arg: the name. A `name` is looked up as in a module or class body.
        cell                       arg: the name of the variable whose cell a nested function captures.
        temp                       arg: a number. Holds what bytecode keeps on the stack; every mention of
                                   one temporary is the same object.
        attr, item                 arg: the attribute's name; operands: the object (and the key).
        tuple, list, set, dict     operands may be `starred`; those of a dict are that or a `pair`.
        and, or                    two or more operands.
        if_else                    operands: the test, the value if true, the value if false.
        chain                      `a < b <= c`; arg: the operators, `is` and `in` among them.
        assign                     `:=`; operands: the value, the target.
        comprehension              arg: 'list', 'set' or 'dict'; operands: `for` clauses (arg: whether async;
                                   operands: iterable, target) and `if` clauses, then the element.
        call                       arg: the names of the trailing keyword arguments; the callable comes first.
        function                   arg: the `Function`, and what the operands are (see `make_function`).
        await, yield_from          one operand.
    """

    op: str
    arg: Any = None
    operands: list[Expr] = field(default_factory=list)
    position: Positions = NO_POSITION

    def walk(self) -> Iterator[Expr]:
        """This expression and all those within it."""
        pending = [self]
        while pending:
            expr = pending.pop()
            yield expr
            pending += reversed(expr.operands)


@dataclass(slots=True, eq=False)
class Statement:
    #: The names of the fields that hold expressions, in the order of evaluation.
    EXPRESSIONS: ClassVar[tuple[str, ...]] = ()

    _: KW_ONLY
    position: Positions = NO_POSITION
    #: The index in the listing of the instruction at which the statement starts.
    index: int = 0
    #: The variables that are live on entry, that it may bind or unbind, and that are live once it completes.
    live_in: frozenset[str] = frozenset()
    changes: frozenset[str] = frozenset()
    live_out: frozenset[str] = frozenset()

    def expressions(self) -> list[Expr]:
        """The statement's own expressions and targets, not those of the statements in it."""
        found: list[Expr] = []
        for name in self.EXPRESSIONS:
            value = getattr(self, name)
            found += value if isinstance(value, list) else [] if value is None else [value]
        return found

    def bodies(self) -> list[list[Statement]]:
        return []


Body = list[Statement]


@dataclass(slots=True, eq=False)
class Assign(Statement):
    EXPRESSIONS = ("value", "targets")
    targets: list[Expr]
    value: Expr


@dataclass(slots=True, eq=False)
class AugAssign(Statement):
    EXPRESSIONS = ("target", "value")
    target: Expr
    operator: str  # '+=', ...
    value: Expr


@dataclass(slots=True, eq=False)
class Evaluate(Statement):
    EXPRESSIONS = ("value",)
    value: Expr


@dataclass(slots=True, eq=False)
class Delete(Statement):
    EXPRESSIONS = ("target",)
    target: Expr


@dataclass(slots=True, eq=False)
class Return(Statement):
    EXPRESSIONS = ("value",)
    #: None where the source just ran off its end.
    value: Expr | None


@dataclass(slots=True, eq=False)
class Raise(Statement):
    EXPRESSIONS = ("exception", "cause")
    exception: Expr | None = None
    cause: Expr | None = None
    #: Whether this passes on an exception that was caught, as it is.
    again: bool = False


@dataclass(slots=True, eq=False)
class Break(Statement):
    #: The `Labeled` block to leave; None for the innermost loop.
    label: str | None = None


@dataclass(slots=True, eq=False)
class Continue(Statement):
    #: The loop to continue; None for the innermost.
    label: str | None = None


@dataclass(slots=True, eq=False)
class Labeled(Statement):
    """A block that `break label` leaves. Appears where the control flow does not nest otherwise."""

    label: str
    body: Body

    def bodies(self) -> list[Body]:
        return [self.body]


@dataclass(slots=True, eq=False)
class If(Statement):
    EXPRESSIONS = ("test",)
    test: Expr
    body: Body = field(default_factory=list)
    orelse: Body = field(default_factory=list)

    def bodies(self) -> list[Body]:
        return [self.body, self.orelse]


@dataclass(slots=True, eq=False, kw_only=True)
class Loop(Statement):
    body: Body = field(default_factory=list)
    orelse: Body = field(default_factory=list)
    label: str | None = None
    #: The index in the listing at which each iteration starts.
    header: int = 0

    def bodies(self) -> list[Body]:
        return [self.body, self.orelse]


@dataclass(slots=True, eq=False)
class While(Loop):
    EXPRESSIONS = ("test",)
    test: Expr


@dataclass(slots=True, eq=False)
class For(Loop):
    EXPRESSIONS = ("iterable", "target")
    target: Expr
    iterable: Expr
    is_async: bool = False


@dataclass(slots=True, eq=False)
class With(Statement):
    EXPRESSIONS = ("manager", "target")
    manager: Expr
    target: Expr | None
    is_async: bool = False
    body: Body = field(default_factory=list)

    def bodies(self) -> list[Body]:
        return [self.body]


@dataclass(slots=True, eq=False)
class Handler:
    """An `except` clause. A `name` that is a temporary stays bound after it."""

    type: Expr | None
    name: Expr | None
    body: Body = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Try(Statement):
    body: Body = field(default_factory=list)
    handlers: list[Handler] = field(default_factory=list)
    orelse: Body = field(default_factory=list)
    finalbody: Body = field(default_factory=list)

    def expressions(self) -> list[Expr]:
        return [
            expr for handler in self.handlers for expr in (handler.type, handler.name) if expr is not None
        ]

    def bodies(self) -> list[Body]:
        return [self.body, *(handler.body for handler in self.handlers), self.orelse, self.finalbody]


ParameterKind = Literal["positional_only", "positional", "var_positional", "keyword_only", "var_keyword"]


@dataclass(slots=True, eq=False)
class Parameter:
    name: str
    kind: ParameterKind
    #: Known for a function object. Those of a nested function are operands of its `function` expression.
    default: Expr | None = None


@dataclass(slots=True, eq=False, repr=False)
class Function:
    """The structured form of one code object: a function, a lambda, a class body or a module."""

    code: CodeType
    parameters: list[Parameter]
    body: Body
    #: The functions that this one defines, each once.
    nested: list[Function]
    #: Its own variables that nested functions capture, and those that it captures.
    cell_variables: tuple[str, ...]
    free_variables: tuple[str, ...]

    def walk(self) -> Iterator[Statement]:
        """Every statement, each before those in it. Nested functions are not entered."""
        return walk(self.body)

    def __repr__(self) -> str:
        return f"<structured form of {self.code.co_qualname}>"

    def __str__(self) -> str:
        from bytelift.flow.structure.render import render

        return render(self)


def walk(body: Body) -> Iterator[Statement]:
    pending = body[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        for inner in reversed(statement.bodies()):
            pending += reversed(inner)
