"""Builds expressions and compound assignments by moving each temporary's definition to its only use.

A definition moves only into the very next statement, and only past constants and temporaries, so the order of
evaluation never changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from bytelift.flow.structure.tree import Assign, AugAssign, Body, Delete, Expr, Labeled, Statement, Try, While

#: Where an expression is held: an operand by its number, or a statement's field by its name.
_Slot = tuple[Expr, int] | tuple[Statement, str]

VARIABLES = ("variable", "global", "name")

#: For ops that evaluate some operands conditionally or bind them, how many come before those.
_EAGER_OPERANDS = {"and": 1, "or": 1, "if_else": 1, "chain": 2, "assign": 1, "comprehension": 1, "for": 1}
_ELEMENT_ADDITIONS = {"list_append": "list", "set_add": "set", "map_add": "dict"}
_SPREADING_ADDITIONS = {
    "list_extend": "list",
    "set_update": "set",
    "dict_update": "dict",
    "dict_merge": "dict",
}


def defined_temp(statement: Statement) -> Expr | None:
    """The temporary that `statement` assigns, if that is all it does."""
    if isinstance(statement, Assign) and len(statement.targets) == 1 and statement.targets[0].op == "temp":
        return statement.targets[0]
    return None


def added_element(addition: Expr) -> Expr | None:
    """What `addition` puts into its container, as an operand of a display."""
    if addition.op == "map_add":
        return Expr("pair", None, addition.operands[1:], addition.position)
    return addition.operands[1] if addition.op in _ELEMENT_ADDITIONS else None


def comparison_operators(expr: Expr) -> tuple[str, ...]:
    """The operators of a comparison of any kind; empty for any other expression."""
    match expr.op:
        case "compare":
            return (expr.arg,)
        case "is":
            return ("is not" if expr.arg else "is",)
        case "contains":
            return ("not in" if expr.arg else "in",)
        case "chain":
            return tuple(expr.arg)
    return ()


def negate(test: Expr) -> Expr:
    """An expression whose truth is the opposite of that of `test`."""
    if test.op == "unary" and test.arg == "not":
        return test.operands[0]
    if test.op in ("is", "contains"):
        return Expr(test.op, not test.arg, test.operands, test.position)
    if test.op in ("and", "or"):
        return Expr("and" if test.op == "or" else "or", None, list(map(negate, test.operands)), test.position)
    return Expr("unary", "not", [test], test.position)


class Inliner:
    def __init__(self, uses: Counter[Expr]) -> None:
        self.uses = uses

    def tidy(self, body: Body) -> None:
        statements, body[:] = body[:], []
        for statement in statements:
            self.append(body, statement)

    def append(self, body: Body, statement: Statement) -> None:
        """Add `statement` to `body`, and let it absorb what it can of the statements before it."""
        while body and self._substitute(body, statement):
            pass
        if (
            isinstance(statement, Assign)
            and len(statement.targets) == 1
            and statement.targets[0].op != "temp"
        ):
            if augmented := self._as_augmented(statement):
                return self.append(body, augmented)
            if statement.value.op == "temp" and body and self._share_assignment(body, statement):
                return None
        return body.append(statement)

    def simplify(self, expr: Expr) -> Expr:
        """Merge `expr`, in place, with operands that are parts of the same display or condition."""
        first = expr.operands[0]
        if first.op == _ELEMENT_ADDITIONS.get(expr.op, _SPREADING_ADDITIONS.get(expr.op)):
            first.operands.append(
                added_element(expr) or Expr("starred", None, expr.operands[1:], expr.position)
            )
            expr.op, expr.operands = first.op, first.operands
        elif expr.op == "list_to_tuple" and first.op == "list":
            expr.op, expr.operands = "tuple", first.operands
        elif expr.op in ("and", "or"):
            if expr.operands[-1].op == expr.op:
                expr.operands[-1:] = expr.operands[-1].operands
            if first.op == expr.op:
                expr.operands[:1] = first.operands
            if expr.op == "and":
                self._chain_comparisons(expr)
        return expr

    def _chain_comparisons(self, conjunction: Expr) -> None:
        left, right = conjunction.operands[:2]
        first, second = comparison_operators(left), comparison_operators(right)
        if len(first) == 1 and second and left.operands[1] is right.operands[0]:
            self.uses[right.operands[0]] -= 1
            chain = Expr("chain", first + second, left.operands + right.operands[1:], left.position)
            conjunction.operands[:2] = [chain]
            if len(conjunction.operands) == 1:
                conjunction.op, conjunction.arg, conjunction.operands = "chain", chain.arg, chain.operands

    def _substitute(self, body: Body, statement: Statement) -> bool:
        changed = []
        for slot, temp in reversed(list(_leading_temps(statement))):
            previous = body[-1] if body else None
            if not isinstance(previous, Assign) or previous.targets[0] is not temp or self.uses[temp] != 1:
                continue
            names = previous.targets[1:]
            stored = isinstance(statement, Assign) and statement.value is temp and not defined_temp(statement)
            if names and stored:
                continue  # better shown as one more target
            if any(name.op not in VARIABLES for name in names):
                continue
            value = previous.value
            for name in names:
                value = Expr("assign", None, [value, name], name.position)
            match slot:
                case (Expr() as owner, int(number)):
                    owner.operands[number] = value
                case (holder, str(field)):
                    setattr(holder, field, value)
            changed.append(slot[0])
            statement.index = body.pop().index
        for each in dict.fromkeys(changed):
            if isinstance(each, Expr):
                self.simplify(each)
        return bool(changed)

    def _as_augmented(self, statement: Assign) -> AugAssign | None:
        (target,), value = statement.targets, statement.value
        if value.op != "binary" or not value.arg.endswith("=") or not _same_place(target, value.operands[0]):
            return None
        self.uses.subtract(value.operands[0].walk())
        return AugAssign(target, value.arg, value.operands[1], index=statement.index, position=value.position)

    def _share_assignment(self, body: Body, statement: Assign) -> bool:
        """Make the target of `target = temporary` a part of the assignment that defines the temporary."""
        (target,), temp, previous = statement.targets, statement.value, body[-1]
        if not isinstance(previous, Assign):
            return False
        if previous.targets[0] is temp:
            self.uses[temp] -= 1
            previous.targets = [*previous.targets[0 if self.uses[temp] else 1 :], target]
            return True
        if self.uses[temp] != 1:
            return False
        return self._fill_pattern(previous, temp, target) or self._make_parallel(body, temp, target)

    def _fill_pattern(self, previous: Assign, temp: Expr, target: Expr) -> bool:
        """`(a, t, u) = v; x = t` is `(a, x, u) = v`, provided that only temporaries are bound after `t`."""
        pending = [(previous.targets, len(previous.targets) - 1)]
        while pending:
            holder, number = pending.pop()
            part = holder[number]
            if part is temp:
                holder[number] = target
                return True
            if part.op in ("tuple", "starred"):
                pending += [(part.operands, inner) for inner in range(len(part.operands))]
            elif part.op != "temp":
                break
        return False

    def _make_parallel(self, body: Body, temp: Expr, target: Expr) -> bool:
        """Recover `a, b = x, y`, which is compiled without a tuple for up to three items."""
        for count in (2, 3):
            run = [each for each in body[-count:] if isinstance(each, Assign) and len(each.targets) == 1]
            if len(run) != count or run[0].targets[0] is not temp:
                continue
            targets, values = [target, *(each.targets[0] for each in run[1:])], [each.value for each in run]
            if not all(each.op == "temp" and self.uses[each] == 1 for each in targets[1:]):
                # The compiler may store into distinct locals in reverse.
                if count == 3:
                    return False
                if targets[1].op == values[1].op == "tuple" and len(targets[1].operands) == len(
                    values[1].operands
                ):
                    targets[1:], values[1:] = targets[1].operands, values[1].operands
                if len({each.arg for each in targets if each.op == "variable"}) != len(targets):
                    return False
            if any(part is other.targets[0] for each in values for part in each.walk() for other in run):
                return False
            pattern, display = (Expr("tuple", None, items, target.position) for items in (targets, values))
            body[-count:] = [Assign([pattern], display, index=run[0].index, position=target.position)]
            return True
        return False


def _same_place(a: Expr, b: Expr) -> bool:
    if a is b:
        return True
    if a.op != b.op or a.op not in (*VARIABLES, "attr", "item", "build_slice") or a.arg != b.arg:
        return False
    return all(_same_place(x, y) for x, y in zip(a.operands, b.operands, strict=True))


def _leading_temps(statement: Statement) -> Iterator[tuple[_Slot, Expr]]:
    """The temporaries that `statement` reads, once and for certain, before it does anything else."""
    while isinstance(statement, Labeled):
        statement = statement.body[0]
    # None marks the point at which something other than an atom is evaluated.
    pending: list[tuple[_Slot, Expr] | None] = []

    def enter(expr: Expr) -> None:
        count = _EAGER_OPERANDS.get(expr.op, len(expr.operands))
        pending.extend(((expr, number), expr.operands[number]) for number in reversed(range(count)))

    if isinstance(statement, AugAssign | Delete):
        enter(statement.target)
    elif isinstance(statement, Assign):
        if statement.targets[0].op in ("attr", "item"):
            enter(statement.targets[0])
        pending.append(((statement, "value"), statement.value))
    elif not isinstance(statement, While | Try):
        names = [name for name in statement.EXPRESSIONS if name != "target" and getattr(statement, name)]
        pending += [((statement, name), getattr(statement, name)) for name in reversed(names)]
    while pending and (item := pending.pop()) is not None:
        expr = item[1]
        if expr.op == "temp":
            yield item
        elif expr.op != "const":
            if expr.op != "pair":
                pending.append(None)
            enter(expr)
