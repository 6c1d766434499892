"""Shortcuts that tempt an array compiler, and the programs that expose them."""

import types

import numpy as np
import pytest
from compare import assert_same, check, check_all

import polyjit

INF, NAN = np.inf, np.nan


def test_only_a_numpy_scalar_widens_float32():
    x = np.linspace(1, 2, 9, dtype=np.float32)
    check(lambda x, gain: x * gain + 0.25, *((x, gain) for gain in (1.5, np.float64(1.5), np.float32(1.5), 3)))
    check(lambda x, p: x**p, (x, 5), (x, -2), (x, np.arange(9)), rtol=5e-7)


def test_signed_and_unsigned_compare_as_numbers():
    signed, unsigned = np.array([-1, 2**62, 2**63 - 1, 6]), np.array([2**64 - 1, 2**62 + 1, 2**63, 6], np.uint64)
    check(lambda s, u: (s < u, s == u), (signed, unsigned))


def test_integers_cannot_be_divided_in_place():
    def share(counts, total):
        counts /= total

    check(share, (np.array([4.0, 9.0]), np.full(2, 2.0)), (np.array([4, 9]), np.full(2, 2)))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_integer_division_rounds_down_and_never_traps(dtype):
    a = np.array([-13, 13, -13, 13, -12, 12, 0, np.iinfo(dtype).min, 5], dtype)
    check(lambda a, b: (a // b, a % b), (a, np.array([4, -4, -4, 4, 4, -4, -4, -1, 0], dtype)))


def test_arithmetic_on_positions_rounds_down_and_has_64_bits():
    def f(x):
        at = np.arange(x.shape[0]) - 7
        return x[at % 3] + at // 3 + (2 * at + 1) // 4, x + at * 999_999_937

    check(f, *((np.arange(n) * 100,) for n in (11, 4, 23)))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16])
