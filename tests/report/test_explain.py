"""What `explain` says is what the compiler did."""

import re

import numpy as np
import pytest

import polyjit
from bench.workloads import heat, layernorm, softmax
from polyjit import building

X = np.ones((40, 50), np.float32)
INDEX = np.arange(40) % 5


@pytest.fixture(autouse=True)
def without_the_c_compiler(monkeypatch):
    """Nothing here runs, and building would take most of the time."""

    class Unbuilt:
        from_disk = False

        def __init__(self, code, toolchain, begun):
            pass

        def function(self, name, result, parameters):
            return lambda *args: True

    monkeypatch.setattr(building, "Library", Unbuilt)
    monkeypatch.setattr(building, "begin", lambda *args: None)


def explain(function, *args, opt=2):
    return polyjit.jit(function, strict=True, opt=opt).inspect(*args).explain()


def loops(text):
    return re.findall(r"^ *((?:for|while) .*: .*)", text, re.MULTILINE)


def test_softmax():
    text, first = explain(softmax, X), softmax.__code__.co_firstlineno
    assert f"Kernel softmax_k0, from workloads.py:{first + 1}-{first + 2}" in text
    assert "| e = np.exp(x - x.max(axis=-1, keepdims=True))" in text
    rows, *columns = loops(text)
    assert re.match(r"for i in range\(n\): parallel; a few rows at a time, in stages; on threads", rows)
    assert [re.search(r": (.*); vectorised in \d+ lanes", line)[1] for line in columns] == [
        "a reduction",
        "a reduction",
        "parallel",
    ]
    for fact in (
        "Kept in out",
        "the stack",
        "x does not have many very short rows",
        "x is a 2-D float32 array",
        "x.shape[1] >= 1",
        "capture",
    ):
        assert fact in text
    assert "Shrunk to scalars: max" not in text
    plain = explain(softmax, X, opt=1)
    assert "Shrunk to scalars: max" in plain
    assert not re.search("vectorised|threads", "".join(loops(plain)))


def test_an_array_that_a_pass_widens_has_its_name_in_the_c_and_its_own_line():
    text, first = explain(layernorm, X, X[0], X[0]), layernorm.__code__.co_firstlineno
    assert re.findall(r"computing (\w+): a reduction", text) == ["sum", "sum2"]
    assert re.findall(r"^  sum2? .*\.py:(.*)", text, re.MULTILINE) == [str(first + 1), str(first + 2)]


def test_only_a_loop_that_went_inside_others_is_said_to_have_moved():
    rows, *_ = loops(explain(lambda x: np.log(np.exp(x - x.max(axis=1, keepdims=True)).sum(axis=1)), X))
    assert rows.endswith("lanes outside its inner loops")
    columns, _ = loops(explain(lambda x: np.exp(x).sum(axis=0), X))
    assert "moved innermost and vectorised" in columns


def test_a_product_is_tiled_and_nothing_else():
    text = explain(lambda a, b: np.tanh(a @ b), X, X.T.copy())
    rows, columns, depth = loops(text)
    assert re.search(r"parallel; tiled \(a contraction, in register tiles of \d+ x \d+\); on ", rows)
    assert columns.endswith("parallel; tiled") and depth.endswith("a reduction; tiled")
    assert "added for tiles or threads" in text
    assert "another version" in explain(lambda a, b: np.abs(a) @ b, X, X.T.copy())  # for a row or two


def test_time_tiles():
    steps, rows, columns, *_ = loops(explain(heat, 3, X, X.copy()))
    assert "sequential, as iterations may depend on each other through w; tiled (a wavefront" in steps
    assert rows.endswith("tiled") and "vectorised" in columns


def test_no_index_is_shown_inside_its_namesake():
    def scale(row):
        for i in range(1, len(row)):
            row[i] += row[i - 1]

    def nested(a, w):
        for i in range(len(a)):
            scale(a[i])
            a *= w[i]

    names = [line.split()[1] for line in loops(explain(nested, X, X[0].copy(), opt=1))]
    outer, inner = (function.__code__.co_firstlineno + 1 for function in (nested, scale))
    assert names == [f"i@{outer}", f"i@{inner}", "j", "k"]


