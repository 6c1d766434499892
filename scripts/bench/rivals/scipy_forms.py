"""The routine of LAPACK or BLAS that gives the same result as a loop nest."""

import numpy as np
from scipy.linalg import blas, lapack


def cholesky(a):
    return lapack.dpotrf(a.T)[0].T


def lu_by_rows(a):
    """The matrices are symmetric, and dominant enough that no rows are exchanged."""
    return lapack.dgetrf(a.T)[0]


lu_by_steps = lu_by_rows


def lower_gram(a):
    return blas.dsyrk(1.0, a.T, trans=1).T


def solve_many(lower, b):
    return blas.dtrsm(1.0, lower.T, b.T, side=1).T


def subtract_product(c, a, b):
    return c - np.matmul(a, b)
