"""Arrays from pandas, xarray, subclasses and wrappers, and code that was written for Numba."""

import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from compare import assert_same, check, sample
from structure import loops

import polyjit

X = sample(6)


def agree(function, *calls, variants=1):
    jitted = polyjit.jit(function, strict=True, opt=1)
    for args in calls:
        assert_same(jitted(*args), function(*args))
    assert jitted.cache_info().variants == variants
    return jitted


def refuses(function, reason, *args):
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True, opt=0)(*args)


def frame(rows):
    gaps = pd.array([None, *range(rows - 1)], "Int64")
    return pd.DataFrame({"price": sample(rows), "size": sample(rows, int), "gaps": gaps}, index=np.arange(rows) * 2)


def test_the_arrays_of_a_frame_are_inputs():
    def f(table, names):
        price, size = table["price"].to_numpy(), table["size"].values
        total = 0.0
        for k in range(len(table)):
            total += table.price.values[k] * size[k]
        block = table[names].to_numpy(dtype=float) + table.iloc[:, :2].values
        asked = "price" in table, "cost" in table.columns, hasattr(table, "price"), getattr(table, "cost", 1)
        filled = np.asarray(table["gaps"], float), table["gaps"].to_numpy(float, na_value=0)
        return price * size, total, block, table.shape, table.index.values + 1, asked, filled

    agree(f, *((frame(rows), ["size", "price"]) for rows in (7, 12)))


def test_library_code_takes_any_of_them_through_asarray():
    class Labelled(np.ndarray):
        pass

    class Wrapper:
        def __init__(self, values):
            self.values = values

        def __array__(self, dtype=None, copy=None):
            return np.array(self.values, dtype, copy=copy)

    def f(x):
        own = np.array(x, dtype=np.float32)
        own += 1
        return np.asarray(x) * 2, own, isinstance(x, pd.Series)

    holders = pd.Series(X), xr.DataArray(X), X.view(Labelled), np.ma.masked_less(X, 0), Wrapper(X)
    agree(f, *((holder,) for holder in holders), variants=len(holders))


def test_a_write_through_values_reaches_the_object():
    def f(data, k):
        for _ in range(20):
            data["u"].values[1:] += data["u"].isel(x=k).values
        return data.u.data.sum() * data.attrs["gain"] + data.sizes["x"], data.coords["x"].values * 2

    def dataset():
        return xr.Dataset({"u": (("x", "y"), sample((4, 3)))}, {"x": np.arange(4.0)}, {"gain": 0.5})

    got, want = dataset(), dataset()
    assert_same(polyjit.jit(f, strict=True, opt=1)(got, 0), f(want, 0))
    assert_same(got.u.values, want.u.values)


def test_what_has_other_rules_is_refused():
    def stale(field):
        field.values[0] = 5
        return np.asarray(field, np.float32)

    refuses(lambda s: np.exp(s), "`s` is a `Series`, which has its own rules", pd.Series(X))
    refuses(lambda s: s.mean(), "has its own rules", pd.Series(X))
    refuses(lambda x: np.asanyarray(x).sum(), "has its own rules", np.ma.masked_less(X, 0))
    refuses(lambda s, at: s.iloc[at[0]], "take its array first", pd.Series(X), np.array([1]))
    refuses(stale, "makes a copy after an argument is written", xr.DataArray(X.copy()))


def test_numbas_decorators_and_prange_are_looked_through():
    numba = pytest.importorskip("numba")

    @numba.njit(parallel=True)
    def norms(x):
        total = 0
        for i in numba.prange(len(x)):
            total += x[i] * x[i]
        return total, x.argmax()

    def f(x):
        return norms(x * 2)

    jitted = polyjit.jit(f, strict=True, opt=1)
    assert_same(jitted(X), (float((4 * X * X).sum()), int(X.argmax())))
    assert loops(jitted.inspect(X))
    assert_same(polyjit.jit(norms, strict=True, opt=0)(X)[1], int(X.argmax()))
    refuses(f, "computes in float32, which Numba may widen", X.astype(np.float32))
    noise = numba.njit(lambda: np.random.rand())
    refuses(lambda x: x + noise(), "Numba's own random stream", X)


def test_numbas_own_rules_hold_for_zero_divisors_and_math():
    numba = pytest.importorskip("numba")

    def ratio(a, b):
        return a / b + math.sqrt(a)

    for options in ({}, {"error_model": "numpy"}):
        helper = numba.njit(**options)(ratio)
        check(lambda x: helper(float(x[0]), x[1]), *((np.array(x),) for x in ([4.0, 2], [4.0, 0], [-4.0, 2])), opt=0)  # noqa: B023


def test_numba_keeps_the_values_that_a_closure_had():
    numba = pytest.importorskip("numba")
    gain, table = 2.0, np.ones(2)
    scaled, picked = numba.njit(lambda v: v * gain), numba.njit(lambda k: table[k])
    jitted = polyjit.jit(lambda x: scaled(x[0]) + picked(0), strict=True, opt=0)
    assert (scaled(1.0), jitted(np.ones(1))) == (2, 3)
    gain = table[0] = 5.0
    assert jitted(np.ones(1)) == 3
    refuses(lambda x: scaled(x[0]), "keeps the values that its globals had", X)
