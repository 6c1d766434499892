"""Loops whose unrolled copies would take minutes to compile."""

import itertools

import numpy as np
import pytest

from polyjit import capture
from polyjit.capture.containers.objects import ObjectPool
from polyjit.capture.syntax import loops
from polyjit.ir.graph import walk
from tests.compare import check
from tests.in_parts import check_parts
from tests.object_state import Box


def test_python_runs_the_header_of_a_loop_over_many_objects(monkeypatch):
    def f(arrays):
        bodies = [Box(r=r, v=np.zeros_like(r)) for r in arrays]
        for a, b in itertools.combinations(bodies, 2):
            a.v += b.r - a.r
        return bodies[0].v

    monkeypatch.setattr(loops, "MAX_BULK", (8, 20))
    monkeypatch.setattr(loops, "MAX_REGION_BULK", (8, 20))
    arrays = tuple(np.arange(6 * 9000.0).reshape(6, -1))
    assert isinstance(capture.capture(f, (arrays,), {}, tiny_axes=False), capture.Captured)
    jitted = check_parts(f, (arrays,))
    assert any("too long to unroll" in (region.reason or "") for region in jitted.regions())
    assert 15 in [region.calls for region in jitted.regions() if region.program]


def test_a_short_loop_around_a_bulky_loop_stays_a_loop(monkeypatch):
    def f(x):
        total = 0.0
        for k in range(4):
            for row in x:
                total += np.abs(row - k).max()
        return total

    def count_loops():
        graph = capture.capture(f, (np.ones((20, 30)),), {}, tiny_axes=False).graph
        return sum(node.op == "loop" for node in walk(graph.nodes))

    assert count_loops() == 4
    monkeypatch.setattr(loops, "MAX_COPIED", 10)
    assert count_loops() == 2


def test_a_loop_in_which_an_object_gets_its_attributes_stays_a_loop(monkeypatch):
    monkeypatch.setattr(ObjectPool, "make", lambda *_: pytest.fail("it needs no pool"))

    class Layer:
        def forward(self, x):
            self.input = x
            return x * 0.5

    def f(x, steps):
        layer = Layer()
        for _ in range(steps):
            x = layer.forward(x) + layer.input
        return x

    jitted = check(f, *((np.arange(5.0), steps) for steps in (1500, 7)))
    assert jitted.cache_info().variants == 1
