"""Ways of defining and calling functions that stay in native code."""

import functools

import bytelift
from tests.capture.comparing import assert_same
from tests.oracle import fresh_compiler


def line(x, slope=1.0, *, offset=0.0):
    return slope * x + offset


def names(**options):
    return list(options)


def forwarding(*args, **options):
    return line(*args, **options)


def test_double_star():
    def run(options):
        total = 0.0
        for i in range(9):
            total += line(i, **options) + forwarding(i) + forwarding(i, offset=i) + line(**options, x=2)
        return total

    assert_same(run, lambda: ({"slope": 2.0, "offset": 0.5},))


def test_the_order_and_clashes_of_keywords():
    def run(tables):
        return [names(**table, c=1) for table in tables]

    tables = [{"a": 1, "b": 2}, {"b": 1, "a": 2}, {}, {"a": 1, "d": 2}] * 3
    assert_same(run, lambda: (tables,), breaks=True)
    assert_same(run, lambda: ([*tables, {"a": 1, "c": 2}],), breaks=True)


def test_partial():
    def run(f, g):
        total = 0.0
        for i in range(9):
            total += f(i) + f(i, offset=1.0) + g(2.0)
        return total

    assert_same(run, lambda: (functools.partial(line, offset=3.0), functools.partial(line, 5)))


def test_annotations_keyword_defaults_and_nonlocal():
    def run(n):
        count = 0

        def step(x: float, *, by: int = 2) -> float:
            nonlocal count
            count += by
            return x + count

        total = 0.0
        for _ in range(n):
            total = step(total) + step(0.5, by=1)
        return total, count, step

    def described(n):
        *numbers, step = run(n)
        return numbers, step

    assert_same(lambda n: described(n)[0], lambda: (9,))
    step = bytelift.jit(run)(9)[2]
    assert (step.__annotations__, step.__kwdefaults__) == (
        {"x": float, "by": int, "return": float},
        {"by": 2},
    )


def announced_sum(n):
    print(end="")
    total = 0
    for i in range(n):
        total += i
    return total


def test_a_loop_behind_breaks_is_compiled_in_the_first_call():
    def run(n):
        print(end="")
        return announced_sum(n)

    with fresh_compiler(debug=False):
        assert bytelift.jit(run)(10_000) == 49_995_000
        assert any(region.entries for region in bytelift.explain(bytelift.jit(announced_sum)).regions)


def test_items_of_several_classes_do_not_share_an_example():
    def run(items):
        total = 0
        for item in items:
            if item is not None:
                total += len(item)
        return total

    assert_same(run, lambda: (["ab", None, [1], "c", None] * 4,), calls=10)
