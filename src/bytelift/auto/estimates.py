"""Guesses what compiling a loop or a function would save, without loading the compiler.

It reads the instructions once, with the objects that the frame holds now, and runs none of the program's
code. A wrong guess costs time and nothing else.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from types import (
    BuiltinFunctionType,
    CellType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from bytelift.cpython.frames import NULL, read_frame
from bytelift.cpython.instructions import Instruction, stack_effect
from bytelift.cpython.landings import TRIVIAL_OPS
from bytelift.cpython.packages import is_users_file
from bytelift.flow import Block, Flow

#: Nanoseconds saved: by an instruction that moves a value, by any other, and by arithmetic on numbers.
_MOVE, _STEP, _ARITHMETIC = 2, 8, 20
#: By a call of the user's own function, and of a built-in one.
_OWN_CALL, _BUILTIN_CALL = 60, 15
#: By indexing an array, by an operation on whole arrays, and by each element of a temporary that is fused.
_INDEXING, _ARRAY_OPERATION, _ELEMENT = 80, 500, 1.2
#: Lost by leaving native code and coming back.
_BREAK = -150
#: How often a block that an iteration may skip is taken to run. What breaks is mostly reporting, and rarer.
_SOMETIMES, _SELDOM = 0.5, 0.1

_COMPILED_MODULES = frozenset(
    {
        "array",
        "bisect",
        "builtins",
        "cmath",
        "collections",
        "heapq",
        "itertools",
        "math",
        "operator",
        "random",
    }
)
_UNCOMPILED_BUILTINS = frozenset({"compile", "eval", "exec", "input", "open", "print"})
_OPERATORS = frozenset({"binary", "unary", "compare"})
_IN_PLACE = frozenset({"+=", "-=", "*=", "/="})
_BREAKS = frozenset({"import_name", "import_from", "send", "raise"})

_UNKNOWN = object()


class _Array(NamedTuple):
    size: int
    ndim: int
    is_temporary: bool = False


def saved_per_tick(flow: Flow, header: int | None, frame: FrameType, *, is_repeated: bool) -> float:
    """The seconds saved by one iteration of the loop at `header`, or one call, without the loops within.

    A `yield` is a break unless the generator `is_repeated`, as one is that a loop makes and consumes.
    """
    reader, saved = _Reader(frame, len(flow.listing.slot_names)), 0.0
    for block, is_certain in _blocks(flow, header):
        for step in block.instructions:
            gain = _BREAK if step.op == "yield" and not is_repeated else reader.read(step)
            saved += gain * (1 if is_certain else _SOMETIMES if gain > 0 else _SELDOM)
    return saved * 1e-9


def _blocks(flow: Flow, header: int | None) -> Iterator[tuple[Block, bool]]:
    """The blocks that a tick stands for, without handlers, and whether each runs every time."""
    first = flow.blocks[0] if header is None else flow.block_of(header)
    loop = None if header is None else flow.loops.innermost.get(first)
    if header is not None and (loop is None or loop.header is not first):
        return
    ends = loop.latches if loop else [each for each in flow.order if each.instructions[-1].op == "return"]
    reached: set[Block | None] = {first}
    for block in flow.order:
        if block in reached:
            reached.update((block.fall_through, block.jump))
            if flow.loops.innermost.get(block) is loop:
                yield block, all(flow.dominators.dominates(block, end) for end in ends)


class _Reader:
    """Follows what each instruction is likely to work on."""

    def __init__(self, frame: FrameType, slot_count: int) -> None:
        self.namespaces = frame.f_globals, frame.f_builtins
        self.slots = read_frame(frame, slot_count, 0).slots
        self.stack: list[object] = []
        #: What the instructions so far have assigned, by slot or name, for what is not bound yet.
        self.assigned: dict[int | str, object] = {}

    def read(self, step: Instruction) -> float:
        """The nanoseconds that compiling it saves."""
        (popped, pushed), stack = stack_effect(step), self.stack
        stack[:] = (stack + [_UNKNOWN] * step.depth)[: step.depth]
        operands = stack[step.depth - popped :]
        del stack[step.depth - popped :]
        if step.op == "swap":
            stack[-1], stack[-step.arg] = stack[-step.arg], stack[-1]
        result, gain = self._outcome(step, operands)
        stack += [_abstract(result), *[NULL if step.op == "load_method" else _UNKNOWN] * pushed][:pushed]
        return gain

    def _outcome(self, step: Instruction, operands: list[Any]) -> tuple[object, float]:
        op, arg = step.op, step.arg
        usual = _BREAK if op in _BREAKS else _MOVE if op in TRIVIAL_OPS else _STEP
        if op in ("store_local", "store_name", "store_global"):
            self.assigned[arg] = operands[0]
        elif op in ("load_local", "load_cell", "load_name", "load_global"):
            return self._variable(arg), usual
        elif op in ("load_attr", "load_method"):
            return _attribute(operands[0], arg), usual
        elif op in ("call", "call_star"):
            callee = operands[0] if operands[0] is not NULL else operands[1]
            return _call(callee, operands[2:])
        elif op == "get_item":
            return _item(*operands)
        elif op == "set_item":
            return None, _item(*operands[1:])[1] + _fused(operands[0])
        elif op in _OPERATORS:
            return _operator(arg, operands)
        elif op == "const":
            return arg, usual
        elif op == "copy":
            return self.stack[-arg], usual
        elif op == "build_tuple":
            return tuple(operands), usual
        return {"null": NULL, "build_slice": slice(None)}.get(op, _UNKNOWN), usual

    def _variable(self, key: int | str) -> object:
        if isinstance(key, str):
            value = next(
                (dict.get(table, key) for table in self.namespaces if dict.__contains__(table, key)), NULL
            )
        else:
            value = self.slots[key]
        if type(value) is CellType:
            with suppress(ValueError):
                return value.cell_contents
        return self.assigned.get(key, _UNKNOWN) if value is NULL else value


def _abstract(value: Any) -> object:
    numpy: Any = sys.modules.get("numpy")
    if type(value) in (getattr(numpy, "ndarray", None), getattr(numpy, "memmap", None)):
        return _Array(value.size, value.ndim)
    return value


def _attribute(owner: Any, name: str) -> object:
    cls = type(owner)
    if owner is _UNKNOWN:
        return _UNKNOWN
    if cls is _Array:
        return owner if name in ("T", "real", "imag") else _abstract_method(name)
    if cls is ModuleType:
        return vars(owner).get(name, _UNKNOWN)
    tables = [_of_class(base, "__dict__") for base in _of_class(owner if cls is type else cls, "__mro__")]
    found = next((table[name] for table in tables if name in table), _UNKNOWN)
    if cls is not type and (found is _UNKNOWN or type(found) is MemberDescriptorType):
        with suppress(AttributeError):
            return object.__getattribute__(owner, name)
    return _UNKNOWN if type(found) in (property, staticmethod, classmethod) else found


def _abstract_method(name: str) -> object:
    found = vars(sys.modules["numpy"].ndarray).get(name)
    return found if type(found) is MethodDescriptorType else _UNKNOWN


def _package(thing: Any) -> str:
    """Of a class, a function or a method."""
    kind = type(thing)
    if kind is MethodDescriptorType:
        thing = thing.__objclass__
    elif kind is BuiltinFunctionType and thing.__module__ is None:
        thing = type(thing.__self__)
    elif kind not in (FunctionType, BuiltinFunctionType) and not issubclass(kind, type):
        thing = kind
    module = (
        thing.__module__
        if type(thing) in (FunctionType, BuiltinFunctionType)
        else _of_class(thing, "__module__")
    )
    if not isinstance(module, str):
        return ""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    is_own = module == "__main__" or (file and is_users_file(file))
    return "__main__" if is_own else module.partition(".")[0].lstrip("_")


def _of_class(cls: type, name: str) -> Any:
    """Without asking a metaclass."""
    return vars(type)[name].__get__(cls)


def _elementwise(operands: list[Any]) -> tuple[object, float] | None:
    arrays = [each for each in operands if type(each) is _Array]
    if not arrays:
        return None
    largest = max(arrays, key=lambda array: array.size)
    return largest._replace(is_temporary=True), _ARRAY_OPERATION + sum(map(_fused, arrays))


def _fused(operand: Any) -> float:
    return _ELEMENT * operand.size if type(operand) is _Array and operand.is_temporary else 0


def _call(callee: Any, arguments: list[Any]) -> tuple[object, float]:
    if callee is _UNKNOWN:
        return _UNKNOWN, 0
    if type(callee) is MethodType:
        callee = callee.__func__
    package = _package(callee)
    if package == "numpy":
        is_ufunc = type(callee) is sys.modules["numpy"].ufunc and callee.signature is None
        return (is_ufunc and _elementwise(arguments)) or (_UNKNOWN, _ARRAY_OPERATION)
    if package == "__main__":
        return _UNKNOWN, _OWN_CALL
    is_excepted = type(callee) is BuiltinFunctionType and callee.__name__ in _UNCOMPILED_BUILTINS
    if package not in _COMPILED_MODULES or is_excepted:
        return _UNKNOWN, _BREAK
    return _UNKNOWN, _ARRAY_OPERATION if type(callee) is FunctionType else _BUILTIN_CALL


def _is_foreign(value: Any) -> bool:
    if type(value) is int:
        return value.bit_length() > 63
    known = (*_COMPILED_MODULES, "numpy", "__main__")
    return type(value) is not _Array and _package(type(value)) not in known


def _operator(symbol: str, operands: list[Any]) -> tuple[object, float]:
    if any(map(_is_foreign, operands)):
        return _UNKNOWN, _BREAK
    if symbol.startswith("@"):
        arrays = [each for each in operands if type(each) is _Array]
        smallest = min(arrays, key=lambda array: array.size) if len(arrays) == 2 else _UNKNOWN
        return smallest, _ARRAY_OPERATION
    is_arithmetic = not any(type(each) in (str, bytes, list, tuple, set, dict) for each in operands)
    if symbol in _IN_PLACE and type(operands[0]) is _Array:
        return operands[0], _ARRAY_OPERATION + _fused(operands[1])
    return _elementwise(operands) or (_UNKNOWN, _ARITHMETIC if is_arithmetic else 0)


def _item(container: Any, key: Any) -> tuple[object, float]:
    kind = type(container)
    if kind is _Array:
        keys = key if type(key) is tuple else (key,)
        fixed = sum(not (each is None or each is ... or type(each) in (slice, _Array)) for each in keys)
        left = container.ndim - fixed
        if left <= 0:
            return _UNKNOWN, _INDEXING
        return _Array(int(container.size ** (left / container.ndim)), left), 2 * _INDEXING
    if _is_foreign(container):
        return _UNKNOWN, _BREAK
    if kind in (list, tuple, dict) and container and type(key) is not slice:
        return next(iter(container.values() if kind is dict else container)), _STEP
    return _UNKNOWN, _STEP
