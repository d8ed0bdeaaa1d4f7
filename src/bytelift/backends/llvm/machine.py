"""LLVM itself: module text to object code, and object code into this process."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

from bytelift import settings
from bytelift.backends.cache import lookup, store
from bytelift.backends.llvm.helpers import Helpers, Task
from bytelift.ir.target import ARCHITECTURE, PROCESSOR

_OPTIONS = {"reloc": "pic", "codemodel": "small"}
#: Register allocation takes quadratic time, so a module with more lines than this is not optimised.
MOST_OPTIMISED_LINES = 40_000
_library_numbers = count()


@cache
def _llvm() -> Any:
    """Loaded only once there is something to compile."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cache
def _processor() -> tuple[str, str, str]:
    llvm = _llvm()
    if PROCESSOR == "host":
        return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    name = "x86-64" if ARCHITECTURE == "x86_64" else "generic"
    return llvm.get_process_triple(), name, "+avx2,+fma,+popcnt" if PROCESSOR == "avx2" else ""


def _target_machine(level: int) -> Any:
    triple, cpu, features = _processor()
    return _llvm().Target.from_triple(triple).create_target_machine(cpu, features, level, **_OPTIONS)


@cache
def _compiler(level: int, thread: int) -> Any:
    """Threads cannot share one."""
    return _target_machine(level)


@cache
def _jit() -> Any:
    return _llvm().create_lljit_compiler(_target_machine(2), use_jit_link=True)


@cache
def _heading() -> str:
    machine = _compiler(2, 0)
    return f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'


def _parse(text: str) -> Any:
    """In a context of its own, since threads cannot share one."""
    return _llvm().parse_assembly(_heading() + text, _llvm().create_context())


def toolchain() -> str:
    """All that object code depends on, besides its text."""
    import llvmlite

    return repr((llvmlite.__version__, _llvm().llvm_version_info, _processor(), _OPTIONS))


def is_too_large(text: str) -> bool:
    return text.count("\n") > MOST_OPTIMISED_LINES


def object_code(
    text: str, helpers: Helpers, *, quick: bool = False, is_stored: bool = True
) -> Callable[[], bytes]:
    """A function that waits for the code, and must be called before the helpers are stopped.

    Quick code takes an eighth of the time to generate, and keeps its values on the stack. Code that is not
    stored here is neither looked up in the disk cache nor added to it.
    """
    level, verify = 0 if quick or is_too_large(text) else 2, settings.current.debug
    if not is_stored:
        return cache(_generate(text, level, verify, helpers))
    source = f"{toolchain()} {level} {verify}\n{text}"
    if (code := lookup(source)) is not None:
        return lambda: code
    collect = _generate(text, level, verify, helpers)
    return cache(lambda: store(source, collect()))


def _generate(text: str, level: int, verify: bool, helpers: Helpers) -> Callable[[], bytes]:
    """This is `TargetMachine.emit_object`, without the lock by which llvmlite serialises all its calls."""
    ffi, module = _llvm().ffi, _parse(text)
    if verify:
        module.verify()
    emit, error, buffers = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn, ffi.OutputString(), []
    machines = [_compiler(level, thread) for thread in range(helpers.count)]
    task = Task(lambda thread: buffers.append(emit(machines[thread], module, 1, error)), len(text))
    helpers.start(task)

    def collect() -> bytes:
        helpers.wait(task)
        (buffer,) = buffers
        with module, error:
            if not buffer:
                raise RuntimeError(str(error))
        code = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
        return code

    return collect


def assembly(text: str) -> str:
    with _parse(text) as module, _target_machine(0 if is_too_large(text) else 2) as machine:
        return str(machine.emit_assembly(module))


def text_size(code: bytes) -> int:
    """The bytes of instructions in an object file."""
    with _llvm().ObjectFileRef.from_data(code) as file:
        return sum(section.size() for section in file.sections() if section.is_text())


def load(code: bytes, imports: dict[str, int], exports: list[str]) -> Any:
    """A mapping from the exports to their addresses. The code is unloaded when it is dropped."""
    builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    return builder.link(_jit(), f"bytelift{next(_library_numbers)}")
