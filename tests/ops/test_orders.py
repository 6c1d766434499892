"""The order of a result's axes in memory, which decides whether a reshape of it is a view."""

import numpy as np
import pytest
from compare import check, sample

import polyjit


def _results(x, t, i, j):
    return [
        *(x[:, i], t[:, i], t[..., i], t[i], t[:, i, i], t[i, :, i], x[:, j], x[j, j], x[:, i > 0], t[0, :, i]),
        *(np.take(x, i, 1), np.take_along_axis(x, j, 1), np.compress(i > 0, x, 1), np.choose(j % 2, [x, -x])),
        *(np.delete(x, 1, 1), np.delete(x, [1], 1), np.delete(x, [0, 2], 1), np.delete(t, slice(1, 2), 1)),
        *(np.insert(x, 1, 0, 1), np.tile(x, 1), np.pad(x, 1), np.triu(t), np.select([x > 0], [x]), np.round(x, 1)),
        *(np.iscomplex(x), np.isreal(x), np.add.reduceat(t, [0, 2]), t.argmax(1), np.unpackbits(j.astype("B"), 0)),
        *(t[None].repeat(4, 0).T @ x, np.dot(x, 2.0), np.vecdot(t, t), np.linalg.multi_dot([x, x, x])),
        *(np.einsum("ij,jk->ki", x, x), np.einsum("ij,jk", x, x, optimize=True), np.einsum(t, [0, 1, 2], [2, 0])),
        *(np.sort(x), np.median(t, 1), np.unique(x, axis=1), np.vectorize(abs, otypes=[float])(x)),
        *(np.array(np.broadcast_to(i, x.shape)), np.zeros_like(np.broadcast_to(i, x.shape))),
    ]


def _after_a_write(x, t, i, j):
    results = _results(x, t, i, j)
    results[0].reshape(-1)[0] = 99
    return results


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "rotated": lambda array: np.moveaxis(array, 0, -1),
    "gaps": lambda array: array.repeat(2, 0)[::-2].T,
}


@pytest.mark.parametrize("arrange", LAYOUTS.values(), ids=LAYOUTS)
def test_results_have_the_order_of_numpy_once_a_write_could_tell(arrange):
    x, t, j = (arrange(a) for a in (sample((4, 4), low=1), sample((4, 4, 4), low=1), sample((4, 4), int, 0, 0, 3)))
    args = x, t, np.array([1, 2, 3, 0]), j
    got, want = check(_after_a_write, args, opt=0)(*args), _after_a_write(*args)
    assert [np.argsort(a.strides).tolist() for a in got] == [np.argsort(a.strides).tolist() for a in want]


def test_a_write_through_a_reshape_reaches_a_gather_only_where_it_does_in_numpy():
    def f(x, columns):
        lost, kept, later = x[:, columns], x[:, columns] * 2, x[:, columns]
        lost.reshape(-1)[1] = 99
        kept.T.ravel()[1] = 99
        flat = np.ascontiguousarray(later)
        for k in range(len(x)):
            later[k] += 1
        return lost, kept, later, flat

    x = sample((4, 5))
    check(f, (x, np.array([3, 0, 1])), (x, np.array([2])), (x[:1], np.array([2, 4])), opt=1)


def test_a_gather_and_its_reshape_share_memory_as_in_numpy():
    def f(x, indices):
        rows, columns = x[indices], x[:, indices]
        return rows, rows.ravel(), columns, columns.ravel()

    check(f, (sample((4, 5)), np.array([3, 0, 1])), opt=1)


def test_a_gather_stays_in_c_order_while_nothing_can_tell():
    def f(x, columns):
        picked = x[:, columns]
        return picked, picked.ravel()[1]

    args = sample((4, 5)), np.array([3, 0, 1])
    assert check(f, args, opt=1)(*args)[0].flags.c_contiguous


def test_a_reshape_whose_sharing_data_decides_is_refused_only_if_both_arrays_are_used():
    def clipped(x):
        flat = x[:, x[0] > 0].ravel()
        flat[flat < 0] = 0
        return flat

    def both(x):
        picked = x[:, x[0] > 0]
        picked.ravel()[0] = 0
        return picked

    check(clipped, (sample((4, 9)),), opt=1)
    with pytest.raises(polyjit.CompileError, match="share its memory depends on data"):
        polyjit.jit(both, strict=True)(sample((4, 9)))


def _mark(y):
    y.ravel()[1] = 99
    return y


def test_paths_that_meet_keep_their_own_orders():
    def branch(x):
        y = x + 1
        if y[0, 1] > y[1, 0]:
            y = y.T * 1
        return _mark(y)

    def after_a_loop(x, k):
        for _ in range(k):
            x = x @ x / 8
        return _mark(x)

    def in_a_loop(x, columns, k):
        y = x.copy()
        for t in range(k):
            y.ravel()[t] = -5
            y = y[:, columns]
        return y

    x = np.arange(4.0).reshape(2, 2)
    check(branch, (x,), (-x,), opt=1)
    check(after_a_loop, (x.T, 3), (x, 2), opt=1)
    check(in_a_loop, (sample((2, 3)), np.array([2, 1, 0]), 3), opt=1)


def test_a_list_that_a_loop_fills_is_joined_in_the_order_of_its_items():
    def f(x, k):
        items = []
        for t in range(k):
            items.append(x.T + t)
        joins = np.stack([x.T * t for t in range(k)]), np.stack(items, 1), np.concatenate(items), np.array(items)
        return [_mark(join) for join in joins]

    assert check(f, (sample((3, 4)), 2), (sample((5, 2)), 40), opt=1).cache_info().variants == 1


def test_a_histogram_of_pairs_is_not_contiguous():
    def f(a):
        counts = np.histogram2d(a, a, 3)[0]
        flat = counts.ravel()
        flat /= counts.sum()
        return flat

    def both(a):
        return _mark(np.histogram2d(a, a, 3)[0])

    check(f, (sample(9),), opt=1)
    check(both, (sample(9),), opt=1)


def test_a_write_to_a_reshaped_temporary_changes_no_order():
    def f(x, columns):
        flat = x[:, columns].reshape(-1)
        flat += 1
        return x[:, columns], flat

    args = sample((4, 5)), np.array([3, 0, 1])
    assert check(f, args, opt=1)(*args)[0].flags.c_contiguous
