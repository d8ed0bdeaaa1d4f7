"""Hosts and resumers, driven by ports written in Python that rewrite the frame as a region would."""

import _thread
import asyncio
import contextlib
import ctypes
import dis
import functools
import importlib
import inspect
import itertools
import operator
import pickle
import sys
import traceback
import types

import pytest

from bytelift.cpython.atomic_call import ATOMIC_CALL
from bytelift.cpython.decode import decode
from bytelift.cpython.frames import NULL, TaggedInt, read_frame, slots_address
from bytelift.cpython.host import build_host, build_resumer, plan_landings, port_sites
from bytelift.cpython.landings import can_enter
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import c_function, read_uint32
from bytelift.cpython.versions import ITERATOR_SLOTS, NULL_BELOW_CALLABLE
from bytelift.flow import analyze

incref = c_function("Py_IncRef", None, ctypes.c_void_p)
decref = c_function("Py_DecRef", None, ctypes.c_void_p)
WARM = 70  # Calls after which every version has specialised.


class Port:
    __slots__ = ("awake", "body_awake", "enter", "missed")

    def __init__(self, enter=bool, missed=bool, awake=True):
        self.enter, self.missed, self.awake = enter, missed, awake
        self.body_awake = awake


def write_frame(frame, values):
    words = (ctypes.c_uint64 * len(values)).from_address(slots_address(frame))
    replaced = words[:]
    for index, value in enumerate(values):
        if value is NULL:
            words[index] = layout().null_slot
        elif isinstance(value, TaggedInt):
            words[index] = value.value << 2 | 3
        else:
            incref(id(value))
            words[index] = id(value) | (layout().tagged_slots and read_uint32(id(value)) >= 2**31)
    for word in replaced:
        if word and not word & 1:
            decref(word)


def loop_headers(listing):
    jumps = enumerate(listing.instructions)
    return {jump.target for index, jump in jumps if jump.target is not None and jump.target <= index}


def enterable(listing):
    return [index for index in range(len(listing.instructions)) if can_enter(listing, index)]


def find(listing, op):
    return next(index for index, instruction in enumerate(listing.instructions) if instruction.op == op)


def with_code(function, code):
    return types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)


def hosted_code(code, copy_loops=True, **port):
    """`code`, and all the code in it, with the usual ports."""
    constants = [
        hosted_code(each, copy_loops, **port) if inspect.iscode(each) else each for each in code.co_consts
    ]
    listing = decode(code.replace(co_consts=tuple(constants)))
    headers = loop_headers(listing)
    ports = {index: Port(**port) for index in port_sites(listing, headers)}
    exits = {outside.start for loop in analyze(listing.code).loops.loops for _, outside in loop.exits}
    return build_host(listing, ports, headers, loop_exits=exits if copy_loops else None).code


def loops(n=5):
    """A docstring."""
    total, seen = 0, []
    for i in range(n):
        for j, x in enumerate([1.5, 2.5]):
            if i == j or x > 9:
                continue
            total += max(i * x, j, key=abs) if i % 2 else -x
        seen.append(total)
    else:
        seen[:1] = [None]
    while n:
        n -= 1
        for item in (3, 2):
            if item == n:
                return seen, (n and total) or i
    return None


