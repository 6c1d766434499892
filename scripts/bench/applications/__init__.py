"""Ten programs as scientists write them, with classes, settings, plots and checkpoints.

Each has a `main(directory, scale)`, which is all that gets the decorator. `scale` is 1 in the benchmark.
"""

import importlib
import os
import tempfile
from collections.abc import Mapping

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


class _Workloads(Mapping):
    """Each is imported when it is asked for, as Matplotlib and SciPy would add seconds to every process."""

    def __getitem__(self, name):
        if name not in NAMES:
            raise KeyError(name)
        return entry_point(name), lambda: (Directory(), 1.0)

    def __iter__(self):
        return iter(NAMES)

    def __len__(self):
        return len(NAMES)


WORKLOADS = _Workloads()
