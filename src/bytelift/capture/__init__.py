"""Abstract interpretation of bytecode, from a port to its exits. What calls mean is up to `library`."""
