"""PyTorch's operators in terms of NumPy's, one entry each. `capture` inlines them, as it does user code.

A function gets the operator's arguments, with arrays for tensors. Its result is cast and broadcast to what
PyTorch gave, so a lowering says nothing of types or shapes. An operator without one is left to PyTorch.
"""

from bytelift.backends.fx.lowerings import algebra, layers, moves, pointwise, reductions

__all__ = ["algebra", "layers", "moves", "pointwise", "reductions"]
