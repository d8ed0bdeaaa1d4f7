"""For rules that take over the computing of an expression, or build one of NumPy's functions from others."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from bytelift.capture import calls
from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Deferred, Scalar, Value
from bytelift.library.numpy import jobs
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.expressions import ArrayLike, Expression, converted, tree
from bytelift.library.numpy.pieces import PYTHON_GAIN
from bytelift.library.numpy.values import Array

F = TypeVar("F", bound=Callable[..., Any])
_LOOKAHEAD = 16


def members_of(c: Capture, source: ArrayLike) -> list[Expression]:
    """The operations that are still to be computed for it."""
    return tree(c, source, set()) if isinstance(source, Expression) and source not in c.path.computed else []


def borrows_loops(c: Capture, source: ArrayLike) -> bool:
    return any(isinstance(member.operation.how, tuple) for member in members_of(c, source))


def taken_over(c: Capture, source: ArrayLike) -> ArrayLike:
    """Compute all else that is pending, and the source too if the program will use it again."""
    c.settle(source if isinstance(source, Expression) else None)
    return in_memory(c, source) if source in c.path.computed else source


def reusable(c: Capture, source: ArrayLike) -> ArrayLike:
    """For a second pass, plain arithmetic is cheaper to repeat than to store."""
    return in_memory(c, source) if borrows_loops(c, source) else taken_over(c, source)


def discharge(c: Capture, source: ArrayLike, result: Array) -> None:
    """As the input of something that has been computed, the source is not computed again for its warnings."""
    if source in c.path.pending and isinstance(source, Expression):
        c.path.computed = c.path.computed | {converted(c, source, source.kind): result}


def become(c: Capture, expression: Expression, result: Array) -> None:
    """The end of a `compute`."""
    c.path.computed = c.path.computed | {expression: result}
    c.replace({expression: result})


def as_numpys_own(c: Capture, earlier: tuple[Deferred, ...]) -> None:
    """What has been deferred since would warn from a line of NumPy's, so only NumPy can issue the warning."""
    for each in c.path.pending:
        if isinstance(each, Expression) and each not in earlier and each.operation.traits & jobs.FLAGGING:
            each.operation = each.operation._replace(traits=each.operation.traits | jobs.FRAGILE)


def step(c: Capture, function: Any, *args: Value, **keywords: Value) -> Any:
    """A call inside one of NumPy's functions."""
    earlier = c.path.pending
    result = c.single(c.apply(function, *args, **keywords))
    as_numpys_own(c, earlier)
    return result


def require(c: Capture, test: Value, reason: str) -> None:
    """Guard that a bool, or all in an array of them, is true."""
    c.guard(c.truth(test if isinstance(test, Scalar) else step(c, np.all, test)), reason)


def composite(functions: Any, *patterns: Any) -> Callable[[F], F]:
    """Define one of NumPy's functions in plain Python, by the same steps and with no side effect.

    With None for the function, it defines a step that other composites can call.
    """

    def define(body: F) -> F:
        @rule(functions or body, *patterns)
        def apply(c: Capture, *args: Value, **keywords: Value) -> Result | None:
            earlier = c.path.pending

            def finish(value: Value) -> Value:
                as_numpys_own(c, earlier)
                c.gain(PYTHON_GAIN)
                return value

            result = calls.inline_library(c, body, args, keywords)
            return None if result is None else c.then(result, finish)

        return body

    return define


def expect(condition: Any) -> None:
    """In a composite: the call is left to NumPy unless this holds."""
    raise NotImplementedError


@rule(expect, Value)
def _expect(c: Capture, condition: Value) -> Value:
    c.guard(c.truth(condition), "arguments that only NumPy handles")
    return NONE


def is_consumed_by(c: Capture, op: str) -> bool:
    """Whether this instruction has the op, or the first that uses its result, so that no other sees that."""
    this, *following = c.frame.activation.source.listing.instructions[
        c.frame.index : c.frame.index + _LOOKAHEAD
    ]
    depth = 1
    for each in following:
        # A comprehension may set up its variables and its result first.
        if each.op == "swap":
            depth = {1: each.arg, each.arg: 1}.get(depth, depth)
        elif each.op == "take_local" or (
            each.op in ("build_list", "build_set", "build_map") and not each.arg
        ):
            depth += 1
        else:
            return this.op == op or (each.op == op and depth == 1)
    return False
