"""Functions that make arrays."""

import numpy as np
from compare import check, check_all, check_errors, sample


def test_filled_arrays_of_symbolic_size():
    functions = [
        lambda x, n: (np.zeros(n), np.ones((n, 2), int), np.full((2, n), 7), np.full(n, x[0, 0]), np.zeros(())),
        lambda x, n: (np.full(x.shape, x[0], np.int8), np.full(n, n), np.full(2, 2.9, int), np.ones(n, bool)),
        lambda x, n: (np.zeros_like(x), np.ones_like(x, int), np.full_like(x, 0.1), np.zeros_like(x, shape=n)),
        lambda x, n: (np.empty((n, 3)).shape, np.empty_like(x).dtype, np.zeros((n, 3), order="F").T.reshape(-1)),
    ]
    jitted = check_all(functions, (sample((3, 5), "f4"), 4), (sample((2, 9), "f4"), 17))
    assert jitted.cache_info().variants == 1


def test_arange():
    functions = [
        lambda n: (np.arange(n), np.arange(2, n), np.arange(n, -3, -2), np.arange(-n, n, 3, np.int8)),
        lambda n: (np.arange(n, dtype=np.float32), np.arange(0, n, 0.1), np.arange(0.3, n), np.arange(n / 2)),
    ]
    check_all(functions, (7,), (1,), (0,), (-4,), (30,), opt=1)


def test_triangles():
    functions = [
        lambda x, k: (np.tril(x), np.triu(x, k), np.tril(x[0], -1), np.triu(x[0, 0])),
        lambda x, k: (np.eye(len(x)), np.eye(3, 5, k, int), np.tri(4, k=k), np.identity(2, bool)),
    ]
    check_all(functions, *((sample((2, 4, 6)), k) for k in (1, -2, 9)))


def test_arrays_of_scalars():
    functions = [
        lambda x, k: (np.array([1, 2.5]), np.array([[1, 2], [3, 4]], np.uint8), np.array([]), np.array(range(k))),
        lambda x, k: (np.array([x[0], k, 1]), np.array([[x[0], -x[1]], [x[1], x[0]]]), np.array([x, x], int)),
        lambda x, k: (np.array(k), np.array(x, ndmin=3), np.asarray((k, True)), x[:2] + [1, 2]),  # noqa: RUF005
    ]
    check_all(functions, (sample(5, "f4"), 3))


def test_a_size_from_data():
    def histogram(labels):
        counts = np.zeros(labels.max() + 1)
        np.add.at(counts, labels, 1)
        return counts / counts.sum(), np.arange(labels[0])

    jitted = check(histogram, (np.array([3, 0, 3]),), (np.array([0, 40, 7, 7]),), (np.array([-5, -2]),))
    assert jitted.cache_info().variants == 1


def test_errors():
    functions = [
        lambda n: np.zeros(-n),
        lambda n: np.zeros(n / 2),
        lambda n: np.zeros(n, n),
        lambda n: np.full(n, [1, 2]),
        lambda n: np.full(n, n * 100, np.uint8),
        lambda n: np.arange(0, n, 0),
        lambda n: np.array([[n], [n, n]]),
    ]
    check_errors(functions, 3)
