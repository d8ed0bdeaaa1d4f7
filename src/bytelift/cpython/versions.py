"""Facts that vary with the version of CPython."""

import sys

VERSION: tuple[int, int] = sys.version_info[:2]

SUPPORTED: bool = (
    sys.implementation.name == "cpython"
    and (3, 11) <= VERSION <= (3, 15)
    and "t" not in getattr(sys, "abiflags", "")
    # CPython's own JIT assumes that no call changes a frame's variables.
    and not (hasattr(sys, "_jit") and sys._jit.is_enabled())
)

#: A plain call has NULL under the callable up to 3.12, and above it from 3.13.
NULL_BELOW_CALLABLE: bool = VERSION <= (3, 12)

#: The opcodes of a plain call. Each takes the number of arguments.
CALL_OPCODES: tuple[str, ...] = ("PRECALL", "CALL") if VERSION == (3, 11) else ("CALL",)

#: Stack slots that a `for` loop holds. From 3.15 the second is NULL or an untyped index.
ITERATOR_SLOTS: int = 2 if VERSION >= (3, 15) else 1

#: Whether a real operand takes part in complex arithmetic as it is, and not as `complex(x, 0)`.
MIXED_COMPLEX: bool = VERSION >= (3, 14)

#: Whether the builtin `sum` adds floats with Neumaier's compensation.
COMPENSATED_SUM: bool = VERSION >= (3, 12)
