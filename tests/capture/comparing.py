"""Runs a function with and without the JIT, on fresh arguments each time."""

import bytelift
from tests.oracle import differences, fresh_compiler, ran_native_code


def observe(function, arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__, str(error)


def assert_same(function, make_arguments, *, state=lambda *arguments: None, breaks=False, calls=5):
    """Without `breaks`, the last call must stay in native code. Early calls may leave it to learn types."""

    def run(function):
        arguments = make_arguments()
        return observe(function, arguments), state(*arguments)

    def taken():
        return {
            (each.line, each.reason): each.taken for each in bytelift.explain(jitted).breaks if each.taken
        }

    expected = run(function)
    with fresh_compiler():
        jitted = bytelift.jit(function)
        for _ in range(calls):
            before = taken()
            assert not list(differences(expected, run(jitted)))
        assert ran_native_code(jitted)
        assert breaks or taken() == before, str(bytelift.explain(jitted))


def assert_same_at_every_exit(function, make_arguments, *, state=lambda *arguments: None, stride=1):
    def run(function):
        arguments = make_arguments()
        return observe(function, arguments), state(*arguments)

    expected = run(function)
    with fresh_compiler():
        jitted = bytelift.jit(function)
        run(jitted)
        checks = max(region.checks for region in bytelift.explain(jitted).regions)
    assert checks
    for number in range(0, checks, stride):
        with fresh_compiler(forced_exit=number):
            found = list(differences(expected, run(bytelift.jit(function))))
            assert not found, f"at exit {number}: {found}"
