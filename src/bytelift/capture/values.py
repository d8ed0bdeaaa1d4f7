"""What capture knows of a Python value: its form, which is fixed, and the SSA nodes that fill it in.

A kind of value is a frozen dataclass. Fields that hold nodes, values or tuples of them are its parts; the
rest is its form. Paths whose values have the same forms merge, and other paths stay apart.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator
from dataclasses import field, replace
from operator import is_
from types import CellType, FunctionType, MethodDescriptorType, MethodType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from bytelift.capture import functions, makers
from bytelift.capture.source import Source, source_of
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.ir.types import OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result

#: Stands for an example where there is none.
NO_EXAMPLE: Any = type("NoExample", (), {})()


class OfClass:
    """Stands for an example of which only the class is known."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


def class_of(guess: Any) -> type:
    return guess.cls if type(guess) is OfClass else type(guess)


#: Gives the recipe for a part of a value.
Made = Callable[["Value"], Node | Recipe]


class Value:
    __match_args__: ClassVar[tuple[str, ...]] = ()
    #: The object that the value was read from or built into, if known. Merges forget it.
    origin: Node | None = None
    #: Whether its parts may be objects of any class, as the items of a tuple may.
    holds_anything: ClassVar[bool] = False

    @property
    def python_type(self) -> type | None:
        """The exact type of the object, if known."""
        return None

    @property
    def is_virtual(self) -> bool:
        """Whether the object has an identity, and has not been built."""
        return self.origin is None

    def recipe(self, b: Builder, made: Made) -> Node | Recipe:
        """How to build the object, given `made` for its parts. It must add nothing to a block."""
        raise NotImplementedError

    def built_as(self, node: Node) -> Value:
        """What a virtual value becomes once its object exists."""
        return with_origin(self, node)

    def on_heap(self) -> Value:
        """A value that has an origin, as no more than that object."""
        assert self.origin
        return Object(self.origin, self.python_type)

    def example(self, c: Capture) -> Any:
        """An object of this form, from which the types of later loads are guessed."""
        return NO_EXAMPLE

    def describe(self) -> str:
        return self.python_type.__name__ if self.python_type else "an object of unknown type"


class Plain(Value):
    """A value whose identity needs no care."""

    @property
    def is_virtual(self) -> bool:
        return False


@record
class Null(Plain):
    """An unbound variable, or an empty place on the stack."""

    def recipe(self, b: Builder, made: Made) -> Node:
        return b.const(0, OBJECT)


NULL = Null()


@record
class Known(Plain):
    """An object that is fixed when the region is compiled: None, a built-in function, a dtype."""

    value: Any

    @property
    def python_type(self) -> type:
        return type(self.value)

    def recipe(self, b: Builder, made: Made) -> Node:
        return b.object(self.value)

    def example(self, c: Capture) -> Any:
        return self.value

    def describe(self) -> str:
        return str(
            getattr(self.value, "__qualname__", None) or getattr(self.value, "__name__", super().describe())
        )


NONE = Known(None)


@record
class Object(Plain):
    """An object on the heap."""

    node: Node
    cls: type | None

    @property
    def python_type(self) -> type | None:
        return self.cls

    def recipe(self, b: Builder, made: Made) -> Node:
        return self.node

    def example(self, c: Capture) -> Any:
        # Paths for different classes share the node.
        examples = _examples(c, self.node)
        return next((each for each in examples if issubclass(type(each), self.cls or object)), NO_EXAMPLE)


def _examples(c: Capture, node: Node) -> Iterator[Any]:
    if node in c.examples:
        yield c.examples[node]
    yield from (each for each in c.stored.get((node.id, "variants"), ()) if type(each) is not OfClass)


class LargeInt(Object):
    """An int that may not fit 64 bits. It claims no type, so that no rule takes it for a Scalar."""

    def example(self, c: Capture) -> Any:
        return next((each for each in _examples(c, self.node) if type(each) is int), NO_EXAMPLE)

    def describe(self) -> str:
        return "an int that does not fit 64 bits"


_SCALAR_MAKERS = {
    int: makers.make_int,
    float: makers.make_float,
    complex: makers.make_complex,
    bool: makers.make_bool,
}


@record
class Scalar(Plain):
    """A number in registers. An `int` fits 64 bits, and a complex number has two parts."""

    kind: type
    parts: tuple[Node, ...]
    origin: Node | None = None

    @property
    def node(self) -> Node:
        return self.parts[0]

    @property
    def python_type(self) -> type:
        return self.kind

    def recipe(self, b: Builder, made: Made) -> Node | Recipe:
        return Recipe(_SCALAR_MAKERS[self.kind].callee, self.parts)

    def as_python(self, c: Capture) -> Scalar:
        """The Python number of equal value."""
        return self

    def example(self, c: Capture) -> Any:
        return self.kind(self.node.hint or 0)


