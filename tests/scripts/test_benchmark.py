"""The benchmark's figures mean what they say."""

import numpy as np
import pytest

from bench import runner, table
from bench.runner import Result
from bench.worker import agrees

X = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize("wrong", [X * 1.001, X * np.nan, X[None], None, (X,)])
def test_wrong_results_are_caught(wrong):
    assert agrees([X * (1 + 1e-6), None], [X, None])
    assert not agrees([wrong, None], [X, None])


def test_ratio_is_to_the_fastest_peer_that_worked():
    ours = Result([0.001, 0.001, 0.5])
    results = {
        "a": {"numpy": Result([0.02]), "jax": Result([0.008]), "polyjit": ours},
        "b": {"numpy": Result([0.002]), "jax": Result(failure="wrong"), "polyjit": ours},
        "c": {"numpy": Result([0.002]), "polyjit": Result(failure="n/a")},
    }
    assert [table.ratio(row) for row in results.values()] == [8, 2, None]
    assert "over 2 of 3 workloads: **4.00**, lowest 2.00" in table.render(results, ["numpy", "jax", "polyjit"])


def test_write_replaces_only_the_marked_part(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- table -->\nold\n<!-- /table -->\nafter\n")
    table.write(page, "table", r"new \1")
    assert page.read_text() == "before\n<!-- table -->\nnew \\1\n<!-- /table -->\nafter\n"


def test_one_engine_failing_leaves_the_others_measured(monkeypatch):
    monkeypatch.setattr(runner, "TURN_SECONDS", 0.01)
    row = runner.measure("softmax_tiny", ["expert", "numpy"])  # no expert wrote this one
    assert row["expert"].failure == "n/a"
    assert len(row["numpy"].turns) == runner.ROUNDS
    assert row["numpy"].seconds > 0
