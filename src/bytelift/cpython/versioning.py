"""The version of a dict's keys, by which CPython's own caches tell that no name has come or gone.

It is zero until the interpreter specialises a load from the dict, and again after any change to the keys.
No two sets of keys share another value.
"""

from types import FunctionType
from typing import Any

#: Where its 32 bits lie, from `keys_log2_size` on.
KEYS_VERSION = 4
_CALLS_TO_SPECIALISE = 16


def _load_a_name() -> object:
    return id


def give_version(namespace: object) -> None:
    """Have the interpreter give one to a function's globals, which it does not see if they run natively."""
    if type(namespace) is not dict:
        return
    load: Any = FunctionType(_load_a_name.__code__.replace(), namespace)
    if type(load.__builtins__) is dict and "id" in load.__builtins__:
        for _ in range(_CALLS_TO_SPECIALISE):
            load()
