"""Routines: run-time support that is written in a small subset of Python and translated to SSA.

In a routine, an `int` is a 64-bit word or an address, and a `float` is a double. Integers wrap, and `//`
and `%` truncate as in C. Statements are assignment, `if`, `while`, `for` over `range` with a constant
step, `break`, `continue` and `return`. An expression without run-time values is evaluated by Python
at translation, so constants, object layouts and `if` on them cost nothing. A routine of a few lines is
inlined into the routines that call it.
"""

from __future__ import annotations

import ast
import builtins
import linecache
import operator
from collections.abc import Callable
from functools import cache
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import Intrinsic, word
from bytelift.ir.nodes import Block, Callee, Function, Node
from bytelift.ir.types import F64, I1, I64, VOID

P = ParamSpec("P")
R = TypeVar("R")
_MOST_INLINED_LINES, _SMALL = 4, 12
_RESULT = "<result>"


class Routine(Generic[P, R]):
    def __init__(self, source: Callable[P, R], traits: dict[str, Any]) -> None:
        self.source = source
        traits.setdefault("result", F64 if source.__annotations__["return"] in (float, "float") else I64)
        self.callee = Callee(
            source.__name__,
            define=lambda: _translate(self),
            unit=source.__module__,
            code=source.__code__,
            **traits,
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        raise TypeError("routines are only called from compiled code")


def routine(**traits: Any) -> Callable[[Callable[P, R]], Routine[P, R]]:
    """Declare a routine. The traits are those of its Callee, as regions see it."""
    return lambda source: Routine(source, traits)


def is_small(callee: Callee) -> bool:
    """Whether a copy for each routine that calls it takes less time to compile than linking them to one."""
    code = callee.code
    return code is not None and all(
        (line or 0) <= code.co_firstlineno + _SMALL for *_, line in code.co_lines()
    )


_ARITHMETIC: dict[type, tuple[Callable[[Any, Any], Any], str, str]] = {
    ast.Add: (operator.add, "add", "fadd"),
    ast.Sub: (operator.sub, "sub", "fsub"),
    ast.Mult: (operator.mul, "mul", "fmul"),
    ast.Div: (operator.truediv, "", "fdiv"),
    ast.Pow: (operator.pow, "", ""),
    ast.FloorDiv: (operator.floordiv, "sdiv", ""),
    ast.Mod: (operator.mod, "srem", ""),
    ast.BitAnd: (operator.and_, "and", ""),
    ast.BitOr: (operator.or_, "or", ""),
    ast.BitXor: (operator.xor, "xor", ""),
    ast.LShift: (operator.lshift, "shl", ""),
    ast.RShift: (operator.rshift, "ashr", ""),
    ast.Eq: (operator.eq, "eq", "feq"),
    ast.NotEq: (operator.ne, "ne", "fne"),
    ast.Lt: (operator.lt, "lt", "flt"),
    ast.LtE: (operator.le, "le", "fle"),
    ast.Is: (operator.is_, "", ""),
    ast.IsNot: (operator.is_not, "", ""),
}
_MIRRORED: dict[type, type] = {ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_BUILTINS: dict[Any, Callable[..., Node]] = {
    min: lambda b, x, y: b.op("smin", x, y),
    max: lambda b, x, y: b.op("smax", x, y),
    abs: lambda b, x: b.op("fabs", x) if x.type.is_float else b.op("smax", x, b.sub(0, x)),
    float: lambda b, x: b.convert("sitofp", x, F64),
    int: lambda b, x: b.convert("fptosi", x, I64) if x.type.is_float else word(b, x),
}

#: A place that control has reached, with the values of the variables there.
Path = tuple[Block, dict[str, Any]]


class _Loop(NamedTuple):
    breaks: list[Path]
    continues: list[Path]


@cache
def _definition(source: Callable[..., Any]) -> ast.FunctionDef:
    """Only its own lines are parsed. It stands at the top level, so the next such line ends it."""
    code = source.__code__
    lines = linecache.getlines(code.co_filename, source.__globals__)[code.co_firstlineno - 1 :]
    start = next(number for number, line in enumerate(lines) if line.startswith("def "))
    end = next((n for n in range(start + 1, len(lines)) if lines[n][0] not in " )\n"), None)
    (definition,) = ast.parse("".join(lines[start:end])).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


@cache
def _is_short(routine: Routine[Any, Any]) -> bool:
    definition = _definition(routine.source)
    body = definition.body[ast.get_docstring(definition, clean=False) is not None :]
    has_loop = any(isinstance(statement, ast.For | ast.While) for statement in _statements_in(body))
    return not has_loop and (body[-1].end_lineno or 0) - body[0].lineno < _MOST_INLINED_LINES


def _statements_in(body: list[ast.stmt]) -> list[ast.stmt]:
    found = list(body)
    for statement in found:
        if isinstance(statement, ast.If | ast.For | ast.While):
            found += statement.body + statement.orelse
    return found


def _assigned_by(statement: ast.stmt) -> list[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    parts = [part for target in targets for part in getattr(target, "elts", [target])]
    return [part.id for part in parts if isinstance(part, ast.Name)]


def _translate(routine: Routine[Any, Any]) -> Function:
    source = routine.source
    definition, translator = _definition(source), _Translator(Builder(), (routine,))
    for parameter in definition.args.args:
        is_float = source.__annotations__[parameter.arg] in (float, "float")
        translator.variables[parameter.arg] = translator.b.entry.add_param(F64 if is_float else I64)
    for block, variables in translator.body():
        translator.b.block = block
        translator.b.append("return", VOID, (variables[_RESULT],))
    return Function(source.__name__, translator.b.entry, translator.result)


class _Translator:
    def __init__(self, b: Builder, routines: tuple[Routine[Any, Any], ...]) -> None:
        self.b = b
        #: The routine to translate, after those into which it is being inlined.
        self.routines = routines
        self.namespace = routines[-1].source.__globals__
        self.result = F64 if routines[-1].callee.result is F64 else I64
        self.variables: dict[str, Any] = {}
        self.loops: list[_Loop] = []
        self.returns: list[Path] = []

    def body(self) -> list[Path]:
        """The paths on which the routine returns."""
        self.statements([*_definition(self.routines[-1].source).body, ast.Return()])
        return self.returns

    def here(self) -> Path:
        return self.b.block, dict(self.variables)

    def join(self, paths: list[Path]) -> bool:
        """Continue where the paths meet. False if there is none."""
        if len(paths) < 2:
            if paths:
                self.b.block, self.variables = paths[0][0], dict(paths[0][1])
            return bool(paths)
        block = self.b.block_after([path[0] for path in paths])
        shared, changed = paths[0][1], set[str]()
        for _, other in paths[1:]:
            shared = {name: value for name, value in shared.items() if name in other}
            changed.update([name for name, value in shared.items() if other[name] is not value])
        varying = [name for name in shared if name in changed]
        self.enter(block, paths, varying)
        self.variables = shared | dict(zip(varying, block.params, strict=True))
        return True

    def enter(self, block: Block, paths: list[Path], names: list[str]) -> None:
        for self.b.block, variables in paths:
            args = [word(self.b, variables[name]) for name in names]
            for arg in args[len(block.params) :]:
                block.add_param(arg.type)
            self.b.jump(block, args)
        self.b.block = block

    def statements(self, body: list[ast.stmt]) -> bool:
        """True if control reaches the end."""
        return all(self.statement(statement) for statement in body)

    def statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                self.variables[name] = self.value(value)
            case ast.Assign([ast.Tuple()], ast.Tuple(values)):
                results = [self.value(value) for value in values]
                self.variables.update(zip(_assigned_by(node), results, strict=True))
            case ast.AugAssign(ast.Name(name), op, value):
                self.variables[name] = self.binary(type(op), self.variables[name], self.value(value))
            case ast.If(test, body, orelse):
                arms = zip(self.condition(test), (body, orelse), strict=True)
                return self.join(
                    [self.here() for paths, arm in arms if self.join(paths) and self.statements(arm)]
                )
            case ast.While(test, body, []):
                return self.loop(test, body, [])
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body, []):
                return self.counted_loop(name, [self.value(bound) for bound in bounds], body)
            case ast.Break() | ast.Continue():
                loop = self.loops[-1]
                (loop.breaks if isinstance(node, ast.Break) else loop.continues).append(self.here())
                return False
            case ast.Return(value):
                result = self.b.node(self.value(value) if value else 0, self.result)
                result = word(self.b, result)
                self.returns.append((self.b.block, {_RESULT: result}))
                return False
            case _:
                raise SyntaxError(f"not in the routine subset: {ast.unparse(node)}")
        return True

    def counted_loop(self, name: str, bounds: list[Any], body: list[ast.stmt]) -> bool:
        start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        limit = f"{name}_stop"
        self.variables.update({name: start, limit: stop})
        test = ast.Compare(ast.Name(name), [ast.Lt() if step > 0 else ast.Gt()], [ast.Name(limit)])
        advance = ast.AugAssign(ast.Name(name, ast.Store()), ast.Add(), ast.Constant(step))
        return self.loop(test, body, [advance])

    def loop(self, test: ast.expr, body: list[ast.stmt], advance: list[ast.stmt]) -> bool:
        assigned = {name for statement in _statements_in(body + advance) for name in _assigned_by(statement)}
        carried = [name for name in self.variables if name in assigned]
        header = self.b.loop_header(self.b.block)
        self.enter(header, [self.here()], carried)
        self.variables.update(zip(carried, header.params, strict=True))
        going, done = self.condition(test)
        self.loops.append(loop := _Loop([], []))
        if self.join(going) and self.statements(body):
            loop.continues.append(self.here())
        self.loops.pop()
        if self.join(loop.continues) and self.statements(advance):
            self.enter(header, [self.here()], carried)
        return self.join(done + loop.breaks)

    def condition(self, node: ast.expr) -> tuple[list[Path], list[Path]]:
        """The paths on which the expression is true, and those on which it is false."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            true, false = self.condition(node.operand)
            return false, true
        if isinstance(node, ast.BoolOp):
            is_and = isinstance(node.op, ast.And)
            going, decided = [self.here()], []
            for operand in node.values:
                if self.join(going):
                    true, false = self.condition(operand)
                    going = true if is_and else false
                    decided += false if is_and else true
            return (going, decided) if is_and else (decided, going)
        test = self.value(node)
        if isinstance(test, Node) and test.op != "const":
            yes, no = self.b.branch(test if test.type is I1 else self.b.op("ne", test, 0))
            return [(yes, dict(self.variables))], [(no, dict(self.variables))]
        return ([self.here()], []) if getattr(test, "constant", test) else ([], [self.here()])

    def value(self, node: ast.expr) -> Any:
        # The most common kinds come first, and without subpatterns, which are slow to match.
        match node:
            case ast.Name():
                scope = self.variables if node.id in self.variables else self.namespace
                return scope[node.id] if node.id in scope else getattr(builtins, node.id)
            case ast.BinOp():
                return self.binary(type(node.op), self.value(node.left), self.value(node.right))
            case ast.Constant():
                return node.value
            case ast.Call() if not node.keywords:
                return self.call(self.value(node.func), [self.value(argument) for argument in node.args])
            case ast.Attribute():
                return getattr(self.value(node.value), node.attr)
            case ast.Compare(left, [op], [right]):
                return self.binary(type(op), self.value(left), self.value(right))
            case ast.Subscript(owner, index):
                return self.value(owner)[self.value(index)]
            case ast.UnaryOp(ast.USub(), operand):
                value = self.value(operand)
                is_float = isinstance(value, Node) and value.type.is_float
                return self.b.op("fneg", value) if is_float else self.binary(ast.Mult, value, -1)
            case ast.UnaryOp(ast.Invert(), operand):
                return self.binary(ast.BitXor, self.value(operand), -1)
            case ast.IfExp(test, body, orelse):
                return self.choice(test, body, orelse)
            case ast.BoolOp(ast.Or(), [ast.Name() as first, second]):
                return self.choice(first, first, second)
        raise SyntaxError(f"not in the routine subset: {ast.unparse(node)}")

    def choice(self, test: ast.expr, *arms: ast.expr) -> Any:
        body, orelse = ([ast.Assign([ast.Name("<choice>", ast.Store())], arm, lineno=0)] for arm in arms)
        self.statement(ast.If(test, [*body], [*orelse]))
        return self.variables.pop("<choice>")

    def binary(self, op: type, left: Any, right: Any) -> Any:
        if op in _MIRRORED:
            op, left, right = _MIRRORED[op], right, left
        evaluate, on_words, on_floats = _ARITHMETIC[op]
        node = None
        if isinstance(right, Node):
            node = right = word(self.b, right)
        if isinstance(left, Node):
            node = left = word(self.b, left)
        if node is None:
            return evaluate(left, right)
        return self.b.op(on_floats if node.type.is_float else on_words, left, right)

    def call(self, function: Any, arguments: list[Any]) -> Any:
        if isinstance(function, Intrinsic):
            return function.expand(self.b, *arguments)
        if isinstance(function, Routine):
            # Among routines, objects are plain words.
            args = tuple(word(self.b, argument) for argument in arguments)
            if function not in self.routines and not function.callee.rare and _is_short(function):
                return self.inline(function, args)
            return self.b.append("call", F64 if function.callee.result is F64 else I64, args, function.callee)
        if any(isinstance(argument, Node) for argument in arguments):
            return _BUILTINS[function](self.b, *arguments)
        return function(*arguments)

    def inline(self, routine: Routine[Any, Any], args: tuple[Node, ...]) -> Any:
        inner = _Translator(self.b, (*self.routines, routine))
        names = [parameter.arg for parameter in _definition(routine.source).args.args]
        inner.variables.update(zip(names, args, strict=True))
        inner.join(inner.body())
        return inner.variables[_RESULT]
