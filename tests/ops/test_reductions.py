"""Reductions and running totals."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "f4", "f8"])
def test_result_types(dtype):
    functions = [
        lambda x: (x.sum(), x[:, :3].prod(1), x.max(0), x.min(), x.any(1), x.all()),
        lambda x: (x.mean(1), x.var(), x.std(0), x.argmax(1), x.argmin(), x.cumsum(1)),
    ]
    check_all(functions, (sample((5, 37), dtype),), rtol=1e-6)


def test_axes_and_keepdims():
    functions = [
        lambda x: [x.sum(axis) for axis in (0, 1, -1, (0, 2), (2, 1), (0, 1, 2), ())],
        lambda x: [np.max(x, axis, keepdims=True) for axis in (None, 1, (0, -1))],
        lambda x: (x.argmax(0), np.argmin(x, 1, keepdims=True), x.argmax(keepdims=True)),
    ]
    x = sample((4, 5, 19))
    check_all(functions, (x,), (x[:1, :, :1],), (x.transpose(2, 0, 1)[::-1, :, ::2],))


def test_empty_axes():
    functions = [
        lambda x: (x.sum(), x.sum(0), x.prod(1), x.any(0), x.all(1), x.mean(0), x.var(1), x.cumsum(0)),
        lambda x: x.max(0, initial=-3),
        lambda x: x.min(0),
        lambda x: x.argmax(1),
    ]
    check_all(functions, *((sample(shape),) for shape in [(2, 4), (0, 4), (4, 0), (0, 0)]), rtol=1e-14, opt=1)


def test_the_first_extreme_or_the_first_nan_is_found():
    rows = np.zeros((6, 70), np.float32)
    rows[0, [5, 40]] = 1
    rows[1, [69, 33]] = np.nan
    rows[2, 3], rows[2, 50] = np.inf, np.nan
    rows[3], rows[4, 69] = -np.inf, -1
    check(lambda x: (x.argmax(1), x.argmin(1), x.argmax(0), x.argmax(), np.ptp(x, 1)), (rows,), (rows[3:],))


def test_options():
    functions = [
        lambda x, k: (k.sum(dtype=np.int8), k.sum(0, float), x.sum(dtype=int), x.mean(dtype=np.float32)),
        lambda x, k: (x.sum(initial=2), x.max(1, initial=3.5), k.prod(0, initial=-1)),
        lambda x, k: (x.sum(1, where=k > 0), x.min(where=k[0] > 0, initial=99), np.all(x > 0, where=x > -1)),
        lambda x, k: (x.var(ddof=1), k.std(1, ddof=2, keepdims=True), x.var(0, ddof=7)),
        lambda x, k: (np.add.reduce(x), np.bitwise_xor.reduce(k, 1), np.logical_and.reduce(k, None)),
        lambda x, k: (np.maximum.accumulate(x, 1), np.cumprod(k[:, :4], -1), np.cumsum(k), k.cumsum(0, np.int8)),
    ]
    check_all(functions, (sample((4, 21)), sample((4, 21), np.int16) * 20), rtol=1e-6)


def test_out():
    functions = [
        lambda x, out: x.sum(0, out=out),
        lambda x, out: np.max(x, 0, out=x[1]),
        lambda x, out: np.mean(x, 0, out=out[None], keepdims=True),
        lambda x, out: np.cumsum(x, 1, out=x),
    ]
    check_all(functions, (sample((4, 6)), sample(6)), writes=True)


def test_sums_of_negative_zeros():
    check(lambda x: (x.sum(), x.sum(1), x.sum(()), x[0, 0].sum(), x.cumsum(1)), (np.full((2, 3), -0.0),))


def test_errors():
    functions = [
        lambda x: x.sum(2),
        lambda x: x.sum((0, 0)),
        lambda x: x.sum([0, 1]),
        lambda x: x.sum(1.0),
        lambda x: x.argmax((0, 1)),
        lambda x: x.max(where=x > 0),
        lambda x: x.sum(0, out=x),
        lambda x: x[:0].argmin(),
        lambda x: np.bitwise_or.reduce(x),
    ]
    check_errors(functions, sample((3, 5)))
