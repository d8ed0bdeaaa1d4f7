"""Expressions as Python-like text. What Python has no syntax for is written as a call: `match_class(...)`."""

from __future__ import annotations

from collections.abc import Callable

from bytelift.flow.structure.inline import comparison_operators
from bytelift.flow.structure.trampoline import Recursive, run
from bytelift.flow.structure.tree import Expr, Function, Return

#: Levels of precedence. An operand is put in parentheses when its level is below the one asked for.
_BARE, _TEST, _OR, _AND, _NOT, _COMPARISON = range(6)
_BINARY = {
    symbol: level
    for level, symbols in enumerate(("|", "^", "&", "<< >>", "+ -", "* / // % @", "", "**"), _COMPARISON + 1)
    for symbol in symbols.split()
}
_UNARY = _BINARY["**"] - 1
_AWAIT, _ATOM = _UNARY + 2, _UNARY + 3

#: Ops with a fixed form: the template, its level, and the level of each operand. `{arg}` is the argument.
_FORMS: dict[str, tuple[str, int, tuple[int, ...]]] = {
    **dict.fromkeys(("variable", "global", "name", "cell"), ("{arg}", _ATOM, ())),
    "temp": ("${arg}", _ATOM, ()),
    "attr": ("{0}.{arg}", _ATOM, (_ATOM,)),
    "import_from": ("{0}.{arg}", _ATOM, (_ATOM,)),
    "starred": ("*{0}", _ATOM, (_COMPARISON + 1,)),
    "pair": ("{0}: {1}", _ATOM, (_TEST, _TEST)),
    "if_else": ("{1} if {0} else {2}", _TEST, (_OR, _OR, _TEST)),
    "assign": ("({1} := {0})", _ATOM, (_TEST, _ATOM)),
    "if": ("if {0}", _ATOM, (_OR,)),
    "await": ("await {0}", _AWAIT, (_ATOM,)),
    "yield": ("yield {0}", _BARE, (_TEST,)),
    "yield_from": ("yield from {0}", _BARE, (_TEST,)),
    "to_bool": ("bool({0})", _ATOM, (_TEST,)),
    "get_iter": ("iter({0})", _ATOM, (_TEST,)),
    "get_aiter": ("aiter({0})", _ATOM, (_TEST,)),
    "get_len": ("len({0})", _ATOM, (_TEST,)),
    "list_to_tuple": ("tuple({0})", _ATOM, (_TEST,)),
    "list_append": ("{0}.append({1})", _ATOM, (_ATOM, _TEST)),
    "set_add": ("{0}.add({1})", _ATOM, (_ATOM, _TEST)),
    "load_super_attr": ("{0}({1}, {2}).{arg[0]}", _ATOM, (_ATOM, _TEST, _TEST)),
    "import_name": ("__import__({arg[0]!r}, fromlist={1}, level={0})", _ATOM, (_TEST, _TEST)),
}
_BRACKETS = {"tuple": "()", "list": "[]", "set": "{}", "dict": "{}"}
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), 127, ord("\\"))}
_ESCAPES |= {ord("{"): "{{", ord("}"): "}}", ord('"'): '\\"'}

_Spelled = tuple[str, int]


def spell(expr: Expr) -> str:
    return run(_operand(expr, _BARE))


def spell_parameters(function: Function, definition: Expr | None = None) -> str:
    """The parameter list, with the defaults that the `function` expression `definition` gives, if any."""
    defaults = {each.name: each.default for each in function.parameters if each.default}
    parts = dict(zip(definition.arg[1], definition.operands, strict=True)) if definition else {}
    positional = [each.name for each in function.parameters if each.kind.startswith("positional")]
    if given := parts.get("defaults"):
        defaults |= zip(reversed(positional), reversed(_items(given) or []), strict=False)
    if (given := parts.get("kwdefaults")) and given.op == "dict":
        defaults |= {pair.operands[0].arg: pair.operands[1] for pair in given.operands if pair.op == "pair"}

    words = []
    previous = ""
    for each in function.parameters:
        if previous == "positional_only" != each.kind:
            words.append("/")
        if each.kind == "keyword_only" and previous not in ("keyword_only", "var_positional"):
            words.append("*")
        stars = {"var_positional": "*", "var_keyword": "**"}.get(each.kind, "")
        words.append(stars + each.name + (f"={spell(defaults[each.name])}" if each.name in defaults else ""))
        previous = each.kind
    return ", ".join(words + ["/"] * (previous == "positional_only"))


def lambda_value(function: Function) -> Expr | None:
    """The value of a function that can be written as a lambda."""
    match function.body:
        case [Return(value)] if function.code.co_name == "<lambda>":
            return value
    return None


def _items(expr: Expr) -> list[Expr] | None:
    """The items of a tuple, be it a display or a constant."""
    if expr.op == "const" and isinstance(expr.arg, tuple):
        return [Expr("const", item) for item in expr.arg]
    return expr.operands if expr.op == "tuple" else None


def _operand(expr: Expr, least: int) -> Recursive[str]:
    text, level = yield _expression(expr)
    return f"({text})" if level < least else str(text)


def _each(spelling: Callable[[Expr], Recursive[str]], exprs: list[Expr]) -> Recursive[list[str]]:
    texts = []
    for expr in exprs:
        texts.append((yield spelling(expr)))  # noqa: PERF401 (a comprehension cannot yield)
    return texts


def _operands(exprs: list[Expr], least: int = _TEST) -> Recursive[list[str]]:
    return _each(lambda expr: _operand(expr, least), exprs)


