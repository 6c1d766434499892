"""SciPy's functions. They are known by name, so SciPy is never imported here."""
