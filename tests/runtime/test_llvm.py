"""bytelift calls llvmlite's shared library itself, from several threads."""

import ctypes
import threading

import pytest
from llvmlite.binding import ffi, orcjit

from bytelift.backends.llvm import binding, machine
from bytelift.backends.llvm.helpers import Helpers, Task


@pytest.mark.parametrize("name", binding.SIGNATURES)
def test_signatures_are_those_that_llvmlite_declares(name):
    theirs, (result, *parameters) = getattr(ffi.lib, f"LLVMPY_{name}"), binding.SIGNATURES[name]
    if theirs.argtypes is not None:
        assert list(map(ctypes.sizeof, parameters)) == list(map(ctypes.sizeof, theirs.argtypes))
    if theirs.restype is not ctypes.c_int:
        assert ctypes.sizeof(result) == ctypes.sizeof(theirs.restype)


def test_linked_structures_are_those_that_llvmlite_declares():
    assert list(binding._Element._fields_) == orcjit._LinkElement._fields_
    assert list(binding._Symbol._fields_) == orcjit._SymbolAddress._fields_


def test_text_that_llvm_rejects_is_an_error():
    helpers = Helpers()
    with pytest.raises(RuntimeError, match="expected top-level entity"):
        machine.object_code("nonsense", helpers, is_stored=False)()
    helpers.stop()


def test_an_error_on_a_helper_reaches_the_thread_that_waits():
    helpers, has_begun = Helpers(), threading.Event()
    helpers.count = 2
    helpers.start(task := Task(lambda: has_begun.set() or 1 / 0, 1))
    has_begun.wait()
    with pytest.raises(ZeroDivisionError):
        helpers.wait(task)
    helpers.stop()
