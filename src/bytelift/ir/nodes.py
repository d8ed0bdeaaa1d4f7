"""Nodes, blocks and functions, and what they refer to outside themselves."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from types import CodeType
from typing import Any

from bytelift.graph import reverse_postorder
from bytelift.ir.records import record
from bytelift.ir.types import I64, Type

# Memory is split into classes that never overlap. Any other string names a class too.
ARRAY_DATA, LISTS, DICTS, CELLS, CLASSES = "array data", "lists", "dicts", "cells", "classes"
#: Written by whatever creates an object, and read by nothing.
ALLOCATOR = "allocator"
#: Never written while a region runs: the value of a float, the shape of an array.
FROZEN = "frozen"
#: All classes but FROZEN. A load from it is never merged with another, or moved.
EVERYTHING = "everything"

serial_numbers = count()


class Node:
    """An operation, and the value that it defines. Constants belong to no block."""

    __slots__ = ("args", "attr", "block", "high", "hint", "id", "low", "op", "type")

    def __init__(self, op: str, type_: Type, args: tuple[Node, ...] = (), attr: Any = None) -> None:
        self.op = op
        self.type = type_
        self.args = args
        self.attr = attr
        self.id = next(serial_numbers)
        self.block: Block | None = None
        #: Bounds that hold for an integer wherever it is used.
        self.low, self.high = type_.low, type_.high
        #: The value that an integer had in the call being captured. It steers bets and proves nothing.
        self.hint: int | None = None

    def __repr__(self) -> str:
        return f"<{self.op} {self.type} {self.attr if self.op == 'const' else f'#{self.id}'}>"

    @property
    def constant(self) -> Any:
        """The number that this node always is, or None."""
        return self.attr if self.op == "const" else None

    def narrow(self, low: int, high: int) -> Node:
        """Record bounds that hold from the node's definition on."""
        self.low, self.high = max(self.low, low), min(self.high, high)
        return self


class Block:
    """Parameters, then nodes, the last of which leaves the block. Only `jump` passes arguments."""

    __slots__ = (
        "bit",
        "dominators",
        "is_header",
        "is_off_example",
        "memory",
        "nodes",
        "params",
        "successors",
    )

    def __init__(self, number: int, dominators: int, memory: dict[str, int]) -> None:
        self.params: list[Node] = []
        self.nodes: list[Node] = []
        self.successors: tuple[Block, ...] = ()
        # While the block is built: its known dominators as a bit set, and a version of each memory class.
        self.bit = 1 << number
        self.dominators = dominators | self.bit
        self.memory = memory
        self.is_header = False
        #: The call being captured would not come here, so its hints cannot tell how a test will go.
        self.is_off_example = False

    def add_param(self, type_: Type, hint: int | None = None) -> Node:
        param = Node("param", type_)
        param.block, param.hint = self, hint
        self.params.append(param)
        return param


def successors_of(block: Block) -> tuple[Block, ...]:
    return block.successors


@dataclass(eq=False, repr=False)
class Function:
    """A region, a routine or a kernel."""

    name: str
    entry: Block
    result: Type = I64
    #: Whether every floating-point operation must raise exactly its IEEE flags.
    raises_flags: bool = False

    def blocks(self) -> list[Block]:
        """The reachable blocks, each before those that it dominates."""
        return reverse_postorder(self.entry, successors_of)

    def nodes(self) -> Iterator[Node]:
        for block in self.blocks():
            yield from block.nodes

    def predecessors(self) -> dict[Block, list[Block]]:
        found: dict[Block, list[Block]] = {block: [] for block in self.blocks()}
        for block in found:
            for successor in block.successors:
                found[successor].append(block)
        return found


@record
class Symbol:
    """An address that is filled in when the code is linked, so that machine code holds none."""

    name: str
    address: int
    #: Kept alive by the code that uses the symbol.
    owner: object = None


@record
class Callee:
    """A native function and what it may do. Without `define` it is a C function of this process.

    Objects are lent to it. An object result is a new reference, or with `borrows` belongs to the
    first argument.
    """

    name: str
    result: Type = I64
    reads: str = EVERYTHING
    writes: tuple[str, ...] = (EVERYTHING,)
    borrows: bool = False
    define: Callable[[], Function] | None = None
    #: For a routine: its module, by which the disk cache finds it again.
    unit: str | None = None
    #: For a routine: the code object of its source.
    code: CodeType | None = None
    #: Any thread may call it at any time, without the GIL, although it has effects.
    concurrent: bool = False
    #: It takes references to its arguments before it writes anything, so its caller need not.
    holds_arguments: bool = False
    #: For an allocator: a function that makes a pool, and a twin that takes such a pool as its first word.
    recycling: tuple[Callee, Callee] | None = None
    #: Its speed does not matter, so it and what it calls are compiled quickly rather than well.
    rare: bool = False
    #: Nearly all of its time goes to what it calls, so it is compiled with little optimisation.
    glue: bool = False
