"""LLVM itself: module text to object code, and object code into this process."""

from __future__ import annotations

from functools import cache
from itertools import count
from typing import Any

import llvmlite
from llvmlite import binding

from bytelift.backends.cache import cached

_OPTIONS = {"opt": 2, "reloc": "pic", "codemodel": "small"}
_library_numbers = count()


@cache
def _processor() -> tuple[str, str, str]:
    return (
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )


def _target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, cpu, features = _processor()
    return binding.Target.from_triple(triple).create_target_machine(cpu, features, **_OPTIONS)


_compiler = cache(_target_machine)


@cache
def _jit() -> Any:
    return binding.create_lljit_compiler(_target_machine(), use_jit_link=True)


def _parse(text: str) -> Any:
    machine = _compiler()
    return binding.parse_assembly(
        f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n{text}'
    )


def object_code(text: str, *, verify: bool) -> bytes:
    toolchain = llvmlite.__version__, binding.llvm_version_info, _processor(), _OPTIONS, verify
    return cached(f"{toolchain}\n{text}", lambda: _generate(text, verify))


def _generate(text: str, verify: bool) -> bytes:
    with _parse(text) as module:
        if verify:
            module.verify()
        return bytes(_compiler().emit_object(module))


def assembly(text: str) -> str:
    with _parse(text) as module:
        return str(_compiler().emit_assembly(module))


def load(code: bytes, imports: dict[str, int], exports: list[str]) -> Any:
    """A mapping from the exports to their addresses. The code is unloaded when it is dropped."""
    builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    return builder.link(_jit(), f"bytelift{next(_library_numbers)}")
