"""The routine by which every exit leaves, and the table of a region that it works from.

The table starts with a flag that asks for the runtime's attention, the number of back edges that a metered
region has taken, the address of a list of the buffer's offsets that hold the references of spilled variables,
and the address of `leave`. Then come the records of the exits. A list is a count followed by its items.
"""

from bytelift.capture.handover import FAILED, run_program
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import c_word, call, load, release, retain, store
from bytelift.ir.routines import routine

ATTENTION, ROUNDS, SPILLED_REFERENCES, LEAVE, RECORDS = range(5)
#: The words of a record: times taken; the count at which to ask for attention; the program; the list of
#: offsets of owned references; the last witness's class; (class, arguments) of an error to raise instead; the
#: exit's shortcut; and a function that starts the stopwatch, with the count from which to call it.
TAKEN, ALARM, PROGRAM, OWNED, WITNESS_CLASS, ERROR, SHORTCUT, STARTER, DUE, RECORD_SIZE = range(10)
#: What a region returns if it does not fit the frame.
DECLINED = 1
#: What it returns if it was entered by a door, and has put the function's result on the stack.
RETURNED = 2


@routine()
def _release_listed(offsets: int, buffer: int) -> None:
    for entry in range(offsets + 8, offsets + 8 + 8 * load(offsets), 8):
        release(load(buffer + load(entry)))


@routine()
def leave(table: int, number: int, buffer: int, witness: int, may_have_raised: int) -> int:
    """True once the frame is rewritten. No Python code runs after that but finalizers, which cannot raise."""
    record = table + 8 * (RECORDS + RECORD_SIZE * number)
    if may_have_raised:
        c_word.PyErr_Clear()
    taken = load(record + 8 * TAKEN) + 1
    store(record + 8 * TAKEN, taken)
    if taken == load(record + 8 * ALARM):
        store(table + 8 * ATTENTION, 1)
        if witness and not load(record + 8 * WITNESS_CLASS):
            store(record + 8 * WITNESS_CLASS, load(witness + layout().object_type))
            retain(load(record + 8 * WITNESS_CLASS))
    if load(record + 8 * STARTER) and taken >= load(record + 8 * DUE):
        release(c_word.PyObject_CallNoArgs(load(record + 8 * STARTER)))
    if load(record + 8 * SHORTCUT):
        return call(load(record + 8 * SHORTCUT), buffer)
    error = load(record + 8 * ERROR)
    result = FAILED if error else run_program(load(record + 8 * PROGRAM), buffer)
    _release_listed(load(record + 8 * OWNED), buffer)
    _release_listed(load(table + 8 * SPILLED_REFERENCES), buffer)
    if error:
        c_word.PyErr_SetObject(load(error + layout().tuple_items), load(error + layout().tuple_items + 8))
    return 0 if result == FAILED else result