def _expression(expr: Expr) -> Recursive[_Spelled]:
    op, arg, operands = expr.op, expr.arg, expr.operands
    if op in _FORMS:
        template, level, levels = _FORMS[op]
        texts = []
        for operand, least in zip(operands, levels, strict=True):
            texts.append((yield _operand(operand, least)))
        return template.format(*texts, arg=arg), level
    if op == "const":
        text = spell_constant(arg)
        return text, _UNARY if text.startswith("-") else _ATOM
    if op in ("and", "or"):
        level = _AND if op == "and" else _OR
        return f" {op} ".join((yield _operands(operands, level + 1))), level
    if symbols := comparison_operators(expr):
        first, *others = yield _operands(operands, _COMPARISON + 1)
        return " ".join([first, *map("{} {}".format, symbols, others)]), _COMPARISON
    if op == "unary":
        level = _NOT if arg == "not" else _UNARY
        return arg.replace("not", "not ") + (yield _operand(operands[0], level)), level
    if op == "binary":
        level = _BINARY.get(arg, _BARE)
        left = yield _operand(operands[0], level + (arg == "**"))
        return f"{left} {arg} " + (yield _operand(operands[1], level + (arg != "**"))), level
    if op == "function" and (value := lambda_value(arg[0])):
        return f"lambda {spell_parameters(arg[0], expr)}".rstrip() + ": " + (
            yield _operand(value, _TEST)
        ), _TEST
    return (yield _atom(expr)), _ATOM


def _atom(expr: Expr) -> Recursive[str]:
    op, arg, operands = expr.op, expr.arg, expr.operands
    if op in ("build_string", "format", "interpolate"):
        text: str = yield _string_part(expr)
        return ("t" if op == "interpolate" else "f") + f'"{text}"'
    if op == "function":
        return f"<{arg[0].code.co_name.strip('<>')}>"
    if op == "item":
        keys = _items(operands[1]) or []
        texts = yield _each(_key, keys if len(keys) > 1 else operands[1:])
        return f"{(yield _operand(operands[0], _ATOM))}[{', '.join(texts)}]"
    if op in ("call", "call_star"):
        callee = yield _operand(operands[0], _ATOM)
        return f"{callee}({', '.join((yield _arguments(expr)))})"
    texts = yield _operands(operands, _OR if op == "for" else _TEST)
    if op == "for":
        return f"{'async ' * arg}for {bare_target(operands[1])} in {texts[0]}"
    if op == "comprehension":
        return _BRACKETS[arg][0] + " ".join([texts[-1], *texts[:-1]]) + _BRACKETS[arg][1]
    if op in _BRACKETS:
        if op == "dict":
            texts = ["*" * (item.op == "starred") + each for item, each in zip(operands, texts, strict=True)]
        inside = ", ".join(texts) + "," * (op == "tuple" and len(texts) == 1)
        return "set()" if op == "set" and not texts else _BRACKETS[op][0] + inside + _BRACKETS[op][1]
    if op == "intrinsic":
        op, arg = arg[0], None
    return f"{op}({', '.join(texts + [repr(arg)] * (arg is not None))})"


def bare_target(target: Expr) -> str:
    """A target, or the value of an assignment, without the parentheses of an outermost tuple."""
    text = spell(target)
    return text[1:-1] if target.op == "tuple" and len(target.operands) > 1 else text


def _key(key: Expr) -> Recursive[str]:
    if key.op == "const" and isinstance(key.arg, slice):
        bounds = (key.arg.start, key.arg.stop, key.arg.step)
        key = Expr("build_slice", None, [Expr("const", bound) for bound in bounds])
    if key.op != "build_slice":
        return str((yield _operand(key, _TEST)))
    start, stop, *step = ["" if text == "None" else text for text in (yield _operands(key.operands))]
    return ":".join([start, stop, *filter(None, step)])


def _arguments(call: Expr) -> Recursive[list[str]]:
    given = call.operands[1:]
    if call.op == "call":
        texts = yield from _operands(given)
        split = len(texts) - len(call.arg)
        return texts[:split] + list(map("{}={}".format, call.arg, texts[split:]))
    positional = _items(given[0])
    texts = yield from _operands([Expr("starred", None, given[:1])] if positional is None else positional)
    for mapping in given[1:]:
        for item in mapping.operands if mapping.op == "dict" else [Expr("starred", None, [mapping])]:
            text = yield _operand(item.operands[-1], _TEST)
            texts.append(f"{item.operands[0].arg}={text}" if item.op == "pair" else f"**{text}")
    return texts


def _string_part(part: Expr) -> Recursive[str]:
    if part.op == "const" and isinstance(part.arg, str):
        return part.arg.translate(_ESCAPES)
    text = ""
    if part.op == "build_string":
        for each in part.operands:
            text += yield _string_part(each)
        return text
    if part.op not in ("format", "interpolate"):
        return "{" + str((yield _operand(part, _OR))) + "}"
    (conversion, has_spec), value = part.arg, part.operands[0]
    if value.op == "convert":
        conversion, value = value.arg, value.operands[0]
    text = (yield from _operand(value, _OR)) + f"!{conversion}" * bool(conversion)
    if has_spec:
        text += ":" + (yield _string_part(part.operands[-1]))
    return "{" + text + "}"


def spell_constant(value: object) -> str:
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(spell_constant, value))) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(spell_constant, value)) + "," * (len(value) == 1) + ")"
    if isinstance(value, int) and value.bit_length() > 256:
        return hex(value)  # `repr` refuses very long ints
    return "..." if value is ... else repr(value)
