"""Programs of Python loops: random nests, and the shapes of well-known kernels."""

from random import Random

import numpy as np

from tests.random_programs import array_code, stores
from tests.random_programs.builder import TRIALS, Builder, Holes
from tests.random_programs.nests import BranchingNest, Nest
from tests.random_programs.program import Parameter, Program

DTYPES = ["float64", "float64", "float32", "float32", "int64", "int64", "int32", "int32", "int16", "uint32"]

HOLES: Holes = {
    **stores.HOLES,
    "square": ["q", "q", "r"],
    "step": ["+=", "+=", "-="],
    "triangle": ["n", "i", "i + 1", "i, n", "i + 1, n"],
    "best": ["min", "max"],
}

# They use x and y of shape (n, m), q and r of shape (n, n), v of shape (n,) and w of shape (m,).
KERNELS = """
for i in range(n):
    for j in range({triangle}):
        for l in range(m):
            q[i, j] {step} x[i, l] * y[j, l]

for i in range(n):
    for j in range(m):
        y[i, j] *= 2
        for l in range({triangle}):
            y[i, j] {step} q[i, l] * x[l, j]

for l in range(n):
    for i in range(n):
        for j in range(m):
            x[i, j] {step} q[i, l] * y[l, j]

for i in range(n):
    q[i, : i + 1] *= 2
    for l in range(m):
        q[i, : i + 1] {step} x[i, l] * y[: i + 1, l]

for l in range(n):
    for i in range(l + 1, n):
        for j in range(l + 1, n):
            q[i, j] -= q[i, l] * {square}[l, j]

for l in range(n):
    q[l + 1 :, l] *= 2
    q[l + 1 :, l + 1 :] -= np.outer({square}[l + 1 :, l], q[l, l + 1 :])

for i in range(n):
    for j in range(i):
        q[i, j] -= q[i, :j] @ {square}[:j, j]
    for j in range(i, n):
        q[i, j] -= {square2}[i, :i] @ q[:i, j]

for i in range(n):
    v[i] {step} q[i, :i] @ v[:i]

for i in reversed(range(n)):
    x[i] {step} q[i, i + 1 :] @ x[i + 1 :]

for l in range(n):
    for i in range(n):
        for j in range(n):
            q[i, j] = {best}(q[i, j], q[i, l] + q[l, j])

for l in range(n):
    q[:] = np.minimum(q, q[:, l, None] + {square}[l])

for i in range(1, n):
    for j in range(1, m):
        x[i, j] = {best}(x[i - 1, j] + 1, x[i, j - 1] + 1, x[i - 1, j - 1] + (v[i] != w[j]))

for l in range(2, n):
    for i in range(n - l):
        for j in range(i + 1, i + l):
            q[i, i + l] = {best}(q[i, i + l], q[i, j] + q[j, i + l])

for i in range(n - 2):
    for j in range(m - 2):
        y[i, j] = (x[i : i + 3, j : j + 3] * q[:3, :3]).sum()

for i in range(3):
    for j in range(3):
        y[1:-1, 1:-1] {step} q[i, j] * x[i : n - 2 + i, j : m - 2 + j]

for i in range(n):
    for j in range(m):
        v[i] {step} x[i, j] * w[j]
    for j in range(m):
        w[j] += y[i, j] * v[i]

for i in range(n):
    for j in range({triangle}):
        q[i, j], q[j, i] = {square}[j, i], q[i, j]

{new} = 0.0
for i in range(n):
    for j in range(m):
        {new} {step} x[i, j] * w[j]

{new} = 0
for i in range(n):
    {new} += x[i] @ y[i]
    v[i] = {new}

{new} = np.zeros_like(w)
for row in x:
    {new} = {new} {arithmetic} row

{new} = np.empty_like(x)
for i in range(n):
    row = np.zeros_like(w)
    for j in range({triangle}):
        row {step} q[i, j] * x[j]
    {new}[i] = row

{new} = np.empty_like(x)
for j in range(m):
    {new}[:, j] = q @ x[:, j] - y[:, j].max()
""".strip().split("\n\n")


def start(rng: Random, dtype: str, **arrays: str) -> Builder:
    """A program in which n, m and k are sizes. `x` has the shape (n, m)."""
    sizes = rng.choice(["k", "k", "nmk"])
    parameters = [Parameter(size, "int", size) for size in sizes]
    parameters += [Parameter("p", "int"), Parameter("s", "float"), Parameter("rows", "int64", "n", indexes="n")]
    builder = Builder(rng, parameters + [Parameter(name, dtype, axes) for name, axes in arrays.items()])
    if "n" not in sizes:
        builder.add(lambda: "n, m = x.shape")
    return builder


def add_nest(builder: Builder, dtype: str, kind: type[Nest], is_last: bool) -> None:
    rng, letters = builder.rng, {size: letter for letter, size in TRIALS[0].sizes.items()}
    for template in rng.sample([f"np.{dtype}(1)", "x[0, 0]", "np.zeros_like({a})", "{a}.copy()"], rng.randint(0, 2)):
        builder.add_template("{new} = " + template, HOLES)
    typed = {name: value for name, value in builder.values.items() if getattr(value, "dtype", None) == dtype}
    scalars = [name for name, value in typed.items() if isinstance(value, np.generic)]
    arrays = {
        name: "".join(letters[size] for size in value.shape)
        for name, value in typed.items()
        if value.ndim and value.flags.writeable and letters.keys() >= set(value.shape)
    }

    def propose() -> str:
        nest = kind(rng, dict(rng.sample(list(arrays.items()), rng.randint(2, 3))), scalars, dtype)
        nest.may_return = is_last  # by then every result has a value
        return "\n".join(nest.loop())

    builder.add(propose)


def _generate(rng: Random, kind: type[Nest]) -> Program:
    dtype = rng.choice(DTYPES)
    builder = start(rng, dtype, v="n", w="m", r="nn", q="nn", y="nm", x="nm")
    count = rng.choice([1, 1, 2])
    for number in range(count):
        if rng.random() < 0.3:
            builder.add_template(array_code.expression(rng), HOLES)
        if kind is Nest and rng.random() < 0.35:
            builder.add_template(rng.choice(KERNELS), HOLES)
        else:
            add_nest(builder, dtype, kind, is_last=number == count - 1)
    return builder.finish()


def generate(rng: Random) -> Program:
    return _generate(rng, Nest)


def generate_branches(rng: Random) -> Program:
    return _generate(rng, BranchingNest)
