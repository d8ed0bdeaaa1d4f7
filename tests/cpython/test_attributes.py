import ctypes
import gc
import types

import pytest

from bytelift.cpython.attributes import attribute_place_in_class, type_version
from bytelift.cpython.frames import NULL
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import c_function, read_byte, read_word


@pytest.fixture
def point():
    class Point:
        def __init__(self, **attributes):
            for name, value in attributes.items():
                setattr(self, name, value)

    return Point


def place_in_use(instance, name):
    place = attribute_place_in_class(type(instance), name)
    return None if place is None or place.read(instance) is NULL else place


def test_a_place_holds_for_every_instance(point):
    place = place_in_use(point(x=1.5, y=2.5), "y")
    assert [place.read(point(y=number, x=None)) for number in range(100)] == list(range(100))
    assert place.read(point(x=1)) is NULL


def test_no_dict_is_made(point):
    instance = point(x=[])
    assert place_in_use(instance, "x") is not None
    assert not any(isinstance(referent, dict) for referent in gc.get_referents(instance))


def test_what_has_no_place(point):
    class Slotted:
        __slots__ = ("x",)

    slotted = Slotted()
    slotted.x = 1
    point(x=1)
    for instance in (slotted, types.SimpleNamespace(x=1), 5, point, point(y=1)):
        assert place_in_use(instance, "x") is None
    assert attribute_place_in_class(point, "x") is not None
    assert attribute_place_in_class(point, "z") is None


def test_a_replaced_dict_is_found(point):
    instance = point(x=1)
    place = place_in_use(instance, "x")
    instance.__dict__ = replacement = {"x": 2}
    assert place.values_address(instance) is None
    assert read_word(id(instance) + place.instance_dict) == id(replacement)


def test_a_dict_in_view_forbids_stores_and_shares_the_slot(point):
    instance = point(x=1, y=[])
    place = place_in_use(instance, "y")

    def may_store():
        in_view = read_word(id(instance) + place.instance_dict) & place.dict_mask
        return place.values_address(instance) is not None and not in_view

    assert may_store()
    view = vars(instance)
    assert not may_store()
    assert read_word(id(view) + layout().dict_keys) == read_word(id(point) + layout().type_shared_keys)
    assert read_word(read_word(id(view) + layout().dict_values) + place.dict_slot) == id(instance.y)


def test_first_stores_keep_their_order(point):
    point(x=0, y=0, z=0)
    instance = point(y="y")
    for name in "zx":
        place = attribute_place_in_class(point, name)
        values = place.values_address(instance)
        c_function("Py_IncRef", None, ctypes.py_object)(name)
        ctypes.c_uint64.from_address(values + place.slot).value = id(name)
        count = read_byte(values + place.order_count)
        room = 0 if place.order_capacity is None else 8 * read_byte(values + place.order_capacity)
        entry = values + place.order_start + room + place.order_step * count
        ctypes.c_uint8.from_address(entry).value = place.index
        ctypes.c_uint8.from_address(values + place.order_count).value = count + 1
    assert list(vars(instance).items()) == [("y", "y"), ("z", "z"), ("x", "x")]


def test_the_version_follows_changes_to_a_base(point):
    class Derived(point):
        pass

    before = type_version(Derived)
    assert before == type_version(Derived) != 0
    point.scale = 2
    assert type_version(Derived) not in (0, before)
