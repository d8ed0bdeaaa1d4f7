"""Settings for every test. bytelift reads its environment once, so this must run before it is imported."""

import os
import tempfile

cache_folder = tempfile.TemporaryDirectory(prefix="bytelift-tests-")
os.environ["BYTELIFT_CACHE_DIR"] = cache_folder.name
os.environ["BYTELIFT_DEBUG"] = "1"
os.environ.pop("BYTELIFT_DISABLE", None)


def pytest_addoption(parser):
    parser.addoption("--all-exits", action="store_true", help="force every exit in turn, not a sample")


def pytest_unconfigure():
    cache_folder.cleanup()
