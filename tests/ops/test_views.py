"""Views share memory exactly when NumPy's do, on inputs of any layout."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample

BLOCK = np.arange(8.0 * 12).reshape(8, 12)
LAYOUTS = {
    "contiguous": BLOCK[:4, :6].copy(),
    "rows apart": BLOCK[1:5, 2:8],
    "transposed": BLOCK[:6, :4].copy().T,
    "stepped and reversed": BLOCK[::-2, ::2],
    "zero stride": np.broadcast_to(BLOCK[0, :6], (4, 6)),
}

VIEWS = [
    lambda x: (x[1:], x[:, ::-1], x[-1], x[..., 1], x[None, :, None], x[1:-1, 4:0:-2], x[9:], x[-99:99], x[1, 2, ...]),
    lambda x: (x.T, x.transpose(1, 0), np.swapaxes(x[None], 0, 2), np.moveaxis(x[None], 0, -1), x.mT),
    lambda x: (np.expand_dims(x, (0, 2)), x[:1].squeeze(0), np.flip(x), np.fliplr(x), np.asarray(x)),
    lambda x: (np.broadcast_to(x[0], (2, 6)), x.diagonal(), np.diagonal(x, -1), np.diagonal(x, 9)),
    lambda x: (x.reshape(-1), x.reshape(2, 2, 6), x.reshape(3, -1), x.reshape(-1, 2, 3), x.T.reshape(-1)),
    lambda x: (x.ravel(), x.flatten(), np.ascontiguousarray(x), x[::2].ravel(), x.copy(), np.copy(x)),
]


def _leaves(views):
    return lambda x: [view * 2 for view in views(x)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_returned_views(layout):
    check_all(VIEWS, (LAYOUTS[layout],), opt=1)


@pytest.mark.parametrize("layout", ["rows apart", "transposed"])
def test_computing_from_views(layout):
    check_all([_leaves(views) for views in VIEWS], (LAYOUTS[layout],), opt=1)


def test_views_of_a_temporary_share_with_each_other():
    def views(x):
        y = x + 1
        return y, y.T, y[1:, ::2], y.reshape(-1), y.T.reshape(-1), y.diagonal(), y[0, 0]

    check(views, (LAYOUTS["contiguous"],), (LAYOUTS["transposed"],))


def test_a_write_through_reshape_reaches_the_base_when_numpy_does():
    def bump(x):
        x.reshape(-1)[::5] += 100
        x.ravel()[1] = -1
        return x.sum()

    check(bump, *((x,) for x in LAYOUTS.values()), opt=1)


def test_slice_bounds_that_are_passed_in():
    bounds = [(1, 4), (2, 9), (-3, -1), (4, 1), (-20, 20), (0, 0)]
    check(lambda x, a, b: (x[a:b] + 0, x[b:a:-2] + 0), *((np.arange(10), a, b) for a, b in bounds), opt=1)


def test_slice_bounds_from_data():
    bounds = [(a, b) for a in range(-7, 8) for b in range(-7, 8)]
    jitted = check(
        lambda x, at: (x[at[0] : at[1]] + 0, x[at[0] : at[1] : -2].sum()),
        *((np.arange(5), np.array(pair)) for pair in bounds),
    )
    assert jitted.cache_info().variants == 1


def test_one_variant_serves_sizes_and_row_strides():
    jitted = check(lambda x: x.reshape(len(x), -1, 2).sum(2).T, (sample((5, 6)),), (sample((9, 40))[:, :20],))
    assert jitted.cache_info().variants == 1


def test_splitting_several_axes_divides_no_index():
    def pool(x):
        b, h, w = x.shape
        return x.reshape(b, h // 2, 2, w // 2, 2).max((2, 4)), x.reshape(b, h // 2, 2, -1, 2).sum((2, 4))

    x = sample((3, 6, 10))
    jitted = check(pool, (x,), (sample((2, 4, 4)),), opt=1)
    assert jitted.cache_info().variants == 1
    assert not any(sign in kernel.c for kernel in jitted.inspect(x).kernels for sign in ("%", "pj_mod", "pj_div"))


def test_reshape_to_sizes_that_agree_only_by_chance():
    shapes = [(4, 6, 4, 6), (4, 6, 3, 8), (0, 6, 0, 5), (4, 6, 4, 5), (1, 6, 6, 1), (4, 6, -1, 3), (0, 6, 0, -1)]
    check(lambda x, p, q: x.reshape(p, q) + 1, *((sample((n, m)), p, q) for n, m, p, q in shapes), opt=1)


def test_attributes():
    check(lambda x: (x.shape, x.size, x.ndim, x.dtype, x.itemsize, x.nbytes, len(x), np.size(x, 1)), (BLOCK,))


def test_errors():
    functions = [
        lambda x: x[3],
        lambda x: x[0, -6],
        lambda x: x[0, 0, 0],
        lambda x: x[..., ...],
        lambda x: x[::0],
        lambda x: x[1.0],
        lambda x: x[:1.5],
        lambda x: x.reshape(4, 4),
        lambda x: x.reshape(-1, -1),
        lambda x: x.reshape(-1, 2),
        lambda x: x.transpose(0, 0),
        lambda x: x.squeeze(0),
        lambda x: np.broadcast_to(x, (5, 5)),
        lambda x: x[0].mT,
        lambda x: len(x[0, 0]),
    ]
    check_errors(functions, sample((3, 5)))
