"""LLVM itself: module text to object code, and object code into this process."""

from __future__ import annotations

from functools import cache
from itertools import count
from typing import Any

from llvmlite import binding

_library_numbers = count()


@cache
def features() -> str:
    return str(binding.get_host_cpu_features().flatten())


def _target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    cpu = binding.get_host_cpu_name()
    return target.create_target_machine(cpu, features(), opt=2, reloc="pic", codemodel="small")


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
