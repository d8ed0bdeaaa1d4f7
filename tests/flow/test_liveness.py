import pytest

from bytelift.flow import analyze
from bytelift.flow.structure import tree
from tests.flow.sources import define

#: The body of `f(a, b, c)`, and the variables that are live at its start.
CASES = {
    "overwritten": ("a = b\nreturn a", "b"),
    "overwritten on one path": ("if b: a = 1\nreturn a", "ab"),
    "around a loop": ("for b in g():\n g(a)\n a = b", "a"),
    "del needs a binding": ("del a", "a"),
    "a handler sees the old value": ("try:\n a = g()\nexcept E:\n return a", "a"),
    "only the normal path reads it": ("try:\n a = g()\nexcept E:\n return b\nreturn a", "b"),
    "finally": ("try:\n return g()\nfinally:\n g(c)", "c"),
    "the name of an exception": ("try:\n g()\nexcept E as a:\n g(a)", ""),
    "a comprehension's variable": ("return [a for a in b]", "b"),
    "read after a comprehension shadows it": ("g([a for a in b])\nreturn a", "ab"),
    "read within a comprehension": ("return [a + c for a in b]", "bc"),
    "a cell overwritten before its capture": ("a = 1\nreturn lambda: a + b", "b"),
}


@pytest.mark.parametrize("name", CASES)
def test_live_at_the_start(name):
    body, expected = CASES[name]
    flow = analyze(define("def f(a, b, c):\n " + body.replace("\n", "\n ")))
    assert flow.live_at(flow.listing.start) == flow.live_in(flow.blocks[0]) == set(expected)
    assert flow.structure.body[0].live_in == set(expected)


def test_a_nested_function_keeps_a_variable_alive_only_where_its_definition_reaches():
    function = define("""
        def f(flag):
            if flag:
                x = 1
                def show(): return x
                x = 2
                unknown()
            else:
                x = 3
                unknown()
    """)
    (branch,) = analyze(function).structure.body
    assert ["x" in each.live_in for each in branch.body] == [False, True, True, True]
    assert ["x" in each.live_in for each in branch.orelse] == [False, False]


def test_a_comprehension_keeps_nothing_alive():
    flow = analyze(define("def f(a, b):\n g([a for _ in b])\n g()"))
    assert [each.live_in for each in flow.structure.body] == [{"a", "b"}, set()]


def test_a_store_to_a_free_variable_is_never_dead():
    inner = define("def f(x):\n def inner():\n  nonlocal x\n  x = 1\n  g()\n return inner")(0)
    assert analyze(inner).structure.body[1].live_in == {"x"}


def test_super_reads_the_first_argument():
    method = define("class f:\n def method(self, other):\n  return super()").method
    flow = analyze(method)
    assert flow.live_at(flow.listing.start) == {"self", "__class__"}


def test_the_slot_of_a_cell_is_needed_to_store_into_it():
    flow = analyze(define("def f(a, b):\n a = 1\n return lambda: a"))
    assert flow.live_before(flow.listing.start) == 0b01


def test_compound_statements_tell_what_enters_changes_and_leaves():
    function = define("""
        def f(rows, limit, log):
            total = 0
            for row in rows:
                if row > limit:
                    total += row
            while total > limit:
                total //= 2
            try:
                with log as out:
                    written = out(total)
            except OSError as error:
                written = 0
            return written
    """)
    found = {
        type(each): tuple(" ".join(sorted(names)) for names in (each.live_in, each.changes, each.live_out))
        for each in analyze(function).structure.walk()
        if each.bodies()
    }
    assert found == {
        tree.For: ("limit log rows total written", "row total", "limit log total written"),
        tree.If: ("limit log row total written", "total", "limit log total written"),
        tree.While: ("limit log total written", "total", "log total written"),
        # `written` is live on entry because the manager may swallow an exception before it is assigned.
        tree.Try: ("log total written", "error out written", "written"),
        tree.With: ("log total written", "out written", "written"),
    }
