"""Routines that write values into interpreter frames, and the layout of spilled variables.

A frame's shadows are an area of the native stack. Its first word points to a table: a count, then for each
spilled variable its slot and the offset of its record. A record's first word is null, or the address of a
program that rebuilds the variable from the rest.

A program is: the number of steps, the offsets in the buffer of the objects made and of the words passed to
a maker, and the operand that is the result; then for each step its maker, the number of operands, and the
operands. An operand is an offset in the buffer or, from ABSOLUTE on, the address of a constant.
"""

from bytelift.capture.makers import MAKER, make_function, make_tuple
from bytelift.cpython.layout import INT_TAG, UNCOUNTED_TAG, layout
from bytelift.ir.intrinsics import address, c_word, call, load, load32, release, retain, scratch, store
from bytelift.ir.routines import routine

ABSOLUTE = 1 << 20
FAILED = -1
#: In the image of a resumed frame: leave the slot as the prologue set it.
KEEP = object()


@routine()
def run_program(program: int, buffer: int) -> int:
    """A new reference to the result, which may be null; or FAILED, with an exception set."""
    steps, made, words = load(program), buffer + load(program + 8), buffer + load(program + 16)
    step, done = program + 32, 0
    while done < steps:
        count = load(step + 8)
        for index in range(count):
            operand = load(step + 16 + 8 * index)
            store(words + 8 * index, load(operand + (buffer if operand < ABSOLUTE else 0)))
        result = call(load(step), words, count)
        if not result:
            break
        store(made + 8 * done, result)
        step, done = step + 16 + 8 * count, done + 1
    result = FAILED
    if done == steps:
        operand = load(program + 24)
        result = load(operand + (buffer if operand < ABSOLUTE else 0))
        retain(result)
    for index in range(done):
        release(load(made + 8 * index))
    return result


@routine()
def put(slot: int, value: int, in_frame: int) -> None:
    """Move a reference into a slot, and drop the one that was there."""
    old = load(slot)
    if layout().tagged_slots and in_frame:
        if not value or load32(value) < 0:
            value |= UNCOUNTED_TAG
        if old & INT_TAG:
            old = 0
    store(slot, value)
    release(old)


@routine()
def write_slots(slots: int, shadows: int, pairs: int, end: int, in_frame: int) -> int:
    """Write the spilled variables, then pairs of a slot and an object. False if memory ran out."""
    # All are held first, since one may be borrowed from a slot that is about to be written.
    for pair in range(pairs, end, 16):
        retain(load(pair + 8))
    whole = 1
    if shadows:
        table = load(shadows)
        for entry in range(table + 8, table + 8 + 16 * load(table), 16):
            record = shadows + load(entry + 8)
            if load(record):
                value = run_program(load(record), record)
                if value == FAILED:
                    whole = 0
                else:
                    put(slots + 8 * load(entry), value, in_frame)
    for pair in range(pairs, end, 16):
        if whole:
            put(slots + 8 * load(pair), load(pair + 8), in_frame)
        else:
            release(load(pair + 8))
    return whole


@routine(**MAKER)
def write_frame(words: int, count: int) -> int:
    """From the frame, its shadows, and pairs of a slot and an object."""
    if not write_slots(load(words) + layout().frame_slots, load(words + 8), words + 16, words + 8 * count, 1):
        return 0
    retain(address(True))
    return address(True)


@routine(**MAKER)
def make_resumer(words: int, count: int) -> int:
    """A function that finishes an inlined call. Its one default is an image of the frame.

    From a list of (a function that fills in the resumer's code, that code or None), the callee, the size of
    the image, its shadows, and pairs of a slot and an object.
    """
    holder = load(load(words) + layout().list_items)
    if load(holder + 8) == address(None):
        result = c_word.PyObject_CallNoArgs(load(holder))
        if not result:
            return 0
        release(result)
    parts, callee = scratch(32), load(words + 8)
    image = c_word.PyList_New(load(words + 16))
    if not image:
        return 0
    store(parts, image)
    defaults, resumer = make_tuple(parts, 1), 0
    items = load(image + layout().list_items)
    if defaults and write_slots(items, load(words + 24), words + 32, words + 8 * count, 0):
        closure = load(callee + layout().function_closure)
        store(parts, load(holder + 8))
        store(parts + 8, load(callee + layout().function_globals))
        store(parts + 16, closure or address(None))
        store(parts + 24, defaults)
        resumer = make_function(parts, 4)
    release(defaults)
    release(image)
    return resumer


@routine()
def running_frame(thread: int) -> int:
    frame = load(thread + layout().thread_frame[0])
    return load(frame + layout().thread_frame[1]) if len(layout().thread_frame) > 1 else frame


@routine()
def fill_frame(unused: int, arguments: int, count: int) -> int:
    """The built-in function with which a resumer moves its image into its frame."""
    frame = running_frame(c_word.PyThreadState_Get())
    function = load(frame + layout().frame_function) & ~UNCOUNTED_TAG
    image = load(load(function + layout().function_defaults) + layout().tuple_items)
    items = load(image + layout().list_items)
    for index in range(load(image + layout().var_size)):
        value = load(items + 8 * index)
        if value != address(KEEP):
            store(items + 8 * index, 0)
            put(frame + layout().frame_slots + 8 * index, value, 1)
    retain(address(True))
    return address(True)
