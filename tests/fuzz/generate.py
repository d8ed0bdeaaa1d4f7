"""Makes a program from a seed. Most are short, since those try more things in a second than long ones."""

import random
import re
from typing import NamedTuple

from tests.fuzz import editing, execution
from tests.fuzz.grammar import EXTRAS, FEATURES, THEMES
from tests.fuzz.grammar.variables import ARGUMENTS, DEFINITIONS, LOCALS
from tests.fuzz.places import NoRoom, Place, indent

NAME = re.compile(r"(?<![.\w])[A-Za-z]\w*")
LONGEST_PROGRAM = 30
#: Results above 8 KiB and above 200 KiB take other paths, and threads start later still.
LENGTHS = {2: 4, 3: 10, 5: 15, 8: 10, 9: 15, 17: 15, 33: 10, 70: 5, 300: 4, 1100: 4, 5000: 2, 30000: 1}
#: The share of the programs that each extra feature comes into.
EXTRA_SHARES = dict.fromkeys(EXTRAS, 0.5) | {"exceptions": 0.25, "unknown": 0.25, "impostors": 0.15}
SHARE_LEFT_RAISING = 0.1
SHARE_IN_A_LOOP = 0.35
SHARE_OF_GLOBALS = 0.08
MOST_REPAIRS = 8


class Program(NamedTuple):
    source: str
    #: What plain CPython does with it.
    expected: list


def mentioned(text, names):
    found = set(NAME.findall(text))
    return [name for name in names if name in found]


def function_source(place, name, body, ending, leading=()):
    """The function, and the parameters that it takes after the leading ones."""
    start = [f"{local} = {place.fill(LOCALS[local])}" for local in mentioned(f"{body} {ending}", LOCALS)]
    used = mentioned("\n".join([*start, body, ending]), [*ARGUMENTS, *place.arrays])
    used = [each for each in used if each not in (*leading, *LOCALS)]
    shared = [each for each in used if place.rng.random() < SHARE_OF_GLOBALS]
    parameters = [each for each in used if each not in shared]
    start = [f"global {each}" for each in shared] + start
    lines = [f"def {name}({', '.join([*leading, *parameters])}):", indent(*start), body, indent(ending)]
    return "\n".join(filter(None, lines)), parameters


def callee(place, name, ending):
    """A function's source and the template of a call. That may be in a loop, so its own loops are short."""
    place = place.but(nesting=2, trips=60, size=place.rng.choice([0, 1, 1, 2]))
    source, parameters = function_source(place, name, place.block(), place.fill(ending), ("p", "x"))
    return source, f"{name}({', '.join(['$int', '$float', *parameters])})"


def with_callees(place):
    sources = []
    if "functions" in place.features:
        for name in ("helper0", "helper1")[: place.rng.randint(1, 2)]:
            source, call = callee(place, name, "return $number")
            sources.append(source)
            place = place.but(helpers=(*place.helpers, call))
    if "generators" in place.features:
        plain = place.but(features=place.features - {"generators"})
        source, call = callee(plain, "produce", "for _ in range(p % 5):\n    yield $number\n    $statement")
        sources.append(source)
        place = place.but(generators=(call,))
    return place, sources


def program_source(place):
    rng = place.rng
    place = place.but(size=min(int(rng.paretovariate(2.2) + 0.4), LONGEST_PROGRAM))
    try:
        body = indent(place.for_loop()) if rng.random() < SHARE_IN_A_LOOP else place.block()
    except NoRoom:
        body = place.block()
    results = mentioned(body, ["p", "x", "s", "text", "items", "box", "other", *LOCALS])
    # A variable that is not returned is dead at some point, which the compiler treats differently.
    returned = [name for name in results if rng.random() < 0.9]
    return function_source(place, "program", body, f"return ({', '.join(returned)})")[0]


