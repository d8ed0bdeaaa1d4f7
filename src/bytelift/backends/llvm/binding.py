"""The functions of llvmlite's shared library that bytelift calls.

`llvmlite.binding` wraps the same ones. But it takes longer to import than a small function takes to compile,
and it serialises all calls, so that two modules could not be compiled at once.
"""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Callable, Iterable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_uint8, c_uint64, c_void_p
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any


class _Element(ctypes.Structure):
    _fields_ = (("element_kind", c_uint8), ("value", c_char_p), ("value_len", c_size_t))


class _Symbol(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("address", c_uint64))


_AS_OBJECT = 1
#: Kinds of element.
_OBJECT_CODE, _OTHER_LIBRARY = 2, 3
_OUT, _SYMBOLS = POINTER(c_char_p), (POINTER(_Symbol), c_size_t)
#: The result and the parameters of each, by its name without the prefix.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "InitializeNativeTarget": (None,),
    "InitializeNativeAsmPrinter": (None,),
    "GetVersionInfo": (c_uint,),
    "GetProcessTriple": (None, _OUT),
    "GetHostCPUName": (None, _OUT),
    "GetHostCPUFeatures": (c_int, _OUT),
    "DisposeString": (None, c_char_p),
    "GetTargetFromTriple": (c_void_p, c_char_p, _OUT),
    "CreateTargetMachine": (
        c_void_p,
        c_void_p,
        *[c_char_p] * 3,
        c_int,
        *[c_char_p] * 2,
        c_int,
        c_int,
        c_char_p,
    ),
    "CreateTargetMachineData": (c_void_p, c_void_p),
    "CopyStringRepOfTargetData": (None, c_void_p, _OUT),
    "DisposeTargetData": (None, c_void_p),
    "ContextCreate": (c_void_p,),
    "ContextDispose": (None, c_void_p),
    "ParseAssembly": (c_void_p, c_void_p, c_char_p, _OUT),
    "VerifyModule": (c_bool, c_void_p, _OUT),
    "TargetMachineEmitToMemory": (c_void_p, c_void_p, c_void_p, c_int, _OUT),
    "GetBufferStart": (c_void_p, c_void_p),
    "GetBufferSize": (c_size_t, c_void_p),
    "DisposeMemoryBuffer": (None, c_void_p),
    "CreateLLJITCompiler": (c_void_p, c_void_p, c_bool, c_bool, _OUT),
    "LLJIT_Link": (c_void_p, c_void_p, c_char_p, POINTER(_Element), c_size_t, *_SYMBOLS, *_SYMBOLS, _OUT),
    "LLJIT_Dylib_Tracker_Dispose": (c_bool, c_void_p, _OUT),
}
#: These release the GIL, and touch only what their thread has to itself. The GIL serialises the others.
_CONCURRENT = ("ParseAssembly", "TargetMachineEmitToMemory", "ContextDispose")
_library_numbers = count()


def _path() -> str:
    import llvmlite.utils

    return str(Path(llvmlite.__path__[0], "binding", llvmlite.utils.get_library_name()))


def is_loaded() -> bool:
    return bool(_library.cache_info().currsize)


def loader() -> Callable[[], object]:
    """A function that only maps the library. On POSIX, ctypes would hold the GIL for that."""
    path = _path()
    if os.name != "posix":
        return lambda: ctypes.CDLL(path)
    dlopen = ctypes.CFUNCTYPE(c_void_p, c_char_p, c_int)(("dlopen", ctypes.pythonapi))
    return lambda: dlopen(os.fsencode(path), os.RTLD_NOW | os.RTLD_LOCAL)


@cache
def _library() -> dict[str, Any]:
    """Loaded only once there is something to compile."""
    holding, releasing, functions = ctypes.PyDLL(_path()), ctypes.CDLL(_path()), {}
    for name, (result, *parameters) in SIGNATURES.items():
        functions[name] = function = (releasing if name in _CONCURRENT else holding)[f"LLVMPY_{name}"]
        function.restype, function.argtypes = result, parameters
    functions["InitializeNativeTarget"]()
    functions["InitializeNativeAsmPrinter"]()
    return functions


