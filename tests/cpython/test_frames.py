import sys
import types

from bytelift.cpython.frames import NULL, TaggedInt, read_frame


def look(slot_count, depth):
    return read_frame(sys._getframe(1), slot_count, depth)


def test_slots_hold_objects_cells_and_null():
    def function(plain, deleted, shared):
        del deleted
        return look(3, 0), lambda: shared

    marker = object()
    plain, deleted, shared = function(marker, 1, None)[0].slots
    assert plain is marker
    assert deleted is NULL
    assert isinstance(shared, types.CellType)
    assert shared.cell_contents is None


def test_the_stack_is_read_bottom_first():
    def function(first, second):
        return first, None, second, look(2, 3)

    assert function([1], 2.5)[-1].stack == [[1], None, 2.5]


def test_a_loop_shows_its_position():
    indexed = sys.version_info >= (3, 15)

    def function(items, depth):
        for item in items:
            if item == "b":
                return look(3, depth).stack
        return None

    items = ["a", "b", "c"]
    stack = function(items, 2 if indexed else 1)
    assert stack == [items, TaggedInt(2)] if indexed else list(stack[0]) == ["c"]


def test_reading_leaks_no_reference():
    def function(value):
        look(1, 0)

    marker = object()
    before = sys.getrefcount(marker)
    function(marker)
    assert sys.getrefcount(marker) == before
