"""SSA as text."""

from bytelift.ir.exits import Exit, Spill, exit_args
from bytelift.ir.nodes import Block, Callee, Function, Node, Symbol
from bytelift.ir.types import VOID


def show(function: Function) -> str:
    return "\n".join(text for text, _ in listing(function))


def listing(function: Function) -> list[tuple[str, Node | None]]:
    """The lines, each with the node that it shows."""
    blocks = function.blocks()
    labels = {block: f"b{number}" for number, block in enumerate(blocks)}
    names: dict[Node, str] = {}

    def name(node: Node) -> str:
        if node.op == "const":
            return repr(node.attr)
        if node.op in ("symbol", "address_of"):
            return f"@{node.attr.name}"
        if node.op == "shadows":
            return f"shadows{node.attr}"
        return names.setdefault(node, f"%{len(names)}")

    def line(node: Node, block: Block) -> str:
        result = "" if node.type is VOID else f"{name(node)}: {node.type} = "
        args, tail = node.args, ""
        if isinstance(node.attr, Exit):
            kept = exit_args(node).snapshot
            args = args[: len(args) - len(kept)]
            tail = f"keeping [{', '.join(name(arg) for arg in kept if arg.block)}]"
        elif node is block.nodes[-1]:
            tail = " ".join(f"-> {labels[successor]}" for successor in block.successors)
        words = (node.op, _attribute(node.attr), ", ".join(map(name, args)), tail)
        return f"  {result}{' '.join(filter(None, words))}"

    lines: list[tuple[str, Node | None]] = [(f"function {function.name}", None)]
    for block in blocks:
        params = ", ".join(f"{name(param)}: {param.type}" for param in block.params)
        lines.append((f"{labels[block]}({params}):", None))
        lines += [(line(node, block), node) for node in block.nodes]
    return lines


def _attribute(attr: object) -> str:
    if isinstance(attr, Exit):
        return f"<{attr.kind}, line {attr.site.line}: {attr.reason}>"
    if isinstance(attr, Callee | Symbol):
        return f"@{attr.name}"
    if isinstance(attr, Spill):
        return f"<frame {attr.frame}, slot {attr.slot}>"
    return "" if attr is None else f"<{attr}>"
