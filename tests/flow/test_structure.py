import sys
import textwrap
import types

import pytest

from bytelift.flow import analyze
from bytelift.flow.structure import tree
from tests.flow.evaluator import instantiate
from tests.flow.programs import random_program, record
from tests.flow.sources import define, two_entry_loop

#: Functions whose structured form prints as their source, on every version.
UNCHANGED = """
def f(a, /, b=1, *rest, k='x', **more):
    return g(a, *rest, k=k, **more)

def f(a, b):
    if a and (b or not g(a)):
        x = a if b is None else -b
    elif 0 < a <= b < 9:
        x = a or b and g()
    else:
        x = (a + b) * a ** (-b)
    g(x, x)

def f(rows):
    for i, (key, *values) in enumerate(rows):
        if not key:
            break
        while values and values[-1] != i:
            values.pop()
    else:
        g('complete')
    return g(rows, rows)

def f(a):
    while True:
        a = g(a)
        if a:
            break
        g()
    g(a)
    return a

def f(path):
    try:
        with open(path) as file:
            text = file.read()
    except (OSError, ValueError) as error:
        raise Failure(f"{path!r:>{error.width}} is \\"bad\\"") from error
    except KeyError:
        text = None
    else:
        g(text)
    finally:
        g(path)
    return g(text, text)

def f(a, i, j):
    a[i], a[j] = a[j], a[i]
    a[i:j, ::2] += a.T @ a
    i = j = {'k': [i, *a], **a}
    del a.x
    if (n := len(a)) > j:
        import os.path
        from math import pi as tau
    return lambda x, y=n: x + y + i

async def f(source, lock):
    async with lock as held:
        async for item in source:
            yield await held.send(item)

def f(items):
    with g():
        for item in items:
            if item:
                return (yield from item)
""".strip().split("\n\n")


def text_of(function):
    lines = str(analyze(function).structure).splitlines()
    return "\n".join(line.partition("  #")[0] for line in lines)


@pytest.mark.parametrize("source", UNCHANGED)
def test_prints_as_its_source(source):
    assert text_of(define(source)) == source


def test_comprehensions_are_expressions():
    comprehension = "{k: [v for v in k if v] for row in rows if row for k in row}"
    text = text_of(define(f"def f(rows): return {comprehension}"))
    # Up to 3.11 each is a function of its own.
    assert comprehension in text if sys.version_info >= (3, 12) else "return [v for v in .0 if v]" in text


def test_nodes_have_positions_and_functions_know_their_variables():
    outer = analyze(define("def f(a, *, b=2):\n def inner(c):\n  return a + c\n return inner")).structure
    assert [(each.name, each.kind, each.default and each.default.arg) for each in outer.parameters] == [
        ("a", "positional", None),
        ("b", "keyword_only", 2),
    ]
    (inner,) = outer.nested
    assert outer.cell_variables == inner.free_variables == ("a",)
    assert inner.body[0].value.position == (3, 3, 9, 14)


#: What the random programs leave out, and a piece of the text that must show it.
RARE_SYNTAX = [
    ((3, 11), "try: g()\nexcept* E as e: g(e)", "check_group_match($1, E)"),
    ((3, 11), "from .. import a, b\nfrom m import *", "import_star("),
    ((3, 11), "def f(x):\n class A(B, k=1):\n  y: int = x\n  def m(self): return super().m()", "k=1)"),
    ((3, 11), "match p:\n case {'k': [1, *r], **s} | P(r, y=s): g(r)", "match_class("),
    ((3, 11), "def f():\n global a\n a = +b\n del a", "del a"),
    ((3, 11), "def f():\n while True: pass", "while True:\n            pass"),
    ((3, 11), "async def f(): return [x async for x in g() if await x]", "async for x in"),
    ((3, 11), "try: g()\nexcept (a if b else 0 < c < 1 or d) as e: g(e)", "g(e)"),
    ((3, 12), "type A[T: int, *U, **P] = T\nclass C[T]:\n def m[V](self, x: T = V): pass", "typealias("),
    ((3, 14), "g(t'{a!r:>{b}} c')", 't"{a!r:>{b}}"'),
    ((3, 15), "lazy import m\ng([*x for x in y])", "__import__('m'"),
]


