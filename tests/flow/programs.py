"""Seeded random programs that are rich in control flow, and a way to record all that a run of one does."""

import inspect
import random
import sys
import types
import warnings

VARIABLES = "abcd"


class ProgramWriter:
    """Writes a function `f(a, b)`, generator or coroutine. `{e}` is an expression and `{v}` a variable."""

    EXPRESSIONS = (
        *("note({e})", "note({e})", "note({e}, {e})", "note({e}, key={e})", "risky({e})", "({e} + {e})"),
        *("({e} and {e})", "({e} or {e})", "({e} and {e} or {e})", "(({e} or {e}) and {e})", "(not {e})"),
        *("({e} if {e} else {e})", "({e} < {e})", "({e} <= {e} < {e})", "({e} != {e} < {e} in (1, 2))"),
        *(
            "(note({e}) is None)",
            "({e} not in [{e}, {e}])",
            "(-{e})",
            "(7 // {e})",
            "box.value",
            "items[{e}]",
        ),
        *("note(*[{e}, {e}], {e})", "note({e}, **{{'key': {e}}})", "len({{{e}: {e}, **{{1: {e}}}}})"),
        *("len(f'{{ {v}!r}}-{{note({v}):>{{3}}}}')", "sum(items[{e}:{e}])", "box.note({e})", "({v} := {e})"),
        *("sum([{i} for {w} in span({p})])", "sum([{i} for {w} in span({p}) if {i} for k in span({i})])"),
        *("len({{{i}: {i} for {w} in span({p}) if {i} if {i}}})", "any({i} for k in span({p}))"),
        *("sum([g() for g in [lambda: {v} + k for k in span({p})]])", "(lambda k, m={p}: k + m + {v})({e})"),
    )
    SIMPLE = (
        *("{v} = {e}", "{v} = {e}", "{v} += {e}", "note({e})", "note({e})", "risky({e})", "{e}", "pass"),
        *(
            "{v} = {v} = {e}",
            "{v}, {v} = {e}, {e}",
            "{v}, {v}, {v} = {e}, {e}, {e}",
            "a, b = b, a",
            "del {v}",
        ),
        *("{v}, *rest, (box.value, {v}) = {e}, 1, ({e}, 2)", "items[{e}], items[{e}] = {e}, {e}"),
        *("items[{e}] += {e}", "box.value -= {e}", "items[{e}:2] += []", "box.value = {v} = {e}"),
        *("assert {e}, {e}", "from math import floor, ceil"),
    )
    LEAVING = ("return {e}", "return", "return 7", "raise KeyError({e})", "raise", "raise OSError from None")
    COMPOUND = (
        *("if {e}:{B}", "if {e}:{B}\nelse:{B}", "if {e}:{B}\nelif {e}:{B}\nelse:{B}"),
        *("while fuel() and {e}:{L}", "while fuel():{L}\nelse:{B}", "while True:\n if not fuel(): break{L}"),
        *("for {v} in span({e}):{L}", "for {v}, box.value in enumerate(span({e})):{L}\nelse:{B}"),
        *("try:{B}\nexcept KeyError:{B}", "try:{B}\nexcept:{B}", "try:{B}\nfinally:{B}"),
        "try:{B}\nexcept (KeyError if {e} else OSError) as error:{B}\nexcept Exception as e:{B}\nelse:{B}",
        "try:{B}\nexcept Exception as error:\n note(type(error) is KeyError){B}\nfinally:{B}",
        *("with Manager({e}):{B}", "with Manager({e}) as {v}, Manager({e}):{B}"),
        "match {e}:\n case 0 | 1:{C}\n case int({v}) if {e}:{C}\n case _:{C}",
        "match [{e}, {{'k': {e}}}]:\n case [1, *_] | [_, 2]:{C}\n case [{v}, {{'k': 0 | 2 as k}}]:{C}",
        "def g(k={p}, *more, m=1):\n nonlocal d\n d = k + m + {v}\ng()",
    )
    BY_KIND = {  # noqa: RUF012
        "def": ((), ()),
        "generator": (("(yield {e})", "(yield from pair({e}))"), ()),
        "async": (
            ("(await pause({e}))",),
            (
                "async for {v} in Steps({e}):{L}\nelse:{B}",
                "async with Manager({e}) as {v}:{B}",
                "{v} = sum([await pause({i}) async for k in Steps({p}) if {i}])",
            ),
        ),
    }

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kind = self.random.choice(["def", "def", "generator", "async"])

    def program(self):
        head = f"{'async ' * (self.kind == 'async')}def f(a, b):\n c, d = 1, 2"
        return head + self.block(self.random.choice([1, 2, 3]), False, self.random.randint(1, 4)) + "\n"

    def expand(self, template, depth, in_loop=False, plain=False):
        nesting = 2 if depth is None else depth
        parts = {
            "v": lambda: self.random.choice(VARIABLES),
            "w": lambda: self.random.choice("ak"),
            "e": lambda: self.expression(self.random.randint(0, 2) if depth is None else depth - 1, plain),
            # Within a comprehension or a default, where `:=` and `yield` are restricted.
            "i": lambda: self.expression(nesting - 1, True),
            "p": lambda: self.expression(nesting - 1, True),
        }
        return template.format_map(Lazy(parts | (in_loop or {})))

    def expression(self, depth, plain):
        if depth <= 0:
            return self.random.choice([*VARIABLES, *VARIABLES, "0", "1", "2"])
        choices = self.EXPRESSIONS + (() if plain else self.BY_KIND[self.kind][0] * 4)
        return self.expand(
            self.random.choice([c for c in choices if not (plain and ":=" in c)]), depth, plain=plain
        )

    def block(self, depth, in_loop, length=None):
        statements = [self.statement(depth, in_loop) for _ in range(length or self.random.randint(1, 2))]
        return "".join("\n " + line for statement in statements for line in statement.split("\n"))

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if depth and roll < 0.6:
            blocks = {
                "B": lambda: self.block(depth - 1, in_loop),
                "L": lambda: self.block(depth - 1, True),
                "C": lambda: self.block(depth - 1, in_loop).replace("\n", "\n "),
            }
            return self.expand(self.random.choice(self.COMPOUND + self.BY_KIND[self.kind][1]), None, blocks)
        if roll > 0.8:
            leaving = self.random.choice(self.LEAVING + ("break", "continue") * 4 * in_loop)
            return self.expand(self.random.choice(["", "if {e}: ", "if {e}:\n "]) + leaving, None)
        return self.expand(self.random.choice(self.SIMPLE), None)


