"""Analyse, structure and check every code object of the standard library: `python -m tests.flow.sweep`."""

import argparse
import collections
import sys
import sysconfig
import warnings
from pathlib import Path

from bytelift.cpython.instructions import NO_FALL_THROUGH, depth_at_target, stack_effect
from bytelift.flow import analyze, code_objects
from bytelift.flow.structure import tree
from bytelift.flow.structure.render import render
from tests.graph.reference import check_dominators, check_loops, reachable


def library_files():
    root = Path(sysconfig.get_path("stdlib"))
    return [
        path for path in sorted(root.rglob("*.py")) if "site-packages" not in path.relative_to(root).parts
    ]


def compile_file(path):
    """None for the files that CPython's own tests keep invalid on purpose."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    except SyntaxError:
        return None


def check_depths(listing):
    """Every way into an instruction agrees on the depth of the stack, which never goes below empty."""
    instructions = listing.instructions
    for index, instruction in enumerate(instructions):
        if instruction.depth >= 0:
            popped, pushed = stack_effect(instruction)
            assert popped <= instruction.depth
            if instruction.op not in NO_FALL_THROUGH:
                assert instructions[index + 1].depth == instruction.depth - popped + pushed
            if instruction.target is not None:
                assert instructions[instruction.target].depth == depth_at_target(instruction)


def check_liveness(flow):
    """For each slot, search back from its reads, instruction by instruction and knowing nothing of blocks."""
    instructions = flow.listing.instructions
    alive = [index for index, instruction in enumerate(instructions) if instruction.depth >= 0]
    normal, raising = collections.defaultdict(list), collections.defaultdict(list)
    reads, writes = collections.defaultdict(list), collections.defaultdict(set)
    for index in alive:
        instruction = instructions[index]
        normal[None if instruction.op in NO_FALL_THROUGH else index + 1].append(index)
        normal[instruction.target].append(index)
        raising[instruction.handler].append(index)
        if instruction.op in ("store_local", "delete_local", "take_local"):
            writes[instruction.arg].add(index)
        if instruction.op.endswith(("_local", "_cell", "_closure")) and instruction.op != "store_local":
            reads[instruction.arg].append(index)
        code = flow.listing.code
        if instruction.op == "load_global" and instruction.arg == "super" and code.co_argcount:
            for slot in (
                (0, flow.listing.slot_names.index("__class__")) if "__class__" in code.co_freevars else ()
            ):
                reads[slot].append(index)

    expected = dict.fromkeys(alive, 0)
    for slot, sources in reads.items():
        backward = Backward(normal, raising, writes[slot], {"reads": sources})
        for index in reachable(backward, "reads") - {"reads"}:
            expected[index] |= 1 << slot
    assert {index: flow.live_before(index) for index in alive} == expected


class Backward(dict):
    """The instructions before one, less those that overwrite the slot on the way."""

    def __init__(self, normal, raising, writes, start):
        super().__init__(start)
        self.normal, self.raising, self.writes = normal, raising, writes

    def __missing__(self, index):
        return [each for each in self.normal[index] if each not in self.writes] + self.raising[index]


def operations(flow):
    instructions = (instruction for block in flow.blocks for instruction in block.instructions)
    return [(each.op, each.position, each.depth) for each in instructions if each.op not in ("nop", "jump")]


def check_analyses(code):
    flow = analyze(code)
    check_depths(flow.listing)
    graph = {block.id: [successor.id for successor in block.successors] for block in flow.blocks}
    if len(graph) > 1:
        check_dominators(graph)
        check_loops(graph)
    check_liveness(flow)
    assert operations(analyze(flow.cfg.copy().to_code())) == operations(flow)
    return flow


def check_file(path):
    """Counts of what was checked."""
    counts = collections.Counter()
    module = compile_file(path)
    if module is None:
        return counts
    for code in code_objects(module):
        flow = check_analyses(code)
        counts.update({"code objects": 1, "irreducible": any(loop.irreducible for loop in flow.loops.loops)})
    functions = [analyze(module).structure]
    render(functions[0], live=True)
    for function in functions:
        functions += function.nested
        counts["with labelled exits"] += any(isinstance(each, tree.Labeled) for each in function.walk())
    # Code that only dead blocks define is not nested in the structured form.
    structured = {id(function.code) for function in functions}
    for code in code_objects(module):
        if id(code) not in structured:
            render(analyze(code).structure, live=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", default="1/1", metavar="K/N", help="only the K-th of every N files")
    part, parts = map(int, parser.parse_args().part.split("/"))
    totals = collections.Counter(errors=0)
    for path in library_files()[part - 1 :: parts]:
        try:
            totals.update(check_file(path))
        except Exception as error:
            totals["errors"] += 1
            print(f"{path}: {error!r}")
    print(f"Python {sys.version.split()[0]}:", ", ".join(f"{name} {count}" for name, count in totals.items()))
    return bool(totals["errors"])


if __name__ == "__main__":
    sys.exit(main())
