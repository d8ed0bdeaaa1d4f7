"""What a region, a kernel and the routines that drive it agree on.

A kernel computes one expression for a rectangle of elements:
`kernel(job, buffer, first_row, rows, first_column, columns)`. A column is a position on the fastest axis, and
rows number all the others. It writes its results densely to the buffer or, if that is null, to operand 0. It
returns the flags that it has taken from the processor; others may still be set there.

A job is words: the header below, the shape, the strides of each group of operands that share them, the
address of each operand, and then the scalars. Axes are listed fastest first.
"""

import ctypes

KERNEL, PLAN, POLICY, GLOBALS, SHAPE = (8 * index for index in range(5))

# A plan is the words that all runs of a statement share. The cost is in sixteenths of a nanosecond for each
# element. The warner is a function that issues the expression's warnings; after it has been needed, the
# statement is wary of warnings for a number of runs.
NDIM, GROUPS, OPERANDS, TRAITS, COST, WARNER, WARY_RUNS, OPERAND_TABLE = (8 * index for index in range(8))
#: In the table, each operand has its group and its item size.
OPERAND_SIZE = 16

#: Traits: it can raise flags; it can fail, or its warnings cannot be issued apart; it needs the GIL; it
#: writes other operands too; operand 0 is new, so nothing overlaps it and it may be left half written.
FLAGGING, FRAGILE, NEEDS_GIL, MORE_RESULTS, FRESH = 1, 2, 4, 8, 16
#: It may be run in place; it only copies adjacent items to adjacent places; a flag may leave no trace in a
#: result, as in a cast to integers.
IN_PLACE, MOVES, HIDES_FLAGS = 32, 64, 128
#: The policy is that of `errors`, and this bit if no operand overlaps operand 0 but for an update in place.
APART = 64
#: Without a buffer, such a kernel stops before a result that is not finite, and returns this times one more
#: than the number of elements that it has stored.
STOPPED = 256

#: The bytes of a strip buffer, sized to stay in the fastest cache with its neighbours.
BUFFER = 8192
#: The bytes from which a temporary is better computed band by band, and those of all the jobs that run so.
LARGE, IMAGE_SIZE = 1 << 20, 8192


def plan_words(
    ndim: int, groups: int, traits: int, cost: int, warner: object, operands: tuple[tuple[int, int], ...]
) -> "ctypes.Array[ctypes.c_int64]":
    table = [word for operand in operands for word in operand]
    words = (ndim, groups, len(operands), traits, cost, id(warner), 0, *table)
    return (ctypes.c_int64 * len(words))(*words)
