"""The sizes and layouts that a program is called with."""

import itertools
from dataclasses import replace
from random import Random

from tests.random_programs.audit import Audit, TooLarge
from tests.random_programs.inputs import LAYOUTS, Call
from tests.random_programs.latitude import Unspecified
from tests.random_programs.oracle import RUNS_IF_INEXACT, run_audited
from tests.random_programs.program import Program

AROUND_VECTORS = [5, 7, 8, 9, 15, 16, 17, 23, 31, 32, 33, 47, 63, 65, 67]
ENOUGH_FOR_THREADS = 120_000  # elements
FEW_STEPS, MANY_STEPS = 10_000, 120_000  # of the reference


def choose(program: Program, seed: int) -> list[Call]:
    """Many sizes but only two sets of layouts, because layouts cost compilations and most sizes do not."""
    rng = Random(seed)
    mixed = {"layouts": {p.name: rng.choice(LAYOUTS) for p in program.parameters}, "overlap": rng.random() < 0.5}

    def sizes(choices, **fixed):
        return {name: rng.choice(choices) for name in "nmk"} | fixed

    def call(sizes, steps=FEW_STEPS, **options):
        start = {name: min(size, rng.randint(5, 7)) for name, size in sizes.items()}
        return _grown(program, Call(start, rng.randrange(1000), **options), sizes, steps)

    one, other, _ = rng.sample("nmk", 3)
    return [
        call(sizes(AROUND_VECTORS)),
        call(sizes(AROUND_VECTORS), extremes=True),
        call(sizes([rng.choice([5, 8, 9])])),
        call(sizes([2, 3, 4])),
        call(sizes([1, 2, 5, 6], **{one: rng.choice([0, 1])})),
        call(sizes([0, 0, 1, 2], **{other: 9})),
        call(sizes([5, 6], m=rng.randint(2, 4), n=rng.randint(64, 200))),
        call(sizes([5, 6, 7], **{rng.choice("nmm"): rng.choice([1025, 1100, 2051, 4099, 40_001])}), MANY_STEPS // 4),
        call(sizes([301, 417, 530], **{other: rng.choice([9, 70, 400])}), MANY_STEPS),
        call(sizes(AROUND_VECTORS), **mixed),
        call(sizes([70, 301, 417]), MANY_STEPS // 4, **mixed),
    ]


def _grown(program: Program, call: Call, targets: dict[str, int], steps: int) -> Call:
    """Double the sizes in turn towards their targets, while the reference stays affordable."""
    for name in itertools.cycle(targets):
        if call.sizes == targets:
            break
        if call.sizes[name] == targets[name]:
            continue
        larger, audit = replace(call, sizes=call.sizes | {name: min(targets[name], 2 * call.sizes[name])}), Audit()
        try:
            failed = run_audited(audit, program, larger).error
        except (TooLarge, Unspecified):
            break
        call, runs = larger, RUNS_IF_INEXACT if audit.inexact else 1
        if failed or audit.largest > ENOUGH_FOR_THREADS or audit.steps * runs > steps:
            break
    return call
