class CommandError(Exception):
    """A mistake in what the user asked for. It is reported in one line, with exit status 2."""
