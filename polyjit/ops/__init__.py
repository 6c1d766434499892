"""NumPy's functions, Python's and SciPy's, in terms of the graph's few primitives.

`numpy`, `python` and `scipy` have a module for each family of functions, and `lookup` finds the definition for a
callable. They are built on `core`:

- `tracer` records nodes, and `facts` answers questions about sizes and guards the answers.
- `array` and `scalars` are the values that stand for arrays and for Python's numbers.
- `primitives`, `layout` and `control` are the graph's operations, views and loops on those values.
- `conversion` turns arguments into arrays, sizes and axes, and `registry` holds the definitions.

`routines` calls the compiled loops of NumPy and SciPy from C.
"""

# ruff: noqa: F401
from polyjit.ops.numpy import (
    arranging,
    attributes,
    bits,
    calculus,
    complex_math,
    creation,
    einsum,
    elementwise,
    extremes,
    factorisations,
    flags,
    fourier,
    grids,
    histograms,
    index_arrays,
    indexing,
    joining,
    linalg,
    masks,
    membership,
    padding,
    polynomials,
    products,
    quantiles,
    reductions,
    reshape,
    routines,
    scatter,
    searching,
    selection,
    sorting,
    spectra,
    statistics,
    strides,
    ufuncs,
    unique,
    views,
)
from polyjit.ops.python import arithmetic, builtin, mixed_arithmetic
