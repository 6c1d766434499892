"""The public functions that act on a program while it is captured: gradients, rewrite rules and custom operations.

They join the user's values (`ops`, `capture`) to the passes over the graph (`transforms`).
"""
