"""Operators, promotion, and the elementwise functions that are not ufuncs."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample

import polyjit

EDGES = np.array([0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 1e30, -1e-30, np.inf, -np.inf, np.nan] * 3)


@pytest.mark.parametrize(
    ("left", "right"),
    [("?", "?"), ("i1", "u1"), ("u2", "f4"), ("i4", "f4"), ("i8", "u8"), ("?", "i2")],
)
def test_operators_promote_two_arrays(left, right):
    functions = [
        lambda a, b: (a + b, a * b, a / b, a // b, a % b),
        lambda a, b: (a < b, a == b, a >= b, np.maximum(a, b)),
        lambda a, b: np.where(a > 1, a, b),
        lambda a, b: np.concatenate([a, b]),
    ]
    check_all(functions, (sample(37, left), sample(37, right, 1)))


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f4"])
def test_python_numbers_take_the_type_of_the_array(dtype):
    functions = [
        lambda x, k, r: (x + 1, 3 * x, x + k, k * x, x // k),
        lambda x, k, r: (x * 0.5, x + r, r / x),
        lambda x, k, r: (x + np.int16(2), np.float32(2) * x, x + True, x**2),
        lambda x, k, r: (x < 300, x > -1, x + 0 == 2**70, x < k * 1000, x != r),
        lambda x, k, r: (np.where(x > 0, x, 0), np.where(x > 0, k, r), np.clip(x, 1, k)),
    ]
    jitted = check_all(functions, (sample(19, dtype), 7, 0.75), (sample(40, dtype), 5, -3.5))
    assert jitted.cache_info().variants == 1


def test_a_python_int_that_does_not_fit_overflows():
    x = sample(5, np.uint8)
    check(lambda x, k: x + k, (x, 255), (x, 256), (x, -1), (x, 2**70), (x, 3))


def test_numpy_scalars_and_arrays_without_axes():
    functions = [
        lambda s, z: (s + 1, z + 1, s * z, -z, z[()], z[...], z.T, z.copy(), s.copy()),
        lambda s, z: (np.asarray(s), np.array(z), s.astype(int), z.astype(int), np.int8(z), np.where(z > 0, s, 2)),
        lambda s, z: (z.sum(), s.max(), z.mean(), z.reshape(1), s.reshape(1, 1), z[None], np.clip(z, 0, 1)),
        lambda s, z: (float(z), int(s), bool(z), z.item(), s.shape, z.ndim, z.size, np.isscalar(s), np.isscalar(z)),
    ]
    check_all(functions, (np.float32(1.5), np.array(2.5)), (np.float32(-4), np.array(0.0)))


def test_broadcasting_is_decided_for_each_call():
    shapes = [((3, 4), (4,)), ((3, 1), (5,)), ((3, 4), (1,)), ((0, 4), (4,)), ((3, 4), (3,)), ((3, 1), (0,))]
    check(lambda a, b: a * 2 - b, *((sample(a), sample(b, seed=1)) for a, b in shapes))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_clip_and_round_on_edge_values(dtype):
    functions = [
        lambda x: (np.clip(x, -1, 1), x.clip(min=0.25), x.clip(max=2), np.clip(x, None, None), np.clip(x, 2, 1)),
        lambda x: (np.round(x), x.round(1), np.around(x, -1)),
        lambda x: (x**2, x**0.5, x**-1, x**0, x**1),
    ]
    check_all(functions, (EDGES.astype(dtype),))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_constant_limit_takes_one_instruction_and_keeps_a_nan(dtype):
    def f(x):
        return np.maximum(x, -1), np.minimum(2.5, x), np.maximum(np.inf, x)

    x = np.tile(EDGES, 5).astype(dtype)
    check(f, (x,))
    c = polyjit.jit(f, strict=True).inspect(x).c
    assert "pj_larger_" in c and "pj_smaller_" in c and "pj_max_" not in c


def test_clip_ignores_an_integer_bound_beyond_the_dtype():
    check(lambda x, low, high: np.clip(x, low, high), *((sample(20, "u1"), *b) for b in [(2, 5), (-5, 300), (3, 999)]))


def test_casts():
    functions = [
        lambda x, k: [x.astype(dtype) for dtype in (bool, np.int8, np.int32, np.int64, np.float32, float)],
        lambda x, k: [k.astype(dtype) for dtype in ("?", "u1", "i2", "u4", "u8", "f4", "f8")],
        lambda x, k: (x.astype(x.dtype, copy=False), x.astype(x.dtype), np.asarray(k, float), np.float32(x)),
    ]
    check_all(functions, (sample(35), sample(35, int) * 0x0123456789ABCDE))


def test_out_where_and_dtype():
    functions = [
        lambda x, y: np.add(x, 1, out=y),
        lambda x, y: np.multiply(x, x, y),
        lambda x, y: np.negative(x[0], out=(y,)),
        lambda x, y: np.divide(1, x, out=y, where=x != 0),
        lambda x, y: np.add(x, x, out=y, where=False),
        lambda x, y: np.greater(x, 0, out=y),
        lambda x, y: np.add(x, y, dtype=np.float32),
        lambda x, y: np.clip(x, -1, 1, out=x),
        lambda x, y: np.subtract(x[::-1], x, out=x),
    ]
    check_all(functions, (sample((3, 5)), sample((3, 5), "f4", 1)), writes=True)


def test_a_negative_integer_exponent_raises():
    check(lambda x, p: x**p, (np.arange(4), np.array([3, 0, 1, 70])), (np.arange(4), np.array([3, 0, -1, 2])))


def test_errors():
    functions = [
        lambda x, k: x + k[:2],
        lambda x, k: x & x,
        lambda x, k: ~x,
        lambda x, k: -(x > 0),
        lambda x, k: (x > 0) - (x < 0),
        lambda x, k: np.add(x, x, out=k),
        lambda x, k: np.add(x, x, out=x[0]),
        lambda x, k: np.add(x, x, out=x, where=k),
        lambda x, k: k**-1,
        lambda x, k: bool(x),
        lambda x, k: float(x),
    ]
    check_errors(functions, sample((3, 5)), sample((3, 5), int))
