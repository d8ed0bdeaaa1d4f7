"""Fills the templates of `grammar.py` to make a program from a seed."""

import dataclasses
import random
import re
import textwrap

from tests.fuzz import editing, execution
from tests.fuzz.grammar import AT_DEPTH_LIMIT, FEATURES, RULES, WORDS

HOLE = re.compile(r"\$\{(?P<words>[^}]*)\}|\$(?P<name>[a-z_]+)")
LONGEST = {"n": 300, "m": 6, "k": 3}  # array axes are named after the parameter that holds their length
# Results above 8 KiB and above 200 KiB take other paths, so some programs get these lengths for n.
LARGE_LENGTHS = (1100, 5000, 30000)
SHARE_LARGE = 0.15
MOST_TRIPS = 2000
DEEPEST_BLOCK = 3
SHARE_LEFT_RAISING = 0.15
MOST_REPAIRS = 12


class NoRoom(Exception):
    """The chosen template does not fit here, as `break` does not outside a loop."""


@dataclasses.dataclass(frozen=True)
class Place:
    """A position in a program, with what may be used there. Public methods fill the hole of their name."""

    rng: random.Random
    features: frozenset
    arrays: dict = dataclasses.field(default_factory=dict)  # name: (axes, "int" or "float")
    helpers: tuple = ()
    counters: tuple = ()  # (name, the axis that it ranges over or None)
    axes: tuple = ()  # of the array expression being written
    trim: int = 0  # how much shorter than the whole its last axis is
    depth: int = 3  # levels left for the expression
    nesting: int = 0
    trips: int = 1
    may_jump: bool = False
    is_large: bool = False

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def fill(self, template):
        return HOLE.sub(self._fill_hole, template)

    def _fill_hole(self, hole):
        name = hole["name"]
        if name is None or name in WORDS:
            return self.rng.choice((hole["words"] or WORDS[name]).split())
        if name not in RULES:
            return getattr(self, name)()
        if name in AT_DEPTH_LIMIT and self.depth <= 0:
            return self.fill(AT_DEPTH_LIMIT[name])
        inner = self.but(depth=self.depth - (name in AT_DEPTH_LIMIT))
        rules = [rule for rule in RULES[name] if self.features.issuperset(rule[0].split())]
        while rules:
            (rule,) = self.rng.choices(rules, [weight for _, weight, _ in rules])
            try:
                return inner.fill(rule[2])
            except NoRoom:
                rules.remove(rule)
        raise NoRoom

    def _pick(self, choices):
        if not choices:
            raise NoRoom
        return self.rng.choice(choices)

    # Statements

    def block(self, least=1, most=3):
        if self.nesting > DEEPEST_BLOCK:
            raise NoRoom
        places = [
            self.but(nesting=self.nesting + 1, depth=self.rng.randint(1, 3))
            for _ in range(self.rng.randint(least, most))
        ]
        return indent(*(place.fill("$statement") for place in places))

    def risky_block(self):
        return "\n".join([self.block(0, 2), indent(self.fill("$risky_statement")), self.block(0, 1)])

    def final_block(self):
        # Jumping out of `finally` is a SyntaxWarning from Python 3.14 on.
        return self.but(features=self.features - {"control"}).block(1, 2)

    def jump(self):
        return self._pick(["break", "continue"] * self.may_jump)

    def _loop_body(self, counter, axis, trips):
        if self.trips * trips > (12 if self.is_large else MOST_TRIPS):
            raise NoRoom
        counters = (*self.counters, (counter, axis))
        return self.but(counters=counters, trips=self.trips * trips, may_jump=True).block(1, 4)

    def for_loop(self):
        i = f"i{len(self.counters)}"
        headers = [(f"{i} in range(${{0 1 3 8 12 p%9}})", None), (f"{i} in range(${{9,0,-2 -3,9,3}})", None)]
        if self.arrays:
            axis = self._pick(self._known_axes())
            line = self.but(axes=(axis,), trim=0)
            headers += [
                (f"{i} in range(${{{axis} {axis} 1,{axis} {axis}-1,-1,-1 0,{axis},2}})", axis),
                (f"{i} in range({axis})", axis),
                (f"{i}, t in enumerate({line.view()})", axis),
                (f"{i}, (s, t) in enumerate(zip({line.view()}, {line.view()}))", axis),
            ]
        if "containers" in self.features:
            headers.append((f"{i}, t in enumerate(${{items pair list(table)}})", None))
        header, axis = self._pick(headers)
        return f"for {self.fill(header)}:\n{self._loop_body(i, axis, LONGEST.get(axis, 12))}"

    def while_loop(self):
        i = f"i{len(self.counters)}"
        header = self.fill(f"{i} = 0\nwhile {i} < ${{4 9}}" + self._pick(["", " and $bool"]))
        return f"{header}:\n    {i} += 1\n{self._loop_body(i, None, 9)}"

    def array_statement(self):
        return self._any_shape().fill("$array_statement_of_shape")

    # Scalars

    def counter(self):
        return self._pick(self.counters)[0]

    def helper_call(self):
        line = self.but(axes=("n",), trim=0)
        arrays = f", {line.view()}, {line.int_view()}" if self.arrays else ""
        return self._pick(self.helpers) + self.fill(f"($int, $float{arrays})")

    def _index(self, axis):
        counters = [name for name, over in self.counters if over == axis]
        if counters and self.rng.random() < 0.8:
            return self._pick(counters) + self._pick(["", "", "", " - 1"])
        return self.fill(f"${{0 -1 p%{axis} q%{axis}}}")

    def _element(self, kind):
        name = self._pick([name for name, (_, its_kind) in self.arrays.items() if its_kind == kind])
        return f"{name}[{self._pick([', ', ', ', '][']).join(map(self._index, self.arrays[name][0]))}]"

    def int_element(self):
        return self._element("int")

    def float_element(self):
        return self._element("float")

    # Arrays

    def _known_axes(self):
        return sorted({axis for axes, _ in self.arrays.values() for axis in axes})

    def _any_shape(self):
        axes, _ = self._pick(list(self.arrays.values()))
        if self.rng.random() < 0.2:
            axes = (self._pick(axes),)
        return self.but(axes=axes, trim=self._pick([0, 0, 0, 1, 2]))

    def shape(self):
        return f"({', '.join(self.axes)}{f' - {self.trim}' if self.trim else ''},)"

    def _view(self, kinds):
        """Some array of one of these kinds, indexed, sliced and transposed to the wanted shape."""
        fitting = [
            (name, axes)
            for name, (axes, kind) in self.arrays.items()
            if kind in kinds and set(self.axes) <= set(axes)
        ]
        name, axes = self._pick(fitting)
        parts = [self._slice(axis) if axis in self.axes else self._index(axis) for axis in axes]
        text = name if set(parts) == {":"} else f"{name}[{', '.join(parts)}]"
        kept = [axis for axis in axes if axis in self.axes]
        if kept == list(self.axes):
            return text
        if kept[::-1] == list(self.axes):
            return f"{text}.T"
        return f"{text}.transpose{tuple(map(kept.index, self.axes))}"

    def _slice(self, axis):
        trim = self.trim if axis == self.axes[-1] else 0
        if "layouts" in self.features and self.rng.random() < 0.12:
            return [":", "-2:", "-3:"][trim] + ":-1"
        return self._pick([[":"], ["1:", ":-1"], ["2:", "1:-1", ":-2"]][trim])

    def view(self):
        return self._view(["float", "int"] if self.rng.random() < 0.3 else ["float"])

    def int_view(self):
        return self._view(["int"])

    def _as_target(self, view):
        return view if view.endswith("]") else view + self.fill("${[:] [...]}")

    def target(self):
        return self._as_target(self._view(["float"]))

    def int_target(self):
        return self._as_target(self.int_view())

    def temporary(self):
        return self._pick(
            [name for name in "vw" if not self.trim and self.arrays.get(name, [0])[0] == self.axes]
        )

    def broadcast(self):
        if len(self.axes) < 2:
            return self.view() + "[:1]"
        if self.rng.random() < 0.5:
            return self.but(axes=self.axes[1:]).fill("$array")
        return self.but(axes=self.axes[:-1], trim=0).fill("$array[..., None]")

    def axis_reduction(self):
        extra = self._pick([axis for axis in self._known_axes() if axis not in self.axes])
        position = self.rng.randint(0, len(self.axes) - bool(self.trim))
        wider = self.but(axes=(*self.axes[:position], extra, *self.axes[position:]))
        return wider.fill(f"($array * 1).${{sum sum max min mean}}(axis={position})")

    def indexes(self):
        """Integers in range for the first axis of the expression, as many as it is long."""
        line = self.but(axes=self.axes[:1], trim=self.trim * (len(self.axes) == 1))
        if line.trim:
            raise NoRoom
        return line.fill(f"($int_array.astype(np.int64) % {self.axes[0]} - ${{0 0 {self.axes[0]}}})")

    def small_product(self):
        """Sums of small whole numbers are exact in any order."""
        inner = self._pick(self._known_axes())
        if len(self.axes) > 2 or self.trim or inner in self.axes:
            raise NoRoom
        left, right = (self.but(axes=axes) for axes in ((self.axes[0], inner), (inner, *self.axes[1:])))
        return f"({left.fill('$small_array')} @ {right.fill('$small_array')})"

    def small_vector_product(self):
        line = self.but(axes=(self._pick(self._known_axes()),), trim=0)
        return line.fill(self._pick(["($small_array @ $small_array)", "np.dot($small_array, $small_array)"]))

    def masked_statement(self):
        view, other, mask = self._view(["float"]), self.fill("$array"), f"mask{self.nesting}"
        values = [f"{view}[{mask}] * 0.5", f"{other}[{mask}]", "$number"]
        return self.fill(f"{mask} = $mask\n{view}[{mask}] ${{= = +=}} {self._pick(values)}")

    def selection(self):
        return self._any_shape().fill("$array[$mask]")

    def any_array(self):
        return self._any_shape().fill("$array")

    def any_mask(self):
        return self._any_shape().fill("$mask")

    def vector(self):
        return self.but(axes=(self._pick(self._known_axes()),), trim=0).fill("$array")


