"""Whole programs with the decorator on their entry point alone, at a tenth of the benchmark's size."""

import linecache
import os

import pytest

import polyjit
from bench import applications
from bench.worker import agrees
from polyjit.ir.graph import walk

# Some arithmetic in each one's hot loop.
HOT = {
    "star_cluster": "self.mass / distance**3",
    "turing_patterns": "reaction = u * v * v",
    "argon": "r2 = dx * dx",
    "epidemic": "total = infection + onset",
    "decay_fit": "np.exp(-rate * t)",
    "mixture": "responsibility.T @ x**2",
    "cylinder_wake": "after = f + (equilibrium(",
    "bifurcations": "dt / 6 * (k1",
    "seismic_shot": "following = (2 * p",
    "classifier": "parameter -= self.rate",
}


@pytest.mark.parametrize("name", applications.NAMES)
def test_it_gives_pythons_result_with_its_hot_loop_compiled(name, tmp_path, capsys):
    main, seen = applications.entry_point(name), []
    jitted = polyjit.jit(main, opt=1)
    with pytest.warns(polyjit.FallbackWarning) as caught:
        for k, function in enumerate([main, jitted]):
            (directory := tmp_path / str(k)).mkdir()
            seen.append((function(directory, 0.1), capsys.readouterr().out, sorted(os.listdir(directory))))
    (want, *want_effects), (got, *got_effects) = seen
    assert agrees(got, want) and got_effects == want_effects

    ours = [warning for warning in caught if warning.category is polyjit.FallbackWarning]
    assert all(w.filename == main.__code__.co_filename and "bug in polyjit" not in str(w.message) for w in ours)
    graphs = [region.program._variant.graph for region in jitted.regions() if region.program]
    nodes = [node for graph in graphs for node in walk(graph.nodes)]
    assert any(HOT[name] in linecache.getline(*node.origin.place) for node in nodes), jitted.regions()
