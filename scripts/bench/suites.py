"""The groups of workloads. Each has its own peers, and its own table in docs/performance.md."""

from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple

from bench import (
    algorithm_workloads,
    applications,
    irregular_workloads,
    loop_workloads,
    nest_workloads,
    other_workloads,
    product_workloads,
    program_workloads,
    respelled_workloads,
    training,
    workloads,
)


class Suite(NamedTuple):
    workloads: Mapping
    peers: tuple[str, ...]
    strict: bool = True  # whether each must compile whole


SUITES = {
    "arrays": Suite(workloads.WORKLOADS, ("numpy", "jax", "torch", "numba", "expert")),
    "others": Suite(other_workloads.WORKLOADS, ("numpy", "jax", "torch", "numba", "expert")),
    "loops": Suite(loop_workloads.WORKLOADS, ("njit",)),
    "nests": Suite(nest_workloads.WORKLOADS, ("njit", "expert")),
    "respelled": Suite(respelled_workloads.WORKLOADS, ("njit",)),
    "products": Suite(product_workloads.WORKLOADS, ("numpy",)),
    "irregular": Suite(irregular_workloads.WORKLOADS, ("numpy",)),
    "algorithms": Suite(algorithm_workloads.WORKLOADS, ("numpy", "typed")),
    "programs": Suite(program_workloads.WORKLOADS, ("numpy",), strict=False),
    "applications": Suite(applications.WORKLOADS, ("numpy",), strict=False),
    "training": Suite(training.WORKLOADS, ("numpy", "jax")),
}
WORKLOADS = ChainMap(*(suite.workloads for suite in reversed(SUITES.values())))
