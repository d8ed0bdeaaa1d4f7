"""The passes over a region, in order, and the loop that runs them."""

from collections.abc import Callable
from typing import NamedTuple

from bytelift import settings
from bytelift.capture.state import Profile
from bytelift.ir.nodes import Function
from bytelift.ir.verifier import verify
from bytelift.passes.chains import tile_chains
from bytelift.passes.checks import merge_finite_checks
from bytelift.passes.columns import batch_columns
from bytelift.passes.dead import remove_dead_code
from bytelift.passes.hoist import hoist_invariants
from bytelift.passes.ownership import make_ownership_explicit
from bytelift.passes.params import remove_trivial_params
from bytelift.passes.planes import tile_planes
from bytelift.passes.products import share_matrices
from bytelift.passes.recurrences import carry_stores
from bytelift.passes.recycling import recycle_allocations
from bytelift.passes.selects import convert_ifs
from bytelift.passes.siblings import merge_siblings
from bytelift.passes.tallies import drop_tally_checks
from bytelift.passes.threads import thread_loops
from bytelift.passes.vectors import vectorise_loops


class Pass(NamedTuple):
    name: str
    run: Callable[[Function, Profile], None]
    optional: bool = True


PASSES = (
    Pass("params", remove_trivial_params),
    Pass("finite", merge_finite_checks),
    Pass("tallies", drop_tally_checks),
    Pass("hoist", hoist_invariants),
    Pass("dead", remove_dead_code, optional=False),
    Pass("threads", thread_loops),
    # After hoisting, which could no longer tell an invariant guard once it has a condition.
    Pass("selects", convert_ifs),
    Pass("siblings", merge_siblings),
    Pass("columns", batch_columns),
    Pass("planes", tile_planes),
    Pass("chains", tile_chains),
    Pass("products", share_matrices),
    Pass("vectors", vectorise_loops),
    Pass("recurrences", carry_stores),
    Pass("recycling", recycle_allocations),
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
