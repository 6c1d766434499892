"""Loops of small solves, transforms and functions of `math`, with handlers for what those raise."""

from dataclasses import replace
from random import Random

from tests.random_programs import loops
from tests.random_programs.builder import Filler, Holes
from tests.random_programs.nests import indented
from tests.random_programs.program import Program

# t0 has a row for each iteration, t1 is a matrix that they may hand on, and t2 counts.
START = """\
t0 = x * 1.0
t1 = np.eye(2)
t2 = 0"""

HOLES: Holes = {
    "row": ["x[i]", "y[i]", "t0[i]", "t0[i - 1]", "a", "x[i][::-1]"],
    "number": ["{row}[0]", "{row}[-1]", "{row}[int({row2}[0])]", "b[i]"],
    "matrix": ["t1", "x[i : i + 2, :2]", "y[:2, -2:]", "np.array([[{number}, 1], [{number2}, 1]])", "t1 + b[i]"],
    "value": [
        "np.linalg.det({matrix})",
        "np.linalg.solve({matrix}, {row}[:2])[0]",
        "np.linalg.inv({matrix})[1, 0]",
        "np.linalg.cholesky({matrix})[1, 1]",
        "np.linalg.eigvalsh({matrix})[0]",
        "np.linalg.eigvals({matrix}).real.max()",
        "np.linalg.qr({matrix})[1][0, 1]",
        "np.linalg.lstsq({matrix}, {row}[:2])[2]",
        "np.linalg.matrix_rank({matrix})",
        "linalg.solve({matrix}, {row}[:2])[0]",
        "linalg.inv({matrix})[1, 0]",
        "np.fft.rfft({row})[-1].real",
        "math.gcd(int({number}), i)",
        "math.isqrt(int({number}))",
        "math.gamma(int({number}))",
    ],
    "error": ["np.linalg.LinAlgError", "ValueError", "IndexError", "(IndexError, ValueError)", "Exception"],
}

STATEMENTS = [
    *["t0[i, 0] = {value}", "t0[i] = np.maximum({row}, {value})", "t0[i, -1] = {value} - {value2}"] * 2,
    "t0[i] = np.fft.irfft(np.fft.rfft({row}), len(a))",
    "t0[i] = np.fft.fft({row}).imag",
    "y[i, 0] = {value} > 1",
    "t2 += bool({value} > 0)",
    "t1[0, 1] = {number}",
    "t1 = np.linalg.inv({matrix})",
]
HANDLERS = ["pass", "continue", "break", "t2 += 100", "t0[i] = -1", "raise"]


def _block(rng: Random, may_nest: bool = True) -> list[str]:
    lines = []
    for _ in range(rng.randint(1, 2)):
        kind = rng.random() if may_nest else 1
        if kind < 0.6:
            body = _block(rng, may_nest=False)
            body = ["if {number} > 0:", *indented(body), rng.choice(STATEMENTS)] if rng.random() < 0.3 else body
            lines += ["try:", *indented(body), "except {error}:", f"    {rng.choice(HANDLERS)}"]
            lines += ["else:", "    t2 += 1"] * (rng.random() < 0.2)
        else:
            lines.append(rng.choice(STATEMENTS))
    return lines


def generate(rng: Random) -> Program:
    builder = loops.start(rng, "float64", x="nm", y="nm", a="m", b="n")
    builder.add_template(START, HOLES)

    def propose() -> str:
        lines = ["for i in range(len(x)):", *indented(_block(rng))]
        return "\n".join(Filler(builder, HOLES).fill(line) for line in lines)

    builder.add(propose)
    return replace(builder.program, results=("t0", "t1", "t2"))
