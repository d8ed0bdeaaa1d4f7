"""The settings that concern the machine: instruction sets, `perf`, and bad values."""

import os
import platform
import sys
from pathlib import Path

import pytest

from bytelift.ir import target
from tests.runtime.processes import finish, run, start

PROGRAM = """
    import math, re
    import numpy as np
    import bytelift
    from bytelift.backends.llvm import machine

    def arrays(a, k):
        return np.floor(a * 3.5) + np.sqrt(a) * a, np.where(a > 9.0, k * k, k >> 1), (a * a).sum()

    def scalars(a, b):
        for i in range(len(a)):
            b[i] = a[i] * 0.1 + 0.7
        return sum(math.floor(x) + x**2 for x in b), len(a).bit_count()

    texts, object_code = [], machine.object_code
    machine.object_code = lambda text, *rest, **more: texts.append(text) or object_code(text, *rest, **more)
    a, k = np.linspace(0.1, 17.3, 1003), np.arange(1003)
    for function, second in (arrays, k), (scalars, np.empty(1003)):
        fast = bytelift.jit(function, strict=True)
        for found, expected in zip(fast(a, second), function(a, second.copy())):
            assert np.asarray(found).tobytes() == np.asarray(expected).tobytes()
    vectors = "".join(machine.assembly(text) for text in texts if " x double>" in text)
    print(*sorted(set(re.findall("%([xyz])mm", vectors))), *set(re.findall("\\t(v?)mulpd", vectors)))
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
@pytest.mark.parametrize("processor", ["host", "avx2", "baseline"])
def test_each_instruction_set_gives_the_same_bits(processor):
    if processor != "baseline" and target.vector_bytes() < 32:
        pytest.skip("needs AVX2")
    found = set(run(PROGRAM, BYTELIFT_CPU=processor).split())
    if processor == "host" and target.vector_bytes() == 64:
        assert "z" in found
    else:
        assert found == ({"x"} if processor == "baseline" else {"x", "y", "v"})


@pytest.mark.skipif(sys.platform != "linux", reason="perf is Linux's")
@pytest.mark.parametrize("asked", [None, "BYTELIFT_PERF_MAP", "PYTHONPERFSUPPORT"])
def test_perf_finds_a_region_by_its_address_only_if_asked(asked):
    if asked == "PYTHONPERFSUPPORT" and not hasattr(sys, "activate_stack_trampoline"):
        pytest.skip("this Python has no support for perf")
    program = """
        import bytelift
        from bytelift.runtime.jit import lifted_state

        def total(n):
            return sum(i * i for i in range(n))

        total.__code__ = total.__code__.replace(co_qualname="two\\nlines")
        fast = bytelift.jit(total)
        fast(100)
        print(lifted_state(fast).regions[0].native.entry)
    """
    process = start(program, **dict.fromkeys(filter(None, [asked]), 1))
    entry, path = int(finish(process)), Path(f"/tmp/perf-{process.pid}.map")
    assert path.exists() == bool(asked)
    if asked:
        rows = [line.split(" ", 2) for line in path.read_text().splitlines() if " bytelift::" in line]
        path.unlink()
        spans = {name: range(int(at, 16), int(at, 16) + int(size, 16)) for at, size, name in rows}
        (name,) = (name for name, span in spans.items() if entry in span)
        assert name.startswith("bytelift::two lines:<string>:") and len(spans[name]) > 100
        assert "bytelift::try_regions" in spans


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("BYTELIFT_CPU", "sse9", "host, avx2 or baseline"),
        ("BYTELIFT_DEBUG", "yes", "0 or 1"),
        ("BYTELIFT_DISABLE", "2", "0 or 1"),
        ("BYTELIFT_PERF_MAP", "on", "0 or 1"),
        ("BYTELIFT_NUM_THREADS", "0", "a positive whole number"),
        ("BYTELIFT_NUM_THREADS", "1.5", "a positive whole number"),
    ],
)
def test_a_bad_value_gets_one_clear_message(name, value, expected):
    program = """
        import bytelift
        try:
            bytelift.jit(lambda: 1)
        except ValueError as error:
            print(error, error.__context__)
    """
    assert run(program, **{name: value}) == f"{name} must be {expected}, not {value!r} None"


def test_compiling_leaves_no_thread_and_needs_none():
    program = """
        import gc, sys, threading, bytelift

        def refuse(thread):
            raise RuntimeError("can't start new thread")

        if sys.argv[1] == "refused":
            threading.Thread.start = refuse
        fast = bytelift.jit(eval(f"lambda n: sum(i + {sys.argv[2]} for i in range(n))"), strict=True)
        print(fast(3) - 3 * int(sys.argv[2]), threading.active_count(), gc.isenabled())
    """
    # A constant that no cache has seen makes LLVM run.
    for mode in ("allowed", "refused"):
        assert run(program, mode, int.from_bytes(os.urandom(5))) == "3 1 True"
