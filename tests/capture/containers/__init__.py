"""Which Python compiles, and that it keeps its meaning."""
