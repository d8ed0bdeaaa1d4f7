"""Ports, and the state that all the functions made from one code object share.

A host's constants hold its ports, and the collector does not look into code objects. So nothing here may
refer strongly to a function, a host or a resumer.
"""

from __future__ import annotations

import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any

from bytelift import settings
from bytelift.capture.source import Source, register, source_of
from bytelift.cpython.host import build_host, build_resumer
from bytelift.runtime.errors import CompilerWarning

if TYPE_CHECKING:
    from bytelift.capture.state import Profile
    from bytelift.runtime.regions import Region

#: A port wakes once it has been passed this often. Every `_ELEMENTS_PER_PASS` of a live array count as a pass.
_HOT, _ELEMENTS_PER_PASS = 60, 200
#: How many regions a function gets before even its entry has to be hot.
_EAGER_COMPILES = 16
#: How many regions one port holds, and how often it compiles in all.
MOST_VERSIONS, _MOST_COMPILES = 12, 32

# Re-entrant, since a finalizer or a signal handler may call a jitted function while one is compiled.
_compiling = threading.RLock()
_busy: set[int] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )


class Port:
    """The host tries `enter` unless `awake` is None, and again each time that `missed` returns True."""

    __slots__ = ("awake", "compiles", "enter", "index", "lifted", "missed", "passes", "versions", "weight")

    def __init__(self, lifted: Lifted, index: int) -> None:
        self.lifted, self.index = lifted, index
        self.awake: bool | None = True
        self.enter: Callable[[], bool] = bool
        self.missed: Callable[[], bool] = self._on_miss
        self.versions: list[Region] = []
        self.passes = self.weight = self.compiles = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _port_of, (self.lifted, self.index)

    def _on_miss(self) -> bool:
        if sys.gettrace() or threading.get_ident() in _busy:
            return False
        frame = sys._getframe(1)
        entered_by = self.enter
        if not any(version.wants_attention for version in self.versions) and not self._is_hot(frame):
            return False
        with _compiling:
            _busy.add(threading.get_ident())
            try:
                return self.enter is not entered_by or self._update(frame)
            except RecursionError:
                return False
            except Exception as error:
                if settings.current.debug:
                    raise
                self.lifted.give_up()
                name = self.lifted.source.code.co_qualname
                warnings.warn(
                    f"bytelift failed on {name}, which runs interpreted: {error!r}", CompilerWarning, 2
                )
                return False
            finally:
                _busy.discard(threading.get_ident())

    def _is_hot(self, frame: FrameType) -> bool:
        lifted = self.lifted
        effort = len(lifted.regions) // _EAGER_COMPILES
        is_eager = self.index == lifted.source.listing.start or settings.current.debug
        if lifted.strict or (is_eager and not effort):
            return True
        self.passes += 1
        # Looking at the frame is slow, so it is done less and less often.
        if self.passes & (self.passes - 1) == 0:
            self.weight = 1 + _largest_array(frame, lifted.source, self.index) // _ELEMENTS_PER_PASS
        # A function that keeps needing new regions has to be hotter for each.
        return self.passes * self.weight >= _HOT * 8**effort

    def _update(self, frame: FrameType) -> bool:
        """True if there is now something new to try."""
        from bytelift.runtime.regions import review

        verdicts = {
            region: review(region, self.lifted.profile) for region in self.versions if region.wants_attention
        }
        self.versions = [region for region in self.versions if verdicts.get(region, "keep") == "keep"]
        if "drop" in verdicts.values():
            self.compiles = _MOST_COMPILES
        if not verdicts:
            return self._compile(frame)
        self._install()
        # A port that has just lost a region is as hot as when it got it.
        self.passes = _HOT * 8 ** (len(self.lifted.regions) // _EAGER_COMPILES) - 1
        return True

    def _compile(self, frame: FrameType) -> bool:
        from bytelift.capture.state import Abandon, Unsupported
        from bytelift.runtime.regions import compile_region

        lifted = self.lifted
        if self.compiles >= _MOST_COMPILES or len(self.versions) >= MOST_VERSIONS:
            if self.versions:
                lifted.note(self.index, "too many different types arrive here, so new ones are interpreted")
            self._retire()
            return False
        self.compiles += 1
        try:
            region = compile_region(
                lifted.source, self.index, frame, lifted.profile, _resumer, strict=lifted.strict
            )
        except Abandon as reason:
            lifted.note(self.index, str(reason))
            lifted.give_up()
            return False
        except Unsupported as reason:
            lifted.note(self.index, str(reason))
            self._retire()
            return False
        lifted.regions.append(region)
        self.passes = 0
        if region.native is None:
            self._rest()
            return False
        self.versions.append(region)
        self._install()
        return True

    def _install(self) -> None:
        from bytelift.runtime.entering import entry_function

        natives = [region.native for region in self.versions if region.native]
        self.enter = entry_function(natives) if natives else bool
        for region in self.lifted.regions:
            if (
                region.wants_attention
                and region.site.instruction == self.index
                and region not in self.versions
            ):
                region.native = None

    def _rest(self) -> None:
        """These types do not pay. The port looks again only if it has a region for others."""
        self.compiles += _MOST_COMPILES // 4
        if not self.versions:
            self._retire()

    def _retire(self) -> None:
        """Compile no more here."""
        self.missed = self._on_alarm if self.versions else bool
        if not self.versions:
            self.awake = None
            self.lifted.restore_if_idle()

    def _on_alarm(self) -> bool:
        if not any(version.wants_attention for version in self.versions):
            return False
        with _compiling:
            self.compiles = _MOST_COMPILES
            self._update(sys._getframe(1))
            self._retire()
        return True


def _largest_array(frame: FrameType, source: Source, index: int) -> int:
    from numpy import ndarray

    from bytelift.cpython.frames import read_frame

    found = read_frame(frame, source.slot_count, source.listing.instructions[index].depth)
    return max((value.size for value in found.slots + found.stack if type(value) is ndarray), default=0)


class Lifted:
    def __init__(self, source: Source, *, strict: bool) -> None:
        self.source, self.strict = source, strict
        self.ports = {index: Port(self, index) for index in source.ports}
        self.regions: list[Region] = []
        #: Why nothing, or nothing more, is compiled at an instruction.
        self.notes: dict[int, str] = {}
        self.functions: weakref.WeakSet[FunctionType] = weakref.WeakSet()
        self._profile: Profile | None = None
        self._codes: weakref.WeakValueDictionary[str, CodeType] = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.source.code, self.strict)

    @property
    def profile(self) -> Profile:
        from bytelift.capture.state import Profile

        self._profile = self._profile or Profile()
        return self._profile

    def note(self, index: int, reason: str) -> None:
        self.notes[index] = reason

    def _code(self, name: str, build: Callable[[], CodeType]) -> CodeType:
        code = self._codes.get(name)
        if code is None:
            code = self._codes[name] = build()
            register(code, self.source)
        return code

    def host(self) -> CodeType:
        return self._code(
            "host", lambda: build_host(self.source.listing, self.ports, self.source.polled).code
        )

    def resumer(self) -> CodeType:
        from bytelift.runtime.entering import Filler

        source = self.source
        with _compiling:
            return self._code(
                "resumer", lambda: build_resumer(source.listing, self.ports, source.polled, Filler())
            )

    def plain(self) -> CodeType:
        """The function's own code, which still leads back here."""
        return self._code("plain", self.source.code.replace)

    @property
    def is_idle(self) -> bool:
        return all(port.awake is None for port in self.ports.values())

    def restore_if_idle(self) -> None:
        if self.is_idle:
            for function in self.functions:
                if function.__code__ is self._codes.get("host"):
                    function.__code__ = self.plain()

    def give_up(self) -> None:
        for port in self.ports.values():
            port.awake, port.enter, port.missed, port.versions = None, bool, bool, []
        self.restore_if_idle()


def lifted_of(source: Source, *, strict: bool) -> Lifted:
    if strict not in source.lifted:
        source.lifted[strict] = Lifted(source, strict=strict)
    lifted: Lifted = source.lifted[strict]
    return lifted


def _resumer(source: Source) -> list[Any]:
    """A resumer is only built if an exit needs it."""
    holder: list[Any] = [None, None]
    lifted = lifted_of(source, strict=False)
    holder[0] = lambda: holder.__setitem__(1, lifted.resumer())
    return holder


def _unpickle(code: CodeType, strict: bool) -> Lifted:
    return lifted_of(source_of(code), strict=strict)


def _port_of(lifted: Lifted, index: int) -> Port:
    return lifted.ports[index]
