"""What the runner times: a function in a source file, and a way to make its arguments."""

import dataclasses
import importlib.util
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

PROGRAMS = Path(__file__).parent / "programs"


@dataclasses.dataclass(frozen=True)
class Workload:
    source: Path
    top: str  # qualified name of the one function that is decorated
    make_arguments: Callable[[ModuleType], tuple]  # equal but unshared values at every call
    tolerance: float = 1e-5  # relative error up to which a result is "close"
    returns_time: bool = False  # the result is a clock reading, so only the arguments are checked


def load_module(source):
    """A private copy of the module in `source`, so that engines share no state."""
    spec = importlib.util.spec_from_file_location(source.stem, source)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def own_programs(folder):
    """The programs in one folder of programs/. Each defines `main` and `inputs`."""
    return {
        source.stem: Workload(source, "main", lambda module: module.inputs())
        for source in sorted((PROGRAMS / folder).glob("*.py"))
    }
