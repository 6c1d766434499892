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
