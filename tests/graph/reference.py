"""The analyses by their definitions, slowly, on graphs held as dicts of successor lists with entry 0."""

import random

import networkx as nx

from bytelift.graph import dominators, loop_tree, reverse_postorder


def random_graph(seed):
    """From nearly straight code to a dense tangle; some nodes may be unreachable."""
    rng = random.Random(seed)
    size = rng.randint(1, 40)
    reach = rng.choice([3, 6, size])

    def successors(node):
        near = [
            rng.randint(max(0, node - reach), min(size - 1, node + reach)) for _ in range(rng.randint(0, 2))
        ]
        edges = near + [node + 1] * (node + 1 < size and rng.random() < 0.8)
        return rng.sample(edges, len(edges))

    return {node: successors(node) for node in range(size)}


def reachable(graph, start, without=None):
    seen = {start} - {without}
    pending = list(seen)
    for node in pending:
        pending += (new := set(graph[node]) - seen - {without})
        seen |= new
    return seen


def check_dominators(graph):
    expected = nx.immediate_dominators(nx.DiGraph(graph), 0) | {0: None}
    assert dominators(0, graph.__getitem__).idom == expected


def nested_cycles(graph):
    """By header: the nodes, the header of the parent, and whether there is a second entry."""
    order = reverse_postorder(0, graph.__getitem__)
    whole = nx.DiGraph(graph).subgraph(order).copy()
    found = {}
    pending = [(order, None)]
    for nodes, parent in pending:
        for cycle in nx.strongly_connected_components(whole.subgraph(nodes)):
            header = next(node for node in order if node in cycle)
            if len(cycle) > 1 or header in graph[header]:
                side_entry = any(not cycle.issuperset(whole.predecessors(node)) for node in cycle - {header})
                found[header] = (cycle, parent, side_entry)
                pending.append((cycle - {header}, header))
    return found


def check_loops(graph):
    tree = loop_tree(0, graph.__getitem__)
    found = {
        loop.header: (loop.blocks, loop.parent and loop.parent.header, loop.irreducible)
        for loop in tree.loops
    }
    assert found == nested_cycles(graph)
    return tree


def live_somewhere(graph, node, reads, writes):
    """Whether some path from `node` meets a node of `reads` before one of `writes`."""
    paths = {each: [] if each in writes else after for each, after in graph.items()}
    return not reachable(paths, node).isdisjoint(reads)
