"""`torch.nn.Module`: its members, and calls that go straight to `forward` while no hook is registered.

PyTorch does both in Python, which could be inlined. A model does them so often that one routine each makes
its regions several times smaller.
"""

from __future__ import annotations

import ast
from functools import cache
from types import FunctionType
from typing import Any

from torch import nn

from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import NAME_VALUES
from bytelift.capture.loads import unbox
from bytelift.capture.namespaces import find_name
from bytelift.capture.rules import Forward, rule
from bytelift.capture.source import source_of
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, Function, Object, Value
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_int, c_word, load
from bytelift.ir.nodes import EVERYTHING
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.identities import class_attribute
from bytelift.library.torch import internals
from bytelift.library.torch.structures import attributes_of, has_structure, select_by_model, structure_of
from bytelift.library.torch.values import modes

_EMPTY, _UNSET = internals.MODULE_HOOKS, internals.MODULE_OVERRIDES
_GLOBAL_HOOKS, _TABLES = internals.GLOBAL_HOOKS, internals.MODULE_TABLES
_LONGEST_UNROLLED = 32
#: Nanoseconds that `Module.__call__` takes.
_CALL_GAIN = 1000


@routine()
def _is_empty_dict(value: int) -> int:
    if not value or not c_int.PyType_IsSubtype(load(value + layout().object_type), address(dict)):
        return 0
    return load(value + layout().dict_used) == 0


@routine(reads=EVERYTHING, writes=())
def calls_forward_only(module: int) -> int:
    table = attributes_of(module)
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
    attributes = attributes_of(module)
    for index in range(layout().tuple_items, layout().tuple_items + 8 * len(_TABLES), 8):
        table = find_name(attributes, load(address(_TABLES) + index)) if attributes else 0
        if not table or load(table + layout().object_type) != address(dict):
            return 0
        member: int = c_word.PyDict_GetItem(table, name)
        if member:
            return member
    return 0


def has_no_hooks(module: nn.Module) -> bool:
    attributes = vars(module)
    hooks = (*(attributes.get(name, True) for name in _EMPTY), *_GLOBAL_HOOKS)
    return not any(hooks) and all(attributes.get(name) is None for name in _UNSET)


def is_called_usually(cls: type | None) -> bool:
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


@rule(internals.MODULE_CALL, Object)
def _call(c: Capture, module: Object, /, *args: Value, **keywords: Value) -> Result:
    example = module.example(c)
    if example is NO_EXAMPLE or not modes(c) or not is_called_usually(module.cls):
        raise Unsupported(f"a call of {module.describe()}")
    is_plain = c.b.op("ne", c.b.call(calls_forward_only.callee, module.node), 0)
    if not has_no_hooks(example):
        raise Unsupported(f"a call of {module.describe()}, which has hooks")
    c.guard(is_plain, "a module has got hooks", "hooks" if c.may_bet("hooks") else None)
    c.gain(_CALL_GAIN)
    select_by_model(c, example)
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
    layers = vars(example).get("_modules") if is_usual and example is not NO_EXAMPLE else None
    if type(layers) is not dict or not 0 < len(layers) <= _LONGEST_UNROLLED:
        return _as_written(c, vars(nn.Sequential)["forward"], sequence, first)
    select_by_model(c, example)
    b = c.b
    is_same = b.call(has_structure.callee, sequence.node, b.object(structure_of(example, depth=1)))
    if not c.bet("layers", b.op("ne", is_same, 0), "other layers"):
        raise Unsupported("a call of a Sequential whose layers vary")
    members = []
    for name, layer in layers.items():
        node = c.checked(b.call(find_member.callee, sequence.node, b.object(name)))
        members.append(unbox(c, node, type(layer), layer))
    return _as_written(c, _unrolled(len(layers)), sequence, first, *members)


def forward(self: Any, input: Any) -> Any:
    """Stands for `Sequential.forward`, whose layers are only fused where it is called from compiled code."""
    return nn.Sequential.forward(self, input)  # type: ignore[no-untyped-call]
