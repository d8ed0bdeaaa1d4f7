"""Drops a check for a finite result when a later one, with the same snapshot, would fail as well."""

from bytelift.capture.state import Profile
from bytelift.ir.nodes import Function, Node

#: The operands from which an infinity or a NaN always reaches the result.
_PROPAGATES = {"fadd": 2, "fsub": 2, "fmul": 2, "fdiv": 1, "fneg": 1, "fabs": 1, "fpext": 1, "fptrunc": 1}


def merge_finite_checks(function: Function, _: Profile) -> None:
    for block in function.blocks():
        covered: set[tuple[int, Node]] = set()
        kept = []
        for node in reversed(block.nodes):
            if node.op == "guard" and node.args[0].op == "finite":
                snapshot, pending = id(node.attr.plan), [node.args[0].args[0]]
                if (snapshot, pending[0]) in covered:
                    continue
                for value in pending:
                    if value.block is block and (snapshot, value) not in covered:
                        covered.add((snapshot, value))
                        pending += value.args[: _PROPAGATES.get(value.op, 0)]
            kept.append(node)
        block.nodes = kept[::-1]
