"""Programs that data steers through recursion, generators, constant tables, records, times and strings."""

import re
from random import Random

import numpy as np

from tests.random_programs.program import Parameter, Program
from tests.random_programs.templates import indented

PARAMETERS = tuple(Parameter(name, "object") for name in ("x", "index", "out", "records", "stamps", "text"))
RECORD = [("a", "i2"), ("b", "f8"), ("pair", "f4", (2,))]

# In a template, `{k}` is an integer that data decides, and `{acc}` a number that is being accumulated.
HOLES = {
    "at": ["{k} % 6", "index[{k} % 6]", "int(index[{k} % 6])", "({k} + 1) % 5"],
    "value": [
        "x[{at}]", "{k}", "x[{at} :].sum()", "out[{at}]", "(2, 0.5, -1, 4, 3, 7)[{at}]",
        "((1, 2), (0, 3.5), (4, 4))[{at} % 3][1]", "dict(enumerate((3, 1, 4))).get({at}, 9)",
        "(abs, np.floor, lambda v: v * 2)[{at} % 3](x[1])", 'records["a"][{at}]', 'records[{at}]["pair"][1]',
        '((stamps[{at}] - stamps[0]) // np.timedelta64(7, "h"))',
        'stamps[{at}].astype("M8[M]").astype(int) % 12',
        "ord(text[{at}]) % 7", '"abc".find(text[{at}])', 'dict(ab=1, ba=2, c=3).get(text[{k} % 9 : {k} % 9 + 2], 0)',
    ],
    "test": [
        "{value} > 2", "{value} % 2 == 0", "{k} % 3 == 1", 'text[{at}] in "ab"', "stamps[{at}] < stamps[1]",
        "{at} in dict.fromkeys((0, 3))",
    ],
}  # fmt: skip
STEPS = [
    "acc = (acc + {value}) % 64", "acc = (2 * acc - {value}) % 64", "out[{at}] = (acc + out[0]) % 16",
    'records[{at}]["b"] += 1', "records[{at}] = records[0]", "stamps[{at}] += 5",
]  # fmt: skip
# The last parameter of a recursive function, as its first value, the values that it passes on, and a use of it.
EXTRAS = [
    ("0.5", ["extra + 1", "x[{at}]", "extra"], "extra"),
    ("out", ["extra[1:]", "extra[: len(extra) // 2]", "extra"], "extra.sum()"),
    ("x", ["extra[extra > x[{at}]]", "extra[::2] + 1", "np.append(extra, 1)"], "extra.sum()"),
    ("(1, 2)", ["(extra[1], {k})", "extra[::-1]"], "extra[0]"),
    ("[1]", ["extra + [{k}]", "extra[1:]"], "sum(extra)"),
]


def generate(rng: Random) -> Program:
    lines = rng.choice([_recursion, _generators])(rng)
    return Program(PARAMETERS, tuple(lines), ("acc",))


def _fill(rng: Random, template: str, integers: list[str]) -> str:
    k = rng.choice(integers)

    def text(hole: re.Match) -> str:
        return k if hole[1] == "k" else _fill(rng, rng.choice(HOLES[hole[1]]), [k])

    return re.sub(r"\{(\w+)\}", text, template)


def _block(rng: Random, special: list[str], integers: list[str], depth: int = 0, in_loop: bool = False) -> list[str]:
    """Statements in loops and branches, with one of the `special` ones among them."""

    def inner(integers: list[str], in_loop: bool) -> list[str]:
        return indented(_block(rng, special, integers, depth + 1, in_loop))

    lines = [_fill(rng, rng.choice(STEPS), integers) for _ in range(rng.randint(0, 1))]
    kind, name = rng.random() + 0.3 * depth, f"i{depth}"
    if kind < 0.35:
        lines += [f"for {name} in range(index[{integers[0]} % 6] % 3):", *inner([*integers, name], True)]
    elif kind < 0.7:
        lines += [_fill(rng, "if {test}:", integers), *inner(integers, in_loop)]
        lines += ["else:", *inner(integers, in_loop)] if rng.random() < 0.3 else []
    else:
        lines += _fill(rng, rng.choice(special), integers).split("\n")
    if in_loop and rng.random() < 0.3:
        lines += [_fill(rng, "if {test}:", integers), f"    {rng.choice(['break', 'continue'])}"]
    return lines + [_fill(rng, rng.choice(STEPS), integers) for _ in range(rng.randint(0, 1))]


def _recursion(rng: Random) -> list[str]:
    first, passed, use = rng.choice(EXTRAS)
    result, taken = rng.choice([("acc", "got"), ("(acc, n)", "got[0] + got[1]"), ("x[: n % 4] + acc", "got.sum()")])
    callees = ["f", "g"][: rng.choice([1, 1, 2])]
    calls = [
        f"got = {callee}(n - 1 - index[{{at}}] % 2, {extra})\nacc = (acc + {taken}) % 64"
        for callee in callees
        for extra in passed
    ]
    lines = []
    for name in callees:
        body = [f"acc = {use} % 64", "if n <= 0:", f"    return {result}"]
        for _ in range(rng.randint(1, 3 - len(callees))):
            body += _block(rng, calls, ["n"])
        if first == "(1, 2)" and not result.startswith("x"):  # it is hashable, and the result cannot change
            lines.append(rng.choice(["", "@functools.cache", "@functools.lru_cache(3)"]))
        lines += [f"def {name}(n, extra):", *indented([*body, f"return {result}"])]
    return [*lines, f"got = f(index[0] + 2, {first})", f"acc = {taken}"]


def _generators(rng: Random) -> list[str]:
    yields = ["yield {k}, {value}", "yield {k}, acc", "yield from ((j, x[j]) for j in range({k} % 3))"]
    body = _block(rng, yields, ["m"], in_loop=True)
    body += [_fill(rng, "if {test} and m > 5:", ["m"]), "    return"] * (rng.random() < 0.3)
    last = _block(rng, yields, ["count"], 1) * (rng.random() < 0.4)
    source = ["def source(count):", *indented(["acc = 1", "for m in range(count):", *indented(body), *last])]
    items = "source(len(x) + index[0])"
    target, items = rng.choice(
        [("p, v", items), ("p, (_, v)", f"enumerate({items})"), ("p, (_, v)", f"zip(index, {items})")]
    )
    consumer = _block(rng, ["acc = (acc + v) % 64"], ["p"], 1, in_loop=True)
    ending = ["else:", "    acc += 100"] * (rng.random() < 0.3)
    return [*source, "acc = 0", f"for {target} in {items}:", *indented(consumer), *ending]


def _arguments(rng: np.random.Generator, *, align: bool) -> dict[str, object]:
    records = np.zeros(6, np.dtype(RECORD, align=align))
    records["a"], records["pair"] = rng.integers(0, 9, 6), rng.integers(0, 9, (6, 2))
    return {
        "x": rng.integers(0, 7, rng.integers(6, 12)).astype(float),
        "index": rng.integers(0, 6, 6),
        "out": np.zeros(6),
        "records": records,
        "stamps": rng.integers(-9000, 9000, 6).astype("M8[h]"),
        "text": "".join(rng.choice(list("abcé"), 9)),
    }


def cases(rng: np.random.Generator) -> list[dict[str, object]]:
    align = rng.random() < 0.5
    return [_arguments(rng, align=align) for _ in range(3)]
