"""Runs the structured form, so that its meaning can be compared with CPython's.

Every method is a generator, which lets a `yield` or `await` in the program suspend the whole evaluation.
"""

import builtins
import collections.abc
import inspect
import operator
import types

from bytelift.flow.structure import tree

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod"}
COMPARISONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
OPERATORS = {
    **{symbol: getattr(operator, f"__{name}__") for symbol, name in (ARITHMETIC | COMPARISONS).items()},
    **{f"{symbol}=": getattr(operator, f"__i{name}__") for symbol, name in ARITHMETIC.items()},
    "in": lambda item, container: item in container,
}
UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert, "not": operator.not_}
CONVERSIONS = {"": lambda value: value, "s": str, "r": repr, "a": ascii}


def call(names, function, *arguments):
    split = len(arguments) - len(names)
    return function(*arguments[:split], **dict(zip(names, arguments[split:], strict=True)))


def match_class(count, subject, kind, names):
    if not isinstance(subject, kind):
        return None
    if count and kind in (int, str, list, tuple, dict, bool, float):
        return (subject,)
    names = (*getattr(kind, "__match_args__", ())[:count], *names)
    return (
        tuple(getattr(subject, name) for name in names) if all(hasattr(subject, n) for n in names) else None
    )


def split_group(_, group, kind):
    match, rest = group.split(kind) if group else (None, None)
    return rest, match


def combine_raised(how, original, raised):
    assert how[0] == "prep_reraise_star"
    raised = [each for each in raised if each is not None]
    return ExceptionGroup("", raised) if len(raised) > 1 else next(iter(raised), None)


#: Ops that evaluate all their operands first: the argument and the operands' values give the result.
STRICT = {
    "const": lambda value: value,
    "attr": lambda name, owner: getattr(owner, name),
    "import_from": lambda name, owner: getattr(owner, name),
    "import_name": lambda how, level, names: __import__(how[0], fromlist=names, level=level),
    "item": lambda _, owner, key: owner[key],
    "binary": lambda symbol, a, b: OPERATORS[symbol](a, b),
    "compare": lambda symbol, a, b: OPERATORS[symbol](a, b),
    "unary": lambda symbol, a: UNARY[symbol](a),
    "is": lambda negated, a, b: (a is b) != negated,
    "contains": lambda negated, a, b: (a in b) != negated,
    "to_bool": lambda _, a: bool(a),
    "pair": lambda _, key, value: (key, value),
    "build_slice": lambda _, *bounds: slice(*bounds),
    "build_string": lambda _, *parts: "".join(parts),
    "convert": lambda how, value: CONVERSIONS[how](value),
    "format": lambda how, value, spec="": format(CONVERSIONS[how[0]](value), spec),
    "call": call,
    "call_star": lambda _, function, arguments, keywords=(): function(*arguments, **dict(keywords)),
    "get_iter": lambda _, iterable: iter(iterable),
    "get_aiter": lambda _, iterable: aiter(iterable),
    "list_to_tuple": lambda _, items: tuple(items),
    "list_append": lambda _, items, item: items.append(item) or items,
    "list_extend": lambda _, items, more: items.extend(more) or items,
    "set_add": lambda _, items, item: items.add(item) or items,
    "set_update": lambda _, items, more: items.update(more) or items,
    "map_add": lambda _, mapping, key, value: mapping.update({key: value}) or mapping,
    "dict_update": lambda _, mapping, more: mapping.update({**more}) or mapping,
    "dict_merge": lambda _, mapping, more: mapping.update({**more}) or mapping,
    "check_exc_match": lambda _, exception, kind: isinstance(exception, kind),
    "check_group_match": split_group,
    "intrinsic": combine_raised,
    "get_len": lambda _, subject: len(subject),
    "match_mapping": lambda _, subject: isinstance(subject, collections.abc.Mapping),
    "match_sequence": lambda _, subject: isinstance(subject, list | tuple | range),
    "match_keys": lambda _, subject, keys: (
        tuple(map(subject.get, keys)) if subject.keys() >= {*keys} else None
    ),
    "match_class": match_class,
}


@types.coroutine
def awaited(awaitable):
    return (yield from awaitable if inspect.isgenerator(awaitable) else awaitable.__await__())


