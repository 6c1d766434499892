"""Loops over the rows of a matrix: products on both sides, slow functions in recurrences, and rows of four channels."""

from random import Random

from tests.random_programs import loops
from tests.random_programs.nests import indented
from tests.random_programs.program import Program


def _both_sides(rng: Random, dtype: str) -> list[str]:
    total = rng.choice(["t", "t", "v[i]", "whole"])
    weight = rng.choice([total, "x[i, 0]", "x[i, 0]", "v[i]"])
    row = rng.choice(["w[j]"] * 3 + ["y[0, j]", "w[m - 1 - j]", "w[0]"])
    along = f"{total} {rng.choice(['+=', '-='])} x[i, j] * {rng.choice(['u[j]'] * 4 + ['y[i, j]', 'w[j]'])}"
    down = [f"{row} {rng.choice(['+=', '-='])} {weight} * x[i, j]"]
    down += rng.choice(
        [[]] * 4 + [["y[i, j] = x[i, j]"], ["y[1, j] += x[i, j] * x[i, 0]"], ["if x[i, j] > 2: w[j] += 1"]]
    )
    head = f"for j in range({rng.choice(['m'] * 4 + ['1, m', 'min(i, m)', 'min(k, m)'])}):"
    body = rng.choice(
        [
            [head, *indented([along, *down])],
            [head, *indented([along]), head, *indented(down)],
            [f"{total} += np.sum(x[i] * u, dtype=np.{dtype})", f"w += {weight} * x[i]"],
        ]
    )
    body = [f"t = np.{dtype}(0)", *body, *rng.choice([[], ["v[i] += t"]])]
    own = rng.choice([[], ["w = w.copy()"]])
    rows = f"for i in range({rng.choice(['n', 'n', 'min(k, n)', 'n - 1, -1, -1'])}):"
    return [*own, f"whole = np.{dtype}(0)", rows, *indented(body), "t0 = whole", "t1 = w"]


def _in_arrays(rng: Random, dtype: str) -> list[str]:
    along = rng.choice(["x @ u", "x.sum(axis=1)", "x.max(axis=1)", "(x * y).sum(axis=1)"])
    return [f"t0 = {along}", f"t1 = {rng.choice(['v @ x', 'x.sum(axis=0)', 'x.min(axis=0)'])}"]


def _recurrence(rng: Random, dtype: str) -> list[str]:
    operand = rng.choice(["x[i, j]", "x[i, j]", "x[i, j] - u[j]", "x[rows[i], j]", "y[i, j - 1]", "x[i, j - 1]"])
    slow = rng.choice(["np.exp2(np.floor({}) % 4)", "np.cos({} * 0)", "np.log2(np.exp2(np.floor({}) % 3))"])
    term = slow.format(operand)
    steps = [
        [f"y[i, j] = y[i, j - 1] + {term}"],
        [f"last = {term} - last", "y[i, j] = last"],
        [f"w[j] = {term}", "y[i, j] = w[j] - y[i, j - 1]"],
        ["if j < k:", f"    last = {term} - last", "y[i, j] += last"],
        [f"if {term} > last:", "    y[i, j] += 1", "last = y[i, j]"],
        ["if last > 40:", "    raise ValueError('too large')", f"last = abs(last) + {term}"],
    ]
    inner = ["for j in range(1, m):", *indented(rng.choice(steps))]
    return ["for i in range(n):", *indented([f"last = np.{dtype}(0)", *inner, "v[i] = last"])]


def _channels(rng: Random, dtype: str) -> list[str]:
    values = [
        "a @ q",
        "a * q[0]",
        "a * v[:, None] + q[1]",
        "a + a[:, :1]",
        "a[:, ::-1] * 2",
        "a - b",
        "a[:, :3] @ q[:3]",
    ]
    return [rng.choice(["t0 = {}", "b[:] = {}", "b += {}", "a[:] = {}", "t0 = ({}).sum()"]).format(rng.choice(values))]


def generate(rng: Random) -> Program:
    kind = rng.choice([_both_sides, _both_sides, _both_sides, _in_arrays, _recurrence, _recurrence, _channels])
    dtype = rng.choice(["float64", "float64", "float32", *["int64", "int32"] * (kind is not _recurrence)])
    arrays = {"a": "n4", "b": "n4", "q": "44"} if kind is _channels else {"y": "nm", "u": "m", "w": "m"}
    builder = loops.start(rng, dtype, x="nm", v="n", **arrays)
    builder.add(lambda: "\n".join(kind(rng, dtype)))
    return builder.finish()
