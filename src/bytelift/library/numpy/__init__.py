"""NumPy's scalars, arrays and functions."""
