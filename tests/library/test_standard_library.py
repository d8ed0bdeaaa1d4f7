"""Sorting, containers in bulk, `itertools`, `functools`, `math` and patterns in compiled code."""

import bisect
import enum
import functools
import heapq
import itertools
import math
import operator
import random
import time
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass

import numpy as np
import pytest

from tests.library.compiled import check_native, check_same

_RANDOM = random.Random(0)
NUMBERS = [_RANDOM.randrange(40) / 4 for _ in range(90)]
POINTS = [tuple(_RANDOM.gauss(0, 1) * 10.0 ** _RANDOM.randint(-3, 3) for _ in "xyz") for _ in range(3000)]
WORDS = ["pear", "fig", "apple", "plum", "kiwi", "fig"]


class Colour(enum.Enum):
    RED, BLUE = 1, 2


class Pile(list):
    pass


@dataclass(order=True)
class Job:
    time: float
    number: int


COSTS = {Colour.RED: 3, Colour.BLUE: 5}


def sorting(numbers, words):
    pairs = list(enumerate(numbers))
    pairs.sort(key=operator.itemgetter(1), reverse=True)
    words.sort(key=lambda word: (len(word), word))
    return pairs, sorted([0.0, -0.0, 0, 3, -1.5]), sorted(words, key=str.upper, reverse=True), sorted(numbers)


def set_algebra(numbers, words):
    one, other = set(words), {"fig", "lime"}
    other |= one - {"plum"}
    other.difference_update(frozenset(words[:1]))
    return (
        [sorted(each) for each in (one & other, one ^ other, one.union(other))],
        one <= other,
        set(one) == one,
    )


def dicts_in_bulk(numbers, words):
    table = dict(zip(words, numbers))  # noqa: B905
    copy = table.copy()
    copy.update({"lime": 1.0, "fig": 2.0})
    groups = defaultdict(lambda: [0])
    for word in words:
        groups[len(word)].append(1)
    merged = {**table, **copy} | dict(table)
    table.clear()
    numbers[1::3] = words * 5
    table.update(dict.fromkeys(words, 0.5))
    return table, merged, dict(groups), Counter(words), Counter((len(word), 1) for word in words)


def iterating(numbers, words):
    queue = deque(itertools.chain(words, "ab"))
    queue.rotate(2)
    return (
        [b - a for a, b in itertools.pairwise(itertools.accumulate(numbers))],
        list(zip(itertools.count(3), itertools.islice(queue, 4), itertools.repeat("x", 9), strict=False)),
        sum(a * b for a, b in itertools.combinations(range(7), 2)),
        list(itertools.product("ab", repeat=2)),
        list(zip(*[[i, -i] for i in range(9)])),  # noqa: B905
        list(map(operator.mul, numbers, range(5))),
    )


def searching(numbers, words):
    ordered, jobs = [], []
    for index, number in enumerate(numbers):
        bisect.insort(ordered, number)
        heapq.heappush(jobs, Job(number, index))
    heapq.heapify(numbers)
    places = [(bisect.bisect_left(ordered, x), bisect.bisect(ordered, x, 2)) for x in numbers]
    return places, [heapq.heappop(jobs).number for _ in range(60)]


def objects(numbers, words):
    pile, total = Pile(), 0
    for word in words:
        pile.append(Colour.RED if len(word) > 3 else Colour.BLUE)
    for colour in pile:
        total += COSTS[colour] * colour.value + len(pile)
    scaled = functools.partial(lambda k, x, *, shift: k * x + shift, 2, shift=total)
    return functools.reduce(operator.add, map(scaled, numbers)), pile[-1].name


def patterns(numbers, words):
    found = []
    for subject in [(1, 2), [3], "ab", 4.5, Job(1.0, 2), None]:
        match subject:
            case (a, b):
                found.append(a + b)
            case float(x) | Job(x, number=2):
                found.append(x)
            case _:
                found.append(-1)
    return found


@pytest.mark.parametrize(
    "function", [sorting, set_algebra, dicts_in_bulk, iterating, searching, objects, patterns]
)
def test_is_compiled(function):
    check_native(function, (NUMBERS, WORDS))


def test_norms_have_the_same_bits():
    def norms(points):
        return [(math.hypot(p[0], p[1]), math.dist(p, q)) for p, q in itertools.pairwise(points)]

    edges = [
        (0.0, -0.0, 0.0),
        (0.0, 0.0, 0.0),
        (3.0, 4.0, 1e-170),
        (1e200, 1e-200, 0.0),
        (math.inf, 1.0, 0.0),
    ]
    assert not check_same(norms, lambda: (POINTS + edges,)).breaks


def test_integer_functions():
    def functions(values):
        return [
            (math.isqrt(n), math.gcd(n, -60), math.prod((n % 7, 2.5)), math.fsum([n, 0.1])) for n in values
        ]

    check_native(functions, ([0, 1, 15, 16, (2**31 - 1) ** 2, (2**31 - 1) ** 2 - 1, 2**62 - 1],))


