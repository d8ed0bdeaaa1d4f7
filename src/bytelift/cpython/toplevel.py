"""Module code in the form in which it is compiled."""

from types import CodeType

from bytelift.cpython.raw import assemble, disassemble


def with_globals(code: CodeType) -> CodeType:
    """It treats its names as a function does its globals, which is the same if its locals are its globals."""
    raws = disassemble(code)
    for raw in raws:
        if raw.opname in ("LOAD_NAME", "STORE_NAME", "DELETE_NAME"):
            raw.arg <<= raw.opname == "LOAD_NAME"
            raw.opname = raw.opname.replace("NAME", "GLOBAL")
    return assemble(raws, code)
