"""Layouts that do not suit vectors or threads as they are: transposes, short rows, and few long ones."""

import numpy as np
from compare import check, sample
from structure import code


def test_transposes_happen_in_registers():
    def transposes(a, b, small, flags, wide):
        return a + b.T * 2, small.T.copy(), np.where(flags.T, wide[:, ::-1].T, 0).copy()

    def arguments(n, m):
        dtypes = np.float32, np.uint8, bool, np.int64
        return sample((n, m), np.float32), *(sample((m, n), dtype, seed, low=0) for seed, dtype in enumerate(dtypes))

    calls = [arguments(*shape) for shape in [(37, 43), (8, 16), (5, 7), (131, 301), (0, 9), (300, 7)]]
    text = code(check(transposes, *calls).inspect(*calls[0]))
    assert all(f"pj_column_{element}" in text for element in ("f32", "u8", "i64"))
