"""Attributes, methods, operators and instance creation in compiled code."""

import copy
import dataclasses
import gc
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import pytest

import bytelift
from tests.library.compiled import check_native, check_same
from tests.oracle import fresh_compiler, ran_native_code


class Vector:
    scale = 2

    def __init__(self, x, y=0.0):
        self.x = x
        self.y = y

    def __add__(self, other):
        if not isinstance(other, Vector):
            return NotImplemented
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, factor):
        return type(self)(self.x * factor, self.y * factor)

    __rmul__ = __mul__

    def __neg__(self):
        return self * -1

    def __eq__(self, other):
        return self.x == other.x

    def __lt__(self, other):
        return self.x < other.x

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.y if index else self.x

    def __call__(self, t):
        return self.x + t * self.y

    @property
    def total(self):
        return self.x + self.y

    @total.setter
    def total(self, value):
        self.y = value - self.x

    @staticmethod
    def half(number):
        return number / 2

    @classmethod
    def unit(cls):
        return cls(1.0, y=cls.scale * 0.5)

    def step(self, dt):
        self.x += self.y * dt


class Tagged(Vector):
    def __init__(self, x, y=0.0):
        super().__init__(x, y)
        self.tag = "t"

    def __radd__(self, other):
        return Tagged(other.x - self.x)

    def step(self, dt):
        super().step(2 * dt)
        Vector.step(self, dt)


class Slotted:
    __slots__ = ("count", "link")

    def __init__(self, link):
        self.count, self.link = 0, link


@dataclass(frozen=True)
class Frozen:
    low: int
    high: float = 1.5


class Pair(NamedTuple):
    first: int
    second: float = 0.5

    def product(self):
        return self.first * self.second


def update(items):
    total = 0.0
    for i in range(40):
        for item in items:
            before = item.x
            item.x += 0.5
            item.y = item.x * i
            total += before + item.y
            item.last = total
    return total


def methods(items):
    total = 0.0
    for _ in range(20):
        for item in items:
            item.step(0.1)
            item.total = item.total + item.half(item.scale)
            total += item(0.5) + item[1] + len(item) + Vector.unit().y + bool(item)
    return total


def operators(n):
    position, kept = Vector(0.0, 1.0), []
    for i in range(n):
        moved = position + 0.5 * -Vector(i * 1.0, 2.0)
        position += moved * 0.25
        kept.append((moved == position, moved != position, moved > position, (moved + Tagged(1.0)).x))
    return position, kept


def identities(n):
    kept = []
    for i in range(n):
        inner = Slotted(None)
        outer, alias = Slotted(inner), inner
        alias.count += i
        pair = (outer, inner)
        if i % 3 == 0:
            kept.append(pair)
        outer.link.count += 1
        inner.link = outer if i % 2 else None
        kept.append((alias.count, outer.link is alias, _bump([inner], inner)))
    return [entry[0].link is entry[1] and entry[1].count for entry in kept if len(entry) == 2], kept[-1]


def _bump(holder, item):
    if item.count % 2:
        holder[0].count += 10
    else:
        item.count += 100
    return item.count + holder[0].count


def records(pairs):
    kept = []
    for i in range(30):
        first, second = made = Pair(i, pairs[i % 2].second + pairs[0][0])
        frozen = Frozen(first)
        kept.append((made, frozen, made.product() + Pair(2).second + frozen.high + second, made < pairs[1]))
    return kept


def vectors():
    return ([Vector(1.0, 2.0), Vector(3.0, 4.0)],)


def viewed():
    (items,) = vectors()
    for item in items:
        vars(item)
    return (items,)


NATIVE = {
    "values": (update, vectors),
    "viewed": (update, viewed),
    "copied": (update, lambda: copy.deepcopy(vectors())),
    "mixed": (update, lambda: (vectors()[0] + viewed()[0] + copy.deepcopy(vectors()[0]),)),
    "namespace": (update, lambda: ([SimpleNamespace(x=1.0, y=2.0)],)),
    "methods": (methods, lambda: ([Vector(1.0, 2.0), Tagged(3.0, 4.0)],)),
    "operators": (operators, (30,)),
    "records": (records, ([Pair(1, 2.5), Pair(9)],)),
}


@pytest.mark.parametrize("name", NATIVE)
def test_compiled_whole(name):
    check_native(*NATIVE[name])


def test_unbuilt_instances_keep_their_identity():
    assert any(region.entries for region in check_same(identities, (20,)).regions)


