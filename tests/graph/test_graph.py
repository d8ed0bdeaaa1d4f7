import random

import networkx as nx
import pytest

from bytelift.graph import add_preheaders, dominators, liveness, loop_tree, post_dominators, reverse_postorder
from bytelift.graph.dot import to_dot
from tests.graph.reference import check_dominators, check_loops, live_somewhere, random_graph, reachable

GRAPHS = [random_graph(seed) for seed in range(300)]

#: Two nested loops, 1 and 2, the inner with two back edges, and a way out of both from 3.
NEST = {0: [1], 1: [2, 6], 2: [3, 5], 3: [4, 2, 6], 4: [2], 5: [1], 6: []}


def test_reverse_postorder_goes_back_only_along_cycles():
    for graph in GRAPHS:
        order = reverse_postorder(0, graph.__getitem__)
        assert order[0] == 0
        assert sorted(order) == sorted(reachable(graph, 0))
        backward = [(a, b) for a in order for b in graph[a] if order.index(b) <= order.index(a)]
        assert all(a in reachable(graph, b) for a, b in backward)


def test_dominators_agree_with_networkx():
    for graph in GRAPHS:
        check_dominators(graph)


def test_a_dominator_is_a_node_that_cannot_be_avoided():
    for graph in GRAPHS[:100]:
        tree = dominators(0, graph.__getitem__)
        for a in tree.order:
            avoiding = reachable(graph, 0, without=a)
            assert [tree.dominates(a, b) for b in tree.order] == [b not in avoiding for b in tree.order]


def test_post_dominators_agree_with_networkx_on_the_reversed_graph():
    checked = 0
    for graph in GRAPHS:
        ending = {node: graph[node] or ["exit"] for node in reachable(graph, 0)}
        expected = nx.immediate_dominators(nx.DiGraph(ending | {"exit": []}).reverse(), "exit")
        if expected.keys() >= ending.keys():
            checked += 1
            found = post_dominators(0, graph.__getitem__).ipdom
            assert {node: "exit" if found[node] is None else found[node] for node in ending} == {
                node: expected[node] for node in ending
            }
    assert checked > 100


def test_an_infinite_loop_has_post_dominators_too():
    tree = post_dominators(0, {0: [1, 4], 1: [2], 2: [3], 3: [1], 4: []}.__getitem__)
    assert tree.ipdom == {0: None, 1: 2, 2: 3, 3: None, 4: None}
    assert tree.post_dominates(3, 1)
    assert not tree.post_dominates(4, 0)


def test_loops_are_the_nested_strongly_connected_components():
    loops = [loop for graph in GRAPHS for loop in check_loops(graph).loops]
    assert sum(loop.irreducible for loop in loops) > 100
    assert sum(loop.depth > 2 and not loop.irreducible for loop in loops) > 100


def test_a_reducible_loop_is_the_natural_loop_of_its_back_edges():
    for graph in GRAPHS:
        tree, dominance = loop_tree(0, graph.__getitem__), dominators(0, graph.__getitem__)
        backward = {
            node: [each for each in dominance.order if node in graph[each]] for node in dominance.order
        }
        for index, loop in enumerate(tree.loops):
            assert loop.parent is None or (loop.parent in tree.loops[:index] and loop in loop.parent.children)
            assert loop.depth == len(tree.around(loop.header))
            assert loop.irreducible != all(dominance.dominates(loop.header, node) for node in loop.blocks)
            if not loop.irreducible:
                latches = {node for node in backward[loop.header] if dominance.dominates(loop.header, node)}
                bodies = (reachable(backward, latch, without=loop.header) for latch in latches)
                assert (set(loop.latches), loop.blocks) == (latches, {loop.header}.union(*bodies))


def test_exits_of_a_nest():
    tree = loop_tree(0, NEST.__getitem__)
    outer, inner = tree.loops
    assert sorted(tree.back_edges) == [(3, 2), (4, 2), (5, 1)]
    assert (sorted(outer.exits), outer.single_exit) == ([(1, 6), (3, 6)], True)
    assert (sorted(inner.exits), inner.single_exit) == ([(2, 5), (3, 6)], False)
    assert tree.innermost == {1: outer, 5: outer, 2: inner, 3: inner, 4: inner}
    assert not outer.infinite
    assert loop_tree(0, {0: [1], 1: [1]}.__getitem__).loops[0].infinite


def test_entering_a_nest_at_its_inner_header_leaves_it_reducible():
    (loop,) = loop_tree(2, NEST.__getitem__).loops
    assert (loop.header, loop.blocks, loop.irreducible) == (2, {1, 2, 3, 4, 5}, False)


def test_a_variable_is_live_where_a_path_leads_to_a_use():
    rng = random.Random(0)
    for graph in GRAPHS[:100]:
        order = reverse_postorder(0, graph.__getitem__)
        uses, defs = ({node: rng.getrandbits(3) & rng.getrandbits(3) for node in order} for _ in range(2))
        live_in, live_out = liveness(order, graph.__getitem__, uses, defs)
        for bit in (1, 2, 4):
            reads, writes = ({node for node in order if masks[node] & bit} for masks in (uses, defs))
            live = {node for node in order if live_somewhere(graph, node, reads, writes)}
            assert {node for node in order if live_in[node] & bit} == live
            assert all(bool(live_out[node] & bit) != live.isdisjoint(graph[node]) for node in order)


def test_preheaders_are_the_only_way_into_their_loops():
    for original in GRAPHS:
        graph = dict(original)

        def insert(header, sources, graph=graph):
            graph["before", header] = [header]
            for source in sources:
                graph[source] = [("before", header) if each == header else each for each in graph[source]]
            return "before", header

        preheaders = add_preheaders(0, graph.__getitem__, insert)
        entry = preheaders.get(0, 0)
        nodes = reachable(graph, entry)
        loops = [loop for loop in loop_tree(entry, graph.__getitem__).loops if not loop.irreducible]
        assert preheaders.keys() == {loop.header for loop in loops}
        for loop in loops:
            assert {node for node in nodes - loop.blocks if loop.header in graph[node]} == {
                preheaders[loop.header]
            }
            assert graph[preheaders[loop.header]] == [loop.header]
        assert add_preheaders(entry, graph.__getitem__, lambda *_: pytest.fail("a second one")) == preheaders


def test_depth_is_no_limit():
    depth = 10_000
    graph = {node: [node + 1] for node in range(depth)}
    graph |= {depth + level: [depth + level + 1, depth - 1 - level] for level in range(depth)} | {
        2 * depth: []
    }
    assert dominators(0, graph.__getitem__).dominates(1, 2 * depth)
    assert post_dominators(0, graph.__getitem__).post_dominates(2 * depth, 0)
    assert loop_tree(0, graph.__getitem__).innermost[depth].depth == depth
    assert to_dot(0, graph.__getitem__, "deep").count("subgraph") == depth


def test_dot_nests_clusters_and_quotes_labels():
    text = to_dot(0, NEST.__getitem__, 'a "nest"', label=lambda node: f"\\{node}")
    outside, outer, inner = (part.split("}")[0] for part in text.split("subgraph"))
    assert 'digraph "a \\"nest\\""' in outside
    assert [[node for node in NEST if f'"\\\\{node}\\l"' in part] for part in (outside, outer, inner)] == [
        [0, 6],
        [1, 5],
        [2, 3, 4],
    ]
    assert "  }\n  }\n" in text