def instantiate(function, namespace, closure=(), defaults=(), kwdefaults=None, observe=None):
    """A callable that evaluates `function`. `observe(frame, statement, done)` is told of each statement."""
    positional = [each.name for each in function.parameters if each.kind.startswith("positional")]
    given = dict(zip(reversed(positional), reversed(defaults), strict=False)) | (kwdefaults or {})
    signature = inspect.Signature(
        inspect.Parameter(
            each.name,
            getattr(
                inspect.Parameter, {"positional": "positional_or_keyword"}.get(each.kind, each.kind).upper()
            ),
            default=given.get(each.name, inspect.Parameter.empty),
        )
        for each in function.parameters
    )

    def run(*args, **kwargs):
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        frame = Frame(namespace, function.free_variables, observe)
        frame.cells.update(zip(function.free_variables, closure, strict=True))
        for parameter, value in zip(function.parameters, bound.arguments.values(), strict=True):
            frame.cells[parameter.name].cell_contents = value
        evaluation = frame.function(function)
        if function.code.co_flags & inspect.CO_COROUTINE:
            return awaited(evaluation)
        if function.code.co_flags & inspect.CO_GENERATOR:
            return evaluation
        try:
            next(evaluation)
        except StopIteration as stop:
            return stop.value
        raise AssertionError("a plain function yielded")

    return run


