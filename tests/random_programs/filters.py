"""Programs whose arrays change their length as they pass through loops and branches."""

from dataclasses import replace
from random import Random

from tests.random_programs import loops
from tests.random_programs.blocks import Blocks
from tests.random_programs.builder import Filler, Holes
from tests.random_programs.nests import indented
from tests.random_programs.program import Program

# t0 and t1 are vectors that mostly stay equally long, t2 is another, t3 a matrix and t4 a total.
START = """\
t0 = {first}
t1 = {first2}
t2 = {first3}
t3 = x + 0
t4 = a[0] * 0"""

HOLES: Holes = {
    "first": ["{given}.copy()", "{given} + 1", "{given} * 2", "{given}"],
    "given": ["a", "b", "c"],
    "vector": ["t0", "t1", "t2"],
    "compare": ["<", ">", ">=", "!="],
    "limit": ["0", "2", "-3", "p", "a[-1]"],
    "test": ["len({vector2}) {compare2} 3", "{vector2}.sum() > 4", "({vector2} > 0).all()", "t4 > 5", "t3.size > 9"],
}

STATEMENTS = [
    *["t0, t1 = t0[t0 {compare} {limit}], t1[t0 {compare} {limit}]", "t2 = t2[t2 {compare} {limit}]"] * 3,
    "t0, t1 = t0[1:] - t1[:-1], t1[1:] + 1",
    "t0, t1 = t1, t0 - t1",
    "t0, t1 = t1[::2] + 1, t0[::2] * 1",
    "t1 = np.where(t0 > t1, t0, t1 - 1)",
    "t2 = {vector}[{vector} {compare} {limit}] - 1",
    "t2 = np.unique({vector} // 2)",
    "t2 = {given}[{given} {compare} len({vector})]",
    "t2 = np.concatenate([a[a > len(t2)], b[:2]])",
    "t2 = t2[1:]",
    "t2 = t2[::-1] + 1",
    "t3 = t3[t3.sum(1) {compare} {limit}]",
    "t3 = t3[:, t3.sum(0) {compare} {limit}] + 1",
    "{vector} = {vector} + 1",
    "{vector} -= 1",
    "{vector}[:1] = len({vector2})",
    "t4 += {vector}.sum()",
    "t4 = t4 + {vector}[-1]",
    "t4 = t4 + len({vector}) + t3.sum()",
]


def _loop(rng: Random, depth: int) -> list[str]:
    body = indented([*BLOCKS.draw(rng, depth + 1, True), rng.choice(STATEMENTS)])
    if rng.random() < 0.4:
        left = f"left{depth}"
        return [f"{left} = k", f"while {left} > 0 and len({{vector}}) > 1:", f"    {left} -= 1", *body]
    return ["for _ in range(k):", *body]


BLOCKS = Blocks(STATEMENTS, _loop, longest=2, weights=(7, 1.5, 0.5), share_with_else=0.3, jumps=("break", "continue"))


def generate(rng: Random) -> Program:
    builder = loops.start(rng, rng.choice(["int64", "float64"]), x="nm", a="m", b="m", c="m")
    builder.add_template(START, HOLES)

    def propose() -> str:
        lines = [*BLOCKS.draw(rng, 2, False) * (rng.random() < 0.3), *_loop(rng, 0), rng.choice(STATEMENTS)]
        return "\n".join(Filler(builder, HOLES).fill(line) for line in lines)

    builder.add(propose)
    return replace(builder.program, results=tuple(f"t{k}" for k in range(5) if k == 4 or rng.random() < 0.6))
