"""Products of vectors, matrices and tensors."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample


def test_matmul_of_every_rank():
    functions = [
        lambda a, b: a[0] @ b[0],
        lambda a, b: (a[0, 0] @ b[0], a[0] @ b[0, :, 0], a[0, 0] @ a[0, 1]),
        lambda a, b: (a @ b, a[:1] @ b, a[0, 0] @ b),
    ]
    sizes = [(2, 7, 5, 19), (3, 2, 0, 4), (1, 2, 1, 1)]
    check_all(functions, *((sample((b, n, k)), sample((b, k, m), seed=1)) for b, n, k, m in sizes))


def test_dot_inner_and_outer():
    functions = [
        lambda a, b: (np.dot(a, b), a[0, 0].dot(b), np.dot(a, 2), np.dot(a[0, 0, 0], b)),
        lambda a, b: (np.inner(a[0], a[1]), np.vdot(a, a[::-1]), np.outer(a[0], b[0, 0]), np.add.outer(a[0], b[0, 0])),
    ]
    check_all(functions, (sample((2, 3, 5), "f4"), sample((2, 5, 6), "f4", 1)), opt=1)


@pytest.mark.parametrize(("left", "right"), [("?", "?"), ("i1", "i1"), ("i4", "f4")])
def test_products_keep_the_promoted_type(left, right):
    check(lambda a, b: a @ b, (sample((9, 30), left), sample((30, 17), right, 1)))


def test_a_product_may_overwrite_its_operand():
    def in_place(a, b):
        a @= b
        np.dot(b, b.T, out=b)

    check(in_place, (sample((6, 5)), sample((5, 5), seed=1)))


def test_errors():
    functions = [
        lambda a: a @ a,
        lambda a: a @ 2,
        lambda a: a[:, :1] @ a,
        lambda a: np.dot(a, a[0, :1]),
        lambda a: np.vdot(a, a[0]),
        lambda a: np.matmul(a, a.T, out=a),
    ]
    check_errors(functions, sample((3, 5)))
