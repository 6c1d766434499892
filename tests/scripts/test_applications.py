"""Whole programs with the decorator on their entry point alone, at a tenth of the benchmark's size."""

import linecache
import os

import pytest

import polyjit
from bench import applications
from bench.worker import agrees

# A line in each one's hot loop, or the call that leads there.
HOT = {
    "star_cluster": "cluster.step(",
    "turing_patterns": "advance(u, v, config)",
    "argon": "position = (position + dt * velocity) % box",
    "epidemic": "infection = disease.r0",
    "decay_fit": "chain = sampler.run(",
    "mixture": "self._maximise(x, responsibility)",
    "cylinder_wake": "after = f + (equilibrium(",
    "bifurcations": "states = trajectory(",
    "seismic_shot": "wave.step()",
    "classifier": "optimiser.step()",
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
    compiled = [linecache.getline(*line) for region in jitted.regions() if region.program for line in region.lines]
    assert any(HOT[name] in line for line in compiled), jitted.regions()
