"""Run CPython's tests of pure-Python modules with every function of those modules transformed.

python -m tests.flow.module_suites {rebuild,jit,none} [MODULE ...]
"""

import argparse
import ast
import builtins
import collections
import functools
import importlib.machinery
import importlib.util
import random
import sys
import unittest

import bytelift
from bytelift.flow import analyze

#: None of their tests uses the network.
MODULES = (
    *("bisect", "colorsys", "configparser", "contextlib", "copy", "difflib", "fnmatch", "fractions"),
    *("getopt", "graphlib", "heapq", "pprint", "reprlib", "shlex", "textwrap"),
)


def suites_installed():
    return bool(importlib.util.find_spec("test") and importlib.util.find_spec("test.test_textwrap"))


def shuffled(code, seed=0):
    """`code` rebuilt from a copy of its CFG with the blocks in a random order, so that every edge matters."""
    cfg = analyze(code).cfg.copy()
    cfg.blocks[1:] = random.Random(seed).sample(cfg.blocks[1:], len(cfg.blocks) - 1)
    return cfg.to_code()


def rebuild(function, shuffled=functools.cache(shuffled)):  # noqa: B008
    function.__code__ = shuffled(function.__code__)
    return function


TRANSFORMERS = {
    "rebuild": rebuild,
    "jit": bytelift.jit,
    "none": lambda function: function,
}


class Decorate(ast.NodeTransformer):
    """Passes each function, nested ones and lambdas included, through the builtin `__transform__`."""

    def visit_FunctionDef(self, node):
        self.generic_visit(node).decorator_list.append(ast.Name("__transform__", ast.Load()))
        return node

    def visit_AsyncFunctionDef(self, node):
        return self.visit_FunctionDef(node)

    def visit_Lambda(self, node):
        return ast.Call(ast.Name("__transform__", ast.Load()), [self.generic_visit(node)], [])


class DecoratingLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, name):
        module = Decorate().visit(ast.parse(self.get_data(self.path)))
        return compile(ast.fix_missing_locations(module), self.path, "exec")


class DecoratingFinder:
    def __init__(self, names):
        self.names = names

    def find_spec(self, name, path, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in self.names else None
        if spec:
            spec.loader = DecoratingLoader(name, spec.origin)
        return spec


def run_suite(name, transformer):
    """The result of the module's tests, and how many of its functions were transformed."""
    transformed = collections.Counter()

    def transform(function):
        transformed[function.__code__] += 1
        return transformer(function)

    builtins.__transform__ = transform
    original = sys.modules.pop(name, None)
    sys.meta_path.insert(0, DecoratingFinder({name}))
    try:
        importlib.import_module(name)
        suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"test.test_{name}"))
        result = unittest.TestResult()
        suite.run(result)
    finally:
        del sys.meta_path[0]
        sys.modules.pop(name, None)
        sys.modules.update({name: original} if original else {})
    return result, len(transformed)


def warm_up(count):
    """Run first, so that the transformer's own imports are not given the transformed modules."""
    total = 0
    for number in range(count):
        total += number
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transformer", choices=TRANSFORMERS)
    parser.add_argument("modules", nargs="*", default=MODULES)
    arguments = parser.parse_args()
    if not suites_installed():
        return "this Python comes without CPython's test package"
    transformer = TRANSFORMERS[arguments.transformer]
    transformer(warm_up)(10_000)
    passed = True
    for name in arguments.modules:
        result, functions = run_suite(name, transformer)
        problems = result.failures + result.errors
        print(f"{name}: {functions} functions, {result.testsRun} tests, {len(problems)} failed", flush=True)
        for test, traceback in problems:
            print(test, traceback, sep="\n", file=sys.stderr)
        passed &= not problems and functions > 0 and result.testsRun > 0
    return not passed


if __name__ == "__main__":
    sys.exit(main())
