"""Lists, tuples, dicts, sets, deques, heaps, buffers and strings in compiled code."""

import heapq
import weakref
from array import array
from collections import Counter, defaultdict, deque

import pytest

import bytelift
from tests.library.compiled import check_native, check_same
from tests.oracle import fresh_compiler

NATIVE, SAME = [], []
WORDS = ("the", "cat", "sät", "on", "the", "mat", "€", "cat", "", "the")


def native(*arguments):
    return lambda function: NATIVE.append(pytest.param(function, arguments, id=function.__name__))


def same(*arguments):
    return lambda function: SAME.append(pytest.param(function, arguments, id=function.__name__))


@native([0.5 * k for k in range(20)], [k * 100 for k in range(20)])
def numbers_that_are_shared_are_not_overwritten(floats, ints):
    kept = []
    for i in range(len(floats)):
        x, n = floats[i], ints[i]
        floats[i] += 1.5
        floats[i] *= 2.0
        ints[i] += 300
        ints[i] -= 700
        kept.append(x)
        kept.append(n)
        floats[i - 1], floats[i] = floats[i], floats[i - 1]
        kept.append(floats[-1])
    return kept


@native(30)
def stacks(n):
    items, total = [], 0
    for i in range(5 * n):
        items.append(i * 1000)
        items.insert(i % 7 - 3, i)
    while len(items) > 4:
        total += items.pop() - items.pop(0) + (items[0] in items) + items.index(items[2]) + items.count(3)
        del items[1]
    return total, items, not items


@native(list(range(12)))
def slices(items):
    parts = []
    for i in range(14):
        parts.append(items[i:] + items[:-i] + items[i::-1] + items[::2] + [i] * 2)
        items[: i + 1] = items[i::-1]
        items[2:4] = reversed(items[5:8])
        del items[0:1]
        items.reverse()
        other = items.copy()
        other.extend((i, 1))
        other += items
        other.sort(reverse=True)
        parts.append((other, sorted(items), tuple(items)[1:], other == items, other < items))
    return parts, list(range(20, 3, -4)), tuple(range(3))


@native([[1.0, 2.0], [3.0, 4.0], [5.0, 6.5]])
def comprehensions(rows):
    total = 0.0
    for _ in range(10):
        grid = [[x * y for x in row] for row in rows for y in row if y > 1]
        for i, (a, b) in enumerate(reversed(grid)):
            total += i * a - b
    return total, grid, {b: a for a, b in rows}, {a for a, _ in rows}


@native(list(range(10)))
def lists_that_change_while_iterated(items):
    for item in items:
        if item % 3 == 0 and item < 50:
            items.append(item + 11)
        if item == 4:
            items.pop(0)
    for item in reversed(items):
        if item == 11:
            items.clear()


@native(WORDS)
def dicts(words):
    counts, pairs, groups, previous = {}, {}, {}, "start"
    for i in range(300):
        word = words[i % len(words)]
        counts[word] = counts.get(word, 0) + 1
        pairs[previous, i % 4 - 2] = pairs.get((previous, i % 4 - 2), 0.0) + 0.5
        groups.setdefault(i % 5 - 2, []).append(word)
        previous = word
    total = pairs.pop(("cat", 7), 2.0) + counts.pop("on")
    del counts["mat"]
    for key, value in counts.items():
        total += len(key) * value + (key in groups) + (value in groups.keys())  # noqa: SIM118
    for key in groups:
        total += key
    for value in pairs.values():
        total += value
    return counts, pairs, groups, total, len(pairs), {"a": total, "b": previous}


@native({0.5: 1, None: 2, (1, (2, 3)): 3, -1: 4, -2: 5, 1 << 62: 6})
def unusual_keys(table):
    total = 0
    for i in range(20):
        total += table[0.5] + table[None] + table[1, (2, 3)] + table[-1] + table[-2] + table.get(i * 0.25, 7)
        table[i + 0.125] = i
    return total


@native(WORDS)
def dicts_with_defaults(words):
    counts, groups, tally = defaultdict(int), defaultdict(list), Counter()
    for i in range(100):
        word = words[i % len(words)]
        counts[word] += 1
        groups[len(word)].append(i)
        tally[word] += tally["absent"] + 2
    return counts, groups, tally


@native(60)
def sets(n):
    seen, hits = set(), 0
    for i in range(n):
        seen.add((i % 9, i % 4))
        seen.discard((i % 5, 1))
        hits += ((i % 7, 2) in seen) + (i in {1, 5, 9}) + len(set([i, i % 3, 2]))  # noqa: C405
    seen.remove((0, 0))
    for a, b in seen:
        hits = hits * 3 % 1009 + a - b
    return seen, hits, frozenset([n, 3])


@native(200)
def deques(n):
    queue, window, total = deque([(0, 0.5)]), deque(maxlen=3), 0.0
    for i in range(n):
        queue.append((i, 0.5))
        queue.appendleft((-i, 1.5))
        window.append(i)
        total += window[0] - window[-1]
    while len(queue) > 1:
        a, b = queue.popleft()
        total += a * b + queue.pop()[0] + queue[0][0]
    for item in window:
        total += item
    return total, queue, window


