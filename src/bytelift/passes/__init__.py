"""The passes over a region, in order, and the loop that runs them."""

import importlib
import sys
from collections.abc import Callable
from typing import NamedTuple

from bytelift import settings
from bytelift.capture.state import Profile
from bytelift.graph import loop_tree
from bytelift.ir.nodes import Function, successors_of
from bytelift.ir.verifier import verify
from bytelift.passes.checks import merge_finite_checks
from bytelift.passes.dead import remove_dead_code
from bytelift.passes.hoist import hoist_invariants
from bytelift.passes.ownership import make_ownership_explicit
from bytelift.passes.params import remove_trivial_params
from bytelift.passes.selects import convert_ifs
from bytelift.passes.tallies import drop_tally_checks

Run = Callable[[Function, Profile], None]


class Pass(NamedTuple):
    name: str
    run: Run
    optional: bool = True


_ARRAYS = "bytelift.library.numpy.allocation"
_KERNELS = "bytelift.library.numpy.launches"
_PRODUCTS = "bytelift.library.numpy.algebra.driver"
_DOTS = "bytelift.library.numpy.algebra.kernels"


def _imported_late(path: str, *, in_loops: bool = False, on: tuple[str, ...] = ()) -> Run:
    """A pass that has work only in a loop, or only on calls that one of these modules has built."""
    module, name = path.split(".")

    def run(function: Function, profile: Profile) -> None:
        is_possible = not on or any(builder in sys.modules for builder in on)
        if is_possible and (not in_loops or loop_tree(function.entry, successors_of).loops):
            getattr(importlib.import_module(f"{__name__}.{module}"), name)(function, profile)

    return run


PASSES = (
    Pass("params", remove_trivial_params),
    Pass("finite", merge_finite_checks),
    Pass("tallies", drop_tally_checks),
    Pass("hoist", hoist_invariants),
    Pass("dead", remove_dead_code, optional=False),
    Pass("threads", _imported_late("threads.thread_loops", in_loops=True)),
    # After hoisting, which could no longer tell an invariant guard once it has a condition.
    Pass("selects", convert_ifs),
    Pass("siblings", _imported_late("siblings.merge_siblings", on=(_KERNELS,))),
    Pass("columns", _imported_late("columns.batch_columns", in_loops=True, on=(_KERNELS, _DOTS))),
    Pass("planes", _imported_late("planes.tile_planes", in_loops=True, on=(_KERNELS,))),
    Pass("chains", _imported_late("chains.tile_chains", on=(_KERNELS,))),
    Pass("products", _imported_late("products.share_matrices", on=(_PRODUCTS,))),
    Pass("vectors", _imported_late("vectors.vectorise_loops", in_loops=True)),
    Pass("recurrences", _imported_late("recurrences.carry_stores", in_loops=True)),
    Pass("recycling", _imported_late("recycling.recycle_allocations", in_loops=True, on=(_ARRAYS,))),
    # Last, since any later change to a live range would undo it.
    Pass("ownership", make_ownership_explicit, optional=False),
)
OPTIONAL = tuple(each.name for each in PASSES if each.optional)


def optimize(function: Function, profile: Profile, after: Callable[[str], None] | None = None) -> None:
    """`after` is told the name of each pass that has run."""
    current = settings.current
    if current.debug:
        verify(function)
    for each in PASSES:
        if each.optional and each.name in current.disabled_passes:
            continue
        try:
            each.run(function, profile)
            if current.debug:
                verify(function, ownership=each is PASSES[-1])
        except Exception as error:
            error.add_note(f"in the pass {each.name!r} of {function.name}")
            raise
        if after:
            after(each.name)
