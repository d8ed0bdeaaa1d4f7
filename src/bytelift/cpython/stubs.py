"""Code that stands in for a function's own until its first call, so that decorating costs next to nothing.

A stub asks its starter for a function, and hands its arguments over to it::

        goto start
    call:
        return function(*arguments)
    start:
        RESUME
        function = starter(*closure)
        goto call

CPython takes a frame that stands before its RESUME for one that is still being set up, and leaves it out of
tracebacks, `sys._getframe` and the stack levels of warnings. So the function never sees the stub.
"""

from dis import COMPILER_FLAG_NAMES, Positions
from functools import cache
from types import CodeType

from bytelift.cpython.raw import Raw, assemble
from bytelift.cpython.versions import CALL_OPCODES, NULL_BELOW_CALLABLE

#: The flags of a code object by name. Importing inspect would be slow.
_FLAGS = {name: flag for flag, name in COMPILER_FLAG_NAMES.items()}
_NOT_PLAIN = sum(
    _FLAGS[name] for name in ("VARARGS", "VARKEYWORDS", "GENERATOR", "COROUTINE", "ASYNC_GENERATOR")
)
#: Profilers tell code objects apart by name.
_SUFFIX = " (first call)"


class StandIn:
    """The last constant of other code that stands for `plain`, as code with ticks does."""

    __slots__ = ("plain",)
    plain: CodeType


def can_have_stub(code: CodeType) -> bool:
    """Only positional arguments can be handed over without keeping them alive."""
    return not (code.co_flags & _NOT_PLAIN or code.co_kwonlyargcount)


def build_stub(code: CodeType, starter: object) -> CodeType:
    """It keeps `code` among its constants, where cloudpickle looks for the globals that a function needs."""
    template = _template(code.co_argcount, len(code.co_freevars))
    return code.replace(
        co_name=code.co_name + _SUFFIX,
        co_code=template.co_code,
        co_linetable=template.co_linetable,
        co_cellvars=(),
        co_exceptiontable=b"",
        co_varnames=code.co_varnames[: code.co_argcount],
        co_nlocals=code.co_argcount,
        co_stacksize=code.co_argcount + len(code.co_freevars) + 3,
        co_consts=(None, starter, code),
    )


def behind_stub(code: CodeType) -> CodeType:
    """The code that a stub stands for. Any other code stands for itself."""
    last = code.co_consts[-1] if code.co_consts else None
    if isinstance(last, StandIn):
        return last.plain
    return code.co_consts[-1] if code.co_name.endswith(_SUFFIX) else code


@cache
def _template(count: int, free_count: int) -> CodeType:
    def null(*, below: bool) -> list[Raw]:
        return [Raw("PUSH_NULL")] if below == NULL_BELOW_CALLABLE else []

    def call(count: int) -> list[Raw]:
        return [Raw(opname, count) for opname in CALL_OPCODES]

    arguments = [Raw(opname, slot) for slot in range(count) for opname in ("LOAD_FAST", "DELETE_FAST")]
    hand_over = [*null(below=False), *arguments, *call(count), Raw("RETURN_VALUE")]
    start = [Raw("RESUME"), *null(below=True), *null(below=True), Raw("LOAD_CONST", 1), *null(below=False)]
    raws = [
        *([Raw("COPY_FREE_VARS", free_count)] if free_count else []),
        Raw("JUMP_FORWARD", target=start[0]),
        *hand_over,
        *start,
        *(Raw("LOAD_FAST", count + cell) for cell in range(free_count)),
        *call(free_count),
        Raw("JUMP_NO_INTERRUPT", target=hand_over[0]),
    ]
    template = (lambda: None).__code__
    for raw in raws:
        raw.position = Positions(template.co_firstlineno, template.co_firstlineno)
    return assemble(raws, template, co_consts=(None, None))
