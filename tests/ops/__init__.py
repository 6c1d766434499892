"""NumPy's functions, compiled, against NumPy itself."""
