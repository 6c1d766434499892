"""The whole surface: a sample of the sweep of ufuncs, and the page that lists what is supported."""

import numpy as np
import pytest
import supported
import sweep

from polyjit.ops.numpy import ufuncs

NAMES = ["astype", *sweep.UFUNCS]


def test_every_numeric_ufunc_is_defined():
    assert set(sweep.UFUNCS.values()) <= set(ufuncs.KERNELS)


@pytest.mark.parametrize(
    ("dtypes", "names"),
    [
        ("float32", NAMES),
        ("int8", NAMES[::2]),
        ("uint64", NAMES[1::2]),
        ("float16", [*NAMES[::5], "nextafter", "spacing"]),
        ("complex128", NAMES),
        ("int64,uint64", NAMES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ufuncs_on_edge_values(dtypes, names):
    count, differences = sweep.sweep(dtypes, names, opt=1)
    assert count > 10 and not differences


def test_the_sweep_notices_a_wrong_kernel(monkeypatch):
    monkeypatch.setitem(ufuncs.KERNELS, np.negative, lambda x: 0 - x)
    monkeypatch.setitem(ufuncs.KERNELS, np.expm1, lambda x: ufuncs.KERNELS[np.exp](x) - 1)
    _, differences = sweep.sweep("float64", ["negative", "expm1", "exp"], opt=1)
    assert [line.partition("(")[0] for line in differences] == ["negative", "expm1"]


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="the page lists functions of NumPy 2.2")
def test_the_page_is_current():
    assert supported.PAGE.read_text() == supported.current_page(), "run scripts/supported.py"
