"""The sizes and layouts that a program is called with."""

from dataclasses import replace
from random import Random

from tests.random_programs.audit import MAX_STEPS, Audit, TooLarge
from tests.random_programs.inputs import LAYOUTS, Call
from tests.random_programs.latitude import Unspecified
from tests.random_programs.oracle import run_audited
from tests.random_programs.program import Program

AROUND_VECTORS = [5, 7, 8, 9, 15, 16, 17, 23, 31, 32, 33, 47, 63, 65, 67]
ENOUGH_FOR_THREADS = 120_000


def choose(program: Program, seed: int) -> list[Call]:
    """Many sizes but only two sets of layouts, because layouts cost compilations and most sizes do not."""
    rng = Random(seed)
    mixed = {parameter.name: rng.choice(LAYOUTS) for parameter in program.parameters}
    overlap = rng.random() < 0.5

    def sizes(choices, **fixed):
        return {name: rng.choice(choices) for name in "nmk"} | fixed

    def call(sizes, **options):
        return Call(sizes, rng.randrange(1000), **options)

    def grown(call, *targets):
        return _grown(program, call, dict(targets))

    one, other, _ = rng.sample("nmk", 3)
    return [
        grown(call(sizes([5, 6, 7])), *sizes(AROUND_VECTORS).items()),
        grown(call(sizes([5, 6, 7]), extremes=True), *sizes(AROUND_VECTORS).items()),
        call(sizes([rng.choice([5, 8, 9])])),
        call(sizes([2, 3, 4])),
        call(sizes([1, 2, 5, 6], **{one: rng.choice([0, 1])})),
        grown(call(sizes([5, 6], m=rng.randint(2, 4))), ("n", rng.randint(64, 200))),
        grown(call(sizes([5, 6, 7])), (rng.choice("nmm"), rng.choice([1025, 1100, 2051, 4099, 40_001]))),
        grown(call(sizes([5, 6, 7])), *sizes([301, 417, 530], **{other: rng.choice([9, 70, 400])}).items()),
        grown(call(sizes([5, 6, 7]), layouts=mixed, overlap=overlap), *sizes(AROUND_VECTORS).items()),
        grown(call(sizes([5, 6, 7]), layouts=mixed, overlap=overlap), *sizes([70, 301, 417]).items()),
    ]


def _grown(program: Program, call: Call, targets: dict[str, int]) -> Call:
    """Double the sizes towards their targets while the reference stays affordable."""
    while True:
        sizes = call.sizes | {name: min(size, 2 * call.sizes[name]) for name, size in targets.items()}
        if sizes == call.sizes:
            return call
        larger, audit = replace(call, sizes=sizes), Audit()
        try:
            failed = run_audited(audit, program, larger).error
        except (TooLarge, Unspecified):
            return call
        if failed or audit.largest > ENOUGH_FOR_THREADS or audit.steps > MAX_STEPS / 3:
            return larger
        call = larger
