"""Complex numbers and float16, which are rewritten into other dtypes before the back end sees them."""

import numpy as np
import pytest
from compare import assert_same, check, check_all, check_errors, sample

import polyjit


def put(x, key, value):
    x[key] = value


@pytest.mark.parametrize("dtype", ["f2", "c8"])
def test_array_code(dtype):
    functions = [
        lambda x, s: (x + s, x * 2, x[::-1, 1] - x[:, 0], np.where(x != 0, x, 1), x[[2, 0]], x[1, 2], s, s * s),
        lambda x, s: (np.concatenate([x, -x], 1), np.tril(x), np.zeros_like(x), np.array([1, 2.5], x.dtype)),
        lambda x, s: (x.sum(), x.sum(0), x[:, :2].prod(1), x.max(), x.argmin(1), x.cumsum(1), x.any(), x @ x.T),
        lambda x, s: (x.astype(bool), x.astype(complex), (x.real.astype(int) + 1).astype(x.dtype), x.T, np.sort(x)),
    ]
    x = sample((3, 19), dtype, low=-2, high=2)
    check_all(functions, (x, x[0, 1]), opt=2 if dtype == "c8" else 1)


@pytest.mark.parametrize("dtype", ["f2", "c16"])
def test_stores_and_loops(dtype):
    def scale(x):
        x *= x[0]

    def carry(x):
        total, row = x[0, 0], x[0].copy()
        for i in range(1, len(x)):
            total = total * x[i, 1] + 1
            if abs(x[i, 0]) > 1:
                row += x[i]
            x[i] -= x[i - 1]
        return total, row

    functions = [
        scale,
        carry,
        lambda x: put(x, slice(1, None), x[:-1]),
        lambda x: put(x, x.real > 0, 0.5),
        lambda x: np.add.at(x, [0, 0, 2], x[1]),
        lambda x: np.multiply.at(x, ([0, 0], 1), 3),
    ]
    check_all(functions, (sample((4, 38), dtype, low=-2, high=2)[:, ::-2],), writes=True)


def test_real_and_imag_are_views():
    def swap(z):
        z.real[...], z.imag[...] = z.imag.copy(), z.real.copy()
        z.imag[[0, 0], 1] += 1
        w = z * 1j
        part = w.real
        w[0] = 7
        return z.real, z.T.imag[1:], w, part, np.concatenate([z.real, z.imag]), z.real.ravel(), part.imag, z.conj()

    check(swap, (sample((3, 5), complex),))


def test_python_complex_numbers():
    def f(x, c, n):
        turn = 2j * np.pi / n
        return x * c, x * 1j, turn, c * c / (c - 1), abs(c), c.real, c.conjugate(), complex(n, x[0]), c == 1, -(c**2)

    jitted = check(f, *((sample(5, "f4"), c, 4) for c in (3 + 4j, -1j, 1 + 0j)), rtol=1e-15)
    assert jitted.cache_info().variants == 1


def test_escape_times():
    def escape(cs):
        counts = np.zeros(len(cs), int)
        for i in range(len(cs)):
            z, c = 0j, complex(cs[i])
            while abs(z) < 2 and counts[i] < 30:
                z = z * z + c
                counts[i] += 1
        return counts

    check(escape, (sample(40, complex, low=-1, high=1),))


def test_complex_statistics_and_products():
    functions = [
        lambda z: (z.mean(1), z.var(), np.linalg.norm(z), np.vdot(z, z[::-1]), np.cov(z), np.angle(z)),
        lambda z: (np.round(z / 3, 1), np.correlate(z[0], z[1, :3], "full"), np.isreal(z), z**3, 2.0**z),
    ]
    check_all(functions, (sample((3, 8), complex),), rtol=1e-13, opt=1)


def test_a_complex_expression_is_one_kernel_without_temporaries():
    z = sample(1000, "c8")
    program = check(lambda z: z * z + z, (z,)).inspect(z)
    assert (len(program.kernels), program.scratch_bytes) == (1, 0)


@pytest.mark.parametrize("opt", [1, 2])
def test_every_float16_and_every_tie_converts_exactly(opt):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    ordered = np.append(halves[:0x7C00].astype(float), 2.0**16)
    ties = (ordered[1:] + ordered[:-1]) / 2
    doubles = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e300, np.inf, np.nan]])

    def convert(h, d):
        return h.astype("f4"), h * h[::-1] + h, d.astype("f2"), d.astype("f4").astype("f2")

    check(convert, (halves, doubles), opt=opt)


def test_a_mean_of_float16_does_not_overflow():
    x = np.full(70_000, 3, np.float16)
    assert_same(polyjit.jit(lambda x: x.mean(), strict=True)(x), np.float16(3))


def test_view_as_another_dtype():
    functions = [
        lambda x: (x.view(np.int32), x.view("u4") >> 23, x[0, 0].view("i4"), x.T.view("u4")[1:], x.view()),
        lambda x: (x.view(np.uint8) + 0, x.view(np.int64) + 0, x.view("c8") * 2, -x.view("f8"), (x > 0).view("u1")),
        lambda x: ((x * 1j).view("f4"), x.astype("f2").view("i2"), (x * 2).view("u2")),
        lambda x: np.bitwise_and(x.view("u4"), 0x7FFFFFFF, out=x.view("u4")),
    ]
    check_all(functions, (sample((3, 6), "f4"),), writes=True)


def test_a_write_through_a_view_of_another_width_is_refused():
    with pytest.raises(polyjit.CompileError, match="share memory"):
        polyjit.jit(lambda x: put(x.view("u1"), 0, 1), strict=True)(np.zeros(3))


def test_errors():
    functions = [
        lambda z: z // z,
        lambda z: put(z.real, 0, 1j),
        lambda z: put(z.real.imag, 0, 1),
        lambda z: z[::2].view("f8"),
        lambda z: z.real.copy().view("c16"),
        lambda z: complex(z[0]) / complex(z[0] * 0),
    ]
    check_errors(functions, sample(5, complex))
