"""Small tools on `torch.fx` graphs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from torch import fx


def as_function(graph: fx.Graph) -> Callable[..., Any]:
    """It runs the operations one by one, as the program would have."""
    code = graph.python_code("self")
    namespace = dict(code.globals)
    exec(
        compile(code.src.replace("(self, ", "(", 1).replace("(self)", "()", 1), "<bytelift graph>", "exec"),
        namespace,
    )
    function: Callable[..., Any] = namespace["forward"]
    return function


def copy_of(graph: fx.Graph) -> fx.Graph:
    copy = fx.Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def key_of(graph: fx.Graph) -> Hashable:
    """Equal for graphs that do the same."""
    return tuple((node.target, repr((node.args, node.kwargs))) for node in graph.nodes)


def put_constant(node: fx.Node, value: Any) -> None:
    for user in list(node.users):
        user.args, user.kwargs = fx.map_arg(
            (user.args, user.kwargs), lambda each: value if each is node else each
        )
    node.graph.erase_node(node)


def placeholders(graph: fx.Graph) -> list[fx.Node]:
    return list(graph.find_nodes(op="placeholder"))


def operations(graph: fx.Graph) -> list[fx.Node]:
    return [node for node in graph.nodes if node.op not in ("placeholder", "output")]


def results(graph: fx.Graph) -> tuple[fx.Node, ...]:
    found: Any = graph.output_node().args[0]
    return tuple(found)


def copy_into(graph: fx.Graph, nodes: Iterable[fx.Node], copies: dict[fx.Node, Any]) -> None:
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
