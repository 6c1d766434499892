"""NumPy's functions in terms of the graph's few primitives. Importing a family registers its definitions."""

from polyjit.ops import (
    arithmetic,
    arranging,
    attributes,
    bits,
    calculus,
    complex_math,
    creation,
    einsum,
    elementwise,
    grids,
    indexing,
    joining,
    linalg,
    masks,
    padding,
    products,
    python,
    reductions,
    reshape,
    routines,
    scatter,
    searching,
    selection,
    statistics,
    ufuncs,
    views,
)  # fmt: skip

__all__ = [
    "arithmetic", "arranging", "attributes", "bits", "calculus", "complex_math", "creation", "einsum", "elementwise",
    "grids", "indexing", "joining", "linalg", "masks", "padding", "products", "python", "reductions", "reshape",
    "routines", "scatter", "searching", "selection", "statistics", "ufuncs", "views",
]  # fmt: skip
