"""NumPy's functions in terms of the graph's few primitives.

The modules below are families of functions, and importing one registers its definitions. They are built on the rest:

- `tracer` records nodes, and `facts` answers questions about sizes and guards the answers.
- `array` and `scalars` are the values that stand for arrays and for Python's numbers.
- `primitives`, `layout` and `control` are the graph's operations, views and loops on those values.
- `conversion` turns arguments into arrays, sizes and axes, and `delegation` leaves a step to NumPy.
- `registry` and `lookup` find the definition for a callable, among them those of SciPy in `special`.
"""

from polyjit.ops import (  # noqa: F401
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
    index_arrays,
    indexing,
    joining,
    linalg,
    masks,
    padding,
    polynomials,
    products,
    python,
    reductions,
    reshape,
    routines,
    scatter,
    searching,
    selection,
    spectra,
    statistics,
    strides,
    ufuncs,
    views,
)
