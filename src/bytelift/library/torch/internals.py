"""What PyTorch does not make public. Only this and `toolchain` use any of it."""

import ctypes
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad
from torch.nn.modules import module as module_source
from torch.utils._python_dispatch import TorchDispatchMode

from bytelift.cpython.layout import LayoutError
from bytelift.cpython.memory import c_function, read_word, read_words
from bytelift.ir.nodes import Symbol

Overload = torch._ops.OpOverload
Packet = torch._ops.OpOverloadPacket
_c: Any = _C
#: The bytes of a TensorImpl, at least.
_BODY_SIZE = 176

#: Questions about the calling thread, each with the answer under which no Python code watches or changes
#: the operations.
USUAL_MODES: tuple[tuple[Callable[[], object], object], ...] = (
    (_c._is_torch_function_mode_enabled, False),
    (_c._len_torch_dispatch_stack, 0),
    (_c._are_functorch_transforms_active, False),
    (_c._is_tracing, False),
    (torch.is_anomaly_enabled, False),
    (partial(_c._autograd._top_saved_tensors_default_hooks, False), None),
    (partial(vars(forward_ad).get, "_current_level"), -1),
)
set_grad_enabled, tracing_state = _c._set_grad_enabled, _c._get_tracing_state
#: How PyTorch's layers reach some functions.
FUNCTIONS_BY_NAME: Any = torch._VF
is_autocast_enabled = _c._is_any_autocast_enabled
keeps_graph: Callable[[], bool] = _c._autograd._get_current_graph_task_keep_graph
#: `(shape, strides, dtype)`, in half the time that `torch.empty_strided` takes.
empty_on_cpu = _c._dynamo.guards._empty_strided_cpu

MODULE_CALL = vars(torch.nn.Module)["_wrapped_call_impl"]
#: An instance that has one of these, and not empty or None, is called in another way.
MODULE_HOOKS = ("_backward_hooks", "_backward_pre_hooks", "_forward_hooks", "_forward_pre_hooks")
MODULE_OVERRIDES = ("_compiled_call_impl", "_call_impl")
GLOBAL_HOOKS = tuple(getattr(module_source, f"_global{name}") for name in MODULE_HOOKS)
#: Where `Module.__getattr__` looks, in order.
MODULE_TABLES = ("_parameters", "_buffers", "_modules")


def are_modes_usual() -> bool:
    return all(ask() is answer for ask, answer in USUAL_MODES)


def is_plain_tensor(value: object) -> bool:
    return type(value) is torch.Tensor or type(value) is torch.nn.Parameter


def native_functions() -> Iterator[Any]:
    """The functions and methods that are written in C++."""
    for holder in (_c._VariableFunctions, _c._nn, _c._linalg, _c._fft, _c._special):
        members = (getattr(holder, name) for name in dir(holder) if not name.startswith("__"))
        yield from (each for each in members if type(each) is types.BuiltinFunctionType)


def storage_of(tensor: torch.Tensor) -> int:
    """Tells storages apart, for as long as they live."""
    return int(_c._storage_id(tensor))


def name_of(op: Overload) -> str:
    return str(op._schema.name)


def written_by(op: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The tensors that an operator writes. Batch normalisation does, although its schema does not say so."""
    info = _c._SchemaInfo(op._schema)
    if not info.is_mutable():
        return []
    named = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    info.add_argument_values({name: value for name, value in named.items() if type(value) is bool})
    written = [value for name, value in named.items() if info.is_mutable(name)]
    flat = [each for value in written for each in (value if isinstance(value, list | tuple) else (value,))]
    return [each for each in flat if isinstance(each, torch.Tensor)]


def intercepting(
    handler: Callable[[Overload, tuple[Any, ...], dict[str, Any]], Any],
) -> AbstractContextManager[Any]:
    """Has `handler` run each operator in place of the dispatcher, below autograd."""
    return _Interceptor(handler)


class _Interceptor(TorchDispatchMode):
    def __init__(self, handler: Callable[..., Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.handler = handler

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise Dynamo is imported, which takes over a second."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handler(func, args, kwargs or {})


def pull_back(
    output: Any,
    gradient: torch.Tensor,
    inputs: Sequence[torch.Tensor],
    *,
    keep: bool,
    differentiable: bool = False,
) -> tuple[torch.Tensor | None, ...]:
    """`torch.autograd.grad`, without the checks for which that imports SymPy."""
    run: Any = torch.autograd.graph._engine_run_backward
    return tuple(
        run((output,), (gradient,), keep, differentiable, tuple(inputs), True, accumulate_grad=False)
    )


def direct_apply(function: type[torch.autograd.Function], node_name: str) -> Callable[..., Any]:
    """`function.apply` without its Python wrapper. Its nodes get this name, which a tensor's `repr` shows."""
    function._backward_cls.__name__ = node_name
    apply: Callable[..., Any] = vars(_c._FunctionBase)["apply"].__get__(None, function)
    return apply


def _offset_of(address: int, size: int, test: Callable[[int], bool]) -> int:
    """Of the one word that passes."""
    found = [offset for offset in range(0, size, 8) if test(address + offset)]
    if len(found) != 1:
        raise LayoutError(f"PyTorch {torch.__version__} is not supported: its tensors have an unknown layout")
    return found[0]


@cache
def tensor_fields() -> tuple[int, int, int]:
    """Where a tensor has its C++ part, and where that has its dispatch keys and its autograd data, if any."""
    with torch.inference_mode(False), _c._DisableTorchDispatch(), _c.DisableTorchFunction():
        tensor = torch.empty(3)
        body, keys = tensor._cdata, _c._dispatch_keys(tensor).raw_repr()
        before = read_words(body, _BODY_SIZE // 8)
        tensor.requires_grad_()
    return (
        _offset_of(id(tensor), _c.TensorBase.__basicsize__, lambda place: read_word(place) == body),
        _offset_of(body, _BODY_SIZE, lambda place: read_word(place) == keys),
        _offset_of(body, _BODY_SIZE, lambda place: read_word(place) != before[(place - body) // 8]),
    )


# An unknown layout must show before any rule is registered.
tensor_fields()

# DLPack's exchange interface: a header of two words and three functions come before this one.
_capsule_pointer = c_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_exchange = _capsule_pointer(torch.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
#: `(tensor, out)` fills a DLTensor, or raises and gives a number other than zero.
DESCRIBE = Symbol("dltensor_from_py_object", read_word(_exchange + 40))
#: `(begin, end, grain, function, context)` shares a range among PyTorch's own threads.
_kernels = ctypes.CDLL(str(next(Path(torch.__file__).with_name("lib").glob("*torch_cpu.[sd]*"))))
PARALLEL_FOR = Symbol(
    "torch_parallel_for", ctypes.cast(_kernels.torch_parallel_for, ctypes.c_void_p).value or 0
)
DATA, DEVICE, NDIM, SHAPE, STRIDES, BYTE_OFFSET, DESCRIPTION_SIZE = 0, 8, 16, 24, 32, 40, 48
