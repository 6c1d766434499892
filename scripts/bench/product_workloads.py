"""Matrix products over a sweep of shapes, layouts and dtypes. Their peer is NumPy's BLAS."""

import functools

import numpy as np

from bench.workloads import matmul, normal


def gram(a):
    return a.T @ a


def operands(left, right, dtype, transposed=""):
    """`transposed` names the operands, a or b, that lie in memory column by column."""
    a, b = normal(*left, dtype=dtype), normal(*right, dtype=dtype, seed=1)
    if a.dtype.kind == "c":
        a.imag, b.imag = normal(*left, seed=2), normal(*right, seed=3)
    return tuple(np.asfortranarray(x) if name in transposed else x for name, x in (("a", a), ("b", b)))


SWEEP = [
    ((16, 16), (16, 16), "f4"),
    ((32, 32), (32, 32), "f8"),
    ((64, 64), (64, 64), "f4"),
    ((127, 129), (129, 131), "f4"),
    ((256, 256), (256, 256), "f4"),
    ((999, 1001), (1001, 997), "f4"),
    ((2048, 2048), (2048, 2048), "f4"),
    ((100, 100), (100, 100), "f8"),
    ((513, 511), (511, 509), "f8"),
    ((1024, 1024), (1024, 1024), "f8"),
    ((768, 768), (768, 768), "f4", "a"),
    ((768, 768), (768, 768), "f4", "b"),
    ((500, 500), (500, 500), "f8", "ab"),
    ((20_000, 64), (64, 64), "f4"),
    ((64, 20_000), (20_000, 64), "f4"),
    ((2000, 16), (16, 2000), "f8"),
    ((10_000, 300), (300, 5), "f4"),
    ((8, 1024), (1024, 4096), "f4"),
    ((1, 768), (768, 3072), "f4"),
    ((2000, 2000), (2000,), "f8"),
    ((3000,), (3000, 1000), "f4"),
    ((64, 96, 96), (64, 96, 96), "f4"),
    ((20_000, 4, 4), (20_000, 4, 4), "f8"),
    ((32, 50, 256), (256, 512), "f4"),
    ((3000, 12, 12), (3000, 12, 12), "f8"),
    ((1000, 3), (3, 1000), "f4"),
    ((100_000, 8), (8, 8), "f8"),
    ((4, 2000), (2000, 3000), "f8", "b"),
    ((48, 48), (48, 48), "c16"),
    ((500, 500), (500, 500), "c16"),
    ((600, 600), (600, 600), "c8"),
    ((1000, 1000), (1000,), "c16"),
    ((1000,), (1000, 1100), "c8"),
    ((20_000, 2, 2), (20_000, 2, 2), "c16"),
]


def label(left, right, dtype, transposed=""):
    a, b = ("x".join(map(str, shape)) + "T" * (name in transposed) for name, shape in (("a", left), ("b", right)))
    return f"{a}@{b}_{dtype}"


WORKLOADS = {label(*case): (matmul, functools.partial(operands, *case)) for case in SWEEP}
for rows, columns in (3000, 400), (100_000, 30), (1_000_000, 5):
    WORKLOADS[f"gram_{rows}x{columns}_f8"] = (gram, lambda shape=(rows, columns): (normal(*shape, dtype=float),))
