"""Short chains of complex arithmetic, whose two parts share a vector, and gathers that check as they go."""

from random import Random

from tests.random_programs import loops
from tests.random_programs.builder import Holes
from tests.random_programs.program import Program

HOLES: Holes = {
    "z": ["a", "b", "c", "a.conj()", "-b", "1j * c", "(a + 2)", "(b - 0.5j)"],
    "grid": ["x", "x.conj()", "x[::-1]"],
    "own": ["a", "b"],
    "op": ["+", "-", "*"],
}
STATEMENTS = [
    "t{k} = {z} {op} {z2}",
    "t{k} = {z} {op} {z2} {op2} c",
    "t{k} = {grid} {op} {z}",
    "{own} {op}= {z}",
    "{own}[:] = {z}",
    "a[1:], b[1:] = b[1:].conj(), a[1:] {op} c[:-1]",
    "{own}.real = {own2}.imag",
    "{own}.imag {op}= {own2}.real",
    "x {op}= {z}",
    "t{k} = np.vdot({own}, {own2})",
    "t{k} = {own}[1:] @ -{own2}[:-1].conj()",
    "t{k} = (x * {own}.conj()).sum(axis=1)",
    "for i in range(n):\n    x[i] = x[i].conj() {op} a[i % m]",
    "for j in range(m):\n    a[j], b[j] = b[j] {op} c[j], a[j].conjugate()",
    "t{k} = x[:, 0].real[rows] * 2",
    "t{k} = x[:, 0].imag[rows] + x[:, -1].real[rows]",
]


def generate(rng: Random) -> Program:
    builder = loops.start(rng, rng.choice(["complex64", "complex128"]), x="nm", a="m", b="m", c="m")
    for k in range(rng.randint(1, 3)):
        builder.add_template(rng.choice(STATEMENTS), HOLES | {"k": [str(k)]})
    return builder.finish()