def test_narrow_integers_wrap_at_every_step(dtype):
    a, b = np.array([[65530, 131, 120, 50000, 0], [65535, 190, 20, 40000, 4]]).astype(dtype)
    check(lambda a, b: ((a + b) // 2, (a * b).astype(np.int64), -abs(a) > 100, (-abs(a)).sum()), (a, b))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_reaches_the_result_from_anywhere(dtype):
    functions = [
        lambda x, y: (x.max(), x.min(), x * 0, x - x),
        lambda x, y: (np.maximum(x, y), np.minimum(y, x), np.clip(y, x, 5), np.clip(y, -5, x), np.clip(x, -5, y)),
    ]
    clean = np.cos(np.arange(37)).astype(dtype)
    clean[[5, 6]] = INF, -INF
    check_all(functions, *((np.where(np.arange(37) == k, NAN, clean), clean * 9) for k in (0, 1, 17, 36)))


def test_subnormals_survive():
    single = np.array([1, 3, 2.0**100], np.float32), np.float32(2.0**-135), np.float32(2.0**120)
    double = np.array([1, 3, 2.0**900]), np.float64(2.0**-1050), np.float64(2.0**1020)
    check(lambda x, down, up: (x * down > 0, x * down * up), single, double)


def test_long_float32_sums_do_not_drift():
    def f(x):
        centred = x - (x.sum(axis=1) / x.shape[1]).reshape(-1, 1)
        return (x * x).sum(), centred / np.sqrt((centred * centred).sum(axis=1) / x.shape[1]).reshape(-1, 1)

    row = np.tile(np.array([1.1, 4.7, 0.3, 5.9], np.float32), 400_000)
    check(f, (np.stack([row, row[::-1] * 2]),), rtol=1e-5)


def test_a_large_mean_does_not_cancel_the_variance():
    wiggle = np.tile([-3.0, 1.0, 3.0, -1.0], 64)
    check(lambda x: x.var(), (np.float32(wiggle + 8192),), (wiggle + 2.0**30,), rtol=1e-6)


def test_a_product_has_one_rounding_wherever_it_is_used():
    def softmax(x):
        z = x * 0.37
        e = np.exp(z - z.max())
        return e / e.sum()

    base = 1 + np.arange(40) / 41
    check(softmax, (np.float32(base * 3e12),), (np.float32(base * 7e15),), (base * 3e25,))


def test_a_reduction_is_complete_before_it_is_used():
    def f(x):
        share = (x - x.min()) / (x - x.min()).sum()
        return share / share.max()

    check(f, *((np.sin(np.arange(n) * 0.9) * np.arange(n),) for n in (6, 1001)), rtol=1e-12)


def test_loops_over_one_range_keep_their_order():
    def f(x):
        n, total = len(x), 0.0
        squares, out = np.zeros(n), np.zeros(n)
        for i in range(n):
            squares[i] = x[i] * x[i]
            total += x[i]
        for i in range(n):
            out[i] = squares[n - 1 - i] + squares[i - 1]
            total = total * 0.5 + x[i]
        return out, total

    check(f, *((np.arange(1.0, n + 1),) for n in (9, 1, 14)))


def test_a_maximum_raises_only_if_its_own_axis_is_empty():
    check_all([lambda x: x.max(), lambda x: x.max(axis=1)], *((np.ones(s),) for s in [(2, 3), (0, 3), (3, 0), (0, 0)]))


def test_an_axis_may_broadcast_in_any_call():
    shapes = [(4, 4, 4, 4), (4, 3, 1, 3), (4, 1, 1, 5), (0, 3, 1, 3), (4, 3, 2, 3), (1, 1, 1, 1), (2, 6, 2, 6)]
    pairs = ((np.arange(n * m).reshape(n, m), np.arange(p * q).reshape(p, q)) for n, m, p, q in shapes)
    check(lambda a, b: a * 10 + b, *pairs, opt=1)
    lengths = [(9, 9), (3, 12), (6, 3), (6, 9), (7, 6)]
    check(lambda a, b: a.reshape(-1, 3) - b.reshape(-1, 3), *((np.arange(p) * 5, np.arange(q)) for p, q in lengths))


def test_a_product_follows_the_strides_of_its_operands():
    m = np.arange(100.0).reshape(10, 10) % 13 + 1
    check(lambda a, b: a @ b, (m, m), (m[2:7, 1:4], m[4:7, 3:9]), (m[::-2, ::3], m.T[:4, ::-1]))


def test_a_write_through_a_view_reaches_the_whole():
    def negate(view, whole):
        view *= -1
        return whole.sum()

    line, grid = np.arange(1.0, 15.0), np.arange(1.0, 31.0).reshape(5, 6)
    check(negate, (line[2::3], line), (line[11:2:-4], line), (grid[1::2, 4::-3], grid))


def test_overlap_and_writeability_are_checked_on_every_call():
    def f(target, source):
        target[:] = source * 2 + 1
        return source.sum()

    x, locked = np.arange(20.0), np.broadcast_to(np.zeros(20), 20)
    check(f, (np.zeros(20), x), (x, x), (x[3:], x[:-3]), (x[:-3], x[3:]), (x[::-1], x), (locked, x))


def test_byte_order_is_checked_on_every_call():
    dtypes = [np.dtype("f8"), np.dtype("f8").newbyteorder(), np.dtype("i4").newbyteorder()]
    check(lambda x: (x * 2, x.sum()), *((np.arange(1, 7).astype(dtype),) for dtype in dtypes))


def test_a_masked_array_falls_back_even_after_a_plain_one():
    jitted, data = polyjit.jit(lambda x: (x * 2).sum()), np.array([3.0, -999.0, 4.0])
    assert jitted(data) == -1984
    with pytest.warns(polyjit.FallbackWarning, match="MaskedArray"):
        assert jitted(np.ma.masked_equal(data, -999.0)) == 14


def test_an_array_without_axes_is_updated():
    def f(total, x):
        total[()] = total[()] + x.sum()
        return x * total

    check(f, (np.array(2.0), np.arange(4.0)))


def test_stores_read_old_values():
    def f(a, b, u, x, at):
        a[2:] = a[:-2]
        before = b[:, :-1].copy()
        b[:, 1:] = before
        b[:-1] = b[1:]
        inner = b[1:-1, 1:-1]
        inner += 100
        b[1, :] = -1
        u[1:-1] = 0.5 * (u[:-2] + u[2:])
        x[at] = -5.0
        x *= x[::-1]
        x[at] += 10
        return before, inner.sum()

    at = np.array([4, 1, 4, 4, -2, 0])
    calls = (
        (np.arange(40), np.arange(60).reshape(3, 20), np.arange(n) ** 3.0, np.arange(21.0), at) for n in (30, 3, 2)
    )
    check(f, *calls)


def test_indices_wrap_once_and_stay_inside():
    block = np.arange(30.0)
    check(lambda x, i: x[i], *((block[10:16], np.array(i)) for i in ([0, 5, -1, -6], [1, 6], [-7, 2], [3])))
    check(lambda x, i: x[i] * 2, *((block[10 : 10 + n], i) for n, i in [(5, 4), (5, -5), (5, 5), (5, -6), (0, 0)]))


def test_no_update_is_lost_when_all_hit_few_bins():
    def f(at, weights):
        bins = np.zeros(5, np.int64)
        np.add.at(bins, at, weights)
        return bins

    many = np.arange(200_000)
    check(f, (np.full(9, 3), np.arange(1, 10)), (many // 3 % 5, many % 11))


def test_captured_arrays_are_read_and_written_on_every_call():
    def run(wrap):
        weights, history = np.arange(1.0, 4.0), np.zeros(3)

        def step(x, scratch):
            history[:] = history + x * weights
            scratch += 10
            return history * 2

        step = wrap(step)
        return [step(np.ones(3), scratch) for scratch in (np.zeros(3), weights, np.zeros(3))]

    assert_same(run(polyjit.jit(strict=True)), run(lambda step: step))


@pytest.mark.filterwarnings("ignore::polyjit.FallbackWarning")
def test_an_attribute_that_the_function_changes_is_never_stale():
    @polyjit.jit
    def f(x, settings):
        y = x * settings.rate
        settings.rate = settings.rate + 1.0
        return y

    settings = types.SimpleNamespace(rate=1.0)
    assert [f(np.ones(1), settings)[0] for _ in range(3)] == [1, 2, 3]


def test_neither_reuse_nor_a_long_recurrence_blows_up():
    def reuse(x):
        for _ in range(40):
            x = 0.5 * x + 0.25 * x * x + 0.1 * np.cos(x)
        return x

    def recurrence(x):
        y = np.zeros(x.shape[0])
        for i in range(1, x.shape[0]):
            y[i] = 0.9 * y[i - 1] + x[i]
        return y

    check(reuse, (np.linspace(0.0, 1.0, 33),), rtol=1e-12)
    check(recurrence, *((1.5 + np.sin(np.arange(n)),) for n in (100_000, 1, 0, 77)))


def test_a_scatter_into_a_read_only_array_is_left_to_numpy():
    """NumPy raises for some indices, and writes for others."""
    with pytest.raises(polyjit.CompileError, match="read-only"):
        check(lambda x: np.add.at(x, [0], 1.0), (np.broadcast_to(np.zeros(3), 3),))


def test_logsumexp_of_an_empty_matrix_follows_scipy():
    special = pytest.importorskip("scipy.special")
    check(lambda x: special.logsumexp(x), (np.zeros((0, 3)),), (np.zeros((1, 1)),), (np.zeros((3, 0)),), opt=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_wrap_to_uint32(dtype):
    x = np.array([0.9, 7.5, 2**31 - 128, 2**31, 3e9 + 0.5, 2**32 - 256, 2**32, 9e15, -0.5, -1, -3e9] * 3, dtype)
    assert_same(polyjit.jit(lambda x: x.astype(np.uint32), strict=True)(x), x.astype(np.int64).astype(np.uint32))
