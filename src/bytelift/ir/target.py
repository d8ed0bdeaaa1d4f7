"""What generated IR needs to know about this processor, found without loading LLVM."""

import platform
from functools import cache

from numpy._core import _multiarray_umath

ARCHITECTURE = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine())


@cache
def vector_bytes() -> int:
    features = _multiarray_umath.__cpu_features__
    return 64 if features.get("AVX512BW") else 32 if features.get("AVX2") else 16
