"""Guesses, from names alone, whether a call will spend its time in a loop of the user's.

Such a call is worth compiling even if it is only made once. A wrong guess costs time and nothing else.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from bytelift.capture.source import Source, source_of
from bytelift.cpython.landings import TRIVIAL_OPS
from bytelift.cpython.packages import is_users_file
from bytelift.cpython.raw import has_loop

_MOST_FUNCTIONS = 40
#: So many instructions save more than a few breaks among them cost. One on arrays saves more than others.
_SUBSTANTIAL, _ARRAY_WEIGHT = 60, 4
_CACHED = type(functools.cache(print))
#: Their Python code checks arguments and keeps books, and the work is done in compiled code.
_PACKAGES = ("scipy", "pandas", "xarray", "matplotlib", "sklearn", "skimage", "h5py")
_OF_TORCH = (
    "optim distributed nn.parallel nn.utils nn.init utils.data autograd.function autograd.profiler"
    " autograd.functional _functorch _dynamo"
)
_MACHINERY = tuple(f"{name}." for name in (*_PACKAGES, *(f"torch.{name}" for name in _OF_TORCH.split())))
_NOT_USERS = frozenset({*sys.stdlib_module_names, "numpy", *_PACKAGES})


def is_users(name: object) -> bool:
    return isinstance(name, str) and name.partition(".")[0] not in _NOT_USERS


def is_machinery(function: object) -> bool:
    """Whether it is a library's, and keeps books rather than computes. Capturing it would waste seconds."""
    module = function.__globals__.get("__name__") if type(function) is FunctionType else None
    return isinstance(module, str) and f"{module}.".startswith(_MACHINERY)


def is_of_torch(cls: type | None) -> bool:
    """Whether it is a class of tensors or of modules. Each operation on those takes microseconds."""
    torch = sys.modules.get("torch")
    bases = getattr(torch, "Tensor", None), getattr(getattr(torch, "nn", None), "Module", None)
    return any(base is each for each in (cls.__mro__ if torch and cls is not None else ()) for base in bases)


def is_tensor(cls: type | None) -> bool:
    return cls is not None and getattr(sys.modules.get("torch"), "Tensor", None) in cls.__mro__


def _functions_named(names: Iterable[str], namespace: dict[str, Any]) -> Iterator[FunctionType]:
    """Those that are globals, or belong to a class or a module that is one."""
    owners = [value for value in list(namespace.values()) if type(value) in (type, ModuleType)]
    tables = [namespace, *map(vars, owners)]
    for name in names:
        for table in tables:
            found = table.get(name)
            found = vars(found).get("__init__") if type(found) is type else found
            found = vars(found).get("__wrapped__") if type(found) is _CACHED else found
            if type(found) is FunctionType and is_users(found.__module__):
                yield found


def _helpers(function: FunctionType) -> Iterator[FunctionType]:
    """Those that it names, or has in its closure, as a decorator's wrapper does."""
    yield from _functions_named(function.__code__.co_names, function.__globals__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            if type(found := cell.cell_contents) is FunctionType and is_users(found.__module__):
                yield found


def _holds_loop(code: object) -> bool:
    """A comprehension or a generator expression may be a code object of its own."""
    return isinstance(code, CodeType) and (has_loop(code) or any(map(_holds_loop, code.co_consts)))


def reaches_loop(functions: Iterable[FunctionType]) -> bool:
    pending = list(functions)
    seen: set[FunctionType] = set()
    while pending and len(seen) < _MOST_FUNCTIONS:
        function = pending.pop(0)
        if function not in seen:
            seen.add(function)
            code = function.__code__
            is_recursive = code.co_name in code.co_names
            if is_users(function.__module__) and (is_recursive or _holds_loop(code)):
                return True
            pending += _helpers(function)
    return False


def _weight(function: FunctionType) -> int:
    """Roughly, the instructions of a call, or those between two yields."""
    code, flow = function.__code__, source_of(function.__code__).flow
    blocks = flow.loops.innermost if code.co_flags & inspect.CO_GENERATOR else flow.order
    uses_numpy = any(function.__globals__.get(name) is sys.modules["numpy"] for name in code.co_names)
    size = sum(step.op not in TRIVIAL_OPS for block in blocks for step in block.instructions)
    return size * (_ARRAY_WEIGHT if uses_numpy else 1)


def is_substantial(function: FunctionType) -> bool:
    """Whether a function in the user's files does enough, in a call or between two yields, to have ports."""
    code = function.__code__
    if not is_users_file(code.co_filename):
        return False
    for loop in source_of(code).headers.values():
        if all(step.op != "yield" for block in loop.blocks for step in block.instructions):
            return True
    helpers = {each for each in _helpers(function) if each.__code__ is not code}
    return reaches_loop(helpers) or sum(map(_weight, (function, *helpers))) >= _SUBSTANTIAL


def calls_loop(source: Source, index: int, namespace: dict[str, Any]) -> bool:
    """For the calls between a port and the next."""
    following = min((port for port in source.ports if port > index), default=None)
    steps = source.listing.instructions[index:following]
    names = [step.arg for step in steps if step.op in ("load_global", "load_method", "load_attr")]
    defines_loop = any(_holds_loop(step.arg) for step in steps if step.op == "const")
    return defines_loop or reaches_loop(_functions_named(names, namespace))
