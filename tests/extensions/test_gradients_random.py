"""Derivatives of random programs against finite differences. POLYJIT_GRADIENT_SEEDS=start:stop runs others."""

import os
import random
import runpy

import numpy as np
import pytest
from differences import check_both_modes, check_gradient, normal

# Every array is n by m, so that any of these fits anywhere. {a} and {b} are arrays; {row} and {column} are indices.
EXPRESSIONS = [
    "np.sin({a}) * {b}",
    "{a} / (2 + {b} ** 2)",
    "np.maximum({a}, np.cos({b}))",
    "np.where({a} > 0.123, np.tanh({b}), {a})",
    "{a} - {b}.mean(axis=0)",
    "np.tanh({a} * {b}.max(axis=1, keepdims=True))",
    "{a} * np.cos({b}.sum())",
    "np.tanh({a} @ {b}.T) @ {a} / m",
    "{a}[::-1] + {b}[:, ::-1]",
    "{a}[{row}] * np.cos({b})",
    "{a}[:, {column}, None] + {b}",
    "{a}[rows] - {b}[:, columns]",
    "{a}.T.reshape(n, m) * 0.5",
    "{a}.reshape(m, n).T + {b}",
    "np.concatenate([{a}[:, 1:], {b}[:, :1]], axis=1)",
    "np.roll({a}, 1, axis=0) + np.triu({b})",
    "np.pad({a}[1:, ::2], ((1, 0), (0, m // 2)))",
    "np.cumsum({a}, axis=1) / m",
    "np.cumprod(np.cos({a}), axis=0)",
]
# These make a program longer to compile, so only some seeds draw from them.
COMPLEX_EXPRESSIONS = [
    "np.abs(np.fft.fft({a}, axis=0) + 3j) / n",
    "np.fft.irfft(np.fft.rfft({a}) * np.fft.rfft(np.sin({b})), m) / m",
    "np.fft.ifft2({a} + 1j * {b}).imag",
    "(np.exp(1j * {a}) / (2j + np.cos({b}))).real",
    "np.angle(np.sqrt(3 + np.sin({a}) + 1j * {b}))",
]
UPDATES = [
    "{a}[{row}] = np.sin({b}[0] + {a}[-1])",
    "{a}[:, {column}] *= np.cos({b}[:, 0])",
    "{a}[{row}, {column}] += np.tanh({b}[1, 1])",
    "{a}[1:] = {a}[:-1] * np.cos({b}[1:])",
    "{a}[::2, 1:] -= np.sin({b}[::2, :-1])",
    "{a}[: {row}] += np.sin({b}[: {row}])",
    "{a}[rows] = np.sin({b})",
    "np.add.at({a}, rows, np.tanh({b}))",
    "{a}[{b} > 0.321] = np.cos({a}[0, 0])",
    "{a}[...] = {expression}",
]


def write_program(rng, expressions):
    def block(count, arrays, counters, depth):
        arrays, lines = list(arrays), []
        for _ in range(count):
            parts = {"a": rng.choice(arrays), "b": rng.choice(arrays)}
            parts["row"] = rng.choice(["1", "-1", "rows[0]", *[c for c in counters if c[0] == "i"] * 4])
            parts["column"] = rng.choice(["0", "columns[1]", *[c for c in counters if c[0] == "j"] * 4])
            expression, kind = rng.choice(expressions).format(**parts), rng.random()
            if kind < 0.2 and depth < 2:
                name, extent = rng.choice([(f"i{depth}", "n"), (f"j{depth}", "m")])
                lines.append(f"for {name} in range({rng.choice(['{}', '1, {}', '{} - 1, -1, -2']).format(extent)}):")
                lines += ["    " + line for line in block(2, arrays, [*counters, name], depth + 1)]
            elif kind < 0.3 and depth < 2:
                for head in ("if {a}[{row}, {column}] > 0.234:".format(**parts), "else:"):
                    lines += [head, *("    " + line for line in block(1, arrays, counters, depth + 1))]
            elif kind < 0.65:
                lines.append(rng.choice(UPDATES).format(expression=expression, **parts))
            elif depth:
                lines.append(f"{parts['a']} = {expression}")
            else:
                arrays.append(f"t{len(arrays)}")
                lines.append(f"{arrays[-1]} = {expression}")
        return lines if depth else [*lines, f"return np.sin(w + {' + '.join(arrays)}).sum()"]

    body = ["n, m = x.shape", *block(6, ["x", "y"], [], 0)]
    return "\n    ".join(["import numpy as np\ndef f(x, y, w, rows, columns):", *body]) + "\n"


def arguments(n, m, seed):
    rng = np.random.default_rng(seed)
    x, y, w = (normal(n, m, seed=3 * seed + k) for k in range(3))
    return x, y, w, rng.integers(-n, n, n), rng.integers(-m, m, m)


def random_function(seed, directory):
    path = directory / "program.py"
    path.write_text(write_program(random.Random(seed), EXPRESSIONS + COMPLEX_EXPRESSIONS * (2 if seed % 4 == 0 else 0)))
    print(path.read_text())
    return runpy.run_path(str(path))["f"]


SEEDS = range(*map(int, os.environ.get("POLYJIT_GRADIENT_SEEDS", "2:8").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed, tmp_path):
    function = random_function(seed, tmp_path)
    check_gradient(function, arguments(3, 4, seed), arguments(4, 5, seed), opt=(1, 0, 1, 2)[seed % 4], tolerance=1e-5)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_random_program_in_forward_mode(seed, tmp_path):
    function, calls = random_function(seed, tmp_path), (arguments(3, 4, seed), arguments(4, 5, seed))
    check_both_modes(lambda *args: (function(*args),), *calls, opt=(1, 2, 0)[seed % 3], tolerance=1e-5, reverse=False)
