"""Programs whose answer depends on the version of Python or NumPy, or on how NumPy was built."""

import sys
import typing

import numpy as np
import pytest
from compare import assert_same, check, check_all, check_errors, sample

import polyjit
from polyjit.runtime import toolchain

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Point(typing.NamedTuple):
    position: np.ndarray
    mass: float


def test_a_typed_named_tuple_is_plain_data():
    check(lambda x: Point(x, 2.0).position * 2, (np.ones(3),), opt=0)
    gradient = polyjit.grad(lambda p: (p.position * p.mass).sum())
    assert_same(
        polyjit.jit(lambda x: gradient(Point(x, 2.0)).position, strict=True, opt=0)(np.ones(3)), np.full(3, 2.0)
    )


def assign_element(a, value):
    a[1] = value


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda x: np.where(x > 0, x, 1000), [np.array([1, -2], np.int8)]),
        (lambda x, k: np.where(x > 0, k, x), [np.array([1, 0], np.uint8), -1]),
        (lambda a: np.cross(a, a[::-1]), [sample((3, 2))]),
        (lambda a: a / np.size(a, (0, -1)), [sample((2, 3, 4))]),
        (lambda a: (float(a[:1]), int(a[None, 1:2])), [sample(3)]),
        (lambda a: float(a), [sample(3)]),
        (assign_element, [sample(3), sample((1, 1))]),
        (lambda a: a.astype(a), [sample(3)]),
        (lambda b: b.clip(), [sample(3, bool)]),
    ],
)
def test_the_installed_numpy_decides(function, args):
    check(function, tuple(args), opt=0)


def test_a_generator_in_all_without_source():
    namespace = {}
    exec("def f(x): return x + all(n > 1 for n in x.shape) + any(n > 5 for n in x.shape)", namespace)
    check(namespace["f"], (sample((2, 3)),), (sample((1, 7)),), opt=0)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="older Pythons keep no such source")
def test_source_is_found_under_dash_c(sandbox):
    code = """
        import numpy as np, polyjit
        def positive(x):
            total = 0.0
            for value in x:
                if value > 0:
                    total += value
            return total
        print(polyjit.jit(positive, strict=True, opt=0)(np.arange(-20.0, 5)))
    """
    assert sandbox.run(code) == "10.0"


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_product_has_numpys_bits(dtype):
    def products(a, b):
        singly = np.empty_like(a)
        for i in range(len(a)):
            singly[i] = a[i] * b[i] * a[i]
        return a * b, a * a, a**2, np.square(b), a * b[0], a * 0.3j, singly, complex(a[1]) * complex(b[1])

    real, imag = np.random.default_rng(0).standard_normal((2, 2, 70))
    a, b = (real + 1j * imag).astype(dtype)
    fused_in_numpy = (a * b != [x * y for x, y in zip(a, b, strict=True)]).any()
    if fused_in_numpy and not toolchain.find().target.fma:
        pytest.skip("NumPy uses an instruction that the compiler was told to avoid")
    check(products, (a, b))


def test_a_float_that_is_stored_in_a_signed_element_must_fit():
    def store(out, x):
        for i in range(len(x)):
            out[i] = x[i]

    for dtype, values in [
        (np.int8, [-128.9, 127.9, -129, 128, np.nan, np.inf]),
        (np.int64, [-(2.0**63), 2.0**63 - 1024, -(2.0**63) - 2048, 2.0**63, np.nan, -np.inf]),
    ]:
        check(store, *((np.zeros(20, dtype), np.array([1.5] * 19 + [value])) for value in values))
    check(store, (np.zeros(20, np.uint8), np.full(20, 300.5, np.float32)))
    check_errors(
        [
            lambda k, x: k.fill(x[0]),
            lambda k, x: np.copyto(k, np.fromiter([x[0]], int)),
            lambda k, x: np.array([x[0], 1], int),
        ],
        np.zeros(3, int),
        np.array([np.nan]),
    )


def test_roll_by_a_shift_past_int64():
    check(lambda x, k: np.roll(x, k), *((np.arange(5.0), k) for k in (3, 2**70, -(2**70) - 1)), opt=1)


def test_infinities_in_dot_and_einsum():
    functions = [
        lambda a, b: np.dot(a[0], b[0, 0]),
        lambda a, b: np.dot(b[0, 0], a),
        lambda a, b: np.dot(a[:1, 0], b[0, 0]),
        lambda a, b: np.inner(a[None], b[0, 0]),
        lambda a, b: np.einsum("ij,jk,kl->il", a, b, b),
        lambda a, b: np.einsum("ij,jk,l->i", a, b, b[1]),
    ]
    a, b = np.array([[np.inf, 1], [-2, 3]]), np.array([[0.0, 1], [2, 1]])
    check_all(functions, (a, b), (b + 1, b), (a, b + 1), opt=1)


def test_alternating_sums_of_products_are_not_fused():
    def turn(p, c, s):
        out = np.empty((len(p), 2))
        for i in range(len(p)):
            first = p[i, 0] * c
            out[i, 0], out[i, 1] = first - p[i, 1] * s, p[i, 1] * c + p[i, 0] * s
        return out, np.array([p[0, 0] * c - s, p[0, 1] * c + s])

    check(turn, (np.random.default_rng(0).standard_normal((70, 2)), 0.3, 0.7))


@pytest.mark.parametrize(("dtype", "large"), [(np.complex64, 89), (np.complex128, 710)])
def test_complex_functions_of_infinities_and_nans(dtype, large):
    names = "exp exp2 log log10 sqrt sinh cosh tanh sin cos tan arcsin arccos arctan arcsinh arccosh arctanh"
    functions = [getattr(np, name) for name in names.split()]
    values = [np.inf, -np.inf, np.nan, 0.0, -0.0, 1, -2.5, large, -large]
    z = np.array([complex(x, y) for x in values for y in values], dtype)
    results = polyjit.jit(lambda z: [function(z) for function in functions], strict=True, opt=0)(z)
    for function, got in zip(functions, results, strict=True):
        with np.errstate(all="ignore"):
            want = function(z)
        for part in (np.real, np.imag):
            np.testing.assert_allclose(part(got), part(want), rtol=1e-4, atol=1e-6, err_msg=function.__name__)


def test_a_sum_that_starts_from_negative_zero():
    x = np.array([[-0.0, -0.0], [0.0, -0.0], [-1.0, 1.0]])
    check(lambda x, s: (x.sum(1, initial=-0.0), x.sum(1, initial=s), x[:0].sum(initial=s)), (x, -0.0), (x, 0.0), opt=1)


def test_a_histogram_hands_back_the_edges_that_it_was_given():
    def edges(x, bins):
        return np.histogram(x, bins)[1], np.histogram_bin_edges(x, bins), np.histogram2d(x, x, bins)[2]

    check(edges, (sample(9), np.arange(4.0)), opt=0)


def test_numpys_order_decides_whether_a_view_is_possible():
    check_errors([lambda x: x[:, [0, 1]].view(np.uint8)], sample((2, 3), np.int16))
