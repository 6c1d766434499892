"""The comparison with the installed NumPy, which is too slow to run whole."""

import conformance
import numpy as np

from polyjit.ops.core import registry


def test_our_parameters_are_numpys():
    faults = {name: list(conformance.signature_faults(f, ours)) for name, f, _, ours in conformance.supported()}
    assert len(faults) > 400
    assert {name: found for name, found in faults.items() if found} == {}


def test_a_change_in_numpy_shows_as_a_failing_row(monkeypatch):
    def ptp(a, keepdims=False, axis=None):
        return registry.xp.max(a, axis, keepdims=keepdims)

    monkeypatch.setitem(registry.FUNCTIONS, np.ptp, ptp)
    monkeypatch.setattr(conformance, "OWN_POOLS", {np.ptp: [(conformance.V,)]})
    monkeypatch.setattr(conformance, "OPTIONS", {})
    (row,) = conformance.rows(["numpy.ptp"])
    assert "our `keepdims` is where NumPy has `axis`" in row.faults
    assert row.faults[-1].startswith("(float64[4]): Not equal")