def test_a_list_looks_empty_while_it_is_sorted_and_grows_while_it_is_extended():
    def peek(items):
        items.sort(key=lambda x: x * (len(items) - 1))
        items.extend(len(items) for _ in range(3))
        return items

    check_same(peek, (NUMBERS[:9],))


def test_the_work_between_two_readings_of_a_clock_stays_there():
    def measure(a):
        start = time.perf_counter()
        b = np.sin(a)
        middle = time.perf_counter()
        b = b + 0
        return middle - start > 1e-4, time.monotonic() > 0, time.time() > 1e9, b.size

    check_native(measure, lambda: (np.ones(200_000),))


@pytest.mark.parametrize("limit", [None, 60, 5000])
def test_a_cache_is_filled_and_counted(limit):
    @functools.lru_cache(limit)
    def paths(i, j):
        return 1 if i * j == 0 else paths(i - 1, j) + paths(i, j - 1)

    def count(n):
        paths.cache_clear()
        return [paths(k, k) for k in range(n)], tuple(paths.cache_info())

    # The last results do not fit 64 bits, so an exit resumes calls that are still to be stored.
    for n in (12, 36 if limit != 60 else 15):
        assert any(region.entries > 0 for region in check_same(count, (n,)).regions)


def test_a_cache_forgets_what_was_used_longest_ago():
    asked = []

    @functools.lru_cache(3)
    def pair(number):
        asked.append(number)
        return [number, number / 2]

    def total(numbers):
        return sum(pair(number)[1] for number in numbers), asked, tuple(pair.cache_info())

    def arguments():
        pair.cache_clear()
        asked.clear()
        return ([number * number % 7 + number % 2 for number in range(200)],)

    report = check_same(total, arguments)
    assert [each.reason for each in report.breaks if each.taken > 2] == []
    assert any(region.entries for region in report.regions)


def test_a_result_dies_when_a_cache_forgets_it():
    log = []

    class Noisy:
        def __del__(self):
            log.append("died")

    @functools.lru_cache(2)
    def make(number):
        return [number]

    def run(n):
        for number in range(n):
            log.append(len(make(number)))  # noqa: PERF401
        return log

    def arguments():
        make.cache_clear()
        log.clear()
        make(-2)
        make(-1).append(Noisy())
        return (200,)

    assert any(region.entries for region in check_same(run, arguments).regions)


def test_an_ordered_dict_keeps_its_order():
    def touch(table, numbers):
        for number in numbers:
            if number in table:
                table.move_to_end(number, last=number % 3)
            table[number % 9] = [number]
        return list(map(str, numbers))

    check_native(touch, (OrderedDict(a=[0]), [*range(-12, 40, 3), *range(9), 2**59]))
    check_native(lambda n: [f"{x}" for x in (n, ~n, n - n)], (2**59,))
    check_same(lambda n: [f"{n * 16 + 15 - x} {~(n * 16 + 15) + x}" for x in range(3)], (2**59 - 1,))


@pytest.mark.parametrize("length", [0, 1, 2, 5, 16, 17, 70, 300])
def test_sorting_is_stable_whatever_the_order_was(length):
    def sort_each(lists):
        found = [(sorted(each), sorted(each, reverse=True)) for each in lists]
        for each in lists:
            each.sort()
        return found

    source = random.Random(length)
    numbers = [source.choice((int, float))(source.randrange(length)) for _ in range(length)]
    words = ["".join(source.choices("ab\0\xe9", k=source.randrange(3))) for _ in range(length)]
    lists = [
        numbers,
        sorted(numbers),
        sorted(numbers)[::-1],
        [*sorted(numbers), 1],
        list(range(length, 0, -1)),
    ]
    check_native(sort_each, ([*lists, words, list(zip(words, numbers, strict=True))],))
    check_same(sort_each, ([[*words, 1], [*numbers, math.nan, 0]],))


def test_a_shared_counter_is_stepped():
    def tickets(counter, n):
        return [next(counter) for _ in range(n)]

    check_native(tickets, lambda: (itertools.count(5), 40))
    check_same(tickets, lambda: (itertools.count(0.5, 2), 40))
    check_same(tickets, lambda: (itertools.count(2**63 - 9), 40))


def test_an_empty_tuple_has_no_items():
    def pick(index, *items):
        return [(lambda *rest: rest[index])(*items) for _ in range(3)]

    check_same(pick, (0,))


def test_choices_draw_the_same_stream():
    def draw(modern, legacy, plain, p):
        found = []
        for _ in range(20):
            found += [
                modern.choice(5),
                modern.choice(3, p=p),
                modern.choice(p),
                modern.choice([-1, 1], p=[0.3, 0.7]),
            ]
            found += [legacy.choice(5), legacy.choice([2.5, 1.0, 4.0], p=p), plain.randrange(90, 3, -7)]
            found += plain.choices("abc", [1, 2, 3], k=2)
        return [repr(each) for each in found]

    def generators():
        return (
            np.random.default_rng(1),
            np.random.RandomState(2),
            random.Random(3),
            np.array([0.25, 0.0, 0.75]),
        )

    report = check_same(lambda: draw(*generators()))
    assert not [each for each in report.breaks if "choice" in each.reason or "randrange" in each.reason], (
        report
    )
