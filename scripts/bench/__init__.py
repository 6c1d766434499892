"""The benchmark: polyjit beside its peers on the same NumPy source."""