@pytest.mark.parametrize(("source", "shown"), [row[1:] for row in RARE_SYNTAX if row[0] <= sys.version_info])
def test_rare_syntax(source, shown):
    assert shown in str(analyze(compile(source, "<test>", "exec")).structure)


def test_a_shape_that_does_not_nest_gets_labels():
    function = define("""
        def f(a, b):
            match a:
                case [1, *_] | [_, 2]: b.append("either")
                case [x, y]: b.append(x + y)
            return b * 2
    """)
    structure = analyze(function).structure
    assert any(isinstance(each, tree.Labeled) for each in structure.walk())
    for subject in ([1], [0, 2], [3, 4], 5):
        assert instantiate(structure, {})(subject, []) == function(subject, [])


def test_except_star_keeps_its_meaning():
    function = define("""
        def f(errors, log):
            try:
                try:
                    if errors: raise ExceptionGroup("all", [kind() for kind in errors])
                except* KeyError as keys:
                    log.append(len(keys.exceptions))
                except* OSError:
                    log.append(1 / 0)
                else:
                    log.append("none")
            except Exception as left:
                log.append(repr(left))
            return log
    """)
    evaluate = instantiate(analyze(function).structure, {})
    for errors in ([], [KeyError, KeyError], [KeyError, TypeError], [TypeError, OSError, KeyError]):
        assert evaluate(errors, []) == function(errors, [])


def test_an_irreducible_loop_keeps_its_meaning():
    function = two_entry_loop()
    evaluate = instantiate(analyze(function).structure, {})
    assert [evaluate([], n) for n in range(8)] == [function([], n) for n in range(8)]


def spoil_dead_variables(frame, statement, done):
    live = statement.live_out if done else statement.live_in
    for name, cell in frame.cells.items():
        if name.rstrip("'") not in live and name not in frame.free_variables:
            cell.cell_contents = "spoiled"


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_random_programs_mean_what_they_do_in_cpython_even_with_dead_variables_spoiled(first):
    for seed in range(first, first + 100):
        check_program(seed)


def check_program(seed):
    source, code = random_program(seed)
    structure = analyze(code).structure
    for arguments in ((0, 1), (2, 0), (1, 2)):
        expected = record(lambda namespace: types.FunctionType(code, namespace), *arguments)
        found = record(
            lambda namespace: instantiate(structure, namespace, observe=spoil_dead_variables), *arguments
        )
        assert found == expected, f"seed {seed}\n{source}\n{structure}"


def test_twenty_thousand_blocks():
    body = "".join(f" if a == {n}: b += {n}\n" for n in range(10_000))
    flow = analyze(define(f"def f(a, b):\n for _ in a:\n{textwrap.indent(body, ' ')} return b"))
    assert len(flow.blocks) > 20_000
    assert len(flow.loops.loops[0].blocks) > 20_000 - 2
    assert flow.post_dominators.post_dominates(flow.loops.loops[0].header, flow.blocks[0])
    assert len(flow.structure.body[0].body) == 10_000


@pytest.mark.parametrize(
    "body",
    [
        "match a:\n" + "".join(f"  case {n}: b = {n}\n" for n in range(1500)) + " return g(b, b)",
        "for _ in a:\n" + "".join(f"  if b == {n}: continue\n  g()\n" for n in range(1500)),
        "return " + " or ".join(f"a == {n}" for n in range(1500)),
        "return " + " + ".join(["a"] * 400),
    ],
    ids=["cases", "continues", "or", "sum"],
)
def test_long_chains_need_no_recursion_and_little_indentation(body):
    text = str(analyze(define("def f(a, b):\n " + body)).structure)
    assert len(text) < 10 * len(body)
