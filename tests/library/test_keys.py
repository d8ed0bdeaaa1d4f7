"""Keys that hash and compare themselves in Python."""

import dataclasses
import enum

import pytest

from tests.capture.comparing import assert_same, assert_same_at_every_exit


@dataclasses.dataclass(frozen=True)
class Cell:
    x: int
    y: float


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


class Name:
    """It equals its text, and so finds a string among the keys."""

    def __init__(self, text):
        self.text = text

    def __hash__(self):
        return hash(self.text)

    def __eq__(self, other):
        return self.text == (other if isinstance(other, str) else other.text)


class Counted(Name):
    calls = 0

    def __hash__(self):
        self.calls += 1
        return hash(self.text)


def churn(keys, counts, members):
    for step, key in enumerate(keys):
        counts[key] = counts.get(key, 0) + 1
        members.add(key)
        if step % 5 == 0:
            members.discard(keys[step // 2])
            counts.pop(keys[step // 3], None)


def kept(keys, counts, members):
    """Which of several equal objects the tables hold, and in what order."""
    places = {id(key): place for place, key in enumerate(keys)}
    held = [places.get(id(key), key) for key in (*counts, *members)]
    return held, list(counts.values()), [getattr(key, "calls", 0) for key in keys]


def cells(count, lowest=0):
    return [Cell(i * 7 % 11 + lowest, i % 3 / 2) for i in range(count)]


@pytest.mark.parametrize(
    "keys",
    [cells(200), [*Colour] * 20, [Name(str(i % 9)) for i in range(50)]],
    ids=["dataclass", "enum", "class"],
)
def test_tables_need_no_interpreter(keys):
    first = dict.fromkeys(keys[:1], 0)
    assert_same(churn, lambda: (keys, dict(first), set()), state=kept)


@pytest.mark.parametrize(
    "make",
    [
        lambda: (cells(200, lowest=-4), {}, set()),
        lambda: ([Name(str(i % 9)) for i in range(50)], {"3": 1}, {"4"}),
        lambda: ([Counted(str(i % 9)) for i in range(50)], {}, set()),
    ],
    ids=["equal hashes", "strings", "side effects"],
)
def test_what_only_python_can_tell(make):
    assert_same(churn, make, state=kept, breaks=True)


def test_every_exit():
    assert_same_at_every_exit(churn, lambda: (cells(12), {}, set()), state=kept, stride=23)
