"""Arrays as users have them, each after a call with a plain one, so that the fast path has to tell them apart."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from compare import assert_same, check, sample

import polyjit

X = sample((5, 6))


def field(values, padding):
    """The values as a field of a record array."""
    records = np.zeros(values.shape, [("padding", padding), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def reads(x):
    return x * 2, x.sum(axis=0), x[1:, ::2]


def updates(x, y):
    x[1:] += y[:-1]
    return x[0]


def test_every_layout_is_read():
    swapped = X.astype(X.dtype.newbyteorder())
    others = [np.asfortranarray(X), swapped, field(X, "u1"), field(X, "f8"), read_only(X)]
    check(reads, (X,), *[(x,) for x in others], opt=1)


def test_a_complex_field_steps_by_less_than_its_size():
    z = sample(7, complex)
    check(lambda z: z * 2, (field(z, "f8"),), opt=1)


def test_every_layout_is_written():
    swapped = X.astype(X.dtype.newbyteorder())
    calls = [(X, -X), (swapped, X), (X, swapped), (field(X, "u1"), X), (read_only(X), X), (read_only(swapped), X)]
    check(updates, *calls, opt=1)


def test_overlapping_arguments_see_each_others_writes():
    base = sample((7, 6))
    calls = [
        (X, -X),
        (X, X),
        (base[1:6], base[:5]),
        (base[:5], base[2:]),
        (X, X[::-1]),
        (X, np.broadcast_to(X[1], X.shape)),
    ]
    check(lambda x, y: (updates(x, y), y.sum()), *calls, opt=1)


def test_swapped_and_unaligned_arguments_may_overlap():
    swapped, packed = X.astype(X.dtype.newbyteorder()), field(X, "u1")
    check(updates, (swapped, swapped), (swapped, swapped[::-1]), (packed, packed), opt=1)
    with pytest.raises(polyjit.CompileError, match="unaligned array overlaps"):
        polyjit.jit(updates, strict=True)(packed, packed[::-1])


@pytest.mark.parametrize("dtype", [">f8", ">c8", ">f2", ">i2"])
def test_swapped_and_packed_arguments_are_updated_in_vectors(dtype):
    def update(a, i):
        a[i] += 1
        a[i, ::2][a[i, 1::2].real > 0] = 7
        return a[i].real.max(), a[0].view(np.uint8)[1]

    a = sample((3, 38), dtype[1:]).astype(dtype)
    rows = np.zeros(3, [("tag", "u1"), ("row", dtype, 38)])["row"]
    rows[...] = a
    check(update, (a, 1), (rows, 1))


def filtered(a, steps):
    for step in range(steps):
        a = a[a != step]
    return a[a > 0], a.dtype


def exchanged(a, steps):
    b = a.copy()
    for _ in range(steps):
        a, b = b, np.roll(a, 1)
    return a.copy(), b.copy().view(np.uint8)


def chosen(a, steps):
    return (a if a[0] > steps else a[::-1]).copy(), (a, a[::-1])[int(a[1]) % 2].copy()


@pytest.mark.parametrize("function", [filtered, exchanged, chosen, lambda a, _: (copy.copy(a), copy.deepcopy([a]))])
def test_the_byte_order_passes_through_loops_branches_and_copies(function):
    a = np.arange(9).astype(np.dtype(int).newbyteorder())
    check(function, (a, 0), (a, 3), (a[::-1].copy(), 2), opt=1)


def test_threads_fill_their_own_rows_of_a_swapped_array():
    fill, a = polyjit.jit(lambda a, i: a[i].fill(i + 1), strict=True), np.zeros((16, 100_000), ">f8")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, [a] * 16, range(16)))
    assert (a == np.arange(1, 17)[:, None]).all()


def test_the_rows_of_a_packed_record_are_contiguous():
    def scale(x):
        x.reshape(len(x), -1)[:, 1::2] *= 2
        return x[0].flags.c_contiguous, x.flags.c_contiguous

    records = np.zeros(5, [("tag", "u1"), ("block", "f8", (2, 3))])
    records["block"] = sample((5, 2, 3))
    check(scale, (records["block"],), (records["block"][:, :, :2],), opt=1)


def test_a_memory_map_is_read_and_written(tmp_path):
    mapped = np.memmap(tmp_path / "data", X.dtype, "w+", shape=X.shape)
    mapped[:] = X
    want = X.copy()
    updates(want, X)
    assert isinstance(polyjit.jit(updates, strict=True, opt=1)(mapped, X), np.memmap)
    mapped.flush()
    assert_same(np.fromfile(tmp_path / "data").reshape(X.shape), want)


def mapped(path, mode, start=0, count=100):
    if not path.exists():
        np.arange(2000.0).tofile(path)
    return np.memmap(path, float, mode, offset=8 * start, shape=(count,))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, any two maps are taken to be of one file")
@pytest.mark.parametrize("form", [lambda array: array, lambda array: np.asarray(array)[:]])
def test_two_maps_of_one_file_overlap(tmp_path, form):
    def mirror(source, target):
        target[:] = source[::-1] * 2

    one, other, link = tmp_path / "one", tmp_path / "other", tmp_path / "link"
    f = polyjit.jit(mirror, strict=True, opt=1)
    f(np.ones(100), np.ones(100))
    apart = [
        (mapped(one, "r"), mapped(other, "r+")),
        (mapped(one, "r", 1000), mapped(one, "r+", 1100)),
        (mapped(one, "r"), mapped(one, "c")),
    ]
    for source, target in apart:
        f(form(source), form(target))
        assert_same(np.array(target), np.array(source)[::-1] * 2)
    assert f.cache_info().variants == 2
    link.hardlink_to(one)
    for source in (mapped(link, "r", 450), mapped(one, "c", 599)):
        with pytest.raises(polyjit.CompileError, match="maps of the same part of a file"):
            f(form(source), form(mapped(one, "r+", 500)))


def test_more_than_two_to_the_31_elements():
    x = np.zeros(2**31 + 64, np.uint8)  # never touched, so it takes no memory
    x[-2] = 7

    @polyjit.jit(strict=True)
    def f(x, at):
        x[len(x) - 8 :] += 1
        return x[at], x.reshape(-1, 64)[-1].sum(), x.size

    assert_same(f(x, np.array([2**31 + 62, 0])), (np.array([8, 0], np.uint8), np.uint64(15), 2**31 + 64))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: np.ma.masked_less(X, 0), "`x` is a `MaskedArray`"),
        (lambda: np.matrix(X), "`x` is a `matrix`"),
        (lambda: X.astype(object), "`x` has the dtype object"),
        (lambda: X.astype(np.longdouble), "`x` has the dtype"),
        (lambda: pd.Series(X.ravel()), "`x` is a `Series`"),
    ],
)
def test_arrays_with_rules_of_their_own_fall_back(make, reason):
    f = polyjit.jit(lambda x: x * 2, opt=1)
    assert_same(f(X), X * 2)
    with pytest.warns(polyjit.FallbackWarning, match=reason):
        result = f(make())
    assert type(result) is type(make() * 2) and np.all(result == make() * 2)
    assert_same(f(X), X * 2)
    assert f.cache_info().fallbacks == 1


@pytest.mark.parametrize("use", [lambda x, s: x[s == "a"], lambda x, s: x[s], lambda x, s: np.where(s, x, 0)])
def test_a_refused_array_is_named_wherever_it_is_used(use):
    with pytest.raises(polyjit.CompileError, match="`s` has the dtype <U1"):
        polyjit.jit(use, strict=True)(X, np.array(list("abcab")))


def test_the_bytes_of_a_swapped_array_are_seen_as_they_lie():
    check(lambda x: x.view(np.int64) + 1, (X.astype(X.dtype.newbyteorder()),), opt=1)
