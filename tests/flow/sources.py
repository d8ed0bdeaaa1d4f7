"""Functions made from source text, or from instructions where no source would do."""

import textwrap
import types
import warnings

from bytelift.flow import CFG, analyze


def define(source):
    """The function `f` that `source` defines."""
    namespace = {}
    with warnings.catch_warnings(action="ignore"):
        exec(textwrap.dedent(source), namespace)
    return namespace["f"]


def block_with(cfg: CFG, constant):
    return next(
        b for b in cfg.blocks if any(each.op == "const" and each.arg == constant for each in b.instructions)
    )


def two_entry_loop():
    """A function `f(log, n)` whose loop is entered in its middle if `n` is odd."""
    function = define("""
        def f(log, n):
            if n % 2:
                log.append("odd")
            while True:
                log.append("first")
                if len(log) > n:
                    return log
                log.append("second")
    """)
    cfg = analyze(function).cfg.copy()
    block_with(cfg, "odd").fall_through = block_with(cfg, "second")
    cfg.update()
    return types.FunctionType(cfg.to_code(), {})
