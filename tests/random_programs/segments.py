"""Inner loops whose bounds or offsets come from data, as in a sparse matrix. Their indices may wrap or fail."""

from random import Random

from tests.random_programs import loops
from tests.random_programs.builder import Filler, Holes
from tests.random_programs.nests import indented
from tests.random_programs.program import Program

HOLES: Holes = {
    "bounds": [
        *["starts[i], starts[i + 1]"] * 3,
        "rows[i], rows[i + 1]",
        "starts[i], n",
        *["n", "n", "m", "n // 2", "3", "p"],
        "rows[i]",
        "rows[i] - 1, min(rows[i] + 3, n)",
        "starts[i] + 1, starts[i + 1] + p",
        "starts[i] // 2, starts[i + 1] // 2",
    ],
    "at": [
        *["j", "j", "j", "j", "j - 1", "j + 1", "2 * j", "n - 1 - j", "-j", "j - i", "(j + 1) % n", "(j - 2) % n"],
        *["j - starts[i]", "rows[j]", "rows[i]", "rows[i] + j", "starts[i] // 2 + j", "rows[rows[i]] - j", "i - 1"],
    ],
    "term": ["a[{at}]", "a[{at}] * b[{at2}]", "a[{at}] - c[i]", "x[{at}, 0]", "x[i, j % m]", "j", "b[{at}] + j"],
    "target": ["c[i]", "c[i]", "c[{at3}]", "c[{at3}]", "b[{at3}]", "x[{at3}, -1]", "total"],
    "update": ["=", "+=", "+=", "-="],
    "test": ["j < i", "j != i", "j > 0", "j + 1 < n", "a[j] > 0", "rows[j] == i", "p > 2"],
}
STATEMENTS = [
    *["{target} {update} {term}"] * 4,
    "{target} = max({target}, {term})",
    "if {test}:\n    {target} {update} {term}",
    "if {test}:\n    c[i] += 1\nelse:\n    {target} {update} {term}",
    "assert j != n + p\n{target} += {term}",
    "x[i] += x[{at}]",
    "x[{at}, j % m] {update} x[{at2}, j % m]",
    "rows[i] = j % 3\n{target} += {term}",
    "for u in range(m):\n    x[{at}, u] += a[{at2}] * x[{at3}, u - 1]",
]


def generate(rng: Random) -> Program:
    dtype = rng.choice(["float64", "float32", "int64", "int16"])
    builder = loops.start(rng, dtype, x="nm", a="n", b="n", c="n")
    index_type = rng.choice(["int64", "int64", "int32", "int16"])
    builder.add(lambda: f"starts = np.sort(np.abs(rows)).astype(np.{index_type})")

    def propose() -> str:
        statements = (Filler(builder, HOLES).fill(each) for each in rng.choices(STATEMENTS, k=rng.choice([1, 1, 2])))
        row = [Filler(builder, HOLES).fill("for j in range({bounds}):"), *indented("\n".join(statements).split("\n"))]
        if any("total" in line for line in row):
            row = [f"total = np.{dtype}(0)", *row, "c[i] = total"]
        return "\n".join(["for i in range(n - 1):", *indented(row)])

    for _ in range(rng.choice([1, 1, 2])):
        builder.add(propose)
    return Program(builder.program.parameters, builder.program.lines)