class Frame:
    """Executing a statement gives None, or the jump that ended it with the value, if any, to return."""

    def __init__(self, namespace, free_variables, observe):
        self.namespace = namespace
        self.free_variables = free_variables
        self.observe = observe
        self.cells = collections.defaultdict(types.CellType)
        self.temps = {}

    def function(self, function):
        jump = yield from self.body(function.body)
        assert jump is None or isinstance(jump[0], tree.Return)
        return jump and jump[1]

    def body(self, statements):
        for statement in statements:
            if self.observe:
                self.observe(self, statement, False)
            if jump := (yield from self.statement(statement)):
                return jump
            if self.observe:
                self.observe(self, statement, True)
        return None

    def statement(self, statement):
        match statement:
            case tree.Assign(targets, value):
                value = yield from self.value(value)
                for target in targets:
                    yield from self.store(target, value)
            case tree.AugAssign(target, symbol, value):
                operands = [tree.Expr("const", each) for each in (yield from self.values(target.operands))]
                place = tree.Expr(target.op, target.arg, operands)
                yield from self.store(
                    place, (yield from self.value(tree.Expr("binary", symbol, [place, value])))
                )
            case tree.Evaluate(value):
                yield from self.value(value)
            case tree.Delete(target):
                yield from self.delete(target)
            case tree.Return(value):
                return statement, value and (yield from self.value(value))
            case tree.Break() | tree.Continue():
                return statement, None
            case tree.Raise():
                match (yield from self.values(statement.expressions())):
                    case []:
                        raise  # noqa: PLE0704
                    case [exception]:
                        raise exception
                    case [exception, cause]:
                        raise exception from cause
            case tree.If(test, body, orelse):
                return (yield from self.body(body if (yield from self.value(test)) else orelse))
            case tree.Labeled(label, body):
                jump = yield from self.body(body)
                return None if jump and isinstance(jump[0], tree.Break) and jump[0].label == label else jump
            case tree.Loop():
                return (yield from self.loop(statement))
            case tree.With():
                return (yield from self.with_statement(statement))
            case tree.Try():
                try:
                    return (yield from self.try_except(statement))
                finally:
                    # A clause that jumps is not recognised as a `finally`, and appears as an `except`.
                    assert (yield from self.body(statement.finalbody)) is None
        return None

    def loop(self, loop):
        if isinstance(loop, tree.For):
            iterator = (aiter if loop.is_async else iter)((yield from self.value(loop.iterable)))
        while (
            yield from self.value(loop.test)
            if isinstance(loop, tree.While)
            else self.advance(iterator, loop.target)
        ):
            match (yield from self.body(loop.body)):
                case None:
                    pass
                case (tree.Break(None), _):
                    return None
                case (tree.Continue(label), _) if label in (None, loop.label):
                    pass
                case jump:
                    return jump
        return (yield from self.body(loop.orelse))

    def advance(self, iterator, target):
        try:
            item = (yield from awaited(anext(iterator))) if hasattr(iterator, "__anext__") else next(iterator)
        except (StopIteration, StopAsyncIteration):
            return False
        yield from self.store(target, item)
        return True

    def with_statement(self, statement):
        manager = yield from self.value(statement.manager)

        def invoke(name, *arguments):
            if statement.is_async:
                return (yield from awaited(getattr(manager, f"__a{name}__")(*arguments)))
            return getattr(manager, f"__{name}__")(*arguments)

        value = yield from invoke("enter")
        try:
            if statement.target:
                yield from self.store(statement.target, value)
            jump = yield from self.body(statement.body)
        except BaseException as exception:
            if not (yield from invoke("exit", type(exception), exception, exception.__traceback__)):
                raise
            return None
        yield from invoke("exit", None, None, None)
        return jump

    def try_except(self, statement):
        try:
            jump = yield from self.body(statement.body)
        except BaseException as exception:
            for handler in statement.handlers:
                if handler.type is None or isinstance(exception, (yield from self.value(handler.type))):
                    if handler.name:
                        yield from self.store(handler.name, exception)
                    try:
                        return (yield from self.body(handler.body))
                    finally:
                        if handler.name and handler.name.op != "temp":
                            yield from self.store(handler.name, None)
                            yield from self.delete(handler.name)
            raise
        return jump or (yield from self.body(statement.orelse))

    def store(self, target, value):
        match target.op:
            case "temp":
                self.temps[target] = value
            case "variable":
                self.cells[target.arg].cell_contents = value
            case "global":
                self.namespace[target.arg] = value
            case "attr":
                setattr(*(yield from self.values(target.operands)), target.arg, value)
            case "item":
                operator.setitem(*(yield from self.values(target.operands)), value)
            case "starred":
                yield from self.store(target.operands[0], value)
            case "tuple":
                names = "".join(
                    f"{'*' * (each.op == 'starred')}_{n}, " for n, each in enumerate(target.operands)
                )
                items = {"value": value}
                exec(f"[{names}] = value", items)
                for number, each in enumerate(target.operands):
                    yield from self.store(each, items[f"_{number}"])
            case op:
                raise AssertionError(f"cannot store to {op}")

    def delete(self, target):
        if target.op == "item":
            operator.delitem(*(yield from self.values(target.operands)))
        elif target.op == "attr":
            delattr(*(yield from self.values(target.operands)), target.arg)
        else:
            yield from self.value(target)
            del self.cells[target.arg].cell_contents

    def values(self, exprs):
        values = []
        for expr in exprs:
            if expr.op == "starred":
                values.extend((yield from self.value(expr.operands[0])))
            else:
                values.append((yield from self.value(expr)))
        return values

    def value(self, expr):
        op, arg, operands = expr.op, expr.arg, expr.operands
        match op:
            case "temp":
                return self.temps[expr]
            case "cell":
                return self.cells[arg]
            case "make_cell":
                self.cells[arg] = types.CellType()
                return None
            case "variable":
                if self.cells[arg] == types.CellType():
                    raise NameError(arg)
                return self.cells[arg].cell_contents
            case "global":
                return self.namespace[arg] if arg in self.namespace else getattr(builtins, arg)
            case "and" | "or":
                for operand in operands[:-1]:
                    if bool(value := (yield from self.value(operand))) == (op == "or"):
                        return value
                return (yield from self.value(operands[-1]))
            case "if_else":
                return (yield from self.value(operands[1 if (yield from self.value(operands[0])) else 2]))
            case "chain":
                right = yield from self.value(operands[0])
                for symbol, operand in zip(arg, operands[1:], strict=True):
                    left, right = right, (yield from self.value(operand))
                    if not (value := OPERATORS[symbol](left, right)):
                        break
                return value
            case "assign":
                yield from self.store(operands[1], value := (yield from self.value(operands[0])))
                return value
            case "tuple" | "list" | "set":
                return getattr(builtins, op)((yield from self.values(operands)))
            case "dict":
                mapping = {}
                for each in operands:
                    spread = each.op == "starred"
                    value = yield from self.value(each.operands[0] if spread else each)
                    mapping.update({**value} if spread else [value])
                return mapping
            case "comprehension":
                targets = (part for each in operands if each.op == "for" for part in each.operands[1].walk())
                self.cells.update({part.arg: types.CellType() for part in targets if part.op == "variable"})
                result = getattr(builtins, arg)()
                add = {"list": list.append, "set": set.add, "dict": lambda to, pair: to.update([pair])}[arg]
                yield from self.comprehend(operands, lambda element: add(result, element))
                return result
        values = yield from self.values(operands)
        match op:
            case "function":
                parts = dict(zip(arg[1], values, strict=True))
                return instantiate(arg[0], self.namespace, **parts, observe=self.observe)
            case "yield":
                return (yield values[0])
            case "yield_from":
                return (yield from values[0])
            case "await":
                return (yield from awaited(values[0]))
        return STRICT[op](arg, *values)

    def comprehend(self, clauses, add):
        first, *rest = clauses
        if not rest:
            add((yield from self.value(first)))
        elif first.op == "if":
            if (yield from self.value(first.operands[0])):
                yield from self.comprehend(rest, add)
        else:
            iterator = (aiter if first.arg else iter)((yield from self.value(first.operands[0])))
            while (yield from self.advance(iterator, first.operands[1])):
                yield from self.comprehend(rest, add)
