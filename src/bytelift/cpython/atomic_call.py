"""`function @ ATOMIC_CALL` calls `function()` without letting the interpreter react to a signal afterwards.

A CALL instruction ends by checking the eval breaker. After a region has rewritten the frame, an exception
raised there would go to the handler of the port, with the stack of the landing. An operator makes no check.
The left operand may also have a native `@` of its own, which is faster.
"""

import ctypes

from bytelift.cpython.memory import c_function

_SLOTS = {"@": 75, "-": 30, "~": 27}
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


def operator_type(functions: dict[str, int], base: type) -> type:
    """A class whose `@`, or whose unary `-` and `~`, are C functions of the operands."""
    slots = (_Slot * (len(functions) + 1))(*(_Slot(_SLOTS[name], at) for name, at in functions.items()))
    specification = _Specification(b"bytelift.Operator", 0, 0, _BASE_TYPE_FLAG, slots)
    parameters = ctypes.POINTER(_Specification), ctypes.py_object
    created: type = c_function("PyType_FromSpecWithBases", ctypes.py_object, *parameters)(
        specification, (base,)
    )
    return created


# This function takes the left operand and never looks at the right one.
_CALL = ctypes.cast(ctypes.pythonapi["PyObject_CallNoArgs"], ctypes.c_void_p).value or 0


class _AtomicCall(operator_type({"@": _CALL}, object)):  # type: ignore[misc]
    __slots__ = ()

    def __repr__(self) -> str:
        return "ATOMIC_CALL"

    def __reduce__(self) -> str:
        # It is a constant of every host, and cloudpickle copies those.
        return "ATOMIC_CALL"


ATOMIC_CALL: object = _AtomicCall()
