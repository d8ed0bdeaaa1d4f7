"""Runs a function compiled and plain, and hands back the IR that the passes made of it."""

import copy
import warnings
from unittest import mock

import bytelift
from bytelift import passes
from bytelift.graph import loop_tree
from bytelift.ir.nodes import successors_of
from tests.oracle import differences, fresh_compiler, ran_native_code


def observe(function, args):
    args = copy.deepcopy(args) if isinstance(args, tuple) else args()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except Exception as error:
            result = repr(error)
    return result, args, [(str(each.message), each.lineno) for each in seen]


def regions_of(function, *calls):
    """Each call is a tuple of arguments, or a function that makes one."""
    regions = []
    spy = passes.Pass("spy", lambda region, _: regions.append(region), optional=False)
    with fresh_compiler(), mock.patch.object(passes, "PASSES", (*passes.PASSES, spy)):
        compiled = bytelift.jit(function)
        for args in calls:
            assert not list(differences(observe(function, args), observe(compiled, args)))
        assert ran_native_code(compiled)
    return regions


def innermost_nodes(region):
    loops = loop_tree(region.entry, successors_of).loops
    return [node for loop in loops if not loop.children for block in loop.blocks for node in block.nodes]


def checks_in_loops(region):
    nodes = innermost_nodes(region)
    return [node.attr.reason for node in nodes if node.op == "guard" and node.attr.kind == "check"]


def callees(region):
    return {node.attr.name for node in region.nodes() if node.op in ("call", "call_words")}
