"""What a user is told about regions, and where none is made."""

import json
import time

import numpy as np
import pytest
from compare import assert_same, sample
from in_parts import check_parts, compiled, opaque, region_of, texts, warned

import polyjit
from polyjit import pipeline
from tests.object_state import same

X = sample(100_000)


def helper(y):
    z = y * 2 + 1
    opaque(time.sleep, 0.02)
    return z


def program(x):
    for _ in range(3):
        x = x * 0.5 - 1
        json.dumps({"<b>": float(x[0])})
        x = helper(x)
    return x


def test_each_line_gets_one_warning_and_it_is_the_users():
    jitted = polyjit.jit(program, opt=1)
    (first, about_json), (second, _) = warned(jitted, X)
    assert (first, second) == ('json.dumps({"<b>": float(x[0])})', "opaque(time.sleep, 0.02)")
    assert "`json" in about_json
    assert not warned(jitted, X)
    assert jitted.cache_info() == (0, 0, 2)


def test_a_warning_is_kept_from_the_users_own_handlers():
    def f(x):
        opaque(len, x)
        try:
            opaque(abs, 1)
        except Exception:
            return "caught ours"

    jitted = polyjit.jit(f)
    with pytest.warns(polyjit.FallbackWarning) as caught:
        assert jitted(X) is None
    assert len(caught) == 2


def test_the_parts_are_in_order_with_their_calls_and_seconds():
    regions = check_parts(program, (X,)).regions()
    assert [(texts(region)[0].split()[0][:6], bool(region.program), region.calls) for region in regions] == [
        ("for", False, 1), ("x", True, 3), ("json.d", False, 3), ("x", False, 3),
        ("z", True, 3), ("opaque", False, 3), ("return", False, 3), ("return", False, 1),
    ]  # fmt: skip
    assert regions[5].seconds >= 0.06 and all((region.reason is None) == bool(region.program) for region in regions)
    assert len(regions[1].program.kernels) == 1 and "0.5" in regions[1].program.c and regions[1].program.explain()
    assert len(repr(regions).splitlines()) == 9
    assert "&lt;b&gt;" in regions._repr_html_() and '"<b>"' not in regions._repr_html_()
    with pytest.raises(polyjit.CompileError, match="keeps no arguments"):
        regions[1].program.profile()


def test_a_function_that_compiles_whole_is_one_region():
    jitted = polyjit.jit(lambda x: x + 1, strict=True)
    assert not jitted.regions()
    jitted(X), jitted(X[1:])
    (region,) = jitted.regions()
    assert region.program.kernels and region.calls == 2 and region.seconds > 0 and region.reason is None
    for _ in range(5000):
        jitted(X[:9])
    assert sum(region.calls for region in jitted.regions()) == 5002


def test_a_region_runs_only_for_calls_that_pay():
    def f(x):
        opaque(len, x)
        return x + 1

    jitted = check_parts(f, *[(X[:5],)] * 20)
    assert not compiled(jitted)
    assert "nothing in it pays" in jitted.regions()[0].reason
    for x in (X, X[:5], X):
        assert_same(jitted(x), x + 1)
    assert [region.calls for region in jitted.regions() if region.program] == [2]


def test_a_loop_with_nothing_to_compile_is_soon_left_alone():
    def f(n):
        total = 0
        for i in range(n):
            total += opaque(abs, i)
            total %= 1000
        return total

    jitted = check_parts(f, (100_000,))
    assert not compiled(jitted) and region_of(jitted, "total +=").calls < 1000


def test_a_fault_in_a_pass_takes_only_the_statement_that_shows_it(empty_cache, monkeypatch):
    def f(x):
        y = x * 2 + 1
        z = np.cumsum(y * x)
        return z * z - y

    def faulty(graph, *rest):
        if any(node.op == "scan" for node in graph.nodes):
            raise KeyError("a slip")
        return compile_graph(graph, *rest)

    compile_graph = pipeline.compile_graph
    monkeypatch.setattr(pipeline, "compile_graph", faulty)
    jitted = polyjit.jit(f, opt=1)
    assert ["bug in polyjit" in message for _, message in warned(jitted, X)] == [True]
    assert compiled(jitted) == {"y = x * 2 + 1", "return z * z - y"}
    assert_same(jitted(X), f(X))


def test_a_call_that_a_library_refused_is_known_without_looking_into_the_library():
    def f(x, as_text):
        return json.dumps(len(x)) if as_text else x + 1

    jitted = check_parts(f, (X, True), (X, True))
    (recognise,) = (refused.first_failing for refused in jitted._dispatcher.fallback.known)
    assert len(recognise.__globals__) < 30
    assert_same(jitted(X, False), X + 1)
    assert jitted.cache_info().variants == 1


class Counted:
    def __init__(self):
        self.count = 0


def count_each(things):
    for thing in things:
        thing.count += 1


def decay(table):
    for key in table:
        table[key] *= 0.5


def relax(graph, rounds):
    total = 0.0
    for _ in range(rounds):
        for edges in graph:
            for _, weight in edges:
                total += weight
    return total


GRAPH = [[(v, 0.5) for v in range(5)] for _ in range(200)]
TOO_LITTLE = {
    "one item": (lambda table, k: table[k[0]], dict.fromkeys(range(5000), 1.5), np.array([3])),
    "one row": (lambda graph, k: sum(weight for _, weight in graph[k[0]]), GRAPH, np.array([3])),
    "one number": (lambda numbers, k: numbers[k[0]] * 2, [0.5] * 5000, np.array([3])),
    "a built-in": (lambda numbers: max(numbers), [0.5] * 5000),
    "one array": (lambda arrays, k: arrays[k[0]] * 2, [np.ones(3) for _ in range(100)], np.array([3])),
    "one pass": (decay, dict.fromkeys(range(5000), 1.5)),
    "small objects": (count_each, [Counted() for _ in range(100)]),
}


@pytest.mark.parametrize("name", TOO_LITTLE)
def test_a_whole_function_that_would_lose_by_its_arguments_runs_as_python(name):
    function, *args = TOO_LITTLE[name]
    jitted = same(function, args, strict=False, variants=0)
    assert not any(part.program for part in jitted.regions())
    assert jitted.inspect(*args).c


def test_enough_work_pays_for_copying_a_container():
    same(relax, (GRAPH, 20), calls=1, strict=False, variants=1)
