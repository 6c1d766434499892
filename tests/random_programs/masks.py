"""Programs that write only some elements of their arguments: by masks, in branches, and in loops that may be empty."""

from random import Random

from tests.random_programs import loops
from tests.random_programs.blocks import Blocks
from tests.random_programs.builder import Filler, Holes
from tests.random_programs.nests import indented
from tests.random_programs.program import Program

HOLES: Holes = {
    "update": ["=", "=", "+=", "+=", "-=", "*="],
    "compare": ["<", ">", "==", ">="],
    "limit": ["-4", "6", "2", "p", "7"],
    "matrix": ["x", "x", "y"],
    "part": ["{matrix}", "{matrix}", "{matrix}[1:]", "{matrix}[:, ::2]", "{matrix}.T", "a", "b[::-1]"],
    # Whole rows are skipped too, which a page for each row can show.
    "mask": [
        "x {compare} {limit}",
        "x {compare} y",
        "(y > 0) & (a[:, None] {compare} {limit})",
        "x - x < a[:, None] - 5",
    ],
    "element": ["x[i, j]", "x[i, j]", "y[i, j]", "a[i]", "a[i]", "b[j]", "x[i, 0]", "x[i, j - 1]", "a[0]"],
    "term": ["{element2}", "1", "j", "y[i, j] * b[j]", "{element2} + {element3}"],
    "test": ["{element4} {compare} {limit}", "{element4} {compare} {element5}", "a[i] {compare} {limit}", "j < i - 3"],
    "stop": ["m", "m", "m", "min(i, m)", "min(p - 1, m)", "m - 7"],
}

ARRAY_STATEMENTS = [
    "{part}[{part} {compare} {limit}] {update} 2",
    "{matrix}[{mask}] {update} p",
    "{matrix}[{mask}] {update} y[{mask}]",
    "{matrix}[a {compare} {limit}] = b",
    "np.add(x, y, out={matrix}, where={mask})",
    "np.maximum(x, b, out=x, where=a[:, None] {compare} {limit})",
    "np.copyto({matrix}, {matrix2}[::-1], where={mask})",
    "np.copyto(x[1:], x[:-1], where=x[:-1] {compare} {limit})",
    "np.copyto(x, y, where=np.tri(n, m, -2, dtype=bool))",
    "np.copyto(a, y.sum(axis=1), where=a {compare} {limit})",
    "np.copyto(x, y @ y.T @ y, where={mask})",
    "np.putmask({matrix}, {mask}, b)",
    "np.place({matrix}, {mask}, b)",
    "np.nan_to_num({matrix}, copy=False)",
    "x[:, : p - 1] += y[:, : p - 1] @ y[: p - 1, : p - 1]",
]
STATEMENTS = [
    *["{element} {update} {term}"] * 4,
    "{element} = max({element}, {term})",
    "x[i, j], y[i, j] = y[i, j], x[i, j]",
]
BLOCKS = Blocks(
    STATEMENTS, lambda *_: [], longest=2, weights=(8, 12, 0), share_with_else=0.3, jumps=("continue", "break")
)


def _nest(rng: Random) -> list[str]:
    heads = ["for i in range(n):", "for j in range({stop}):"]
    if rng.random() < 0.25:
        heads = ["for j in range(m):", "for i in range(n):"]
    body = BLOCKS.draw(rng, rng.choice([1, 2, 2]), rng.random() < 0.3)
    return [heads[0], *indented([heads[1], *indented(body)])]


def generate(rng: Random) -> Program:
    builder = loops.start(rng, rng.choice(["float64", "float32", "int64", "int16"]), x="nm", y="nm", a="n", b="m")

    def propose() -> str:
        lines = _nest(rng) if rng.random() < 0.6 else [rng.choice(ARRAY_STATEMENTS)]
        if rng.random() < 0.2:
            lines = ["for _ in range(k % 3):", *indented(lines)]
        return "\n".join(Filler(builder, HOLES).fill(line) for line in lines)

    for _ in range(rng.choice([1, 1, 2])):
        builder.add(propose)
    return Program(builder.program.parameters, builder.program.lines)