def test_a_plan_takes_the_names_that_explain_gives():
    names = [line.split()[1] for line in loops(explain(softmax, X))]
    assert len(set(names)) == 4
    for name in names:
        program = polyjit.jit(softmax, schedule=lambda s, name=name: s.unroll(name, 2)).inspect(X)
        assert program.explain().count(" by 2, because the plan asks for it") == 1


def test_the_trace_is_told_in_order():
    steps = re.findall(r"^  - (\w+) .*, because \w", explain(lambda x: np.exp(x).sum(axis=0), X), re.MULTILINE)
    assert steps[:2] == ["split", "sink"]


def test_an_unrolled_loop_is_told_once():
    def layers(weights, x):
        for w in weights:
            x = x * w
            x = x - x.mean(axis=0)
            x = x / x.max()
        return x

    few, many = (explain(layers, [X[0].copy() for _ in range(count)], X, opt=1) for count in (8, 24))
    assert len(many.splitlines()) < len(few.splitlines()) + 15
    assert "weights[0] is a 1-D float32 array (and 23 more like it)" in many
    assert "more times, on other arrays" in many


def test_only_the_array_that_carries_a_dependence_is_blamed():
    def running(x, total, double):
        for i in range(1, len(x)):
            total[i] = total[i - 1] + x[i]
            double[i] = 2 * x[i]

    (line,) = loops(explain(running, *np.ones((3, 9)), opt=1))
    assert line.endswith("through total")


def test_what_stops_vectors_and_threads():
    *_, check, gather = loops(explain(lambda x, at: x[at][::-1] + 1, X[0], INDEX))
    assert "not vectorised, as it checks an index" in check
    assert "not vectorised, as it reads at irregular positions" in gather
    assert "on one thread, as it has too little work" in explain(lambda: np.arange(100.0) * 2)


def gather(x, at):
    out = np.ones(len(at))
    for i in range(len(at)):
        out[i] += x[at[i]]
    return out


def long_chain(x):
    for _ in (None,) * 20:
        x = np.exp(x - x.max(axis=1, keepdims=True))
    return x


def reversed_later(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[i] = np.exp(x[i])
    for i in range(len(x)):
        x[i] = y[len(x) - 1 - i]


BOUNDARIES = [
    (softmax, (X,), 0, "opt=0 fuses nothing"),
    (lambda x: x / x.max(), (X,), 1, "needs max, which only the whole of this loop gives"),
    (lambda x, at: x[at], (X, INDEX), 1, "checked in full"),
    (gather, (X[0], INDEX), 1, "a loop that checks an index"),
    (long_chain, (X,), 1, "at most 16 statements"),
    (reversed_later, (X[0],), 1, "an element of `y` is written on line"),
    (lambda x, y: (x + 1, y + 1), (X[0], X[1]), 1, "they share no array"),
    (lambda x, w: x @ w @ x, (X, X.T.copy()), 2, "a contraction gets loops of its own"),
    (lambda at: np.ones(at.max()), (INDEX,), 1, "is taken from the data"),
    (lambda x: np.sort(x * 2), (X,), 1, "a library call needs its operands whole"),
]


@pytest.mark.parametrize(("function", "args", "opt", "reason"), BOUNDARIES, ids=[case[-1] for case in BOUNDARIES])
def test_boundaries(function, args, opt, reason):
    assert any(reason in line for line in re.findall("It is apart from .*", explain(function, *args, opt=opt)))


def test_temporaries():
    def spread(x):
        e = np.exp(x)
        return e.sum(axis=1) / (e - e.mean(axis=1, keepdims=True)).max(axis=1)

    text = explain(spread, X, opt=1)
    assert re.search(r"e +float32 \(m\) +200 bytes +slot 0 +within spread_k0 +test_explain.py:\d+", text)
    assert "one iteration needs: e from (n, m) to (m)" in text
