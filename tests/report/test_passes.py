"""`Program.passes` shows the loops after each pass."""

import re

import numpy as np

import polyjit


def rows(x, out):
    for i in range(x.shape[0]):
        if out[i] > 0:
            out[i] = np.exp(x[i]).sum()


def test_each_pass_has_a_name_and_a_tree():
    passes = polyjit.jit(lambda x: (x * 2).sum(axis=1)).inspect(np.ones((50, 60))).passes
    by_name = {step.name: step for step in passes}
    assert len(by_name) == len(passes) and passes[0].name == "lowering"
    assert by_name["array contraction"].tree.splitlines() == [
        "def <lambda>(x: float64[n, m]) -> (out: float64[n]):",
        "  for i in range(n):  # parallel",
        "    out[i] = 0.0",
        "    for j in range(m):  # reduction",
        "      out[i] += x[i, j] * 2.0",
    ]
    assert "vector of" in by_name["vectorisation"].tree and "vector of" not in by_name["threads"].tree
    assert re.search(r"^\+ .*# parallel, threads", by_name["threads"].diff, re.MULTILINE)
    assert not by_name["time tiling"].changed and not by_name["time tiling"].diff
    assert re.search(r"vectorisation +\+\d+ -\d+", repr(passes))


def test_a_lower_level_runs_fewer_passes_and_the_disk_cache_hides_none():
    args = np.ones((5, 6)), np.ones(5)
    first, again = (polyjit.jit(rows, opt=1).inspect(*args) for _ in range(2))
    assert [step.tree for step in first.passes] == [step.tree for step in again.passes]
    assert "vectorisation" not in [step.name for step in first.passes]


def test_a_value_that_is_used_twice_is_printed_once():
    def mix(x):
        for _ in (None,) * 40:
            x = x ^ (x >> 3)
        return x

    assert len(polyjit.jit(mix, opt=1).inspect(np.arange(9)).passes[0].tree) < 5000


def test_the_view_marks_each_change_and_keeps_text_as_text():
    def f(x):
        return x[x < 3].sum()

    f.__name__ = "<script>"
    program = polyjit.jit(f).inspect(np.ones(99))
    for page in (program.passes._repr_html_(), program._repr_html_()):
        assert page.count('type="radio"') == sum(step.changed for step in program.passes) > 3
        assert "<script" not in page and "<small>+ </small>" in page and "<small>- </small>" in page