def indent(*statements):
    return textwrap.indent("\n".join(statements), "    ")


def helper_source(place, name):
    arrays = {"a": (("n",), "float"), "u": (("n",), "int")} if place.arrays else {}
    # A helper may be called in the innermost loop, so its own loops must be short.
    features = place.features - {"containers", "attributes"}
    place = place.but(features=features, arrays=arrays, nesting=2, trips=MOST_TRIPS // 12)
    header = f"def {name}({', '.join(['p', 'x', *arrays])}, q=3, y=0.5):"
    start = indent("s, t = p, x", "n = len(a)" if arrays else "")
    return "\n".join([header, start, place.block(0, 2), indent(place.fill("return $number"))])


def program_source(place):
    parameters, results = ["p", "x", "s"], ["p", "q", "x", "y", "s", "t"]
    start = [place.fill("q, y, t = $int_literal, $float_literal, ${0 0.0 s}")]
    if place.arrays:
        parameters += [*place._known_axes(), *place.arrays]
        temporaries = {"v": (("n",), "float"), "w": (("n", "m"), "float")}
        start += [place.fill("v = ${a*1.0 a np.zeros(n)}"), place.fill("w = ${c+0.5 c np.ones((n,m))}")]
        place = place.but(arrays=place.arrays | temporaries)
        results += temporaries
    if "containers" in place.features:
        parameters += ["items", "table"]
        start.append("pair = (p, x)")
        results += ["items", "pair"]
    if "attributes" in place.features:
        parameters.append("box")
        start.insert(0, "global GAIN")
    returned = [name for name in results if place.rng.random() < 0.8]
    header, footer = f"def program({', '.join(parameters)}):", indent(f"return ({', '.join(returned)})")
    return "\n".join([header, indent(*start), place.block(3, 8), footer])


def array_argument(place, name):
    rng, (axes, kind) = place.rng, place.arrays[name]
    odd = "layouts" in place.features
    twins = [other for other, facts in place.arrays.items() if other < name and facts == (axes, kind)]
    if odd and twins and rng.random() < 0.3:
        return rng.choice([twins[0], f"{twins[0]}[::-1]", f"shifted({twins[0]})"])
    if rng.random() < 0.08:
        kind = rng.choice(["bool", "int", "complex"])
    layout = rng.choice(["C", *execution.LAYOUTS]) if odd else "C"
    edges = "edges" in place.features and rng.random() < 0.3
    shape = place.but(axes=axes).shape()
    return place.fill(f"make_array({shape}, np.${kind}_type, {layout!r}, {edges}, seed={rng.randrange(99)})")


def argument_lines(place):
    lines = [place.fill(line) for line in ("p = $int_argument", "x = $float_argument", "s = $argument")]
    if place.arrays:
        lengths = LARGE_LENGTHS if place.is_large else (2, 3, 5, 8, 9, 17, 33, 70, 300)
        lines.append(f"n = {place.rng.choice(lengths)}")
        lines += [place.fill(line) for line in ("m = ${2 3 4 6}", "k = ${1 2 3}")]
        lines += [f"{name} = {array_argument(place, name)}" for name in place.arrays]
    if "containers" in place.features:
        element = place.rng.choice(["$int_literal", "$float_literal", "$argument"])
        lines.append(place.fill(f"items = [{', '.join([element] * 4)}]"))
        lines.append(place.fill(f"table = {{0: {element}, 1: {element}}}"))
    if "attributes" in place.features:
        lines.append(place.fill("box = ${Box SlottedBox}($int_argument, $float_argument)"))
    if "exceptions" in place.features:
        lines.append(place.fill("errors = '${warn warn warn warn ignore raise}'"))
    return lines


def inputs_sources(place):
    """Arguments for two calls. The second keeps most of them, so that it often meets the same code."""
    first = argument_lines(place)
    redrawn = argument_lines(place)
    second = [new if place.rng.random() < 0.3 else old for old, new in zip(first, redrawn, strict=True)]
    return [
        f"def inputs{i}():\n{indent(*lines, 'return locals()')}" for i, lines in enumerate([first, second])
    ]


def choose_arrays(rng):
    matrix = rng.choice([("n", "m"), ("m", "n")])
    arrays = {"a": (("n",), "float"), "b": (("n",), "float"), "u": (("n",), "int")}
    arrays |= {"c": (("n", "m"), "float"), "d": (matrix, rng.choice(["float", "int"]))}
    if rng.random() < 0.3:
        arrays["e"] = (("n", "m", "k"), "float")
    return arrays


def generate(seed, allowed=FEATURES):
    """The source of a program. It uses a random part of the allowed features, so that each gets room."""
    rng = random.Random(seed)
    features = frozenset(feature for feature in FEATURES if rng.random() < 0.7 and feature in allowed)
    place = Place(rng, features, choose_arrays(rng) if "arrays" in features else {})
    place = place.but(is_large=bool(place.arrays) and rng.random() < SHARE_LARGE)
    functions = []
    for name in ("helper0", "helper1") if "helpers" in features else ():
        functions.append(helper_source(place, name))
        place = place.but(helpers=(*place.helpers, name))
    source = editing.tidy("\n".join([*functions, program_source(place), *inputs_sources(place)]))
    return source if rng.random() < SHARE_LEFT_RAISING else without_raising_statements(source)


def without_raising_statements(source):
    """An early exception would leave the rest of a program untested, so drop the statements that raise."""
    for _ in range(MOST_REPAIRS):
        raised = [call["exception"] for call in execution.observe(source) if call["exception"]]
        if not raised:
            break
        source = editing.without_statement_at(source, raised[0]["lines"][0])
    return source