@pytest.mark.parametrize("check", range(0, 40, 5))
def test_unbuilt_instances_survive_an_exit(check):
    check_same(identities, (6,), forced_exit=check)


def test_a_dict_and_the_attributes_that_it_holds_agree():
    def through_both(item, table):
        total = 0.0
        for i in range(30):
            table["x"] = item.x + i
            item.x += table["x"]
            total += item.x - table["x"]
        return total

    for make in (vectors, lambda: copy.deepcopy(vectors())):
        check_same(through_both, lambda make=make: (item := make()[0][0], vars(item)))


def test_changes_to_a_class_or_an_instance_are_seen():
    class Sample:
        def value(self):
            return 1

    def total(item):
        result = 0
        for _ in range(10):
            result += item.value()
        return result

    with fresh_compiler():
        jitted, item = bytelift.jit(total), Sample()
        assert jitted(item) == 10
        Sample.value.__code__ = (lambda self: 2).__code__
        assert jitted(item) == 20
        Sample.value = lambda self: 3
        assert jitted(item) == 30
        item.value = lambda: 4
        assert (jitted(item), jitted(Sample()), jitted(item)) == (40, 30, 40)
        assert ran_native_code(jitted)


def test_compiled_code_lets_a_class_die():
    def total(cls):
        result = 0
        for i in range(10):
            result += cls(i).double()
        return result

    class Sample:
        def __init__(self, number):
            super().__init__()
            self.number = number

        def double(self):
            return 2 * self.number

    with fresh_compiler():
        jitted, reference = bytelift.jit(total), weakref.ref(Sample)
        assert jitted(Sample) == 90
        assert not bytelift.explain(jitted).breaks
        del Sample
        gc.collect()
        assert reference() is None
        assert jitted(lambda number: SimpleNamespace(double=lambda: number)) == 45


def test_a_class_that_is_renamed():
    class Before:
        pass

    with fresh_compiler():
        name_of = bytelift.jit(lambda instance: [type(instance).__name__ for _ in range(3)])
        assert name_of(Before()) == ["Before"] * 3 and ran_native_code(name_of)
        Before.__name__ = "After"
        assert name_of(Before()) == ["After"] * 3


def test_a_descriptor_that_comes_to_override_an_instance():
    class Descriptor:
        def __get__(self, instance, cls):
            return 1

    class Holder:
        field = Descriptor()

    holder = Holder()
    holder.field = 2
    with fresh_compiler():
        read = bytelift.jit(lambda instance: [instance.field for _ in range(3)])
        assert read(holder) == [2] * 3 and ran_native_code(read)
        Descriptor.__set__ = lambda self, instance, value: None
        assert read(holder) == [1] * 3


class Phase(NamedTuple):
    place: float
    speed: float
    history: object = None


class Rounded(Phase):
    @classmethod
    def _make(cls, items):
        return cls(*(round(item or 0, 2) for item in items))


@dataclass(frozen=True, slots=True)
class Motion:
    place: float
    speed: float
    history: object = None


@dataclass
class Derived:
    place: float
    speed: float
    history: object = None
    energy: float = dataclasses.field(init=False)

    def __post_init__(self):
        self.energy = self.place**2 + self.speed**2


def swing_tuple(state, steps):
    for step in range(steps):
        state = state._replace(speed=state.speed - 0.1 * state.place)
        state = state._replace(history=[step], place=state.place + 0.1 * state.speed)
    return state, type(state).__name__


def swing_fields(state, steps):
    for step in range(steps):
        state = dataclasses.replace(state, speed=state.speed - 0.1 * state.place)
        state = dataclasses.replace(state, history=[step], place=state.place + 0.1 * state.speed)
    return state, type(state).__name__


def test_fields_are_replaced():
    check_native(swing_tuple, (Phase(1.0, 0.0), 50))
    check_native(swing_fields, (Motion(1.0, 0.0), 50))


def test_replacing_respects_what_a_class_does_itself():
    check_same(lambda state: [state._replace(place=0.123456) for _ in range(3)], (Rounded(1.0, 0.0),))
    check_same(swing_fields, (Derived(1.0, 0.0), 50))
    check_same(lambda state: [state._replace(mass=x) for x in range(3)], (Phase(1.0, 0.0),))
    for state in (Motion(1.0, 0.0), Derived(1.0, 0.0), Phase(1.0, 0.0)):
        check_same(lambda state: [dataclasses.replace(state, energy=x) for x in range(3)], (state,))
