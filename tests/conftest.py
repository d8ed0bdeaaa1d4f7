"""Settings for every test. bytelift reads its environment once, so this must run before it is imported."""

import os
import signal
from pathlib import Path

os.environ["BYTELIFT_CACHE_DIR"] = str(Path(__file__).parents[1] / ".pytest_cache" / "bytelift")
os.environ["BYTELIFT_DEBUG"] = "1"
os.environ.pop("BYTELIFT_DISABLE", None)
# A shell starts background jobs with Ctrl-C ignored, which the programs of some tests would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--all-exits", action="store_true", help="force every exit in turn, not a sample")
