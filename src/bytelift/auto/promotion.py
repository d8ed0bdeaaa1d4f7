"""Hands a function or a module's code over to the compiler, as `jit` would have from the start."""

from __future__ import annotations

from types import CodeType, FrameType

from bytelift import settings
from bytelift.auto import reporting
from bytelift.auto.watching import Site, is_function
from bytelift.cpython.frames import function_of
from bytelift.cpython.ticks import header_index
from bytelift.cpython.toplevel import with_globals
from bytelift.cpython.transfer import switch_off
from bytelift.runtime import compiling
from bytelift.runtime.lifted import lifted_of

#: The nanoseconds for which another loop of the same code must run before it is compiled too.
_PATIENCE = 50_000_000


def promote(site: Site, index: int, frame: FrameType) -> tuple[CodeType, object, int] | None:
    """Later calls run the host. For a frame that is in a loop, the result is where it can go on in that."""
    watch, function = site.watch, function_of(frame)
    is_module = not is_function(watch.plain)
    if not compiling.is_possible() or (is_module and frame.f_locals is not frame.f_globals):
        return None
    with compiling.exclusively():
        is_new = watch.promoted is None
        code = watch.promoted = watch.promoted or (with_globals(watch.outer) if is_module else watch.outer)
        lifted = lifted_of(code, False)
        listing = lifted.source.listing
        if is_new:
            lifted.patience = 0 if settings.current.debug else _PATIENCE
            lifted.hot.add(listing.start)
            reporting.note(lifted, code, frame.f_globals)
        if function.__code__ is frame.f_code:
            lifted.serve(function, code)
    if site.loop is None:
        return None
    # The index is one in the plain code, which a module's differs from.
    header = header_index(listing, site.loop) if is_module else index
    if header not in lifted.source.polled:
        switch_off(frame.f_code, site)
        return None
    assert header is not None
    lifted.hot.add(header)
    return (
        function.__code__,
        lifted.ports[header],
        lifted.source.slot_count + listing.instructions[header].depth,
    )
