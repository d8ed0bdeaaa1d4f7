"""`torch.nn.Module`: its members, and calls that go straight to `forward` while no hook is registered.

PyTorch does both in Python, which could be inlined. A model does them so often that one routine each makes
its regions several times smaller.
"""

from __future__ import annotations

import ast
import weakref
from functools import cache
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import nn

from bytelift.capture import lifting
from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import NAME_VALUES
from bytelift.capture.namespaces import find_name
from bytelift.capture.prospects import is_of_torch, is_users
from bytelift.capture.rules import Forward, rule
from bytelift.capture.source import source_of
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, Function, Method, Object, Value
from bytelift.cpython.containers import containers
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_int, c_word, load, release, scratch, store
from bytelift.ir.nodes import EVERYTHING
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.identities import class_attribute
from bytelift.library.torch import dispatch, internals
from bytelift.library.torch.values import Tensor, modes

_EMPTY, _UNSET = internals.MODULE_HOOKS, internals.MODULE_OVERRIDES
_GLOBAL_HOOKS, _TABLES = internals.GLOBAL_HOOKS, internals.MODULE_TABLES
_LONGEST_UNROLLED = 32
#: Nanoseconds that `Module.__call__` takes.
_CALL_GAIN = 1000
#: A region has a version for each mode of the first few modules that it calls, so many frames down at most.
_MOST_VERSIONED, _VERSIONED_DEPTH = 3, 2
_TRAINING = "training"


@routine()
def _attributes(module: int) -> int:
    """Borrowed from the module."""
    table: int = c_word.PyObject_GenericGetDict(module, 0)
    release(table)
    return table


@routine()
def _is_empty_dict(value: int) -> int:
    if not value or not c_int.PyType_IsSubtype(load(value + layout().object_type), address(dict)):
        return 0
    return load(value + layout().dict_used) == 0


@routine(reads=EVERYTHING, writes=())
def calls_forward_only(module: int) -> int:
    table = _attributes(module)
    for index in range(layout().tuple_items, layout().tuple_items + 8 * len(_EMPTY), 8):
        if not table or not _is_empty_dict(find_name(table, load(address(_EMPTY) + index))):
            return 0
        if load(load(address(_GLOBAL_HOOKS) + index) + layout().dict_used):
            return 0
    for index in range(layout().tuple_items, layout().tuple_items + 8 * len(_UNSET), 8):
        override = find_name(table, load(address(_UNSET) + index))
        if override and override != address(None):
            return 0
    return 1


@routine(result=OBJECT, reads=NAME_VALUES, writes=(), borrows=True)
def find_member(module: int, name: int) -> int:
    """A parameter, buffer or submodule. Null if there is none, or one of the tables is no dict."""
    attributes = _attributes(module)
    for index in range(layout().tuple_items, layout().tuple_items + 8 * len(_TABLES), 8):
        table = find_name(attributes, load(address(_TABLES) + index)) if attributes else 0
        if not table or load(table + layout().object_type) != address(dict):
            return 0
        member: int = c_word.PyDict_GetItem(table, name)
        if member:
            return member
    return 0


def _calls_forward_only(module: nn.Module) -> bool:
    attributes = vars(module)
    hooks = (*(attributes.get(name, True) for name in _EMPTY), *_GLOBAL_HOOKS)
    return not any(hooks) and all(attributes.get(name) is None for name in _UNSET)


def _is_called_usually(cls: type | None) -> bool:
    return cls is not None and all(class_attribute(cls, name) is vars(nn.Module)[name] for name in _UNSET)


@rule(vars(nn.Module)["__getattr__"], Object, str)
def _member(c: Capture, module: Object, name: Value, /) -> Result:
    text, example = c.known(name), module.example(c)
    tables = [] if example is NO_EXAMPLE else [vars(example).get(table) for table in _TABLES]
    found = next((table[text] for table in tables if type(table) is dict and text in table), NO_EXAMPLE)
    if found is NO_EXAMPLE:
        return _as_written(c, vars(nn.Module)["__getattr__"], module, name)
    node = c.b.call(find_member.callee, module.node, c.b.object(text))
    return c.loaded(c.checked(node, f"a module has lost its member {text}"), found, text)


def _function(c: Capture, function: FunctionType) -> Function:
    node = c.b.object(function)
    c.examples[node] = function
    return Function(node, source_of(function.__code__))


def _as_written(c: Capture, function: FunctionType, *args: Value, **keywords: Value) -> Forward:
    return Forward(_function(c, function), args, keywords)


@routine(reads=EVERYTHING, writes=())
def is_in_mode(reference: int, flag: int) -> int:
    """From a weak reference to a module. True also if that has died."""
    module = load(reference + containers().weak_referent)
    attributes = _attributes(module) if module != address(None) else 0
    return find_name(attributes, address(_TRAINING)) == flag if attributes else 1


def _version_by_mode(c: Capture, module: nn.Module) -> None:
    """Programs switch back and forth, so a bet on `training` alone would soon be lost."""
    versioned, flag = c.stored.setdefault((id(nn.Module), "versioned"), set()), vars(module).get(_TRAINING)
    if len(versioned) < _MOST_VERSIONED and id(module) not in versioned and type(flag) is bool:
        versioned.add(id(module))
        with c.at_entry():
            is_same = c.b.call(is_in_mode.callee, c.b.object(weakref.ref(module)), c.b.object(flag))
            c.guard(c.b.op("ne", is_same, 0), "a module has been switched between training and evaluation")