class Lazy(dict):
    def __getitem__(self, key):
        return super().__getitem__(key)()


def random_program(seed):
    """The source and the code object of a function."""
    source = ProgramWriter(seed).program()
    with warnings.catch_warnings(action="ignore"):
        module = compile(source, f"<program {seed}>", "exec")
    return source, next(each for each in module.co_consts if isinstance(each, types.CodeType))


class Thrown(KeyError):
    """Thrown into a generator. Its context depends on how many generators deep the suspended code is."""


def describe(exception):
    """The type of an exception and of those it arose from. Free and local variables fail alike."""
    if exception is None:
        return None
    kind = NameError if isinstance(exception, NameError) else type(exception)
    return kind.__name__, None if kind is Thrown else describe(exception.__context__)


def environment(log):
    """The globals of a random program. Each call is recorded in `log`, with the exception being handled."""
    budget = iter(range(12))

    def note(*values, key=0):
        log.append((values, key, describe(sys.exception())))
        return (sum(values) + key + len(log)) % 3

    def risky(value):
        if note(value) == 0:
            raise KeyError(value)
        return value

    def pair(value):
        return (yield value) + (yield note(value))

    @types.coroutine
    def pause(value):
        return (yield value)

    class Manager:
        def __init__(self, swallows):
            self.swallows = swallows

        def __enter__(self):
            return note(-1)

        def __exit__(self, kind, exception, traceback):
            log.append(("exit", describe(exception), describe(sys.exception())))
            return self.swallows and not isinstance(exception, GeneratorExit)

        async def __aenter__(self):
            return await pause(self.__enter__())

        async def __aexit__(self, *details):
            return await pause(1) and self.__exit__(*details)

    class Steps:
        def __init__(self, count):
            self.left = count % 3 + 1

        def __aiter__(self):
            return self

        async def __anext__(self):
            self.left -= 1
            if self.left < 0:
                raise StopAsyncIteration
            return await pause(self.left)

    return {
        **{each.__name__: each for each in (note, risky, pair, pause, Manager, Steps)},
        "fuel": lambda: next(budget, None) is not None,
        "span": lambda count: range(note(count) + 1),
        "box": types.SimpleNamespace(value=1, note=note),
        "items": [2, 0, 1, 1],
    }


def record(make_function, *arguments):
    """All that can be seen of a call of `make_function(globals)`. A generator gets values and one error."""
    log = []
    namespace = environment(log)
    try:
        result = make_function(namespace)(*arguments)
        if inspect.isgenerator(result) or inspect.iscoroutine(result):
            log.append(result.send(None))
            while True:
                log.append(result.throw(Thrown()) if len(log) == 9 else result.send(len(log) % 3))
    except StopIteration as stop:
        result = stop.value
    except Exception as exception:
        result = describe(exception)
    return repr((log, result, namespace["box"].value, namespace["items"]))
