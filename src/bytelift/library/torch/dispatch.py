"""The routines by which a region runs a stretch of tensor operations.

A stretch has a version for each signature: the thread's modes, the numbers that it is specialised on, and the
dtype, device, sizes, strides and flags of its tensors. The region itself checks none of these.
"""

import torch

from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import (
    address,
    c_word,
    call_int,
    linked,
    load,
    load32,
    release,
    retain,
    scratch,
    store,
)
from bytelift.ir.nodes import ALLOCATOR, EVERYTHING, FROZEN
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.interruptions import postpone, take_error
from bytelift.library.torch import internals

#: The items of the list through which native code reaches a stretch: its versions by signature; what to call
#: with the signature and the inputs if there is none; and what tells an interruption from an error.
VERSIONS, MISS, IS_INTERRUPTION = range(3)
UNUSUAL = 0
_SIGNATURE_WORDS = 4096
_USUAL_MODES = tuple(part for mode in internals.USUAL_MODES for part in mode)
_REQUIRES_GRAD = "requires_grad"


def autocast_modes() -> int:
    return hash(
        tuple((torch.is_autocast_enabled(on), torch.get_autocast_dtype(on)) for on in ("cpu", "cuda"))
    )


@routine()
def _answer(question: int) -> int:
    """The address of an object that outlives the call."""
    answer: int = c_word.PyObject_CallNoArgs(question)
    if not answer:
        c_word.PyErr_Clear()
    release(answer)
    return answer


@routine(reads=FROZEN, writes=())
def thread_modes() -> int:
    """An even word that tells the modes apart, or UNUSUAL. Only a break changes them."""
    first = address(_USUAL_MODES) + layout().tuple_items
    for pair in range(first, first + 8 * len(_USUAL_MODES), 16):
        if _answer(load(pair)) != load(pair + 8):
            return UNUSUAL
    modes = _answer(address(torch.get_default_dtype))
    modes |= (_answer(address(torch.is_inference_mode_enabled)) == address(True)) << 1
    if _answer(address(internals.is_autocast_enabled)) == address(True):
        number = c_word.PyObject_CallNoArgs(address(autocast_modes))
        if not number:
            c_word.PyErr_Clear()
            return UNUSUAL
        modes ^= c_word.PyLong_AsLongLong(number) << 2
        release(number)
    return modes


@routine(reads=EVERYTHING, writes=())
def is_grad_enabled() -> int:
    return _answer(address(torch.is_grad_enabled)) == address(True)


@routine()
def _describe(tensor: int, place: int, end: int) -> int:
    """Write a tensor's part of a signature, and give its end. Null for one that is not plain memory."""
    description = scratch(internals.DESCRIPTION_SIZE)
    if call_int(linked(internals.DESCRIBE), tensor, description):
        c_word.PyErr_Clear()
        return 0
    ndim = load32(description + internals.NDIM)
    if not load(description + internals.DATA) or place + 24 + 16 * ndim > end:
        return 0
    body = load(tensor + internals.tensor_fields()[0])
    needs_grad = address(False)
    if load(body + internals.tensor_fields()[2]):
        needs_grad = c_word.PyObject_GetAttr(tensor, address(_REQUIRES_GRAD))
        release(needs_grad)
    store(place, load(description + internals.DEVICE) << 1 | (needs_grad == address(True)))
    # The rank shares this word with the dtype.
    store(place + 8, load(description + internals.NDIM))
    store(place + 16, load(body + internals.tensor_fields()[1]))
    for axis in range(0, 8 * ndim, 8):
        store(place + 24 + 2 * axis, load(load(description + internals.SHAPE) + axis))
        store(place + 32 + 2 * axis, load(load(description + internals.STRIDES) + axis))
    return place + 24 + 16 * ndim


@routine()
def _signature(numbers: int, tensors: int, count: int) -> int:
    """From the words between `numbers` and `tensors`, and so many tensors. None if there is none."""
    start = scratch(8 * _SIGNATURE_WORDS)
    place = start + tensors - numbers
    c_word.memcpy(start, numbers, tensors - numbers)
    for tensor in range(tensors, tensors + 8 * count, 8):
        place = _describe(load(tensor), place, start + 8 * _SIGNATURE_WORDS)
        if not place:
            retain(address(None))
            return address(None)
    return c_word.PyBytes_FromStringAndSize(start, place - start)


@routine()
def _postpone_if_interruption(is_interruption: int) -> None:
    """Any other error is dropped, since the interpreter will meet it again at the user's own line."""
    error = take_error()
    verdict = c_word.PyObject_CallOneArg(is_interruption, error)
    if verdict != address(False):
        postpone(error)
    release(verdict)
    release(error)


@routine(result=OBJECT)
def call_python(words: int, count: int) -> int:
    """From what tells an interruption, a callable and its arguments."""
    result: int = c_word.PyObject_Vectorcall(load(words + 8), words + 16, count - 2, 0)
    if not result:
        _postpone_if_interruption(load(words))
    return result


@routine()
def call_for_effect(words: int, count: int) -> None:
    """From a built-in function that cannot fail, and its arguments."""
    release(c_word.PyObject_Vectorcall(load(words), words + 8, count - 1, 0))


@routine(result=OBJECT, holds_arguments=True)
def run_stretch(words: int, count: int) -> int:
    """The tuple of its results, or null if it has failed and changed nothing.

    From the stretch's list; how many tensors and how many numbers its signature has; those numbers, the
    thread's modes first; and its inputs, the tensors first.
    """
    stretch, numbers = load(load(words) + layout().list_items), words + 24
    inputs = numbers + 8 * load(words + 16)
    input_count = count - 3 - load(words + 16)
    store(numbers, load(numbers) | is_grad_enabled())
    signature = _signature(numbers, inputs, load(words + 8))
    if not signature:
        return 0
    version = c_word.PyDict_GetItem(load(stretch + 8 * VERSIONS), signature)
    if not version:
        version, inputs, input_count = load(stretch + 8 * MISS), inputs - 8, input_count + 1
        store(inputs, signature)
    retain(version)
    for each in range(inputs, inputs + 8 * input_count, 8):
        retain(load(each))
    result: int = c_word.PyObject_Vectorcall(version, inputs, input_count, 0)
    if not result:
        _postpone_if_interruption(load(stretch + 8 * IS_INTERRUPTION))
    for each in range(inputs, inputs + 8 * input_count, 8):
        release(load(each))
    release(version)
    release(signature)
    return result


@routine(result=OBJECT, reads=FROZEN, writes=(ALLOCATOR,))
def take_result(results: int, index: int) -> int:
    """A reference of its own, so that one result does not keep the others alive."""
    result = load(results + layout().tuple_items + 8 * index)
    retain(result)
    return result
