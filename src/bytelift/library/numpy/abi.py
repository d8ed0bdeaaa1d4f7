"""Where native code finds things in NumPy: array fields, the C API, the error state and ufunc loops."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath, umath  # type: ignore[attr-defined]

from bytelift.capture.state import Unsupported
from bytelift.cpython.layout import LayoutError
from bytelift.cpython.memory import c_function, read_byte, read_uint32, read_word, read_words
from bytelift.ir.nodes import Symbol
from bytelift.ir.records import record

# PyArrayObject and PyArray_Descr, which are part of NumPy 2's stable ABI.
DATA, NDIM, SHAPE, STRIDES, BASE, DESCR, FLAGS, HANDLER = 16, 24, 32, 40, 48, 56, 64, 88
BYTE_ORDER, TYPE_NUMBER, ITEM_SIZE, METADATA = 26, 28, 40, 56
OWNS_DATA, ALIGNED, WRITEABLE = 0x4, 0x100, 0x400
SCALAR_VALUE = 16

# Floating-point flags. The error state holds three bits for each, in this order; 0 ignores and 1 warns.
DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8
ERROR_MODES = 0
ERROR_STATE: Any = umath._extobj_contextvar

_capsule_pointer = c_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


def _api(table: str, index: int, name: str) -> Symbol:
    return Symbol(name, read_word(_capsule_pointer(getattr(_multiarray_umath, table), None) + 8 * index))


NEW_SCALAR = _api("_ARRAY_API", 60, "PyArray_Scalar")
NEW_ARRAY = _api("_ARRAY_API", 94, "PyArray_NewFromDescr")
NEW_ZEROS = _api("_ARRAY_API", 183, "PyArray_Zeros")
SET_BASE = _api("_ARRAY_API", 282, "PyArray_SetBaseObject")
CURRENT_HANDLER = _api("_ARRAY_API", 305, "PyDataMem_GetHandler")
DEFAULT_HANDLER = ctypes.py_object.from_address(
    _api("_ARRAY_API", 306, "PyDataMem_DefaultHandler").address
).value
DEFAULT_ALLOCATOR = Symbol("allocator", _capsule_pointer(DEFAULT_HANDLER, b"mem_handler"))
#: Returns the flags that are set, from every unit of the processor, and clears them.
TAKE_FLAGS = _api("_UFUNC_API", 28, "PyUFunc_getfperr")
CAPSULE_POINTER = 16


def _check_layout() -> None:
    whole = np.zeros((3, 5), np.int16)
    view = whole[::2, 1:]
    at, descr = id(view), id(view.dtype)
    with np.errstate(divide="ignore", over="warn", under="ignore", invalid="warn"):
        modes = read_uint32(read_word(id(ERROR_STATE.get()) + CAPSULE_POINTER) + ERROR_MODES)
    number = np.float64(1.5)
    facts = (
        (read_word(id(whole) + HANDLER), id(ctypes.PYFUNCTYPE(ctypes.py_object)(CURRENT_HANDLER.address)())),
        (read_word(at + DATA), view.ctypes.data),
        (read_words(read_word(at + SHAPE), read_uint32(at + NDIM)), [2, 4]),
        (read_words(read_word(at + STRIDES), 2), [20, 2]),
        (read_words(at + BASE, 2), [id(whole), descr]),
        (read_uint32(at + FLAGS), ALIGNED | WRITEABLE),
        ((read_byte(descr + BYTE_ORDER), read_uint32(descr + TYPE_NUMBER)), (ord("="), view.dtype.num)),
        ((read_word(descr + ITEM_SIZE), read_word(descr + METADATA)), (2, 0)),
        (ctypes.c_double.from_address(id(number) + SCALAR_VALUE).value, 1.5),
        (modes, 1 << 3 | 1 << 9),
    )
    if any(found != expected for found, expected in facts):
        raise LayoutError(f"NumPy {np.__version__} is not supported: its objects have an unknown layout")


_check_layout()


@record
class InnerLoop:
    """One of a ufunc's own loops. `info` is the address of (function, context, auxiliary data)."""

    ufunc: np.ufunc
    kinds: tuple[type, ...]
    info: Symbol
    needs_gil: bool


@cache
def inner_loop(ufunc: np.ufunc, kinds: tuple[type, ...], *, reduction: bool = False) -> InnerLoop:
    """The loop for these input and output types, for any strides."""
    dtypes = tuple(map(np.dtype, kinds))
    try:
        _, capsule = ufunc._resolve_dtypes_and_context(dtypes, signature=dtypes, reduction=reduction)  # type: ignore[attr-defined]
        ufunc._get_strided_loop(capsule)  # type: ignore[attr-defined]
        # The interface is marked unstable. A new layout gets a new name, for which this fails.
        address = _capsule_pointer(capsule, b"numpy_1.24_ufunc_call_info")
    except (AttributeError, TypeError, ValueError) as error:
        raise Unsupported(f"{ufunc.__name__}, whose inner loop NumPy does not offer") from error
    # A loop that is not NumPy's own may do anything, and a power of integers may raise.
    is_foreign = getattr(np, ufunc.__name__, None) is not ufunc and ufunc is not vars(umath)["clip"]
    needs_gil = is_foreign or (ufunc is np.power and dtypes[0].kind == "i") or bool(read_byte(address + 24))
    return InnerLoop(ufunc, kinds, Symbol(ufunc.__name__, address, capsule), needs_gil)
