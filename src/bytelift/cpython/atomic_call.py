"""`function @ ATOMIC_CALL` calls `function()` without letting the interpreter react to a signal afterwards.

A CALL instruction ends by checking the eval breaker. After a region has rewritten the frame, an exception
raised there would go to the handler of the port, with the stack of the landing. An operator makes no check.
"""

import ctypes

from bytelift.cpython.memory import c_function

_MATRIX_MULTIPLY_SLOT = 75
_BASE_TYPE_FLAG = 1 << 10


class _Slot(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("function", ctypes.c_void_p))


class _Specification(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("size", ctypes.c_int),
        ("item_size", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.POINTER(_Slot)),
    )


def _operator_type() -> type:
    # The slot is given (left, right). This function takes the first and never looks at the second.
    call = ctypes.cast(ctypes.pythonapi["PyObject_CallNoArgs"], ctypes.c_void_p)
    slots = (_Slot * 2)(_Slot(_MATRIX_MULTIPLY_SLOT, call))
    specification = _Specification(b"bytelift.CallOperator", object.__basicsize__, 0, _BASE_TYPE_FLAG, slots)
    from_specification = c_function("PyType_FromSpec", ctypes.py_object, ctypes.POINTER(_Specification))
    created: type = from_specification(specification)
    return created


class _AtomicCall(_operator_type()):  # type: ignore[misc]
    __slots__ = ()

    def __repr__(self) -> str:
        return "ATOMIC_CALL"

    def __reduce__(self) -> str:
        # It is a constant of every host, and cloudpickle copies those.
        return "ATOMIC_CALL"


ATOMIC_CALL: object = _AtomicCall()
