"""What bytelift raises and warns."""


class GraphBreak(Exception):
    """An operation of a function under `jit(strict=True)` was left to the interpreter."""

    def __init__(self, filename: str, line: int, reason: str) -> None:
        super().__init__(filename, line, reason)
        self.filename, self.line, self.reason = filename, line, reason

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}: not compiled: {self.reason}"


class CompilerWarning(UserWarning):
    """A function runs in the interpreter because bytelift cannot work here, or has a bug."""
