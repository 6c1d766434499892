"""Programs whose variables are rebound, aliased and change type as they pass through loops and branches."""

from dataclasses import replace
from random import Random

from tests.random_programs import loops
from tests.random_programs.blocks import Blocks
from tests.random_programs.builder import Filler, Holes
from tests.random_programs.nests import indented
from tests.random_programs.program import Program

# t0 to t2 are vectors, t3 and t4 Python ints, t5 a number of any kind, and t6 a flag. `i` indexes a vector.
START = """\
t0 = {first}
t1 = {first2}
t2 = {first3}
t3 = {count}
t4 = {count2}
t5 = {zero}
t6 = False
i = 0"""

HOLES: Holes = {
    "first": ["{given}", "{given}.copy()", "{given}.copy()", "{given} + 1", "np.zeros_like({given})", "x[0]"],
    "given": ["a", "b", "c"],
    "count": ["0", "1", "p", "m"],
    "zero": ["0", "0.0", "s", "a[0]"],
    "vector": ["t0", "t0", "t1", "t1", "t2"],
    "source": ["{vector2}", "{vector3}", "{given}", "{vector2}[::-1]"],
    "int": ["t3", "t4"],
    "integer": ["{int2}", "{int2}", "i", "i", "1", "p", "t6", "int({element} > 2)"],
    "element": ["{source}[i]", "{source}[0]", "{source}[{int2} % m]"],
    "compare": ["<", ">", ">=", "==", "!="],
    "test": [
        *("{element} {compare} 2", "{element} {compare} {vector}[-1]", "{source}.max() > 6", "i % 2", "i {compare} p"),
        *("t6", "not t6", "{int} {compare} {integer}", "t5 > 3", "t6 or {element} > 0", "0 < {int} < 4 and {element}"),
    ],
}

STATEMENTS = [
    *["{vector} = {source} + {source2}", "{vector} = {vector} - {source}", "{vector} += {source}"] * 2,
    *["{vector}[i] = {element} + 1", "{vector}[1:] = {source}[:-1]"] * 2,
    "{vector} = {vector2}",
    "{vector} = {source}.copy()",
    "{vector} = {vector} if {test} else {source2} * 2",
    "{vector} = x[{int} % n] * 2",
    "t0, t1 = t1, t0",
    "t0, t1 = t1, t0 + t1",
    "{int} += {integer}",
    "{int} -= 1",
    "{int} = ({int} * 3 + {integer}) % 11",
    "{int} = int(max({int}, {integer}))",
    "{int} = {integer} // 2",
    "t3, t4 = t4, (t3 + t4) % 7",
    "t5 += {element}",
    "t5 = t5 + {integer}",
    "t5 = min(t5, {element})",
    "{vector}[{int} % m] = {integer}",
    "{vector}[0] = t5",
    "t6 = bool({test})",
    "t6 = not t6",
]


def _loop(rng: Random, depth: int) -> list[str]:
    # Inside a branch on data, this would mostly be refused.
    rotation = ["t0, t1, t2 = t1, t2, t0"] * (depth == 0 and rng.random() < 0.06)
    body = indented([*rotation, rng.choice(STATEMENTS), *BLOCKS.draw(rng, depth + 1, True)])
    ending = ["else:", f"    {rng.choice(STATEMENTS)}"] * (rng.random() < 0.1)
    if rng.random() < 0.25:
        left = f"left{depth}"
        return [f"{left} = k", f"while {left} > 0 and ({left} > 2 or {{test}}):", f"    {left} -= 1", *body, *ending]
    header = rng.choice(
        ["i in range(m)", "i in range(1, m)", "_ in range(k)", "_ in range({int} % 4)", "_ in range(2)"]
    )
    return [f"for {header}:", *body, *ending]


BLOCKS = Blocks(
    STATEMENTS,
    _loop,
    longest=3,
    weights=(6, 2, 1),
    share_with_else=0.4,
    jumps=("break", "break", "continue", "continue"),
)


def generate(rng: Random) -> Program:
    builder = loops.start(rng, rng.choice(["int64", "float64"]), x="nm", a="m", b="m", c="m")
    builder.add_template(START, HOLES)

    def propose() -> str:
        lines = [*_loop(rng, 0), *BLOCKS.draw(rng, 2, False)]
        return "\n".join(Filler(builder, HOLES).fill(line) for line in lines)

    builder.add(propose)
    return replace(builder.program, results=tuple(f"t{k}" for k in range(7) if rng.random() < 0.7))
