"""Bytecode in and out: the only package that knows an opcode or a Python version.

Nothing is imported here, so that `versions.SUPPORTED` can be asked on any interpreter.
"""