@rule(internals.MODULE_CALL, Object)
def _call(c: Capture, module: Object, /, *args: Value, **keywords: Value) -> Result:
    example = module.example(c)
    if example is NO_EXAMPLE or not modes(c) or not _is_called_usually(module.cls):
        raise Unsupported(f"a call of {module.describe()}")
    is_plain = c.b.op("ne", c.b.call(calls_forward_only.callee, module.node), 0)
    if not _calls_forward_only(example):
        raise Unsupported(f"a call of {module.describe()}, which has hooks")
    c.guard(is_plain, "a module has got hooks", "hooks" if c.may_bet("hooks") else None)
    c.gain(_CALL_GAIN)
    if len(c.path.frames) <= _VERSIONED_DEPTH:
        _version_by_mode(c, example)
    return Forward(c.single(c.apply(getattr, module, c.constant("forward"))), args, keywords)


@cache
def _unrolled(count: int) -> FunctionType:
    """`Sequential.forward` for so many layers, all on the line at which it calls them."""
    code = nn.Sequential.forward.__code__
    layers = [f"layer{number}" for number in range(count)]
    body = "".join(f"input = {layer}(input); " for layer in layers)
    tree = ast.parse(f"def forward({', '.join(['self', 'input', *layers])}): {body}return input")
    ast.increment_lineno(tree, sorted({line for *_, line in code.co_lines() if line})[-2] - 1)
    namespace: dict[str, Any] = {"__name__": nn.Sequential.__module__}
    exec(compile(tree, code.co_filename, "exec"), namespace)
    function: FunctionType = namespace["forward"]
    return function


@rule(nn.Sequential.forward, Object, Value)
def _call_in_turn(c: Capture, sequence: Object, first: Value, /) -> Result:
    """As a loop, it would end the stretch after each layer."""
    example = sequence.example(c)
    is_usual = class_attribute(sequence.cls or object, "__iter__") is vars(nn.Sequential)["__iter__"]
    layers = list(vars(example).get("_modules", ())) if is_usual and example is not NO_EXAMPLE else []
    if 0 < len(layers) <= _LONGEST_UNROLLED and c.may_bet("layers"):
        names, b = c.b.object(tuple(layers)), c.b
        c.guard(b.op("ne", b.call(has_layers.callee, sequence.node, names), 0), "other layers", "layers")
        members = [c.single(_member(c, sequence, c.constant(name))) for name in layers]
        return _as_written(c, _unrolled(len(layers)), sequence, first, *members)
    return _as_written(c, vars(nn.Sequential)["forward"], sequence, first)


_MODULES = _TABLES[-1]


@routine(reads=EVERYTHING, writes=())
def has_layers(module: int, names: int) -> int:
    """Whether its submodules have just these names, in this order."""
    attributes = _attributes(module)
    table = find_name(attributes, address(_MODULES)) if attributes else 0
    if not table or load(table + layout().object_type) != address(dict):
        return 0
    count, state = load(names + layout().var_size), scratch(16)
    store(state, 0)
    for index in range(count):
        if not c_int.PyDict_Next(table, state, state + 8, 0):
            return 0
        if c_int.PyUnicode_Compare(load(state + 8), load(names + layout().tuple_items + 8 * index)):
            c_word.PyErr_Clear()
            return 0
    return load(table + layout().dict_used) == count


# Callees that the interpreter runs


def _is_worth_a_twin(function: Any) -> bool:
    """PyTorch's own machinery gains nothing, but its layers do."""
    if type(function) is not FunctionType:
        return False
    module = str(function.__globals__.get("__name__"))
    return module.startswith("torch.nn.modules.") or (
        is_users(module) and module.partition(".")[0] != "torch"
    )


def with_twin(twin: Any, callee: Any) -> Any:
    """What does the same as the callee, with its Python code jitted."""
    function, owner = (callee.__func__, callee.__self__) if type(callee) is MethodType else (callee, None)
    if isinstance(callee, nn.Module):
        function, owner = class_attribute(type(callee), "__call__"), callee
    if function is internals.MODULE_CALL and isinstance(owner, nn.Module) and _is_called_usually(type(owner)):
        return (
            with_twin(twin, owner.forward)
            if _calls_forward_only(owner)
            else MethodType(twin(function), owner)
        )
    wrapped = getattr(function, "__wrapped__", None) if type(function) is FunctionType else None
    if not (_is_worth_a_twin(function) or _is_worth_a_twin(wrapped)):
        return callee
    return twin(function) if owner is None else MethodType(twin(function), owner)


@rule(lifting.lifted, Value)
def _lift(c: Capture, callee: Value, *args: Value) -> Value | None:
    function = callee.function if isinstance(callee, Method) else callee
    example = function.example(c)
    is_module = is_of_torch(function.python_type) and not isinstance(function, Tensor)
    is_candidate = is_module or example is internals.MODULE_CALL
    is_candidate |= _is_worth_a_twin(example) or _is_worth_a_twin(getattr(example, "__wrapped__", None))
    is_candidate |= isinstance(function, Object) and function.cls is None
    services = c.profile.tensors
    given = (
        [cls for cls in lifting.classes_in(c, (callee, *args)) if cls and is_of_torch(cls)]
        if is_candidate
        else []
    )
    # A library passes its models to many functions that only look at their settings.
    is_enough = is_module or not services.is_twin or any(issubclass(cls, torch.Tensor) for cls in given)
    if not (given and is_enough):
        return None
    words = map(c.b.object, (services.is_interruption, with_twin, services.twin))
    twin = c.b.call_words(dispatch.call_python.callee, *words, c.build(callee))
    return Object(c.checked(twin), None)
