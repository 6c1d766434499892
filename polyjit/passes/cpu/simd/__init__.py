"""Running the iterations of a loop in the lanes of a vector."""