def array_argument(place, name):
    rng, (axes, kind) = place.rng, place.arrays[name]
    odd = "layouts" in place.features
    twins = [other for other, facts in place.arrays.items() if other < name and facts == (axes, kind)]
    if odd and twins and rng.random() < 0.4:
        return rng.choice([twins[0], f"{twins[0]}[::-1]", f"shifted({twins[0]})"])
    if rng.random() < 0.08:
        kind = rng.choice(["bool", "int", "complex"])
    layout = rng.choice(["C", *execution.LAYOUTS]) if odd else "C"
    edges = "edges" in place.features and rng.random() < 0.3
    shape = place.but(axes=axes).shape()
    is_disguised = "impostors" in place.features and rng.random() < 0.3
    made = f"make_array({shape}, np.${kind}_type, {layout!r}, {edges}, seed={rng.randrange(99)})"
    return place.fill(f"$disguise({made})" if is_disguised else made)


def inputs_sources(place, code):
    """The variables of two calls. The second keeps most of them, so that it often meets the same code."""
    names = [name for name in [*ARGUMENTS, *place.arrays] if name not in LOCALS]
    calls = [], []
    for name in reversed(names):
        if mentioned(code, [name]):
            first, second = (
                place.fill(ARGUMENTS[name]) if name in ARGUMENTS else array_argument(place, name)
                for _ in calls
            )
            is_redrawn = place.rng.random() < (0.35 if name in ARGUMENTS else 0.15)
            calls[0].insert(0, f"{name} = {first}")
            calls[1].insert(0, f"{name} = {second if is_redrawn else first}")
            code += f" {first} {second * is_redrawn}"
    if "exceptions" in place.features:
        for lines in calls:
            lines.append(place.fill("errors = '${warn warn warn warn ignore raise}'"))
    return [f"def inputs{i}():\n{indent(*lines, 'return locals()')}" for i, lines in enumerate(calls)]


def mode_lines(rng):
    """How the program is compiled and called. See `checking.py`."""
    modes = [
        (0.9, "UNOPTIMISED = True"),
        (0.9, "UNVERIFIED = True"),
        (0.15, f"FORCED_EXIT = {int(rng.expovariate(0.25))}"),
        (0.995, f"MOST_REGIONS = {rng.choices([1, 2, 3, 6], [45, 35, 16, 4])[0]}"),
        (0.995, f"MOST_STEPS = {rng.choices([100, 200, 500], [65, 28, 7])[0]}"),
        (0.03, "ROUNDS = 3"),
        (0.07, "ROUNDS = HOT_AFTER = 3"),
    ]
    return [line for share, line in modes if rng.random() < share]


def choose_arrays(rng):
    matrix = rng.choice([("n", "m"), ("m", "n")])
    arrays = {"a": (("n",), "float"), "b": (("n",), "float"), "u": (("n",), "int")}
    arrays |= {"c": (("n", "m"), "float"), "d": (matrix, rng.choice(["float", "int"]))}
    if rng.random() < 0.3:
        arrays["e"] = (("n", "m", "k"), "float")
    return arrays | {"v": (("n",), "float"), "w": (("n", "m"), "float")}


def draft(rng, allowed):
    themes = [theme for theme in THEMES if theme in allowed]
    features = rng.sample(themes, min(len(themes), rng.choice([1, 1, 2, 2, 3])))
    features += [extra for extra, share in EXTRA_SHARES.items() if rng.random() < share and extra in allowed]
    (longest,) = rng.choices(list(LENGTHS), list(LENGTHS.values()))
    place, functions = with_callees(Place(rng, frozenset(features), choose_arrays(rng), longest))
    code = program_source(place)
    for function in reversed(functions):
        if mentioned(code, NAME.findall(function)[1:2]):
            code = f"{function}\n{code}"
    definitions = [text for names, text in DEFINITIONS.items() if mentioned(code, names.split())]
    return "\n".join([code, *inputs_sources(place, code), *definitions, *mode_lines(rng)])


def generate(seed, allowed=FEATURES):
    """An early exception would leave the rest untested, so most programs lose the statements that raise."""
    rng = random.Random(seed)
    may_raise = rng.random() < SHARE_LEFT_RAISING
    source = draft(rng, allowed)
    for _ in range(MOST_REPAIRS):
        expected = execution.observe(source)
        raised = [call["exception"] for call in expected if call["exception"]]
        if may_raise or not raised:
            return Program(source, expected)
        is_long = editing.count_statements(source) > 12
        source = (
            editing.without_statement_at(source, raised[0]["lines"][0]) if is_long else draft(rng, allowed)
        )
    return written(source)


def written(source):
    return Program(source, execution.observe(source))
