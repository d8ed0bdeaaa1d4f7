"""Lets `explain` tell which calls have shared their work among threads, which is decided as they run.

Before a call that may share work, a region stores the address of that call's flag in one word. The worker
pool, whenever it is used, sets the flag that the word points to.
"""

import ctypes
from itertools import count

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, Function, Node, Symbol

# Flags are used again in turn and never freed, so the word cannot dangle.
_flags = (ctypes.c_bool * (1 << 16))()
_turns = count()
_word = ctypes.c_void_p(ctypes.addressof(_flags))
for _kept in (_flags, _word):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_kept))
CURRENT_FLAG = Symbol("current flag", ctypes.addressof(_word))


def _may_share(node: Node) -> bool:
    is_call = node.op in ("call", "call_words")
    return is_call and (ARRAY_DATA in node.attr.writes or any(arg.op == "address_of" for arg in node.args))


def flag_calls(function: Function) -> dict[Node, int]:
    """Give a flag to each call that may share work. Returns the numbers of the flags."""
    b, numbers = Builder(), {}
    for block in function.blocks():
        b.block, nodes, block.nodes = block, block.nodes, []
        for node in nodes:
            if _may_share(node):
                numbers[node] = number = 1 + next(_turns) % (len(_flags) - 1)
                _flags[number] = False
                flag = Symbol("flag", ctypes.addressof(_flags) + number)
                b.store(b.symbol(CURRENT_FLAG), 0, b.symbol(flag), EVERYTHING)
            block.nodes.append(node)
    return numbers


def has_shared(number: int) -> bool:
    return bool(_flags[number])
