"""Module text to object code for this processor, and object code into this process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from bytelift import settings
from bytelift.backends.cache import lookup, store
from bytelift.backends.llvm import binding
from bytelift.backends.llvm.helpers import Helpers, Task
from bytelift.ir.target import ARCHITECTURE, PROCESSOR

#: Register allocation takes quadratic time, so a module with more lines than this is not optimised.
MOST_OPTIMISED_LINES = 40_000
#: How many times as long it takes to generate optimised code as quick code.
_OPTIMISING_EFFORT = 6
_idle_compilers: dict[int, list[int]] = {0: [], 2: []}


@contextmanager
def loading_llvm() -> Iterator[None]:
    """Have another core load it, if that is still to do, while this one runs the `with` block."""
    helpers = Helpers()
    try:
        if not binding.is_loaded():
            helpers.start(Task(binding.loader(), 0))
        yield
    finally:
        helpers.stop()


@cache
def _processor() -> tuple[str, str, str]:
    triple, *_ = host = binding.host()
    if PROCESSOR == "host":
        return host
    name = "x86-64" if ARCHITECTURE == "x86_64" else "generic"
    return triple, name, "+avx2,+fma,+popcnt" if PROCESSOR == "avx2" else ""


@contextmanager
def _compiler(level: int) -> Iterator[int]:
    """One that no other thread is using."""
    try:
        compiler = _idle_compilers[level].pop()
    except IndexError:
        compiler = binding.target_machine(_processor(), level)
    yield compiler
    _idle_compilers[level].append(compiler)


@cache
def _jit() -> int:
    with _compiler(2) as compiler:
        return binding.linker(compiler)


@cache
def _heading() -> str:
    with _compiler(2) as compiler:
        layout = binding.data_layout(compiler)
    return f'target datalayout = "{layout}"\ntarget triple = "{_processor()[0]}"\n'


def toolchain() -> str:
    """All that object code depends on, besides its text."""
    import llvmlite

    return repr((llvmlite.__version__, binding.version(), _processor()))


def is_too_large(text: str) -> bool:
    return text.count("\n") > MOST_OPTIMISED_LINES


def object_code(
    text: str, helpers: Helpers, *, quick: bool = False, is_stored: bool = True
) -> Callable[[], bytes]:
    """A function that waits for the code, and must be called before the helpers are stopped.

    Quick code keeps its values on the stack. Code that is not
    stored here is neither looked up in the disk cache nor added to it.
    """
    level, verify = 0 if quick or is_too_large(text) else 2, settings.current.debug
    if not is_stored:
        return _generate(text, level, verify, helpers)
    source = f"{toolchain()} {level} {verify}\n{text}"
    if (code := lookup(source)) is not None:
        return lambda: code
    collect = _generate(text, level, verify, helpers)
    return cache(lambda: store(source, collect()))


def _generate(text: str, level: int, verify: bool, helpers: Helpers) -> Callable[[], bytes]:
    module = _heading() + text

    def work() -> bytes:
        with _compiler(level) as compiler:
            return binding.generate(module, compiler, verify=verify)

    task = Task(work, len(text) * (_OPTIMISING_EFFORT if level else 1))
    helpers.start(task)
    return lambda: helpers.wait(task)


def assembly(text: str) -> str:
    from llvmlite import binding as llvm

    triple, name, features = _processor()
    level = 0 if is_too_large(text) else 2
    machine = llvm.Target.from_triple(triple).create_target_machine(name, features, level, "pic", "small")
    with machine, llvm.parse_assembly(_heading() + text, llvm.create_context()) as module:
        return str(machine.emit_assembly(module))


def text_size(code: bytes) -> int:
    """The bytes of instructions in an object file."""
    from llvmlite.binding import ObjectFileRef

    with ObjectFileRef.from_data(code) as file:
        return sum(section.size() for section in file.sections() if section.is_text())


def load(code: bytes, imports: dict[str, int], exports: list[str]) -> binding.Image:
    return binding.link(_jit(), code, imports, exports)
