"""Makes programs smaller."""

import ast
import re


class FillEmptyBlocks(ast.NodeTransformer):
    def visit(self, node):
        if getattr(node, "body", None) == []:
            node.body = [ast.Pass()]
        if isinstance(node, ast.Try) and not node.handlers and not node.finalbody:
            node.finalbody = [ast.Pass()]
        return self.generic_visit(node)


def unparse(tree):
    return ast.unparse(FillEmptyBlocks().visit(tree))


def count_statements(source):
    """Of the program and its callees, where each has a line of its own."""
    lines = source.partition("def inputs")[0].splitlines()
    return sum(not re.match(r"\s*(def |global |else:|except |finally:|pass$|$)", line) for line in lines)


def without_statement_at(source, line):
    class Remove(ast.NodeTransformer):
        def visit(self, node):
            return None if isinstance(node, ast.stmt) and node.lineno == line else self.generic_visit(node)

    return unparse(Remove().visit(ast.parse(source)))


def replacements(node):
    """What may stand where `node` does, each a list of nodes."""
    if isinstance(node, ast.FunctionDef | ast.arg):
        return [[]]
    if isinstance(node, ast.stmt):
        blocks = [getattr(node, field, None) for field in ("body", "orelse", "finalbody")]
        return [[], *filter(None, blocks)]
    if isinstance(node, ast.expr):
        operands = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        return [[operand] for operand in operands if isinstance(operand, ast.expr)]
    return []


def edits(tree):
    """Each (parent, field, smaller value) that may be tried, the outermost first."""
    for parent in ast.walk(tree):
        for field, value in ast.iter_fields(parent):
            if not isinstance(value, list):
                yield from ((parent, field, nodes[0]) for nodes in replacements(value))
                continue
            for index in reversed(range(len(value))):
                options = replacements(value[index]) + [[]] * isinstance(parent, ast.Tuple)
                for nodes in options:
                    yield parent, field, value[:index] + nodes + value[index + 1 :]


def shrink(source, still_fails, attempts):
    """Apply edits for as long as one keeps `still_fails(source)` true, or until the attempts are used up."""
    source = unparse(ast.parse(source))
    position, improved = 0, False
    while attempts:
        tree = ast.parse(source)
        candidates = list(edits(tree))
        if position >= len(candidates):
            if not improved:
                break
            position, improved = 0, False
            continue
        setattr(*candidates[position])
        smaller = unparse(tree)
        is_smaller = len(smaller) < len(source)
        attempts -= is_smaller
        if is_smaller and still_fails(smaller):
            source, improved = smaller, True
        else:
            position += 1
    return source
