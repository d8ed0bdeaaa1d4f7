"""`np.einsum`, as diagonals, sums and one matrix product for each pair of operands.

NumPy itself, run on miniature operands, checks the subscripts and tells the result's type and layout.
"""

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Value
from bytelift.library.numpy import jobs
from bytelift.library.numpy.algebra.contraction import multiply
from bytelift.library.numpy.algebra.layouts import diagonal, is_one, regrouped
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.dtypes import facts, kind_of
from bytelift.library.numpy.expressions import ArrayLike, Expression, run
from bytelift.library.numpy.pieces import MISMATCH, blank, c_order
from bytelift.library.numpy.ufuncs import ARRAYS, apply_ufunc, as_scalar
from bytelift.library.numpy.values import Array, Extent, NumpyScalar, allocate, complete

#: A letter, or the place of an axis under an ellipsis, counted from its end.
Label = str | int
_MOST_LABELS = 10


class _Term(NamedTuple):
    """An operand with one axis for each label. With no labels it is a scalar."""

    value: Any
    labels: list[Label]

    def by_speed(self) -> list[Label]:
        """The labels from the slowest in memory to the fastest."""
        order = complete(self.value.order or (), len(self.labels)) if self.labels else ()
        return [self.labels[axis] for axis in order]

    def arranged(self, c: Capture, groups: Sequence[Sequence[Label]]) -> Any:
        """With one axis for each group, of those of its labels that this term has."""
        if not self.labels:
            return self.value
        places = [[self.labels.index(label) for label in group if label in self.labels] for group in groups]
        return regrouped(c, self.value, places)


def _labels(text: str, ndim: int) -> list[Label]:
    before, _, after = text.partition("...")
    return [*before, *range(len(before) + len(after) - ndim, 0), *after]


def _parse(subscripts: str, ranks: list[int], ndim: int) -> tuple[list[list[Label]], list[Label]]:
    sources, arrow, target = subscripts.replace(" ", "").partition("->")
    if not arrow:
        target = "..." + "".join(sorted(s for s in sources if s.isalpha() and sources.count(s) == 1))
    return list(map(_labels, sources.split(","), ranks)), _labels(target, ndim)


def _miniature(shape: Sequence[Extent], operand: ArrayLike) -> np.ndarray[Any, Any]:
    order = complete(operand.order or (), len(shape))
    return np.zeros([1 if shape[axis] == 1 else 2 for axis in order], operand.kind).transpose(
        np.argsort(order)
    )


def _term(c: Capture, operand: ArrayLike, labels: list[Label], lengths: dict[Label, Extent]) -> _Term:
    """Repeated labels become diagonals, and axes of length 1 go. `lengths` learns those of the others."""
    kept = [axis for axis, length in enumerate(operand.shape) if not is_one(c, length)]
    for axis in kept:
        length = lengths.setdefault(labels[axis], operand.shape[axis])
        c.guard(c.b.op("eq", length, operand.shape[axis]), MISMATCH)
    operand, labels = regrouped(c, operand, [[axis] for axis in kept]), [labels[axis] for axis in kept]
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, second = [axis for axis, each in enumerate(labels) if each == label][:2]
            array = in_memory(c, operand)
            c.guard(c.b.all(*(c.b.op("le", 0, stride) for stride in array.strides)), "a reversed diagonal")
            operand = diagonal(c, array, first, second, lengths[label])
            labels = [*(each for axis, each in enumerate(labels) if axis not in (first, second)), label]
    return _Term(as_scalar(c, operand), labels)


def _summed(c: Capture, term: _Term, wanted: Collection[Label], kind: type) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in wanted)
    if not axes:
        return term
    total = c.single(c.apply(np.sum, term.value, axis=c.constant(axes), dtype=c.constant(kind)))
    return _Term(total, [label for label in term.labels if label in wanted])


