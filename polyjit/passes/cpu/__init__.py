"""Passes that fit loops to a CPU's caches, cores and vector registers."""
