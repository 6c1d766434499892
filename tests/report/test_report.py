"""A `Program`'s repr, its profile and its HTML."""

import re
import runpy
from xml.etree import ElementTree

import numpy as np
import pytest
from compare import assert_same

import polyjit
from polyjit.report.work import work
from polyjit.text import words

X = np.random.default_rng(0).random((40, 50), np.float32)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def two_layers(x, w, index, counts):
    product = x @ w
    doubled = product * 2
    centred = doubled - doubled.mean(axis=0)
    np.add.at(counts, index, centred[:, 0])
    return centred.max(axis=1)


def jacobi(a, b, steps):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[2:]) / 2
        a[1:-1] = (b[:-2] + b[2:]) / 2


def inspect(function, *args, opt=2):
    return polyjit.jit(function, strict=True, opt=opt).inspect(*args)


def layers():
    return inspect(two_layers, X, X.T.copy(), np.arange(40) % 5, np.zeros(5, np.float32))


def line_of(function, offset):
    return function.__code__.co_firstlineno + offset


def parsed(program):
    """The page is well formed enough for an XML parser, apart from its style sheet."""
    return ElementTree.fromstring(re.sub(r"(?s)<style>.*?</style>", "", program._repr_html_()))


def test_library_call_is_named_everywhere():
    program = inspect(lambda x: np.linalg.inv(x * 2) + 1, np.eye(3), opt=1)
    (name,) = program.library_calls
    assert f"Library call {name}, from test_report.py" in program.explain()
    assert "1 library call" in repr(program)
    assert f"Library call {name}" in program._repr_html_()
    assert [kernel.calls for kernel in program.profile().kernels] == [1] * len(program.kernels)


def test_a_notebooks_cell_is_called_one():
    lines = [("/tmp/ipykernel_77/1957615815.py", 3), ("/src/model.py", 4), ("/src/model.py", 5)]
    assert words.places(lines) == "model.py:4-5; cell-1957:3"


def test_arrays_of_one_name_are_told_apart_in_the_accesses():
    def twice(x):
        x = np.exp(x)
        return x / x.sum()

    text = "".join(parsed(inspect(twice, X, opt=1)).itertext())
    assert re.search(r"writes +\{ S0\[i0, i1\] -> x\d\[", text) and re.search(r"reads +\{ S0\[i0, i1\] -> x\[", text)


def test_repr():
    first, second = repr(inspect(softmax, X)).splitlines()
    assert re.fullmatch(r"<Program softmax: 1 kernel, [\d,]+ bytes of scratch, opt=2", first)
    assert re.fullmatch(r"  softmax_k0  test_report.py:\d+-\d+  reads x; writes out>", second)


TALLY = np.zeros(3)


def test_profile_changes_no_array():
    def update(a, b):
        a += b
        TALLY[0] += 1

    x = np.arange(9.0)
    (kernel, *_) = inspect(update, x[:0:-1], x[:-1], opt=1).profile().kernels
    assert kernel.seconds > 0
    assert_same((x, TALLY), (np.arange(9.0), np.zeros(3)))


def test_profile_rates_follow_from_the_work():
    program = layers()
    profile = program.profile()
    assert [kernel.name for kernel in profile.kernels] == [kernel.name for kernel in program.kernels]
    product = profile.kernels[0]
    assert product.gigaflops_per_second * product.seconds * 1e9 == pytest.approx(2 * 40 * 50 * 40, rel=0.05)
    assert product.gigabytes_per_second * product.seconds * 1e9 == pytest.approx(4 * (2 * 40 * 50 + 40 * 40))
    assert 0 < product.seconds < profile.seconds
    assert re.match(r"kernel +time +share +calls +GB/s +GFLOP/s +source\ntwo_layers_k0 ", str(profile))


