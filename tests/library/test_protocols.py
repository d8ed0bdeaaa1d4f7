"""Attribute hooks, keyword dicts, class tests and context managers in compiled code."""

import contextlib
import math
import numbers
import operator
from abc import ABC
from collections import OrderedDict
from collections.abc import Iterable, Mapping

import pytest

import bytelift
from tests.library.compiled import check_native, check_same
from tests.oracle import fresh_compiler, ran_native_code


class Layer:
    def __init__(self, **parameters):
        self.__dict__["_parameters"] = parameters
        self.hooks = OrderedDict()

    def __getattr__(self, name):
        if "_parameters" in self.__dict__:
            parameters = self.__dict__["_parameters"]
            if name in parameters:
                return parameters[name]
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __call__(self, *args, **kwargs):
        if self.hooks or len(self.hooks) or "pre" in self.hooks:
            return self.hooks["pre"] + self.hooks.get("post", 1)
        return self.forward(*args, **kwargs)

    def forward(self, x, shift=0, **kwargs):
        return x * self.weight + shift + kwargs.get("bias", 0.5)


class Scaled(Layer):
    def __call__(self, *args, **kwargs):
        scale = kwargs.pop("scale", 1)
        kwargs.setdefault("shift", 3)
        if "bias" not in kwargs:
            kwargs["bias"] = 0.25
        return scale * super().__call__(*args, **kwargs)


class Config:
    aliases = {"width": "size"}  # noqa: RUF012

    def __init__(self):
        self.size = 4

    def __getattribute__(self, key):
        if key != "aliases" and key in super().__getattribute__("aliases"):
            key = "size"
        return super().__getattribute__(key)


class Proxy:
    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        return getattr(self.target, name)


class Quiet:
    def __new__(cls, function=None):
        return super().__new__(cls)

    def __init__(self):
        self.depth = 0

    def __enter__(self):
        self.depth += 1
        return self

    def __exit__(self, *error):
        self.depth -= 1
        return error[0] is ZeroDivisionError


class Picky(type):
    def __instancecheck__(cls, instance):
        return super().__instancecheck__(instance) or isinstance(instance, float)


class Chosen(metaclass=Picky):
    pass


KINDS, EITHER = (str, Layer), Config | int


def layers(n):
    first, second = FIRST, SECOND
    return [first(i) + first(i, 2, bias=1.0) + second(i, scale=2) + second(i, bias=i) for i in range(n)]


def optional_attributes(n):
    total = 0
    for _ in range(n):
        total += hasattr(FIRST, "weight") + 2 * hasattr(FIRST, "other") + getattr(FIRST, "other", 7)
        total += CONFIG.width + CONFIG.size + getattr(CONFIG, "depth", 11) + hasattr(CONFIG, "size")
        total += PROXY.weight + getattr(PROXY, "other", 13) + hasattr(n, "shape") + hasattr([], "append")
        total += (
            hasattr(math, "pi") + hasattr(math, "tao") + hasattr(Layer, "size") + hasattr(Quiet(), "depth")
        )
    return total


def class_tests(x):
    return (
        [isinstance(x, numbers.Real), isinstance(x, Iterable | None), isinstance(x, (Mapping, (int, Layer)))],
        [isinstance(x, KINDS), isinstance(x, EITHER), isinstance(x, Chosen), callable(x)],
        issubclass(type(x), numbers.Number),
    )


def with_blocks(n):
    total = 0
    for i in range(n):
        with Quiet() as quiet, contextlib.nullcontext(i) as same:
            total += quiet.depth + same
        total += quiet.depth
    return total


def shared_table(n):
    def change(table, i):
        table["count"] += i
        return table

    table = {"count": 0, "name": "x"}
    alias = table
    for i in range(n):
        other = dict(change(alias, i), last=i)
        del other["name"]
    return table, alias is table, {**other, "more": 1}


FIRST, SECOND, CONFIG = Layer(weight=1.5), Scaled(weight=2), Config()
PROXY = Proxy(FIRST)


@pytest.mark.parametrize("function", [layers, optional_attributes, with_blocks, shared_table])
def test_protocol_is_compiled(function):
    check_native(function, (20,))


@pytest.mark.parametrize("value", [1.5, {}, FIRST, CONFIG], ids=type)
def test_class_tests_are_compiled(value):
    report = check_same(class_tests, lambda: (value,))
    assert report.regions
    assert not report.breaks, str(report)


def test_an_error_in_a_with_block_reaches_the_manager():
    def divide(n):
        total = 0
        for i in range(-2, n):
            with Quiet() as quiet:
                total += 60 // i
            total += quiet.depth
        return total

    assert any(region.entries for region in check_same(divide, (9,)).regions)


def test_later_changes_are_seen():
    class Marker(ABC):  # noqa: B024
        pass

    def look(layer):
        for _ in range(3):
            result = getattr(layer, "other", None), isinstance(layer, Marker), layer(1)
        return result

    layer = Layer(weight=2)
    changes = [
        lambda: None,
        lambda: layer._parameters.update(other=3),
        lambda: setattr(layer, "other", 4),
        lambda: Marker.register(Layer),
        lambda: layer.hooks.update(pre=5),
    ]
    with fresh_compiler():
        jitted = bytelift.jit(look)
        for change in changes:
            change()
            assert jitted(layer) == look(layer)
        assert ran_native_code(jitted)


def test_the_operator_module_does_not_pass_on_what_a_method_returns():
    class Talkative:
        __contains__ = __setitem__ = __delitem__ = lambda self, *_: 7

    def function(box):
        return operator.contains(box, 1), operator.setitem(box, 1, 2), operator.delitem(box, 1)

    check_native(function, (Talkative(),))
