"""What generated IR needs to know about this processor, found without loading LLVM."""

import platform

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

ARCHITECTURE = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine())


_FEATURES = _multiarray_umath.__cpu_features__
HAS_FMA = bool(_FEATURES.get("FMA3") or ARCHITECTURE == "aarch64")


def vector_bytes() -> int:
    return 64 if _FEATURES.get("AVX512BW") else 32 if _FEATURES.get("AVX2") else 16
