"""The families whose arguments are Python's objects, which each of them makes for itself.

Their arithmetic is exact, so all that a call leaves must match, down to the class of each item and which objects
are one.
"""

import warnings
from random import Random

import numpy as np

import polyjit
from tests.object_state import same
from tests.random_programs import agents, containers, objects, steering
from tests.random_programs.miniature import always_hot, every_region_pays
from tests.random_programs.program import Program

FAMILIES = {"agents": agents, "containers": containers, "objects": objects, "steering": steering}


def generate(family: str, seed: int) -> Program:
    return FAMILIES[family].generate(Random(f"{family} {seed}"))


def compare(family: str, seed: int, *, strict: bool = True) -> None:
    """Raises `AssertionError` if the program differs from Python, and `CompileError` if it is refused."""
    program, cases = generate(family, seed), FAMILIES[family].cases(np.random.default_rng(seed))
    with always_hot(), every_region_pays(), warnings.catch_warnings():
        warnings.simplefilter("ignore", polyjit.FallbackWarning)
        warnings.filterwarnings("error", ".*a bug in polyjit")
        same(
            program.load(),
            *(tuple(case[p.name] for p in program.used) for case in cases),
            calls=1,
            opt=seed % 3,
            strict=strict,
        )


def script(family: str, seed: int, difference: str, *, strict: bool) -> str:
    """One that fails in the same way, to run from the root of the checkout."""
    comment = f"{difference[:600]}\n{generate(family, seed).source}".strip().replace("\n", "\n# ")
    return (
        f"# {comment}\nfrom tests.random_programs.stateful import compare\n\ncompare({family!r}, {seed}, {strict=})\n"
    )
