"""NumPy's functions, a file for each family."""