def handlers(n=3):
    log = []
    for i in range(n):
        try:
            with contextlib.suppress(KeyError), contextlib.nullcontext(i) as value:
                log.append(6 // value)
                log.append({1: "one"}[i])
        except TypeError:
            log.append("never")
        except ZeroDivisionError as error:
            log.append(str(error))
        finally:
            log.append(f"{i:3}")
    return log


def closures(scale=3, *rest, **options):
    def add(x):
        nonlocal scale
        scale += x
        return scale

    squares = [add(x) ** 2 for x in range(4) if x != 1]
    first, *others = {k: [k * y for y in squares] for k in (1, 2)}.items()
    match others:
        case [(2, [head, *_])]:
            scale = head
    return first, scale, sum(x * scale for x in squares), dict(*rest, **options)


def nothing():
    pass


def generator(n=3):
    for i in range(n):
        try:
            received = yield abs(i) + 1
            yield from [received, i]
        except KeyError:
            yield "caught"
    return (yield from iter("ab"))


async def async_generator(n=3):
    for i in range(n):
        await asyncio.sleep(0)
        yield i * 2


async def coroutine():
    total = []
    async with contextlib.AsyncExitStack():
        async for value in async_generator():
            total += [await asyncio.sleep(0, value) + 1]
    return total, [value async for value in async_generator()]


def outcome(function):
    result = function()
    if inspect.isgenerator(result):
        return [next(result), result.send(7), next(result), next(result), result.throw(KeyError()), *result]
    if inspect.isasyncgen(result):

        async def collect(values):
            return [value async for value in values]

        result = collect(result)
    if inspect.iscoroutine(result):
        try:
            while True:
                result.send(None)
        except StopIteration as stop:
            return stop.value
    return result


PLAIN = [loops, handlers, closures, nothing]
PROGRAMS = [*PLAIN, generator, async_generator, coroutine]


@pytest.mark.parametrize("awake", [None, True])
@pytest.mark.parametrize("function", PROGRAMS)
def test_ports_that_decline_change_nothing(function, awake):
    host = with_code(function, hosted_code(function.__code__, awake=awake))
    assert [outcome(host) for _ in range(WARM)] == [outcome(function)] * WARM
    assert inspect.signature(host) == inspect.signature(function)
    assert (host.__doc__, host.__qualname__) == (function.__doc__, function.__qualname__)
    assert host.__code__.co_varnames == function.__code__.co_varnames


def host_that_lands_everywhere(function, landed):
    """A port before every instruction, which sends the frame through the tree to that same instruction."""
    listing = decode(function.__code__)

    def enter(index):
        frame = sys._getframe(1)
        values = read_frame(frame, len(listing.slot_names), listing.instructions[index].depth)
        write_frame(frame, [*values.slots, *values.stack, *host.routes["before", index]])
        landed.add(index)
        return True

    ports = {index: Port(functools.partial(enter, index)) for index in enterable(listing)}
    host = build_host(listing, ports, loop_headers(listing))
    return with_code(function, host.code)


@pytest.mark.parametrize("function", PROGRAMS)
def test_landing_at_every_instruction_changes_nothing(function):
    landed = set()
    host = host_that_lands_everywhere(function, landed)
    assert [outcome(host) for _ in range(12)] == [outcome(function)] * 12
    assert len(landed) > len(enterable(decode(function.__code__))) / 3


class Finished(BaseException):
    pass


def finish_in_resumer(function, kind, index):
    """Run `function` as far as an instruction, and the rest in a resumer. None if it never gets there."""
    listing = decode(function.__code__)
    instruction, headers = listing.instructions[index], loop_headers(listing)
    ports = {site: Port() for site in port_sites(listing, headers)}
    route = plan_landings(listing, ports, headers).routes[kind, index]
    results = []

    def move():
        port.awake = None
        values = read_frame(sys._getframe(1), len(listing.slot_names), instruction.depth)
        stack = values.stack
        if kind == "call":
            count, keywords = instruction.arg
            callee, *arguments = [value for value in stack[-count - 2 :] if value is not NULL]
            split = len(arguments) - len(keywords)
            named = dict(zip(keywords, arguments[split:], strict=True))
            bound = functools.partial(callee, *arguments[:split], **named)
            stack[-count - 2 :] = [NULL, bound] if NULL_BELOW_CALLABLE else [bound, NULL]
        filler = Port(lambda: write_frame(sys._getframe(1), [*values.slots, *stack, *route]))
        code = build_resumer(listing, ports, headers, filler)
        results.append(repr(with_code(function, code)(*[None] * code.co_argcount)))
        raise Finished

    port = Port(move)
    with contextlib.suppress(Finished):
        with_code(function, build_host(listing, {index: port}, headers).code)()
    return results[0] if results else None


@pytest.mark.parametrize("function", PLAIN)
def test_every_landing_continues_the_call_in_a_resumer(function):
    listing = decode(function.__code__)
    headers = loop_headers(listing)
    routes = plan_landings(listing, port_sites(listing, headers), headers).routes
    results = [finish_in_resumer(function, *landing) for landing in routes]
    assert set(results) - {None} == {repr(function())}
    assert results.count(None) < len(results) / 2


def test_super_works_in_a_resumer():
    class Numbers(list):
        def size(self=None, *, extra=1):
            return super().__len__() + extra

    listing = decode(Numbers.size.__code__)
    route = plan_landings(listing, (), ()).routes["before", listing.start]
    slots = [Numbers("abc"), 10, *Numbers.size.__closure__]
    filler = Port(lambda: write_frame(sys._getframe(1), [*slots, *route]))
    assert with_code(Numbers.size, build_resumer(listing, {}, (), filler))(None) == 13


def test_a_port_is_tried_again_while_missed_says_so():
    listing, events = decode(nothing.__code__), []
    answers = iter([1, "yes", None])
    port = Port(lambda: bool(events.append("enter")), lambda: events.append("missed") or next(answers))
    with_code(nothing, build_host(listing, {listing.start: port}, ()).code)()
    assert events == ["enter", "missed"] * 3


def test_a_port_raises_as_its_instruction_would():
    def function():
        try:
            return abs(-1)
        except ZeroDivisionError as error:
            return error.__traceback__.tb_lineno

    listing = decode(function.__code__)
    host = build_host(listing, {find(listing, "call"): Port(lambda: 1 / 0)}, ())
    assert with_code(function, host.code)() == function.__code__.co_firstlineno + 2


def test_a_signal_during_a_region_is_raised_at_the_poll_landing():
    def function():
        try:
            for _ in ():
                pass
        except KeyboardInterrupt as interrupt:
            return traceback.extract_tb(interrupt.__traceback__)[0].lineno

    listing = decode(function.__code__)
    header = find(listing, "for_iter")

    def rewrite():
        stack = [iter([]), NULL][:ITERATOR_SLOTS]
        write_frame(sys._getframe(1), [NULL, NULL, *stack, *host.routes["poll", header]])

    # No bytecode runs between the signal and the return to the port, which is outside the `try`.
    region = functools.partial(any, map(operator.call, [rewrite, _thread.interrupt_main, True.__bool__]))
    host = build_host(listing, {listing.start: Port(region), header: Port()}, {header})
    try:
        line = with_code(function, host.code)()
    except KeyboardInterrupt:
        line = "escaped"
    assert line == function.__code__.co_firstlineno + 2


def test_a_value_on_the_stack_outlives_its_variable():
    def function():
        value = {1}
        return [value, abs(-1)]

    listing = decode(function.__code__)
    index = find(listing, "call")

    def enter():
        write_frame(sys._getframe(1), [NULL])
        return False

    host = build_host(listing, {index: Port(enter)}, ())
    assert not any("BORROW" in instruction.opname for instruction in dis.get_instructions(host.code))
    assert with_code(function, host.code)() == [{1}, 1]


def traced(function):
    events = []

    def tracer(frame, event, argument):
        if frame.f_code.co_name == function.__name__:
            events.append((event, frame.f_lineno))
            return tracer
        return None

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        return outcome(function), events
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_tracer_sees_the_same_lines(function):
    expected = traced(function)
    for awake in (None, True):
        code = hosted_code(function.__code__, copy_loops=awake, awake=awake)
        assert traced(with_code(function, code)) == expected
    # The way back from the copy of a loop may repeat a line.
    _, events = traced(with_code(function, hosted_code(function.__code__, awake=None)))
    assert [event for event, _ in itertools.groupby(events)] == [
        each for each, _ in itertools.groupby(expected[1])
    ]
    assert traced(host_that_lands_everywhere(function, set()))[0] == expected[0]


@pytest.mark.skipif(not hasattr(sys, "monitoring"), reason="needs sys.monitoring")
@pytest.mark.parametrize("function", PROGRAMS)
def test_hosts_can_be_monitored(function):
    monitoring, tool, seen = sys.monitoring, 4, set()
    names = ["LINE", "JUMP", "BRANCH", "CALL", "INSTRUCTION", "PY_RETURN", "PY_YIELD", "PY_RESUME"]
    events = [getattr(monitoring.events, name) for name in names]
    hosts = [with_code(function, hosted_code(function.__code__)), host_that_lands_everywhere(function, set())]
    monitoring.use_tool_id(tool, "test")
    try:
        for event in events:
            monitoring.register_callback(tool, event, lambda code, *details: seen.add(id(code)))
        for host in hosts:
            monitoring.set_local_events(tool, host.__code__, sum(events))
            assert outcome(host) == outcome(function)
    finally:
        monitoring.free_tool_id(tool)
    assert len(seen) == 2


def test_a_huge_function():
    lines = [f"  if x % 7 != {n % 7}: v{n % 300} = x = abs(x + {n}) % 1009" for n in range(600)]
    namespace = {}
    exec("\n".join(["def huge(x=1):", " for _ in range(2):", *lines, " return x"]), namespace)
    huge = namespace["huge"]
    assert with_code(huge, hosted_code(huge.__code__))() == huge()
    listing = decode(huge.__code__)
    headers = loop_headers(listing)
    calls = [index for kind, index in plan_landings(listing, (), headers).routes if kind == "call"]
    assert {finish_in_resumer(huge, "call", call) for call in sorted(calls)[-2:]} - {None} == {repr(huge())}


def hosted_module(name, **port):
    specification = importlib.util.find_spec(name)
    module = importlib.util.module_from_spec(specification)
    exec(hosted_code(specification.loader.get_code(name), **port), vars(module))
    return module


LIBRARY_USES = {
    "difflib": lambda module: list(module.ndiff(["one two\n", "three\n"] * 9, ["one too\n", "tree\n"] * 8)),
    "_pydecimal": lambda module: str((module.Decimal(2).sqrt().ln() ** 3).exp()),
    "pprint": lambda module: module.pformat({n: [set(range(n)), "word " * n] for n in range(20)}, width=30),
    "textwrap": lambda module: module.fill(inspect.getdoc(functools.singledispatch), 20),
    "tokenize": lambda module: list(module.generate_tokens(iter(inspect.getsourcelines(loops)[0]).__next__)),
    "fractions": lambda module: str(sum(module.Fraction(1, n) for n in range(1, 60)).limit_denominator(999)),
    "pickle": lambda module: module._loads(module._dumps([{n: (str(n), n / 3, {n})} for n in range(40)])),
}


@pytest.mark.parametrize("name", LIBRARY_USES)
def test_the_standard_library_runs_hosted(name):
    visits = itertools.count()
    module = hosted_module(name, missed=lambda: next(visits) < 0)
    assert LIBRARY_USES[name](module) == LIBRARY_USES[name](importlib.import_module(name))
    assert next(visits) > 100


@pytest.mark.parametrize("name", LIBRARY_USES)
def test_the_standard_library_runs_in_portless_copies_of_its_loops(name):
    assert LIBRARY_USES[name](hosted_module(name, awake=None)) == LIBRARY_USES[name](
        importlib.import_module(name)
    )


@pytest.mark.parametrize("function", PROGRAMS)
def test_routes_are_a_prefix_code_of_the_least_width(function):
    listing = decode(function.__code__)
    headers = loop_headers(listing)
    width, routes = plan_landings(listing, port_sites(listing, headers), headers)
    paths = sorted(route[::-1] for route in routes.values())
    assert not any(longer[: len(shorter)] == shorter for shorter, longer in itertools.pairwise(paths))
    assert 0.5 < sum(0.5 ** len(path) for path in paths) <= 1
    for (kind, index), route in routes.items():
        instruction = listing.instructions[index]
        assert width - len(route) == instruction.depth - (instruction.arg[0] if kind == "call" else 0)


def test_a_port_cannot_split_a_yield():
    listing = decode(generator.__code__)
    with pytest.raises(ValueError, match="cannot have a port"):
        plan_landings(listing, [find(listing, "yield") + 1], ())


def test_where_ports_go():
    def function(items, log):  # 0
        total = 0  # 1: the entry
        for item in items:  # 2: the header
            log(item)  # 3: the body
            total += abs(item) * 2  # 4: after the last statement, and after `abs`
            if total > 5:  # 5
                log(total)  # 6
        try:
            with log:  # 8
                total += 1  # 9
        except KeyError:
            total -= 1  # 11
        return total

    listing = decode(function.__code__)
    sites = port_sites(listing, loop_headers(listing))
    lines = [
        listing.instructions[index].position.lineno - function.__code__.co_firstlineno for index in sites
    ]
    assert lines == [1, 2, 3, 4, 4, 5, 6, 9, 11]


def test_the_call_operator_pickles_as_itself():
    assert pickle.loads(pickle.dumps(ATOMIC_CALL)) is ATOMIC_CALL
    assert list @ ATOMIC_CALL == []
