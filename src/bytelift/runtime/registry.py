"""For tests and benchmarks: start again from nothing."""

from bytelift.capture import source


def forget() -> None:
    """Functions jitted from now on share no compiled state with earlier ones."""
    source.SOURCES.clear()