@record
class Tuple(Value):
    items: tuple[Value, ...]
    origin: Node | None = None
    python_type: ClassVar[type] = tuple
    holds_anything: ClassVar[bool] = True

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(makers.make_tuple.callee, tuple(map(made, self.items)))

    def example(self, c: Capture) -> Any:
        return tuple(item.example(c) for item in self.items)


class Identity:
    """Tells mutable objects apart, without keeping paths from merging."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity)

    def __hash__(self) -> int:
        return 0


class Mutable(Value):
    """An object that is not built. A change replaces it everywhere, and all its states are equal."""

    identity: Identity
    holds_anything: ClassVar[bool] = True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mutable) and other.identity is self.identity

    def __hash__(self) -> int:
        return id(self.identity)


@record
class Table(Mutable):
    """A dict whose keys are known strings, as that of `**kwargs` is."""

    names: tuple[str, ...]
    values: tuple[Value, ...]
    identity: Identity = field(default_factory=Identity)
    python_type: ClassVar[type] = dict

    @classmethod
    def of(cls, entries: dict[str, Value]) -> Table:
        return cls(tuple(entries), tuple(entries.values()))

    @property
    def entries(self) -> dict[str, Value]:
        return dict(zip(self.names, self.values, strict=True))

    def recipe(self, b: Builder, made: Made) -> Recipe:
        pairs = ((b.object(name), made(value)) for name, value in self.entries.items())
        return Recipe(makers.make_table.callee, tuple(word for pair in pairs for word in pair))

    def built_as(self, node: Node) -> Value:
        return Object(node, dict)

    def example(self, c: Capture) -> Any:
        return {name: value.example(c) for name, value in self.entries.items()}


class Transient(Value):
    """A mutable object that is not built, which is only sound while one place on the stack holds it."""


@record
class ListDisplay(Transient):
    items: tuple[Value, ...]
    python_type: ClassVar[type] = list
    holds_anything: ClassVar[bool] = True

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(makers.make_list.callee, tuple(map(made, self.items)))

    def built_as(self, node: Node) -> Value:
        return Object(node, list)

    def example(self, c: Capture) -> Any:
        return [item.example(c) for item in self.items]


class Iterating(Transient):
    """An iterator."""

    def advance(self, c: Capture) -> Result:
        """For each way that `next` can go: Tuple((item, the iterator afterwards)), or NULL at the end."""
        raise NotImplementedError

    def likely_length(self, c: Capture) -> int | None:
        """How many items it gives, if that is likely to be the same each time."""
        return None


@record
class Slice(Value):
    start: Value
    stop: Value
    step: Value
    origin: Node | None = None
    python_type: ClassVar[type] = slice

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(makers.make_slice.callee, (made(self.start), made(self.stop), made(self.step)))

    def example(self, c: Capture) -> Any:
        return slice(self.start.example(c), self.stop.example(c), self.step.example(c))


@record
class Method(Value):
    function: Value
    owner: Value
    origin: Node | None = None

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(makers.make_method.callee, (made(self.function), made(self.owner)))

    def example(self, c: Capture) -> Any:
        function, owner = self.function.example(c), self.owner.example(c)
        if type(function) is MethodDescriptorType and issubclass(type(owner), function.__objclass__):
            return function.__get__(owner)
        is_known = type(function) is FunctionType and owner is not NO_EXAMPLE and owner is not None
        return MethodType(function, owner) if is_known else NO_EXAMPLE

    def describe(self) -> str:
        return self.function.describe()


@record
class Cell(Value):
    """A cell that nothing changes once a function refers to it, so that a copy is as good."""

    content: Value
    python_type: ClassVar[type] = CellType

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(makers.make_cell.callee, (made(self.content),))

    def built_as(self, node: Node) -> Value:
        return Object(node, CellType)

    def example(self, c: Capture) -> Any:
        return CellType() if self.content is NULL else CellType(self.content.example(c))


@record
class Applied(Value):
    """A callee with some of its arguments. It only exists on the way into a call."""

    function: Value
    args: tuple[Value, ...]
    names: tuple[str, ...]
    values: tuple[Value, ...]


@record
class Function(Plain):
    """A Python function on the heap, whose code is known."""

    node: Node
    source: Source
    python_type: ClassVar[type] = FunctionType

    def recipe(self, b: Builder, made: Made) -> Node:
        return self.node

    def example(self, c: Capture) -> Any:
        functions = (each for each in _examples(c, self.node) if type(each) is FunctionType)
        return next((each for each in functions if source_of(each.__code__) is self.source), NO_EXAMPLE)

    def describe(self) -> str:
        return self.source.code.co_qualname


@record
class Closure(Value):
    """A function that the region defined. `cells` and `defaults` are tuples, or None."""

    code: Known
    globals: Object
    builtins: Object
    cells: Value
    defaults: Value
    #: Its keyword defaults and annotations, as pairs of an attribute's name and its value.
    extras: tuple[tuple[str, Value], ...] = ()
    origin: Node | None = None
    python_type: ClassVar[type] = FunctionType

    def on_heap(self) -> Value:
        assert self.origin
        return Function(self.origin, source_of(self.code.value))

    def example(self, c: Capture) -> Any:
        parts = [part.example(c) for part in (self.globals, self.defaults, self.cells)]
        try:
            function = FunctionType(self.code.value, parts[0], None, parts[1], parts[2])
            function.__kwdefaults__ = dict(self.extras).get("kwdefaults", NONE).example(c)
        except TypeError:
            return NO_EXAMPLE
        return function

    def recipe(self, b: Builder, made: Made) -> Recipe:
        operands = (self.code, self.globals, self.cells, self.defaults)
        recipe = Recipe(makers.make_function.callee, tuple(map(made, operands)))
        for name, value in self.extras:
            content = made(value)
            if name == "annotations":
                content = Recipe(functions.make_annotations.callee, (content,))
            recipe = Recipe(
                functions.with_attribute.callee, (recipe, b.object(sys.intern(f"__{name}__")), content)
            )
        return recipe

    def describe(self) -> str:
        return str(self.code.value.co_qualname)


class Deferred(Value):
    """A result whose computation waits, so that it can be fused with its uses."""

    def compute(self, c: Capture) -> None:
        """Enter the result in `c.path.computed`."""
        raise NotImplementedError

    def settle(self, c: Capture, needed: set[Deferred], spared: Deferred | None) -> None:
        """Enter in `c.path.computed` those needed, and run all that is pending but what `spared` will."""
        raise NotImplementedError


V = TypeVar("V", bound=Value)


def literal_text(c: Capture, value: Value) -> str | None:
    """The string that a value always is."""
    is_literal = isinstance(value, Object) and value.cls is str and value.node.op == "symbol"
    return value.example(c) if is_literal else None


def fields_of(value: Value) -> list[Any]:
    if isinstance(value, Known | Deferred):
        return []
    return [getattr(value, name) for name in value.__match_args__ if name != "origin"]


def with_fields(value: V, fields: list[Any]) -> V:
    return type(value)(*fields)


def with_origin(value: V, origin: Node) -> V:
    return replace(value, origin=origin)  # type: ignore[type-var]


def form(item: Any, numbers: dict[int, int]) -> Hashable:
    """What must agree for values to merge. `numbers` tracks the virtual objects that are named twice."""
    if isinstance(item, Node):
        return item.type
    if isinstance(item, tuple):
        return tuple([form(part, numbers) for part in item])
    if not isinstance(item, Value):
        return item  # type: ignore[no-any-return]
    if isinstance(item, Known | Deferred):
        return "same", id(item.value if isinstance(item, Known) else item)
    if item.is_virtual:
        if id(item) in numbers:
            return "again", numbers[id(item)]
        numbers[id(item)] = len(numbers)
    return type(item), *[form(part, numbers) for part in fields_of(item)]


def walk(item: Any) -> Iterator[Value]:
    """The value and all the values in it."""
    if isinstance(item, Value):
        yield item
        item = tuple(fields_of(item))
    if isinstance(item, tuple):
        for part in item:
            yield from walk(part)


def substitute(item: Any, changes: dict[Value, Value]) -> Any:
    """Replace values wherever they occur. `changes` grows, so that what was shared stays shared."""
    if isinstance(item, tuple):
        parts = tuple([substitute(part, changes) for part in item])
        return item if all(map(is_, item, parts)) else parts
    if not isinstance(item, Value):
        return item
    if item not in changes:
        fields = tuple(fields_of(item))
        changed = substitute(fields, changes)
        if changed is fields:
            return item
        rebuilt = with_fields(item, list(changed))
        changes[item] = with_origin(rebuilt, item.origin) if item.origin else rebuilt
    return changes[item]
