"""Facts that vary with the version of CPython."""

import sys

VERSION: tuple[int, int] = sys.version_info[:2]

SUPPORTED: bool = (
    sys.implementation.name == "cpython"
    and (3, 11) <= VERSION <= (3, 15)
    and "t" not in getattr(sys, "abiflags", "")
)

#: A plain call has NULL under the callable up to 3.12, and above it from 3.13.
NULL_BELOW_CALLABLE: bool = VERSION <= (3, 12)

#: Stack slots that a `for` loop holds. From 3.15 the second is NULL or an untyped index.
ITERATOR_SLOTS: int = 2 if VERSION >= (3, 15) else 1

#: Whether the builtin `sum` adds floats with Neumaier's compensation.
COMPENSATED_SUM: bool = VERSION >= (3, 12)
