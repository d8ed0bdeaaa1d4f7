"""Floating-point errors: which of them `np.errstate` ignores, and whether a warning could raise."""

import sys
import warnings

from bytelift.capture.context import Capture
from bytelift.capture.namespaces import find_name
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import (
    address,
    c_int,
    call_int,
    float_flags,
    linked,
    load,
    load8,
    load32,
    release,
    scratch,
)
from bytelift.ir.nodes import FROZEN, Node
from bytelift.ir.routines import routine
from bytelift.library.numpy import abi

FLOATING_POINT_ERROR = "a floating-point error that NumPy reports"
#: In what `error_policy` returns, above the flags that are reported: one of them does more than warn.
MAY_RAISE = 16
_FILTERS_ELSEWHERE = bool(getattr(sys.flags, "context_aware_warnings", False))
_WARNINGS = vars(warnings)
_ERROR = ord("e")


@routine(reads=FROZEN, writes=())
def error_policy() -> int:
    """The flags that are not ignored. Only a break can change that, so a region asks once."""
    state = scratch(8)
    if c_int.PyContextVar_Get(address(abi.ERROR_STATE), 0, state):
        return 2 * MAY_RAISE - 1
    modes = load32(load(load(state) + abi.CAPSULE_POINTER) + abi.ERROR_MODES)
    release(load(state))
    # Each flag has three bits, which hold 0 if it is ignored and 1 if it only warns.
    used = modes | modes >> 1 | modes >> 2
    return used & 1 | used >> 2 & 2 | used >> 4 & 4 | used >> 6 & 8 | (modes & 0o6666 != 0) * MAY_RAISE


def policy(c: Capture) -> Node:
    if not c.heeds_errstate:
        return c.b.const(0)
    with c.at_entry():
        return c.b.call(error_policy.callee)


def ignores(c: Capture, flags: int) -> Node:
    reported = policy(c)
    with c.at_entry():
        return c.b.op("eq", c.b.op("and", reported, flags), 0)


@routine()
def _is_error(action: int) -> int:
    if load(action + layout().object_type) != address(str):
        return 1
    return load8(action + layout().str_ascii_data) == _ERROR


@routine(reads=FROZEN, writes=(), glue=True)
def _warning_may_raise() -> int:
    """Whether any filter might turn a RuntimeWarning into an error. Changing the filters is a break too."""
    filters = find_name(address(_WARNINGS), address("filters"))
    default = find_name(address(_WARNINGS), address("defaultaction"))
    if _FILTERS_ELSEWHERE or not filters or not default or _is_error(default):
        return 1
    if load(filters + layout().object_type) != address(list):
        return 1
    for index in range(load(filters + layout().var_size)):
        entry = load(load(filters + layout().list_items) + 8 * index)
        if load(entry + layout().object_type) != address(tuple) or load(entry + layout().var_size) != 5:
            return 1
        if _is_error(load(entry + layout().tuple_items)):
            category = load(entry + layout().tuple_items + 16)
            if load(category + layout().object_type) != address(type):
                return 1
            if c_int.PyType_IsSubtype(address(RuntimeWarning), category):
                return 1
    return 0


def policy_for_stores(c: Capture) -> Node:
    """The policy, with MAY_RAISE also if a warning could."""
    reported = policy(c)
    with c.at_entry():
        return c.b.op("or", reported, c.b.mul(c.b.call(_warning_may_raise.callee), MAY_RAISE))


@routine()
def take_flags() -> int:
    return call_int(linked(abi.TAKE_FLAGS))


@routine()
def take_own_flags() -> int:
    """Cheaper than `take_flags`, where only code of ours has run."""
    return take_flags() if float_flags() else 0
