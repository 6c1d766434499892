"""The interpreter, which runs a function's syntax tree on stand-ins."""
