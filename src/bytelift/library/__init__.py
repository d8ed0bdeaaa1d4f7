"""What builtins, `math` and NumPy mean, as rules for `capture`. Importing a module registers its rules.

Capture imports a module when it first meets a call that the module may know. It is told which by `index.txt`,
which `python -m tests.catalogue` derives from the rules.
"""

import functools
import importlib
import pkgutil
import sys

from bytelift import settings
from bytelift.capture import index
from bytelift.cpython.layout import LayoutError

index.install((pkgutil.get_data(__name__, "index.txt") or b"").decode())


def load() -> None:
    """Register the rules that the index leaves out: PyTorch's, once the program has imported it.

    Under debugging, so are all the others, since a rule that is being written is not in the index yet.
    """
    if settings.current.debug:
        load_all()
    if hasattr(sys.modules.get("torch"), "func"):
        knows_torch()


@functools.cache
def knows_torch() -> bool:
    """False for a version whose private parts the rules do not know. NumPy code must not suffer."""
    try:
        importlib.import_module(f"{__name__}.torch.rules")
    except (ImportError, AttributeError, LookupError, LayoutError):
        if settings.current.debug:
            raise
        return False
    return True


@functools.cache
def load_all() -> None:
    """Every rule but PyTorch's."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        if not module.name.startswith(f"{__name__}.torch."):
            importlib.import_module(module.name)
