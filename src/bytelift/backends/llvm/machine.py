"""LLVM itself: module text to object code, and object code into this process."""

from __future__ import annotations

from functools import cache
from itertools import count
from typing import Any

import llvmlite
from llvmlite import binding

from bytelift.backends.cache import cached

_OPTIONS = {"reloc": "pic", "codemodel": "small"}
#: Register allocation takes quadratic time, so a module with more lines than this is not optimised.
MOST_OPTIMISED_LINES = 40_000
_library_numbers = count()


@cache
def _processor() -> tuple[str, str, str]:
    return (
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )


def _target_machine(level: int) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, cpu, features = _processor()
    return binding.Target.from_triple(triple).create_target_machine(cpu, features, level, **_OPTIONS)


_compiler = cache(_target_machine)


@cache
def _jit() -> Any:
    return binding.create_lljit_compiler(_target_machine(2), use_jit_link=True)


def _parse(text: str) -> Any:
    machine = _compiler(2)
    return binding.parse_assembly(
        f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n{text}'
    )


def toolchain() -> str:
    """All that object code depends on, besides its text."""
    return repr((llvmlite.__version__, binding.llvm_version_info, _processor(), _OPTIONS))


def object_code(text: str, *, verify: bool) -> bytes:
    level = 2 if text.count("\n") <= MOST_OPTIMISED_LINES else 0
    return cached(f"{toolchain()} {level} {verify}\n{text}", lambda: _generate(text, level, verify))


def _generate(text: str, level: int, verify: bool) -> bytes:
    with _parse(text) as module:
        if verify:
            module.verify()
        return bytes(_compiler(level).emit_object(module))


def assembly(text: str) -> str:
    with _parse(text) as module:
        return str(_compiler(2).emit_assembly(module))


def load(code: bytes, imports: dict[str, int], exports: list[str]) -> Any:
    """A mapping from the exports to their addresses. The code is unloaded when it is dropped."""
    builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    return builder.link(_jit(), f"bytelift{next(_library_numbers)}")
