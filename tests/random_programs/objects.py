"""Programs that change the caller's objects and draw from its generators, in loops and branches, or raise."""

import functools
from random import Random

import numpy as np

from tests.object_state import Box
from tests.random_programs.program import Parameter, Program
from tests.random_programs.templates import fill, indented

PARAMETERS = tuple(
    Parameter(name, "object") for name in ("s", "other", "table", "items", "x", "index", "n", "rng", "py")
)
HOLES = {
    "owner": ["s", "s", "s", "other", "s.inner"],
    "number": ["{owner}.t", "{owner}.t", 'table["t"]'],
    "count": ["{owner}.k", 'table["k"]'],
    "array": ["{owner}.x", "{owner}.x", "{owner}.v", 'table["x"]', "items[0]", "items[-1]"],
    "fresh": ["{owner}.a", "{owner}.b", 'table["a"]', 'table["b"]'],
    "position": ["{i} % 4", "index[{i} % 5]", "{count} % 4", "0"],
    "element": ["x[{position}]", "{array}[{position}]", "{array}.sum()"],
    "value": ["{element}", "{number}", "0.5", "{i}", "float({element})", "{draw}"],
    "draw": [
        "{modern}.integers(5)", "np.floor({modern}.normal(2))", "{modern}.choice(x)", "{modern}.poisson(2.0)",
        "{legacy}.randint(1, 6)", "np.floor({legacy}.randn())", "{legacy}.binomial(4, 0.5)", "py.randrange(4)",
        "py.gauss(2, 1) // 1", "{modern}.integers(index[{i} % 5], 5)", "{modern}.integers(9, dtype=np.uint8)",
    ],
    "modern": ["rng", "rng", "s.rng"],
    "legacy": ["np.random", "s.legacy"],
    "made": ["({array} + x) % 7", "{array}[::-1] % 5", "np.full(4, {element} % 3)", "{array}.copy()",
             "{modern}.permutation({array})", "np.floor(5 * {legacy}.rand(4))"],
    "test": ["{element} > 2", "{element} % 2 == 0", "{number} < 3", "{count} % 3 == 1", "{i} % 2", "{draw} > 1"],
}  # fmt: skip
SIMPLE = [
    "{number} += {value}", "{number} = {value} % 4", "{count} += 1", "{array} = {made}", "{array} = {made}",
    "{array} += 1", "{array}[{position}] = {value} % 5", "{fresh} = {value}", "{fresh} = {made}", "{fresh} = None",
    "{fresh} = [{made}, {value}]", "{fresh} = ({made})[: 1 + {i} % 3]", "{owner}.log.append({element})",
    "{count} += len({owner}.log)", "{owner}.x, {owner}.v = {owner}.v, {owner}.x", "old = {array}", "old[0] += 1",
    "{owner}.on = not {owner}.on", '{owner}.mode = "b"', "{modern}.shuffle({array})", "{legacy}.seed(n)",
    "{number} += {draw}", "s.rng = np.random.default_rng(n)",
]  # fmt: skip
JUMPS = ["raise KeyError(n)", "raise KeyError(n)", "return ...", "return ...", "1 // 0"]

_fill = functools.partial(fill, HOLES)


def generate(rng: Random) -> Program:
    return Program(PARAMETERS, ("old = x.copy()", *_block(rng, rng.randint(2, 4), [], 0)), (_fill(rng, "{array}", []),))


def _block(rng: Random, length: int, indices: list[str], depth: int) -> list[str]:
    def inner(indices: list[str]) -> list[str]:
        return indented(_block(rng, rng.randint(1, 3), indices, depth + 1))

    lines = []
    for _ in range(length):
        kind = rng.random() + 0.25 * depth
        if kind < 0.3:
            name = f"i{depth}"
            lines += [f"for {name} in range({rng.choice(['n', 'n', 'index[0]', '11'])}):", *inner([*indices, name])]
        elif kind < 0.6:
            lines += [_fill(rng, "if {test}:", indices), *inner(indices)]
            lines += ["else:", *inner(indices)] if rng.random() < 0.4 else []
        elif rng.random() < 0.2:
            jump = rng.choice([*JUMPS, *["break", "continue"] * bool(indices)])
            before = [_fill(rng, rng.choice(SIMPLE), indices) for _ in range(rng.randrange(3))]
            lines += [_fill(rng, "if {element} == 3:", indices), *indented([*before, jump])]
        elif depth < 2 and rng.random() < 0.08:
            clause = rng.choice(["except KeyError:", "except LookupError:", "except ArithmeticError:", "finally:"])
            lines += ["try:", *inner(indices), clause, *inner(indices)]
        else:
            lines.append(_fill(rng, rng.choice(SIMPLE), indices))
    return lines


def _arguments(rng: np.random.Generator, *, aliased: bool, bad_index: bool) -> dict[str, object]:
    def array() -> np.ndarray:
        return rng.integers(0, 7, 4).astype(float)

    def box(**more: object) -> Box:
        return Box(t=1.5, k=0, x=array(), v=array(), log=[], on=False, mode="a", **more)

    generators = {"rng": np.random.default_rng(rng.integers(99)), "py": Random(int(rng.integers(99)))}
    own = generators["rng"] if aliased else np.random.default_rng(5)
    s, index = box(inner=box(), rng=own, legacy=np.random.RandomState(2)), rng.integers(0, 4, 5)
    index[rng.integers(1, 5)] += 9 * bad_index
    containers = {"table": {"t": 0.0, "k": 2, "x": array()}, "items": [array(), array()]}
    return {"s": s, "other": s if aliased else box(), **containers, "x": array(), "index": index, "n": 13} | generators


def cases(rng: np.random.Generator) -> list[dict[str, object]]:
    aliased = rng.random() < 1 / 3
    return [_arguments(rng, aliased=aliased, bad_index=bad) for bad in (False, False, True)]
