"""Joining, splitting, rolling and padding."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample


def test_joining():
    functions = [
        lambda a, b: (np.concatenate([a, b]), np.concatenate((a, a[:, :1], a * 2), -1), np.concatenate([a, b], None)),
        lambda a, b: (np.stack([a, -a]), np.stack([a, a, a], -1), np.stack([a.sum(), 1]), np.concatenate([a])),
        lambda a, b: (np.vstack([a, b.sum(0)]), np.hstack([a.sum(0), 1]), np.column_stack([a, a.sum(1)])),
        lambda a, b: (np.append(a, 1), np.concatenate([a, b], dtype="f4"), np.concatenate([b, a]).sum(0)),
    ]
    check_all(functions, (sample((3, 19)), sample((2, 19), int)), (sample((0, 5)), sample((1, 5), int)))


def test_joining_many_pieces():
    check(lambda x: np.concatenate([x[k : 2 * k] for k in range(20)]), (sample(50),), opt=1)


def test_splitting():
    functions = [
        lambda x: np.split(x, 2),
        lambda x: [part + 1 for part in np.split(x, [1, -2, 99], axis=1)],
        lambda x: [part.sum() for part in np.array_split(x, 3, -1)],
    ]
    check_all(functions, (sample((4, 7)),), (sample((6, 2)),), (sample((5, 9)),), opt=1)


def test_rolling():
    functions = [
        lambda x, k: (np.roll(x, 1, 0), np.roll(x, -2, 1), np.roll(x, k, 1), np.roll(x, k), np.roll(x, 0, 0)),
        lambda x, k: (np.roll(x, (1, k), (0, 1)), np.roll(x, (1, 2), 1), np.roll(x, 1, 0) + np.roll(x, -1, 1)),
    ]
    check_all(functions, *((sample((4, 19)), k) for k in (3, -40, 0)), (sample((0, 1)), 2), opt=1)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_padding(mode):
    functions = [
        lambda x, k: np.pad(x, 1, mode),
        lambda x, k: np.pad(x, ((0, 0), (k, 2)), mode),
    ]
    check_all(functions, (sample((4, 9)), 3), (sample((1, 3)), 11), opt=1)


def test_padding_with_constants():
    functions = [
        lambda x: np.pad(x, (1, 2), constant_values=2.7),
        lambda x: np.pad(x, [(1, 0), (2, 1)], constant_values=((1, 2), (3, 4))),
        lambda x: np.pad(x[:0], [[1], [2]], constant_values=x[0, 0]),
    ]
    check_all(functions, (sample((3, 5), int),), opt=1)


def test_pieces_fuse_with_their_consumer():
    x = sample((50, 64))
    program = check(lambda x: np.concatenate([-x[:, 32:], x[:, :32]], 1) * x, (x,)).inspect(x)
    assert (len(program.kernels), program.scratch_bytes) == (1, 0)


def test_errors():
    functions = [
        lambda x: np.concatenate([x, x.T]),
        lambda x: np.concatenate([x, x[0]]),
        lambda x: np.concatenate([]),
        lambda x: np.concatenate([x, x], dtype=int),
        lambda x: np.stack([x, x[1:]]),
        lambda x: np.split(x, 2),
        lambda x: np.roll(x, 1, 2),
        lambda x: np.pad(x, -1),
        lambda x: np.pad(x, 1.0),
        lambda x: np.pad(x[:0], 1, "edge"),
    ]
    check_errors(functions, sample((3, 5)))


def _joins(c, f, t):
    stacks = [np.stack([f, f], axis) for axis in (0, 1, 2)] + [np.stack([t, t], 2), np.stack([f, c]), np.array([f, f])]
    others = [np.hstack([f, f[:, :1]]), np.vstack([f, f]), np.concatenate([t, t], 1), np.roll(t, 1, 0), np.pad(f, 1)]
    return [*stacks, *others, np.pad(t, 1), np.vstack([np.broadcast_to(c[0], c.shape)] * 2)]


def _write_through_reshape(f):
    joined = np.stack([f, f, f], -1) > 0
    joined.reshape(len(f), -1)[:, 1] = False
    return joined


def test_a_join_has_the_layout_of_numpy_which_decides_whether_a_reshape_copies():
    args = sample((4, 5)), sample((5, 4)).T, sample((3, 4, 5)).transpose(1, 0, 2)
    results = check(_joins, args, opt=1)(*args)
    assert [result.strides for result in results] == [result.strides for result in _joins(*args)]
    check(_write_through_reshape, args[:1], args[1:2], opt=1)