def _call(name: str, *arguments: object) -> Any:
    return _library()[name](*arguments)


def _with_text(name: str, *arguments: object) -> tuple[Any, str]:
    """The result of a function whose last parameter receives a string, and that string."""
    received = c_char_p()
    result = _call(name, *arguments, received)
    text = (received.value or b"").decode(errors="replace")
    _call("DisposeString", received)
    return result, text


def _make(name: str, *arguments: object) -> int:
    made, error = _with_text(name, *arguments)
    if not made:
        raise RuntimeError(f"LLVM failed in {name}: {error}")
    return int(made)


def version() -> int:
    return int(_call("GetVersionInfo"))


def host() -> tuple[str, str, str]:
    """This machine's triple, processor and features."""
    triple, name, features = (
        _with_text(query)[1] for query in ("GetProcessTriple", "GetHostCPUName", "GetHostCPUFeatures")
    )
    return triple, name, ",".join(sorted(features.split(",")))


def target_machine(processor: tuple[str, str, str], level: int) -> int:
    """It makes position-independent code for the small code model, and is never freed."""
    triple, name, features = map(str.encode, processor)
    target = _make("GetTargetFromTriple", triple)
    if machine := _call(
        "CreateTargetMachine", target, triple, name, features, level, b"pic", b"small", 0, 0, b""
    ):
        return int(machine)
    raise RuntimeError(f"LLVM cannot generate code for {processor}")


def data_layout(machine: int) -> str:
    data = _call("CreateTargetMachineData", machine)
    _, text = _with_text("CopyStringRepOfTargetData", data)
    _call("DisposeTargetData", data)
    return text


def generate(text: str, machine: int, *, verify: bool = False) -> bytes:
    """Threads may do this at the same time, each with its own machine."""
    context = _call("ContextCreate")
    try:
        module = _make("ParseAssembly", context, text.encode())
        is_broken, error = _with_text("VerifyModule", module) if verify else (False, "")
        if is_broken:
            raise RuntimeError(error)
        buffer = _make("TargetMachineEmitToMemory", machine, module, _AS_OBJECT)
    finally:
        # The module goes with it.
        _call("ContextDispose", context)
    code = ctypes.string_at(_call("GetBufferStart", buffer), _call("GetBufferSize", buffer))
    _call("DisposeMemoryBuffer", buffer)
    return code


def linker(machine: int) -> int:
    suppresses_errors, uses_jit_link = False, True
    return _make("CreateLLJITCompiler", machine, suppresses_errors, uses_jit_link)


class Image(dict[str, int]):
    """The addresses of what linked code exports. The code is unloaded when this is dropped."""


def link(jit: int, code: bytes, imports: dict[str, int], exports: list[str]) -> Image:
    """What the code uses besides its imports is looked for in the process."""
    elements = (_Element * 2)(_Element(_OBJECT_CODE, code, len(code)), _Element(_OTHER_LIBRARY, b"", 0))
    given, found = _symbols(imports.items()), _symbols((name, 0) for name in exports)
    title = f"bytelift{next(_library_numbers)}".encode()
    tracker = _make("LLJIT_Link", jit, title, elements, 2, given, len(given), found, len(found))
    image = Image(zip(exports, (symbol.address for symbol in found), strict=True))
    # Threads may still be running it when the program ends.
    weakref.finalize(image, _with_text, "LLJIT_Dylib_Tracker_Dispose", tracker).atexit = False
    return image


def _symbols(pairs: Iterable[tuple[str, int]]) -> ctypes.Array[_Symbol]:
    rows = [_Symbol(name.encode(), address) for name, address in pairs]
    return (_Symbol * len(rows))(*rows)