def _product(c: Capture, x: _Term, y: _Term, wanted: list[Label], kind: type, into: Array | None) -> _Term:
    """`wanted` lists the labels that are needed later. A result that has them in that order goes `into`."""
    x, y = _summed(c, x, [*wanted, *y.labels], kind), _summed(c, y, [*wanted, *x.labels], kind)
    inner = [label for label in x.by_speed() if label not in wanted]
    stack = [label for label in wanted if label in x.labels and label in y.labels]
    own = [label for label in wanted if label not in stack and label in x.labels + y.labels]
    fastest = [label for label in x.by_speed()[-1:] if label in stack and y.by_speed()[-1] == label]
    if not inner or fastest:
        # Vectors run across the stack here, which a matrix product would read item by item.
        labels = list(dict.fromkeys(max(x.labels, y.labels, key=len) + x.labels + y.labels))
        labels = [label for label in labels if label not in fastest] + fastest if inner else labels
        factors = tuple(each.arranged(c, [[label] for label in labels]) for each in (x, y))
        return _summed(c, _Term(apply_ufunc(c, np.multiply, factors, kind=kind), labels), wanted, kind)
    if own and own[0] in y.labels:
        x, y = y, x
    rows, columns = ([label for label in own if label in each.labels] for each in (x, y))
    leading, labels = [[label] for label in stack], stack + rows + columns
    left = x.arranged(c, [*leading, rows, inner] if rows or stack else [inner])
    right = y.arranged(c, [*leading, inner, columns] if columns or stack else [inner])
    if not labels:
        return _Term(multiply(c, left, right, kind), [])
    lengths = dict(zip(x.labels + y.labels, x.value.shape + y.value.shape, strict=True))
    shape = tuple(lengths[label] for label in labels)
    result = into if into and labels == wanted else blank(c, kind, shape)
    multiply(c, left, right, kind, result)
    return _Term(result, labels)


def _needed(terms: list[_Term], pair: tuple[int, int], output: list[Label]) -> list[Label]:
    """The labels of a pair of terms that outlive their product."""
    later = [*output, *(label for n, term in enumerate(terms) if n not in pair for label in term.labels)]
    return list(dict.fromkeys(label for n in pair for label in terms[n].by_speed() if label in later))


def _down_to_two(c: Capture, terms: list[_Term], output: list[Label], kind: type) -> list[_Term]:
    highest_rank = max(len(output), *(len(term.labels) for term in terms))
    while len(terms) > 2:
        pairs = list(combinations(range(len(terms)), 2))
        ranks = [len(_needed(terms, pair, output)) for pair in pairs]
        pair = pairs[ranks.index(min(ranks))]
        if min(ranks) > highest_rank:
            raise Unsupported("an einsum that would need a large temporary")
        merged = _product(c, terms[pair[0]], terms[pair[1]], _needed(terms, pair, output), kind, None)
        terms = [merged, *(term for n, term in enumerate(terms) if n not in pair)]
    return terms


@rule(np.einsum, str, ARRAYS)
def _einsum(c: Capture, subscripts: Value, *operands: Any, optimize: Value | None = None) -> Value | None:
    if not all(isinstance(each, ARRAYS) for each in operands) or (
        optimize and c.known(optimize) is not False
    ):
        return None
    text = c.known(subscripts)
    miniatures = [_miniature([1 if is_one(c, n) else n for n in each.shape], each) for each in operands]
    if len(set(filter(str.isalpha, text))) > _MOST_LABELS:
        return None
    try:
        sample = np.einsum(text, *miniatures)
    except (TypeError, ValueError):
        return None
    kind, lengths = kind_of(sample.dtype), dict[Label, Extent]()
    sources, output = _parse(text, [len(each.shape) for each in operands], sample.ndim)
    terms = [_term(c, each, labels, lengths) for each, labels in zip(operands, sources, strict=True)]
    groups, shape = [[label] for label in output], tuple(lengths.get(label, 1) for label in output)
    if output and sample.base is not None:
        # A single operand that is not summed over gives a view.
        return in_memory(c, terms[0].arranged(c, groups)).view() if terms[0].labels else None
    order = tuple(sorted(c_order(shape), key=lambda axis: -sample.strides[axis]))
    if facts(kind).family == "raw" or (len(order) > 1 and any(each.order is None for each in operands)):
        return None
    if len(order) > 1:
        c.guard(c.b.all(*(c.b.op("lt", 1, n) for n in lengths.values())), "an axis of fewer than two items")
    wanted, into = [output[axis] for axis in order], allocate(c, kind, shape, order) if output else None
    first, *others = _down_to_two(c, terms, wanted, kind)
    last = _product(c, first, others[0], wanted, kind, into) if others else _summed(c, first, wanted, kind)
    if into and last.value is into:
        return into
    value = last.arranged(c, groups)
    if facts(kind).part.is_float:
        # NumPy adds every product to a zero, which leaves none negative.
        value = apply_ufunc(c, np.add, (value, c.integer(0)))
    if into is None:
        assert isinstance(value, NumpyScalar)
        return value
    c.settle(value if isinstance(value, Expression) else None)
    run(c, into, value, jobs.FRESH)
    return into
