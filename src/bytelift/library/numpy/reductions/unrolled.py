"""A reduction of a few elements, such as the coordinates of a point, as scalar code in the region itself."""

from functools import cache, partial, reduce

from bytelift.capture.context import Capture
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.library.numpy import abi, errors, jobs
from bytelift.library.numpy.dtypes import Parts, can_cast, cast, facts, load_element
from bytelift.library.numpy.expressions import ArrayLike, Expression, tree
from bytelift.library.numpy.reductions.folds import ACCUMULATORS
from bytelift.library.numpy.reductions.reducers import Reducer
from bytelift.library.numpy.values import Array, NumpyScalar

_MOST_OPERATIONS = 12
_BET = "unrolled"


def _shows_its_errors(expression: Expression) -> bool:
    """Whether it is inline, and any flag but underflow shows in a result that is not finite."""
    truncates = expression.operation.traits & jobs.FLAGGING and facts(expression.kind).is_integer
    return not (truncates or isinstance(expression.operation.how, tuple))


def reduce_unrolled(c: Capture, reducer: Reducer, source: ArrayLike, axis: int) -> NumpyScalar | None:
    """None unless it can bet on a length for which NumPy adds in sequence, and on finite values."""
    b, form = c.b, facts(reducer.kind)
    length = b.node(source.shape[axis])
    members = tree(c, source, set()) if isinstance(source, Expression) else []
    if (
        reducer.finds_index
        or not 1 < (length.hint or 0) < ACCUMULATORS // form.count
        or len(members) > _MOST_OPERATIONS
        or not all(map(_shows_its_errors, members))
        or not (
            reducer.kind is source.kind
            or (not facts(source.kind).part.is_float and can_cast(source.kind, reducer.kind))
        )
        or not c.may_bet(_BET)
    ):
        return None
    count = length.hint or 0
    c.guard(b.op("eq", length, count), "an array of another length", _BET)
    watched: list[Node] = []

    @cache
    def element(value: ArrayLike | NumpyScalar, index: int) -> Parts:
        if value in c.path.computed:
            return element(c.path.computed[value], index)
        if isinstance(value, NumpyScalar):
            return value.parts
        if isinstance(value, Array):
            offset = b.mul(value.strides[axis], index)
            return load_element(b, value.kind, value.data, offset, ARRAY_DATA, value.owner)
        how = value.operation.how
        assert not isinstance(how, tuple)
        parts = how(b, *(element(each, index) for each in value.inputs))
        watched.extend(parts if value.operation.traits & jobs.FLAGGING else ())
        return parts

    elements = [cast(b, source.kind, reducer.kind, element(source, index)) for index in range(count)]
    total = reduce(partial(reducer.combine, b), elements, reducer.identity(b))
    tests = [b.op("finite", node) for node in (*watched, *total) if node.type.is_float]
    if watched or reducer.is_sequential:
        tests.append(errors.ignores(c, abi.UNDERFLOW))
    if reducer.is_float and reducer.is_extreme:
        # The sign of a zero takes more care.
        tests.append(b.op("fne", total[0], 0.0))
    c.guard(b.all(*tests), "a value that is not finite", _BET)
    return NumpyScalar(reducer.kind, total)
