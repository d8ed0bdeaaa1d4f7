"""Computes large temporaries that only kernels read, such as the stages of a stencil, a band at a time.

A chain is a kernel with all those that feed it through such temporaries. They move down to where it runs. A
result that the program can already see is first computed apart, since an error is only known at the end.
"""

import math
from functools import partial, reduce
from itertools import accumulate

from bytelift.capture.state import Profile
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import Function, Node
from bytelift.ir.types import VOID
from bytelift.library.numpy import chains, jobs
from bytelift.library.numpy.launches import (
    Launch,
    copy_of,
    in_place_of,
    new_operand,
    reported_by,
    words_of,
)
from bytelift.passes.feeders import Gathering, gatherings

#: The bytes of a band of all the temporaries, and how many times its rows outnumber those computed twice.
_BAND, _ROWS_PER_OVERLAP = 192 << 10, 4


def tile_chains(function: Function, _: Profile) -> None:
    for chain in gatherings(function):
        if _is_fit(chain.result):
            _gather(chain)
        # A visible result needs one temporary after all.
        is_worthwhile = len(chain.private) > (not chain.result.traits & jobs.FRESH)
        if is_worthwhile and sum(len(call.args) for call in chain.members) <= jobs.IMAGE_SIZE // 8:
            with chain.replacing() as b:
                _run(b, chain)


def _is_fit(launch: Launch) -> bool:
    size = math.prod(length.hint or 0 for length in launch.shape) * launch.operands[0].size
    return size >= jobs.LARGE and not launch.traits & jobs.NEEDS_GIL


def _gather(chain: Gathering) -> None:
    for call, launch in chain.candidates():
        rows = launch.shape[-1].hint or 0
        extra = rows - (chain.result.shape[-1].hint or 0)
        if not (_is_fit(launch) and 0 <= 4 * _ROWS_PER_OVERLAP * extra <= rows):
            continue
        pitches = {each.owner: each.strides[-1] for each in launch.targets}
        reading = [
            each for stage in chain.members.values() for each in stage.operands if each.owner in pitches
        ]
        uses = {owner: chain.uses(owner, call) for owner in pitches}
        is_by_rows = reading and all(each.strides[-1] is pitches[each.owner] for each in reading)
        if is_by_rows and not any(others for _, others in uses.values()):
            chain.members[call] = launch
            for owner, (derived, _) in uses.items():
                chain.make_private(owner, derived)


def _run(b: Builder, chain: Gathering) -> None:
    *stages, result = reversed(chain.members.values())
    target = apart = result.operands[0]
    if not result.traits & jobs.FRESH:
        apart = new_operand(b, target.kind, result.shape, partial(chain.guard, b))
    kernel = result.kernel._replace(watched=None)
    stages.append(result._replace(kernel=kernel, operands=(apart, *result.operands[1:])))
    flags = in_place_of(chain.last, b.call_words(chains.run_chain.callee, *_words(b, chain, stages)))
    owners = {
        each.owner: None for stage in stages for each in stage.operands if each.owner not in chain.private
    }
    b.append("keep", VOID, tuple(owners))
    chain.guard(b, b.op("eq", b.op("and", flags, reported_by(b, stages)), 0))
    if apart is not target:
        in_place_of(chain.last, copy_of(b, result.shape, target, apart))


def _offset(b: Builder, address: Node, derived: set[Node]) -> Node:
    """From the start of its temporary."""
    if address.op == "load":
        return b.const(0)
    return b.add(*(_offset(b, arg, derived) if arg in derived else arg for arg in address.args))


def _words(b: Builder, chain: Gathering, stages: list[Launch]) -> list[Node | int]:
    rows, zero = stages[-1].shape[-1], b.const(0)
    extras = [b.op("smax", b.sub(stage.shape[-1], rows), 0) for stage in stages]
    temporaries = [
        (each, extra) for stage, extra in zip(stages[:-1], extras, strict=False) for each in stage.targets
    ]
    band = b.op("sdiv", _BAND, b.op("smax", reduce(b.add, (each.strides[-1] for each, _ in temporaries)), 1))
    for extra in extras:
        band = b.op("smax", band, b.mul(extra, _ROWS_PER_OVERLAP))
    band, area, cost, places = b.op("smax", b.op("smin", band, rows), 1), zero, zero, {}
    for each, extra in temporaries:
        places[each.owner] = area, each.strides[-1]
        area = b.add(area, b.op("and", b.add(b.mul(each.strides[-1], b.add(band, extra)), 63), -64))
    listed: list[Node | int] = []
    addresses: list[Node | int] = []
    image: list[Node] = []
    for stage, extra in zip(stages, extras, strict=True):
        row = reduce(b.mul, stage.shape[:-1], b.const(1))
        listed += [8 * len(image), row, extra]
        cost = b.add(cost, b.mul(row, stage.cost))
        owners = {each.data: each.owner for each in stage.operands if each.owner in places}
        for word in words_of(b, stage._replace(policy=zero, namespace=zero)):
            if word in owners:
                addresses += [8 * len(image), *places[owners[word]]]
            image.append(_offset(b, word, chain.derived) if word in owners else word)
    _, *ends = accumulate((8 * len(each) for each in (listed, addresses, image)), initial=chains.HEADER)
    header: list[Node | int] = [rows, band, b.op("ashr", b.mul(cost, rows), 4), area, 0, 0, *ends]
    return [*header, *listed, *addresses, *image]
