"""Fills the holes of the grammar's templates."""

import dataclasses
import functools
import random
import re
import textwrap

from tests.fuzz.grammar import FEATURES, WORDS

HOLE = re.compile(r"\$\{(?P<words>[^}]*)\}|\$(?P<name>[a-z_]+)")
MOST_TRIPS = 600
DEEPEST_BLOCK = 4
#: NumPy buffers a sum of more than 8,192 elements, so a `$short` array starts from this length at most.
LONGEST_SHORT = 33


class NoRoom(Exception):
    """The chosen template does not fit here, as `break` does not outside a loop."""


@functools.cache
def rules_for(name, features):
    """Templates and their weights. The feature that introduces a hole supplies it to all the others."""
    having = [feature for feature in FEATURES if name in FEATURES[feature].rules]
    found = []
    for feature in having:
        if feature in features or feature == having[0]:
            rules = [rule if isinstance(rule, tuple) else (1, rule) for rule in FEATURES[feature].rules[name]]
            scale = FEATURES[feature].weight / max(1, sum(weight for weight, _ in rules))
            found += [(template, weight * scale) for weight, template in rules]
    return found


def indent(*statements):
    return textwrap.indent("\n".join(statements), "    ")


@dataclasses.dataclass(frozen=True)
class Place:
    """A position in a program, with what may be used there. Public methods fill the hole of their name."""

    rng: random.Random
    features: frozenset
    arrays: dict  # name: (axes, "int" or "float"); an axis is named after the variable that holds its length
    longest: int  # the most that n may be
    helpers: tuple = ()  # the templates of calls
    generators: tuple = ()
    counters: tuple = ()  # (name, the axis that it ranges over or None)
    axes: tuple = ()  # of the array expression being written
    trim: int = 0  # how much shorter than the whole its last axis is
    depth: int = 2  # levels left for the expression
    size: int = 1  # statements left for the block
    nesting: int = 0
    trips: int = 1
    may_jump: bool = False

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def fill(self, template):
        if blocks := template.count("block"):
            return HOLE.sub(self.but(size=max(1, self.size // blocks))._fill_hole, template)
        return HOLE.sub(self._fill_hole, template)

    def _fill_hole(self, hole):
        name = hole["name"]
        if name is None or name in WORDS:
            return self.fill(self.rng.choice((hole["words"] or WORDS[name]).split()))
        rules = dict(rules_for(name, self.features))
        if not rules:
            return getattr(self, name)()
        inner = self
        if rules_for(f"{name}_leaf", self.features):
            if self.depth <= 0:
                return self.fill(f"${name}_leaf")
            inner = self.but(depth=self.depth - 1)
        while rules:
            (template,) = self.rng.choices(list(rules), list(rules.values()))
            try:
                text = inner.fill(template)
            except NoRoom:
                del rules[template]
                continue
            # A statement may stand in a template at any indentation.
            before = hole.string[: hole.start()].rpartition("\n")[2]
            return text.replace("\n", "\n" + before) if before.isspace() else text
        raise NoRoom

    def _pick(self, choices):
        if not choices:
            raise NoRoom
        return self.rng.choice(choices)

    # Statements

    def block(self):
        statements, left = [], self.size
        while left:
            is_compound = left > 1 and self.nesting < DEEPEST_BLOCK and self.rng.random() < 0.5
            size = self.rng.randint(2, min(left, 9)) if is_compound else 1
            depth = self._pick([1, 2, 2, 3])
            place = self.but(nesting=self.nesting + 1, depth=depth, size=size - is_compound)
            statements.append(place.fill("$compound" if is_compound else "$statement"))
            left -= size
        return indent(*statements)

    def risky_block(self):
        before = self.rng.randrange(self.size)
        after = self.but(size=self.size - before - 1).block()
        return "\n".join([self.but(size=before).block(), indent(self.fill("$risky")), after])

    def final_block(self):
        # Jumping out of `finally` is a SyntaxWarning from Python 3.14 on.
        return self.but(features=self.features - {"control"}).block()

    def jump(self):
        return self._pick(["break", "continue"] * self.may_jump)

    def next(self):
        return f"i{len(self.counters)}"

    def _loop_body(self, axis):
        trips = self.trips * {"n": self.longest, "m": 6, "k": 3, None: 9}[axis]
        is_cheap = axis == "n" and self.trips == 1 and "arrays" not in self.features
        if trips > (12 if self.longest > MOST_TRIPS else MOST_TRIPS) and not is_cheap:
            raise NoRoom
        return self.but(counters=(*self.counters, (self.next(), axis)), trips=trips, may_jump=True).block()

    def for_loop(self):
        header, _, axis = self.fill("$loop_header").partition("#")
        return f"for {header}:\n{self._loop_body(axis or None)}"

    def axis_header(self):
        """The axis follows a `#`."""
        axis = self._pick(["n", *self._known_axes()])
        headers = [
            f"$next in range({axis})",
            f"$next in range({axis})",
            f"$next in range(${{1,{axis} 1,{axis}-1 {axis}-1,-1,-1 0,{axis},2}})",
            "$next, t in enumerate($view)",
            "$next, (s, t) in enumerate(zip($view, $view))",
        ]
        return f"{self.but(axes=(axis,), trim=0).fill(self._pick(headers))}#{axis}"

    def row_loop(self):
        """The shape of loop that vectors and threads look for."""
        if self.counters:
            raise NoRoom
        inner = self.but(counters=(("i", "n"), ("j", "m")))
        outer = self.but(counters=(("i", "n"),))
        body = inner.fill("${w[i,j] c[i,j] y} ${= +=} $float")
        return f"for i in range(n):\n    for j in range(m):\n        {body}" + outer.fill(
            self._pick(["", "\n    ${v a}[i] = $float"])
        )

    def nest(self):
        if self.counters or self.trips > 1:
            raise NoRoom
        return self.but(depth=min(self.depth, 2)).fill("$nest_of_any_kind")

    def while_loop(self):
        i = self.next()
        header = self.fill(f"{i} = 0\nwhile {i} < ${{4 9}}" + self._pick(["", " and $bool"]))
        return f"{header}:\n    {i} += 1\n{self._loop_body(None)}"

    def array_statement(self):
        return self._any_shape().fill("$shaped_statement")

    # Scalars

    def counter(self):
        return self._pick(self.counters)[0]

    def usual_length(self):
        return str(self._pick([self.longest, self.longest, max(2, self.longest // 2 + 1)]))

    def helper_call(self):
        return self.fill(self._pick(self.helpers))

    def generator_call(self):
        return self.fill(self._pick(self.generators))

    def _index(self, axis):
        counters = [name for name, over in self.counters if over == axis]
        if counters and self.rng.random() < 0.85:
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
        return self._pick([name for name in "vw" if not self.trim and self.arrays[name][0] == self.axes])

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

    def product(self):
        inner = self._pick(self._known_axes())
        if len(self.axes) > 2 or self.trim or inner in self.axes:
            raise NoRoom
        left, right = (self.but(axes=axes) for axes in ((self.axes[0], inner), (inner, *self.axes[1:])))
        return f"({left.fill('$exact')} @ {right.fill('$exact')})"

    def inner_product(self):
        return self._any_line().fill("${($exact@$exact) np.dot($exact,$exact) $exact.dot($exact)}")

    def exact_matrix(self):
        return self._short().but(axes=("n", "m"), trim=0).fill("$exact")

    def masked_statement(self):
        view, other = self._view(["float"]), self.fill("$array")
        values = [f"{view}[mask] * 0.5", f"{other}[mask]", f"{other}[mask] / {view}[mask]", "$number"]
        statement = f"{view}[mask] ${{= = +=}} {self._pick(values)}"
        if self.rng.random() < 0.3:
            return self.fill(statement.replace("[mask]", self.fill("[$mask]")))
        return self.fill(f"mask = $mask\n{statement}")

    def joined(self):
        return self._any_shape().fill("(${$array $int_array}, $array${, ,$view})")

    def selection(self):
        return self._any_shape().fill("$array[$mask]")

    def _short(self):
        if self.longest > LONGEST_SHORT:
            raise NoRoom
        return self

    def short(self):
        return self._short().fill("$loose")

    def any_view(self):
        return self._any_shape().view()

    def any_array(self):
        return self._any_shape().fill("$array")

    def any_int_array(self):
        return self._any_shape().fill("$int_array")

    def any_mask(self):
        return self._any_shape().fill("$mask")

    def _any_line(self):
        return self.but(axes=(self._pick(self._known_axes()),), trim=0)

    def vector(self):
        return self._any_line().fill("$array")
