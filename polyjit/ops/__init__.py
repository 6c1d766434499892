"""NumPy's functions in terms of the graph's few primitives. Importing a family registers its definitions."""

from polyjit.ops import (
    arithmetic,
    attributes,
    creation,
    elementwise,
    indexing,
    joining,
    masks,
    products,
    python,
    reductions,
    reshape,
    scatter,
    ufuncs,
    views,
)

__all__ = [
    "arithmetic", "attributes", "creation", "elementwise", "indexing", "joining", "masks", "products", "python",
    "reductions", "reshape", "scatter", "ufuncs", "views",
]  # fmt: skip
