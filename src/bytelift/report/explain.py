"""`explain`: the regions and the breaks of a jitted function, from the calls made so far."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bytelift import settings
from bytelift.runtime.jit import lifted_state

if TYPE_CHECKING:
    from bytelift.runtime import regions
    from bytelift.runtime.lifted import Lifted


@dataclass(frozen=True)
class Region:
    """A piece of the function that was compiled to machine code, starting at a line."""

    filename: str
    line: int
    entries: int
    checks: int
    compile_seconds: float
    #: False once it has been replaced, or dropped because it did not pay.
    in_use: bool


@dataclass(frozen=True)
class Break:
    """An operation that was left to the interpreter. `taken` counts native code's exits for it."""

    filename: str
    line: int
    reason: str
    taken: int


@dataclass(frozen=True)
class Report:
    name: str
    regions: list[Region]
    breaks: list[Break]

    def __str__(self) -> str:
        lines = [
            f"{self.name}: {_counted(len(self.regions), 'region')}, {_counted(len(self.breaks), 'break')}"
        ]
        for region in self.regions:
            milliseconds = region.compile_seconds * 1e3
            facts = f"entered {_counted(region.entries, 'time')}, compiled in {milliseconds:.0f} ms"
            lines.append(
                f"  region at {region.filename}:{region.line}: {facts}{'' if region.in_use else ', retired'}"
            )
        for each in self.breaks:
            taken = f" ({_counted(each.taken, 'time')})" if each.taken else ""
            lines.append(f"  break at {each.filename}:{each.line}: {each.reason}{taken}")
        return "\n".join(lines)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _summary(region: regions.Region) -> Region:
    entries = sum(map(region.taken, range(len(region.exits))))
    site = region.site
    return Region(
        site.filename, site.line, entries, region.checks, region.compile_seconds, bool(region.native)
    )


def _breaks(lifted: Lifted) -> Counter[tuple[str, int, str]]:
    counts: Counter[tuple[str, int, str]] = Counter()
    for region in lifted.regions:
        for number, exit_ in enumerate(region.exits):
            # A bet that failed is no break: the region is compiled again without it.
            is_break = exit_.kind == "break" or (exit_.kind == "check" and exit_.bet is None)
            if is_break and (region.taken(number) or region.table is None):
                counts[exit_.site.filename, exit_.site.line, exit_.reason] += region.taken(number)
    for index, reason in lifted.notes.items():
        site = lifted.source.site(index)
        counts[site.filename, site.line, reason] += 0
    return counts


def explain(function: Callable[..., Any]) -> Report:
    """What has been compiled of a jitted function, and what was left to the interpreter. It calls nothing."""
    lifted = lifted_state(function)
    if lifted is None:
        if settings.current.disabled and callable(function):
            return Report(getattr(function, "__qualname__", repr(function)), [], [])
        raise TypeError(f"bytelift.explain expects a function that bytelift.jit returned, not {function!r}")
    states = [lifted]
    for state in states:
        states += [callee for callee in state.resumed if callee not in states]
    counts: Counter[tuple[str, int, str]] = Counter()
    for state in states:
        counts.update(_breaks(state))
    compiled = [_summary(region) for state in states for region in state.regions if region.table is not None]
    breaks = [Break(*place, taken) for place, taken in sorted(counts.items())]
    return Report(lifted.source.code.co_qualname, compiled, breaks)
