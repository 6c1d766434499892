"""Draws from the generators of `np.random` and of `random`, with their own bits and on their own state."""
