"""What routines can do beyond arithmetic. The translator gives these names their meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from bytelift.ir.nodes import EVERYTHING, Callee, Node
from bytelift.ir.types import F64, I8, I16, I32, I64, VOID, Type, vector

if TYPE_CHECKING:
    from bytelift.ir.builder import Builder

R = TypeVar("R")


class Intrinsic(Generic[R]):
    """`expand(builder, *arguments)` gets nodes for run-time values and Python values for the rest."""

    def __init__(self, expand: Callable[..., Node | None]) -> None:
        self.expand = expand

    def __call__(self, *arguments: Any) -> R:
        raise TypeError("intrinsics only exist in compiled routines")


def word(b: Builder, value: Any) -> Node:
    """A number as routines hold it: a 64-bit integer or a double."""
    node = value if isinstance(value, Node) else b.node(value)
    if node.type is I64:
        return node
    return b.convert("fpext", node, F64) if node.type.is_float else b.resize(node, I64, signed=True)


def _load(type_: Type) -> Intrinsic[Any]:
    return Intrinsic(lambda b, address: word(b, b.load(type_, b.node(address), 0, EVERYTHING)))


def _store(type_: Type) -> Intrinsic[Any]:
    def expand(b: Builder, address: Any, value: Any) -> None:
        node = b.node(value, type_)
        b.store(
            b.node(address), 0, node if type_.is_float else b.resize(node, type_, signed=True), EVERYTHING
        )

    return Intrinsic(expand)


def _effect(op: str, type_: Type) -> Intrinsic[Any]:
    def expand(b: Builder, *args: Any) -> Node | None:
        node = b.copy(Node(op, type_), tuple(word(b, arg) for arg in args))
        return None if type_ is VOID else word(b, node)

    return Intrinsic(expand)


class _Library(Generic[R]):
    """`library.name(...)` calls the C function of that name."""

    def __init__(self, result: Type) -> None:
        self._result = result

    def __getattr__(self, name: str) -> Intrinsic[R]:
        callee = Callee(name, self._result)
        return Intrinsic(lambda b, *args: word(b, b.call(callee, *(word(b, arg) for arg in args))))


#: Narrow loads extend the sign.
load: Intrinsic[int] = _load(I64)
load32: Intrinsic[int] = _load(I32)
load16: Intrinsic[int] = _load(I16)
load8: Intrinsic[int] = _load(I8)
load_float: Intrinsic[float] = _load(F64)
store, store32, store16, store8, store_float = (_store(type_) for type_ in (I64, I32, I16, I8, F64))
#: copy_block(target, source, bytes) copies a constant number of bytes.
copy_block = Intrinsic[None](
    lambda b, target, source, size: b.store(
        target, 0, b.load(vector(I64, size // 8), source, 0, EVERYTHING), EVERYTHING
    )
)
#: C functions by what they return: a pointer or a size, an int, a double.
c_word, c_int, c_double = _Library[int](I64), _Library[int](I32), _Library[float](F64)
#: call(address, *words) calls a function that returns a word, call_int an int, and call_float a double.
call: Intrinsic[int] = _effect("call_address", I64)
call_int: Intrinsic[int] = _effect("call_address", I32)
call_float: Intrinsic[float] = _effect("call_address", F64)
#: atomic_add(address, amount) returns the old word, and orders all memory accesses around it.
atomic_add: Intrinsic[int] = _effect("atomic_add", I64)
#: swap_if(address, expected, new) replaces the word if it is as expected, says whether it was, and orders
#: too.
swap_if: Intrinsic[int] = _effect("swap_if", I64)
#: Tells the processor that this is a wait loop.
pause = _effect("pause", VOID)
#: Both accept null.
retain, release = _effect("retain", VOID), _effect("release", VOID)
float_flags: Intrinsic[int] = _effect("float_flags", I64)
#: scratch(bytes) reserves stack space for the whole call.
scratch = Intrinsic[int](lambda b, size: b.append("scratch", I64, (), size))
#: op(name, *operands) and convert(name, operand, type) reach any pure operation of the IR.
op = Intrinsic[Any](lambda b, name, *operands: b.op(name, *operands))
convert = Intrinsic[Any](lambda b, name, operand, type_: b.convert(name, b.node(operand), type_))
#: The address of a Python object, of a Symbol, and of a routine.
address = Intrinsic[int](lambda b, value: b.convert("bitcast", b.object(value), I64))
linked = Intrinsic[int](lambda b, symbol: b.symbol(symbol))
entry_point = Intrinsic[int](lambda b, routine: b.address_of(routine.callee))
