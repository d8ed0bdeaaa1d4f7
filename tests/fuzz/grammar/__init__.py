"""The shapes of random programs, as templates.

`$name` is a hole, filled from the rules for that name, from WORDS or by the method of that name in
`places.py`. `${a b c}` is one of the words listed. Once an expression is deep enough, `$name_leaf` stands in
for `$name`. A rule is a template, or a weight and a template.

Rules come in features. A program uses the core and a few features, so that each gets room. A feature's
rules for a hole share its weight, so adding one takes nothing from the other features.

A template may mention any variable of `variables.py`, which then gets defined, and any name of `props.py`.
Nothing here may grow without bound, show the sign of a NaN, or sum an array that NumPy would buffer.
"""

from typing import NamedTuple

from tests.fuzz.grammar import arrays, containers, hazards, nests, objects, scalars, standard


class Feature(NamedTuple):
    #: How often its rules are drawn, where the core's have 1.
    weight: float
    rules: dict


#: A program is about one or two of these.
THEMES = {
    "mathematics": Feature(1, scalars.MATHEMATICS),
    "draws": Feature(1, scalars.DRAWS),
    "elements": Feature(1.5, arrays.ELEMENTS),
    "arrays": Feature(2.5, arrays.ELEMENTWISE),
    "reductions": Feature(1.5, arrays.REDUCTIONS),
    "products": Feature(1.5, arrays.PRODUCTS),
    "shapes": Feature(1.5, arrays.SHAPES),
    "indexing": Feature(1.5, arrays.INDEXING),
    "composites": Feature(3, arrays.COMPOSITES),
    "nests": Feature(3, nests.NESTS),
    "lists": Feature(1.5, containers.LISTS),
    "tables": Feature(1.5, containers.TABLES),
    "queues": Feature(1.5, containers.QUEUES),
    "strings": Feature(1.5, containers.STRINGS),
    "classes": Feature(1.5, objects.CLASSES),
    "functions": Feature(1, objects.FUNCTIONS),
    "generators": Feature(1, objects.GENERATORS),
    "standard": Feature(1.5, standard.STANDARD),
    "sharing": Feature(2, hazards.SHARING),
    "held_arrays": Feature(3, hazards.HELD_ARRAYS),
    "redefinitions": Feature(1.5, hazards.REDEFINITIONS),
}
#: Any of these may come on top.
EXTRAS = {
    "control": Feature(0.3, scalars.CONTROL),
    "edges": Feature(0.25, scalars.EDGES),
    "scalars": Feature(0.25, scalars.NUMPY_SCALARS),
    "layouts": Feature(0.25, arrays.LAYOUTS),
    "exceptions": Feature(0.3, objects.EXCEPTIONS),
    "impostors": Feature(0.6, hazards.IMPOSTORS),
    "unknown": Feature(0.08, objects.UNKNOWN),
}
FEATURES = {"core": Feature(1, scalars.CORE), **THEMES, **EXTRAS}
WORDS = scalars.WORDS | arrays.WORDS | containers.WORDS | nests.WORDS | objects.WORDS
