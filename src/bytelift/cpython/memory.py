"""Reads the interpreter's memory, and calls its C API, from Python."""

import ctypes
from collections.abc import Callable
from typing import Any

WORD = 8


def read_word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def read_words(address: int, count: int) -> list[int]:
    return (ctypes.c_uint64 * count).from_address(address)[:]


def read_uint32(address: int) -> int:
    return ctypes.c_uint32.from_address(address).value


def read_byte(address: int) -> int:
    return ctypes.c_uint8.from_address(address).value


def object_at(address: int) -> object:
    """A new reference to the live object at `address`."""
    return ctypes.cast(address, ctypes.py_object).value


def c_function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """A function of the C API. Its prototype is private, since the program shares `ctypes.pythonapi`."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))
