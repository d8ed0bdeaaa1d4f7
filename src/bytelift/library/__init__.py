"""What builtins, `math` and NumPy mean, as rules for `capture`. Importing a module registers its rules."""

import functools
import importlib
import pkgutil
import sys


def load() -> None:
    """Register every rule; those of PyTorch only once the program has imported it."""
    _load_own()
    if hasattr(sys.modules.get("torch"), "func"):
        importlib.import_module(f"{__name__}.torch.rules")


@functools.cache
def _load_own() -> None:
    """Modules do not depend on being imported in any order."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        if not module.name.startswith(f"{__name__}.torch."):
            importlib.import_module(module.name)