@native(120)
def heaps(n):
    heap, numbers, order = [], [], []
    for i in range(n):
        heapq.heappush(heap, (i * 37 % 11 * 0.5, i % 3, [i % 2]))
        heapq.heappush(numbers, i * 7919 % 1000 - 300)
        if i % 3 == 2:
            order.append((heapq.heappop(heap), heapq.heappop(numbers)))
    while numbers:
        order.append(heapq.heappop(numbers))
    return heap, order


@native(
    array("d", range(9)), array("i", range(-4, 5)), array("B", range(9)), bytearray(b"abcdefgh\xff"), b"\x80z"
)
def buffers(doubles, ints, small, data, fixed):
    for i, byte in enumerate(data):
        doubles[i] += ints[-i] * 0.5
        doubles[-1] = i
        ints[i] = byte - small[i] * fixed[i % 2]
        small[i] = data[i] = 255 - byte
    return array("f", [1.5]) * len(doubles), doubles[2:], not fixed


@native("Hello, wörld € 42\U0001f600 and_more ", WORDS)
def strings(text, words):
    found, total = [], 0
    for i, char in enumerate(text):
        total += ord(char) + (char == "l") + (char < "m") + (char in "aeiou") + (char != text[-i])
        total += char.isalpha() + char.isdigit() + char.isspace() + char.isupper() + char.isalnum()
        found.append(text[i : i + 3].lower() + chr(ord(char) + 1) + words[i % 10] + text[::-2][:2] + char)
        total += text.startswith(char) + text.find(char) + (words[i % 10] in words) + len(text[i:])
        found.append(f"{i:03d} {char!r} {total / 7:.2f} {total}" + str(i) + "-" * (i % 3))
    return found, total, "".join(reversed(text)), ",".join(found).split(","), int("12") + len(text.strip())


def consume(items, numbers):
    total = 0
    for item in items:
        total = 3 * total + item * next(items, 7) + next(numbers) + next(numbers, 0)
    return total, next(items, 5)


def test_shared_iterators_are_stepped_in_place():
    check_native(consume, lambda: (iter(list(range(9))), iter(range(50, 23, -3))))
    check_same(consume, lambda: (iter(tuple(range(20))), iter(range(7))))


@native({"b": 1.5, "a": 2.5}, {3, 1, 2})
def tables_as_sequences(table, members):
    return [
        (sorted(table.items()), list(table), tuple(table.values()), sorted(members), list("ab"))
        for _ in range(5)
    ]


level = 0


def test_globals_and_their_dict_agree():
    def through_both(namespace, other):
        global level
        total = level = 0
        for i in range(30):
            namespace["level"] = level + i
            other[i] = level
            level += namespace["level"] % 7
            total += level + namespace["level"]
        return total

    with fresh_compiler():
        assert bytelift.jit(through_both)(globals(), {"name": 1}) == through_both(globals(), {})


@same([1.0, 2.0], {"a": 1}, {1})
def errors(items, table, members):
    messages = []
    for i in range(30):
        try:
            items[i % 4] = table["ab"[i % 2]]
            members.remove(i % 3)
            items.pop(7)
        except (IndexError, KeyError) as error:
            messages.append(repr(error))
    for key in table:
        table[key * 2] = 1
    return messages


class Noisy:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log.append("died")


class Key:
    def __init__(self, log):
        self.log = log

    def __hash__(self):
        return 3

    def __eq__(self, other):
        self.log.append(other)
        return other == 3


@same()
def deaths_happen_in_order():
    log = []
    items = [[(Noisy(log),)] for _ in range(6)]
    table = {i: {"inner": Noisy(log)} for i in range(6)}
    keys = [Key([]) for _ in range(6)]
    references = [weakref.ref(key, lambda _: log.append("gone")) for key in keys[:]]
    for i in range(6):
        items[i] = 1.5
        log.append(len(log))
        table[i] = i
        log.append(len(log))
        keys.pop()
        log.append(len(log))
    return log, len(references)


@same()
def keys_of_other_classes_are_compared_by_python():
    log = []
    table, members, items = {Key(log): 1, 1.0: 2}, {Key(log), True}, [0, Key(log)]
    total = 0
    for i in range(40):
        total += table.get(i % 5, 10) + (i % 5 in members) + (i % 5 in items)
    return total, log


@native([5000], [255, 256, 257, 1024, 1025])
def an_int_that_was_overwritten_in_place_equals_the_shared_one(cell, numbers):
    found = 0
    for i in range(200, 1100):
        cell[0] = 5000 + i
        cell[0] = i
        found += numbers.count(i) + cell.count(numbers[i % 5]) + (cell < numbers)
    return found


@same(float("nan"))
def a_nan_is_found_by_identity(nan):
    items, table, total = [nan], {nan: 1}, 0
    for _ in range(20):
        total += (nan in items) + (nan in table) + (nan + 1 in items)
    return total


@pytest.mark.parametrize(("function", "arguments"), NATIVE)
def test_compiled_whole(function, arguments):
    check_native(function, arguments)


@pytest.mark.parametrize(("function", "arguments"), SAME)
def test_left_to_the_interpreter(function, arguments):
    check_same(function, arguments)
