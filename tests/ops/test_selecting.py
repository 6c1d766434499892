"""Selection by a mask, and the positions of one."""

import mmap
import pickle
import tempfile

import numpy as np
import pytest
from compare import check, sample
from structure import code

import polyjit

RNG = np.random.default_rng(0)


def masks(n):
    """Empty, sparse, mixed, dense and full ones, and runs that start and end inside a word."""
    chance, place = RNG.random(n), np.arange(n)
    return [*(chance < share for share in (0, 0.002, 0.04, 0.5, 0.97, 1)), place % 333 < 200, place == n - 1]


def test_every_width_and_density():
    def select(mask, *arrays):
        return np.flatnonzero(mask), [x[mask] for x in arrays], [x[::-1][mask] + 1 for x in arrays[:2]]

    calls = [
        (mask, *(sample(n, dtype, high=99) for dtype in ("u1", "i2", "f4", "f8", "c8")))
        for n in (70_001, 4096, 129, 64, 63)
        for mask in masks(n)
    ]
    assert check(select, *calls).cache_info().variants == 1


@pytest.mark.parametrize("opt", [0, 2])
def test_masks_of_several_axes_and_any_layout(opt):
    def select(x, mask):
        return x[mask], x[mask[..., 0]], x[:, mask[0]], np.nonzero(mask), x[np.nonzero(mask)], np.flatnonzero(x)

    x = sample((9, 14, 22))
    check(select, (x, x > 0), (x[:, ::2, 1:], x[:, 1::2, 1:] > 5), (x[:0], x[:0] > 0), opt=opt)


def test_any_byte_but_zero_is_true():
    mask = (RNG.integers(0, 256, 1000) * (RNG.random(1000) < 0.5)).astype(np.uint8).view(bool)
    check(lambda x, mask: (x[mask], x[::2][mask[::2]]), (sample(1000).astype(">f8"), mask))


def test_a_selection_is_of_the_mask_as_it_was():
    def select(x, mask):
        at = np.flatnonzero(mask)
        mask[::2] = True
        x[at] = x[mask][: len(at)]
        return at

    check(select, (sample(300), sample(300) > 3))


def test_selections_by_one_mask_share_it_and_store_no_positions():
    def select(x, y, mask):
        return x[mask], np.exp(y[mask]) * x[mask], y[np.flatnonzero(mask)]

    args = sample(100_000), sample(100_000, np.float32), sample(100_000) > 0
    program = check(select, args, rtol=1e-6).inspect(*args)
    assert code(program).count("pj_pack_batch") == 1 and "pj_select" not in code(program)
    assert "pj_fail" not in program.c and program.scratch_bytes < len(args[0])


def test_the_ends_of_a_selection_need_none_of_the_rest():
    def span(labels, k):
        at = np.flatnonzero(labels == k)
        return at[-1] - at[0]

    labels = sample(5000, np.int8)
    assert "pj_select_batch" not in check(span, (labels, 3), (labels, 99)).inspect(labels, 3).c


def test_a_mask_that_is_only_counted_is_not_stored():
    program = check(lambda x: x[x > 0].mean(), (x := sample(100_000),)).inspect(x)
    assert "pj_pack" not in program.c and program.scratch_bytes < 4096


def test_positions_in_a_longer_mask_are_checked():
    def select(x, mask):
        return x[np.flatnonzero(mask)]

    check(select, (sample(9), np.arange(20) < 5), (sample(9), np.arange(20) < 15), (sample(30), np.arange(20) < 15))


def test_a_large_selection_keeps_its_memory_without_a_copy():
    select, x = polyjit.jit(lambda x, limit: x[x >= limit], strict=True), np.arange(200_000.0)
    first, second, small = select(x, 5), select(-x, -199_000), select(x, 199_990)
    polyjit.release_scratch()
    first += 1
    assert (first == x[5:] + 1).all() and (second == -x[:199_001]).all() and small.flags.owndata
    assert not first.flags.owndata and (pickle.loads(pickle.dumps(second)) == second).all()


def test_pixels_in_reverse():
    def mirror(image):
        return image[:, ::-1].copy(), image[::-1, ::-1, ::-1] * 0.5

    images = [sample((2, n, channels), np.uint8, high=255) for n, channels in [(1500, 3), (70, 3), (1025, 4)]]
    assert "reversed, then taken apart" in check(mirror, *((x,) for x in images)).inspect(images[0]).c


def test_both_parts_of_a_complex_result_are_written_in_one_pass():
    x = sample((40, 50))
    assert len(check(lambda x: x.astype(complex), (x,)).inspect(x).kernels) == 1


def test_the_gradient_of_a_selection():
    gradient = polyjit.jit(polyjit.grad(lambda x: x[x > 0].cumsum().sum()), strict=True)
    assert gradient(np.array([1.0, -1, 2, 3, 0])).tolist() == [3, 0, 2, 1, 0]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.float32, np.int64])
def test_a_search_finds_the_first_of_several_wherever_it_lies(dtype):
    def search(x):
        rows = x[: len(x) // 3 * 3].reshape(3, -1)
        return x.argmax(), (~(x > 0)).argmin(), x.any(), (x == 0).all(), rows.argmax(axis=1), (rows + rows).argmax()

    def with_peaks(n, at):
        x = np.zeros(n, dtype)
        x[at::7001] = 1
        return (x,)

    places = [(n, at) for n in (3, 127, 129, 8193, 20_000) for at in (0, n // 2, n - 1, n)]
    long = [(5_000_001, at) for at in (1 << 20, 3_000_000, 5_000_000, 5_000_001)]
    check(search, *(with_peaks(n, at) for n, at in places + long))


def test_the_position_of_a_nan_or_of_the_limit_of_a_byte():
    x, levels = sample((70, 301), np.float32), sample(30_000, np.uint8, high=250)
    x[[40, 41], [300, 0]], levels[[2000, 9000]] = np.nan, 255
    check(lambda x, b: (x.argmax(), x.T.argmin(), x[:, 1:].argmin(), b.argmax(), b.max(), b.argmin()), (x, levels))


def test_any_reads_no_further_than_it_must():
    """The rest of the array is a part of a file that does not exist, which would kill the process."""
    with tempfile.TemporaryFile() as file:
        file.truncate(1 << 26)
        flags = np.frombuffer(mmap.mmap(file.fileno(), 1 << 26), bool)
        flags[1_500_000] = True
        file.truncate(1 << 22)
        search = polyjit.jit(lambda m, rows: (m.any(), m.argmax(), rows.any(), (~m).all()), strict=True)
        assert search(flags, flags.reshape(1024, -1)) == (True, 1_500_000, True, False)


@pytest.mark.parametrize("shape", [(500, 1), (9, 50, 1, 1)])
def test_an_axis_of_length_one_gets_no_vectors(shape):
    def scale(x):
        return np.sqrt(x * x + 1) / x.max(axis=tuple(range(x.ndim - 1)))

    x = sample(shape)
    assert check(scale, (x,)).inspect(x).graph.partition("\n")[0].count(", 1") == shape.count(1)
