"""Time the graph analyses against networkx, and the whole toolkit against the size of a function.

python benchmarks/flow_graphs.py
"""

import random
import sys
import sysconfig
import timeit
import warnings
from pathlib import Path

import networkx as nx

from bytelift.flow import analyze, code_objects
from bytelift.graph import Dominators, LoopTree, Search, dominators


def best_time(function, repeat=5):
    return min(timeit.repeat(function, number=1, repeat=repeat))


def block_graph(code):
    return {block.id: [each.id for each in block.successors] for block in analyze(code).blocks}


def library_graphs():
    """The CFGs of every fourth top-level module of the standard library."""
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[::4]:
        with warnings.catch_warnings(action="ignore"):
            yield from map(block_graph, code_objects(compile(path.read_bytes(), str(path), "exec")))


def long_function(blocks):
    """Loops with a branch in each, five blocks to a loop."""
    loop = " for i in a:\n  if i < {0}:\n   b += i\n  b *= 2\n"
    source = "def f(a, b):\n" + "".join(map(loop.format, range(blocks // 5))) + " return b"
    return list(code_objects(compile(source, "<long>", "exec")))[1]


def tangle(size):
    """A path with one more edge from each node to any other: irreducible through and through."""
    rng = random.Random(0)
    return {node: [(node + 1) % size, rng.randrange(size)] for node in range(size)}


def dominators_and_loops(graph):
    """On one search, as `analyze` does it."""
    search = Search(0, graph.__getitem__)
    return Dominators(search).idom, LoopTree(search).loops


def compare_with_networkx(name, graphs):
    """Both sides get their graphs ready made."""
    digraphs = [nx.DiGraph(graph) for graph in graphs]
    for graph, digraph in zip(graphs, digraphs, strict=True):
        assert dominators(0, graph.__getitem__).idom == nx.immediate_dominators(digraph, 0) | {0: None}

    def ours():
        for graph in graphs:
            dominators_and_loops(graph)

    def theirs():
        for digraph in digraphs:
            nx.immediate_dominators(digraph, 0)

    mine, reference = (best_time(each) / len(graphs) * 1e6 for each in (ours, theirs))
    print(f"| {name} | {len(graphs)} | {mine:,.1f} | {reference:,.1f} | {reference / mine:.1f}x |")


def time_stages(code):
    def analyses():
        flow = analyze(code)
        return flow.dominators.idom, flow.post_dominators, flow.loops, flow.live_before(0)

    graph = block_graph(code)
    times = (
        best_time(lambda: dominators_and_loops(graph)),
        best_time(analyses, 3),
        best_time(lambda: analyze(code).structure, 2),
    )
    print(f"| {len(graph):,} | " + " | ".join(f"{seconds * 1e3:,.1f}" for seconds in times) + " |")


def main():
    print(f"Python {sys.version.split()[0]}, networkx {nx.__version__}\n")
    print("| graphs | count | dominators and loops, us | networkx dominators, us | ratio |")
    print("|---|---|---|---|---|")
    library = list(library_graphs())
    for low, high in ((1, 1), (2, 9), (10, 49), (50, 999)):
        compare_with_networkx(
            f"library, {low} to {high} blocks", [g for g in library if low <= len(g) <= high]
        )
    functions = [long_function(blocks) for blocks in (2_000, 20_000)]
    for code in functions:
        graph = block_graph(code)
        compare_with_networkx(f"function of {len(graph):,} blocks", [graph])
    for size in (200, 2_000, 20_000):
        compare_with_networkx(f"irreducible, {size:,} nodes", [tangle(size)])

    print("\n| blocks | dominators and loops, ms | decoding and all analyses, ms | structured form, ms |")
    print("|---|---|---|---|")
    for code in functions:
        time_stages(code)


if __name__ == "__main__":
    main()
