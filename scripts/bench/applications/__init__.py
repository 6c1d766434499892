"""Ten programs as scientists write them, with classes, settings, plots and checkpoints.

Each has a `main(directory, scale)`, which is all that gets the decorator. `scale` is 1 in the benchmark.
"""

import importlib
import os
import tempfile

os.environ.setdefault("MPLBACKEND", "Agg")

NAMES = (
    *("star_cluster", "turing_patterns", "argon", "epidemic", "decay_fit"),
    *("mixture", "cylinder_wake", "bifurcations", "seismic_shot", "classifier"),
)


def entry_point(name):
    return importlib.import_module(f"{__name__}.{name}").main


class Directory(os.PathLike):
    """A temporary one."""

    def __init__(self):
        self._directory = tempfile.TemporaryDirectory()

    def __fspath__(self):
        return self._directory.name


WORKLOADS = {name: (entry_point(name), lambda: (Directory(), 1.0)) for name in NAMES}
