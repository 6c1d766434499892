"""Which updates are reductions, and which keep their order."""

import numpy as np
import pytest
from compare import check, check_all
from structure import inspect, positive

SEESAW = np.array([1e10, 1e-10] * 600)


def running_product(x):
    p = 1.0
    for v in x:
        p *= v
    return p


def test_a_product_of_floats_keeps_its_order():
    products = [
        running_product,
        lambda x: x.prod(),
        lambda x: np.nanprod(x.reshape(2, -1)),
        lambda x: np.multiply.reduce(x.reshape(2, -1), axis=1),
        lambda x: x.reshape(-1, 3).prod(axis=0),
        lambda x: x.reshape(-1, 2).T.prod(),
        lambda x: x[::2].prod(initial=0.0),
        lambda x: x.cumprod(),
        lambda x: np.arange(len(x), dtype=x.dtype).prod(),
    ]
    check_all(products, (SEESAW,))
    check(lambda x: (x.prod(), running_product(x)), (SEESAW.astype(np.float32),))


def clocks(x, dt):
    t = u = v = w = 0.0
    for _ in range(len(x)):
        t += dt
    for i in range(len(x)):
        if x[i] > 0.6:
            u += dt
    for i in range(len(x)):
        step = dt / 2 if i % 3 else dt
        v = v - step
    for _ in range(len(x) // 10):
        for _ in range(100):
            w += 0.1
    return t, u, v, w


def test_a_clock_rounds_at_every_step():
    check(clocks, (positive(1000), 0.1))


def count_in_floats(x):
    count = 0.0
    for v in x:
        if v > 1:
            count += 1.0
    return count


def series(x):
    total = 0.0
    for i in range(len(x)):
        total += 1.0 / (i + 1.0)
    return total


@pytest.mark.parametrize("function", [count_in_floats, series, lambda x: (x > 1).astype(int).prod()])
def test_sums_of_data_and_products_of_integers_are_reductions(function):
    assert "a reduction" in inspect(function, positive(100), opt=1).explain()
