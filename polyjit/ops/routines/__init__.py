"""The ways to call another library's compiled code from ours, without Python or the GIL.

- `native` emits a pure call of one of our C functions, and `loops` uses it for the loop of any ufunc.
- `fortran` and `systems` call SciPy's LAPACK and BLAS, and `sorts` calls NumPy's sorts.
- `elementwise` gives a kernel to each ufunc that we have no formula for.

Where NumPy does not give its loops away, these call back into Python, through `ops/numpy/delegation.py`.
"""
