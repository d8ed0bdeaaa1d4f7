"""Random numbers from `Generator`, `RandomState` and `np.random.*`, with the same stream as NumPy's."""
