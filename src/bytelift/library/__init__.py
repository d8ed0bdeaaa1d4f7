"""What builtins, `math` and NumPy mean, as rules for `capture`. Importing a module registers its rules."""

import functools
import importlib
import pkgutil


@functools.cache
def load() -> None:
    """Register every rule. Modules do not depend on being imported in any order."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
