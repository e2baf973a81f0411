"""Random numbers, with the very streams of NumPy and of Python's `random`."""
