"""The sizes and layouts that a program is called with."""

import itertools
from dataclasses import replace
from random import Random

from tests.random_programs.audit import Audit, TooLarge
from tests.random_programs.inputs import LAYOUTS, STORAGES, WATCHED, Call
from tests.random_programs.latitude import Unspecified
from tests.random_programs.oracle import RUNS_IF_INEXACT, run_audited
from tests.random_programs.program import Program

AROUND_VECTORS = [5, 7, 8, 9, 15, 16, 17, 23, 31, 32, 33, 47, 63, 65, 67]
ENOUGH_FOR_THREADS = 120_000  # elements
READ_ONLY = {"read-only", "zero stride"}
SMALL = {"n": 6, "m": 7, "k": 5}
FEW_STEPS, MANY_STEPS = 10_000, 120_000  # of the reference


class _Chooser:
    def __init__(self, program: Program, seed: int) -> None:
        self.program, self.rng = program, Random(seed)
        layouts = {parameter.name: self.rng.choice(LAYOUTS * 2 + STORAGES) for parameter in program.parameters}
        self.mixed = {"layouts": layouts, "overlap": self.rng.random() < 0.5}
        if READ_ONLY & set(layouts.values()) and seed % 8 and self._writes_to_read_only():
            self.mixed["layouts"] = {name: "C" if kind in READ_ONLY else kind for name, kind in layouts.items()}
        # A page for each row leaves the unit strides, and with them the vectors, as they are.
        rows = self.rng.random() < 0.5
        self.watched = {"layouts": {p.name: WATCHED[rows and len(p.axes) > 1] for p in program.parameters if WATCHED}}
        self.one, self.other, _ = self.rng.sample("nmk", 3)

    def _writes_to_read_only(self) -> bool:
        """If so, every call ends in the same error, and no value is compared."""
        try:
            return "read-only" in str(run_audited(Audit(), self.program, Call(SMALL, **self.mixed)).error)
        except (TooLarge, Unspecified):
            return False

    def sizes(self, choices: list[int], **fixed: int) -> dict[str, int]:
        return {name: self.rng.choice(choices) for name in "nmk"} | fixed

    def call(self, sizes: dict[str, int], steps: int = FEW_STEPS, **options) -> Call:
        start = {name: min(size, self.rng.randint(5, 7)) for name, size in sizes.items()}
        return _grown(self.program, Call(start, self.rng.randrange(1000), **options), sizes, steps)

    def corners(self) -> list[dict[str, int]]:
        """Sizes that tend to get variants of their own."""
        rng, sizes = self.rng, self.sizes
        return [
            sizes([rng.choice([5, 8, 9])]),
            sizes([2, 3, 4]),
            sizes([1, 2, 5, 6], **{self.one: rng.choice([0, 1])}),
            sizes([0, 0, 1, 2], **{self.other: 9}),
            sizes([5, 6], m=rng.randint(2, 4), n=rng.randint(64, 200)),
        ]

    def one_long_axis(self) -> dict[str, int]:
        return self.sizes([5, 6, 7], **{self.rng.choice("nmm"): self.rng.choice([1025, 1100, 2051, 4099, 40_001])})


def choose(program: Program, seed: int) -> list[Call]:
    """Many sizes but only three sets of layouts, because layouts cost compilations and most sizes do not."""
    chooser = _Chooser(program, seed)
    call, sizes = chooser.call, chooser.sizes
    return [
        call(sizes(AROUND_VECTORS)),
        call(sizes(AROUND_VECTORS), extremes=True),
        *map(call, chooser.corners()),
        call(chooser.one_long_axis(), MANY_STEPS // 4),
        call(sizes([301, 417, 530], **{chooser.other: chooser.rng.choice([9, 70, 400])}), MANY_STEPS),
        call(sizes(AROUND_VECTORS), **chooser.mixed),
        call(sizes([70, 301, 417]), MANY_STEPS // 4, **chooser.mixed),
        call(sizes(AROUND_VECTORS[:10]), **chooser.watched),
    ]


def choose_few(program: Program, seed: int) -> list[Call]:
    """Three calls in one layout, which mostly share a variant. Any may come first, and so get it if they do not."""
    chooser = _Chooser(program, seed)
    call, sizes, rng = chooser.call, chooser.sizes, chooser.rng
    layout = rng.choices([chooser.mixed, chooser.watched, {}], [0.35, 0.25, 0.4])[0]
    small = rng.choice(chooser.corners()) if rng.random() < 0.3 else sizes(AROUND_VECTORS)
    large = chooser.one_long_axis() if rng.random() < 0.25 else sizes([37, 70, 101, 133])
    chosen = [
        call(small, FEW_STEPS // 8, **layout),
        call(sizes(AROUND_VECTORS), FEW_STEPS // 8, extremes=True, **layout),
        call(large, FEW_STEPS * 2 // 3, **layout),
    ]
    return rng.sample(chosen, 3)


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
