"""Classes whose attributes the program keeps changing."""

import gc
import weakref

import pytest

import bytelift
from tests.library.compiled import check_native
from tests.oracle import fresh_compiler, ran_native_code


def family():
    class Animal:
        count = 0
        step = 2

        def __init__(self):
            self.number = Animal.count
            Animal.count += 1

        def value(self):
            return self.number * self.step + self.count + self.rank + self.total()

        @property
        def rank(self):
            return Animal.count % 3

        @classmethod
        def total(cls):
            return Animal.count

    class Wolf(Animal):
        def value(self):
            return super().value() - super().count // 2

    return Animal, Wolf


def breed(classes, n):
    return [classes[index % 2]().value() for index in range(n)], classes[1].count


def test_instances_are_counted_in_their_class():
    classes = family()

    def arguments():
        classes[0].count = 0
        # More changes than a class has versions for.
        return classes, 1200

    check_native(breed, arguments)


def test_changes_to_data_cost_no_compiles():
    animal, _ = family()
    total = bytelift.jit(lambda herd: sum(each.value() for each in herd))
    with fresh_compiler():
        herd = []
        for _ in range(50):
            herd.append(animal())
            assert total(herd) == sum(each.value() for each in herd)
    assert 0 < len(bytelift.explain(total).regions) <= 3


CHANGES = {
    "data": lambda animal, wolf: setattr(animal, "step", 0.5),
    "a method": lambda animal, wolf: setattr(animal, "value", lambda self: -1),
    "data to a property": lambda animal, wolf: setattr(animal, "step", property(lambda self: 7)),
    "a property": lambda animal, wolf: setattr(animal, "rank", property(lambda self: 3)),
    "data in a subclass": lambda animal, wolf: setattr(wolf, "step", 9),
    "a deleted method": lambda animal, wolf: delattr(wolf, "value"),
    "a new hook": lambda animal, wolf: setattr(wolf, "__getattribute__", lambda self, name: int),
    "other bases": lambda animal, wolf: setattr(wolf, "__bases__", (type("Other", (animal,), {"step": 5}),)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_other_change_is_noticed(change):
    with fresh_compiler():
        jitted, outcomes = bytelift.jit(breed), []
        for function in (breed, jitted):
            classes = family()
            before = function(classes, 30)
            CHANGES[change](*classes)
            outcomes.append((before, function(classes, 30)))
        assert outcomes[0] == outcomes[1]
        assert ran_native_code(jitted)


def test_compiled_code_does_not_keep_them_alive():
    with fresh_compiler():
        jitted, classes = bytelift.jit(breed), family()
        jitted(classes, 30)
        assert ran_native_code(jitted)
        reference = weakref.ref(classes[0])
        del classes
        for _ in range(3):
            gc.collect()
        assert reference() is None
        assert jitted(family(), 30) == breed(family(), 30)
