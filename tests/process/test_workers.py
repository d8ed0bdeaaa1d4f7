"""The native workers and the rest of the process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import os, time, numpy as np, bytelift
from bytelift.library import workers

def threads():
    time.sleep(0.05)
    return len(os.listdir("/proc/self/task"))

workers.set_thread_count(3)
wave, x = bytelift.jit(lambda x: np.sin(x) + 1), np.arange(1e6)
for _ in range(2):
    assert (wave(x) == np.sin(x) + 1).all()
    assert threads() == 3
    child = os.fork()
    if not child:
        os._exit(not (wave(x) == np.sin(x) + 1).all() or threads() != 3)
    assert threads() == 1
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="threads are counted through /proc")
def test_workers_end_before_a_fork_and_start_again_on_both_sides():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
