"""Python's operators and built-in functions, and the `math` module."""