def test_work_of_triangular_and_endless_loops():
    def triangle(a):
        for i in range(len(a)):
            for j in range(i):
                a[i, j] *= 2

    def halve(x):
        while x[0] > 1:
            x /= 2

    program = inspect(triangle, np.ones((101, 101)), opt=1)
    assert work(program._overview.steps[0], program._sizes) == pytest.approx((5050 * 8 * 2, 5050))
    (kernel,) = inspect(halve, np.full(3, 9.0), opt=1).profile().kernels
    assert kernel.gigaflops_per_second is None


def test_html_marks_the_lines_that_match():
    page = parsed(inspect(softmax, X, opt=1))
    marked = {
        mark: ["".join(s.itertext()) for s in page.iterfind(f".//span[@class='{mark}']")] for mark in ("l0", "l1")
    }
    assert "np.exp(" in marked["l0"][0] and any("pj_exp" in line for line in marked["l0"])
    assert "return e /" in marked["l1"][0] and any("sum += e" in line for line in marked["l1"])
    text = "".join(page.itertext())
    for fact in ("S0[i0, i1] : 0 <= i0 < n and 0 <= i1 < m", "S0[i0, i1] -> x[i0, i1]", "sequence:", "reduce maximum"):
        assert fact in text


def test_html_draws_lifetimes():
    (chart,) = parsed(layers()).iterfind(".//svg[@aria-label='The lifetimes of the temporaries']")
    assert "slot 0" in "".join(chart.itertext())


def test_html_draws_skewed_tiles():
    page = parsed(inspect(jacobi, np.ones(99), np.ones(99), 20))
    before, after = (svg for svg in page.iter("svg") if svg.find(".//circle") is not None)

    def row_starts(svg):
        dots = [(float(dot.get("cy")), float(dot.get("cx"))) for dot in svg.iter("circle")]
        return len(dots), len({min(x for y, x in dots if y == row) for row, _ in dots})

    assert row_starts(before) == (48, 1)
    assert row_starts(after) == (48, 8)
    assert not before.findall("rect") and len(after.findall("rect")) > 2
    assert len(before.findall("path[@class='arrow']")) == 4


def test_html_draws_every_parallel_nest_with_the_same_rows():
    page = parsed(inspect(lambda x: np.exp(x) / np.exp(x).sum(axis=0), np.ones((20, 20))))
    groups = [group.findall("circle") for group in page.iter("g")]
    assert {len({dot.get("cy") for dot in dots}) for dots in groups if dots} == {6}


def test_html_escapes_the_users_text_and_needs_no_network(tmp_path):
    attack = '<script>alert("&")<\\script>é'
    path = tmp_path / f"{attack}.py"
    path.write_text(f"def f(d):\n    return d[{attack!r}] - d[{attack!r}].max(0).sum()  # {attack}\n", encoding="utf-8")
    function = runpy.run_path(path)["f"]
    function.__name__ = attack
    program = inspect(function, {attack: X}, opt=0)
    html = program._repr_html_()
    assert html.isascii()
    assert not re.search(r"<script|https?:|url\(|@import|src=|href=", html)
    assert f"# {attack}" in "".join(parsed(program).itertext())


def test_html_can_be_read_without_its_style_sheet_and_pictures():
    """Which is what Jupyter leaves of it in a notebook that is not trusted."""
    program = inspect(softmax, X, opt=1)
    page = parsed(program)
    assert program.kernels[0].c in ["".join(listing.itertext()) for listing in page.iter("pre")]
    assert all("background-color" in line.get("style") for line in page.iterfind(".//span[@class='l0']"))
    assert len(page.findall(".//div[@style='display:none']/svg")) == len(page.findall(".//svg")) > 0


def test_a_hundred_kernels_start_folded():
    def long(x):
        for _ in (None,) * 100:
            x = x * x
        return x

    program = inspect(long, X, opt=0)
    assert len(program._overview.steps) == 100
    assert not parsed(program).findall(".//details[@open]")
    assert len(program._repr_html_()) < 600_000
    assert len(repr(program).splitlines()) < 20
