"""What generated IR needs to know about the processor that it is for, found without loading LLVM."""

import platform

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from bytelift import settings

_MACHINE = platform.machine().lower()
ARCHITECTURE = {"amd64": "x86_64", "arm64": "aarch64"}.get(_MACHINE, _MACHINE)
if ARCHITECTURE not in ("x86_64", "aarch64"):
    raise NotImplementedError(f"bytelift generates code for x86-64 and aarch64, not for {ARCHITECTURE}")

_FEATURES = _multiarray_umath.__cpu_features__
_HAS_AVX2 = all(map(_FEATURES.get, ("AVX2", "FMA3")))
#: The setting is an upper limit, so code never has an instruction that this processor lacks.
PROCESSOR = (
    "baseline" if settings.current.processor == "avx2" and not _HAS_AVX2 else settings.current.processor
)

HAS_FMA = ARCHITECTURE == "aarch64" or (PROCESSOR != "baseline" and bool(_FEATURES.get("FMA3")))


def vector_bytes() -> int:
    if PROCESSOR == "host" and _FEATURES.get("AVX512BW"):
        return 64
    return 32 if PROCESSOR != "baseline" and _FEATURES.get("AVX2") else 16
