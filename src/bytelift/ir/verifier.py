"""The contract of the IR.

- Each block ends in its only terminator, and has as many successors as that needs.
- A jump passes one argument of the right type for each parameter. A branch's successors have no parameters
  and no other predecessor.
- A node is defined once, where it dominates all its uses.
- Arithmetic and tests take operands of one type; guards and branches take a truth value.
- Once ownership is explicit, each reference that a region owns is released exactly once on every path: by
  `release`, by a jump that passes it to a parameter, or by an exit that lists it.
"""

from collections import Counter

from bytelift.graph import dominators
from bytelift.ir.exits import Exit, exit_args
from bytelift.ir.nodes import Block, Function, Node, successors_of
from bytelift.ir.ops import OPS, is_new_reference
from bytelift.ir.printer import show
from bytelift.ir.types import I1, OBJECT

_SUCCESSOR_COUNTS = {"jump": 1, "branch": 2, "return": 0, "exit": 0}
_FLOATING = frozenset({"const", "symbol", "address_of", "shadows"})


class InvalidIR(Exception):
    pass


def verify(function: Function, *, ownership: bool = False) -> None:
    try:
        _check_structure(function)
        if ownership:
            _check_ownership(function)
    except InvalidIR as error:
        error.add_note(show(function))
        raise


def _require(holds: object, node: Node, complaint: str, detail: object = "") -> None:
    if not holds:
        raise InvalidIR(f"{node} {complaint} {detail}")


def _check_structure(function: Function) -> None:
    tree, predecessors = dominators(function.entry, successors_of), function.predecessors()
    defined: dict[Node, Block] = {}
    for block in tree.order:
        if not block.nodes:
            raise InvalidIR("a block is empty")
        for node in (*block.params, *block.nodes):
            _require(node not in defined and node.block is block, node, "is defined twice or elsewhere")
            for arg in node.args:
                available = arg.op in _FLOATING or (arg in defined and tree.dominates(defined[arg], block))
                _require(available, node, "uses what does not dominate it:", arg)
            _require(
                OPS[node.op].ends_block == (node is block.nodes[-1]), node, "is out of place in its block"
            )
            _check_types(node)
            defined[node] = block
        end = block.nodes[-1]
        _require(
            len(block.successors) == _SUCCESSOR_COUNTS[end.op], end, "has the wrong number of successors"
        )
        for successor in block.successors:
            passed = [arg.type for arg in end.args] if end.op == "jump" else []
            _require(passed == [param.type for param in successor.params], end, "passes the wrong arguments")
            _require(end.op == "jump" or len(predecessors[successor]) == 1, end, "leads straight to a merge")


def _check_types(node: Node) -> None:
    shape, types = OPS[node.op].shape, {arg.type for arg in node.args}
    if shape != "free":
        _require(len(types) == 1, node, "mixes the types", types)
        _require(
            node.type in types if shape == "same" else node.type.element is I1, node, "has the wrong type"
        )
    if node.op in ("guard", "branch", "select"):
        _require(node.args[0].type.element is I1, node, "needs a truth value")


def _check_ownership(function: Function) -> None:
    held_at: dict[Block, Counter[Node]] = {function.entry: Counter()}
    for block in function.blocks():
        held = held_at[block] + Counter(param for param in block.params if param.type is OBJECT)
        for node in block.nodes:
            objects = [arg for arg in node.args if arg.type is OBJECT]
            if is_new_reference(node):
                held[node] += 1
            elif node.op == "retain":
                held.update(objects)
            elif node.op in ("release", "jump"):
                held.subtract(arg for arg in objects if arg.op != "const")
                _require(not -held, node, "gives up a reference that is not held")
            elif isinstance(node.attr, Exit):
                _require(Counter(exit_args(node).owned) == +held, node, "does not release what is held")
        for successor in block.successors:
            _require(held_at.setdefault(successor, +held) == +held, block.nodes[-1], "holds other references")
