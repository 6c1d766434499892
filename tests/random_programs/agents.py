"""Programs over many objects, which data picks and the program changes, links, sorts, makes and drops."""

import functools
import re
from random import Random

import numpy as np

from tests.random_programs.creatures import Ant, Queen
from tests.random_programs.program import Parameter, Program
from tests.random_programs.templates import fill, indented

# How the list starts, if it is not passed in.
STARTS = [
    "[Ant(v) for v in x]", "[Ant(0.5) for _ in range(n)]", "[Ant(1), Ant(2.5), Ant(x[0])]", "[Ant(x[1])] * n",
    "[Queen(v) if v > 4 else Ant(v) for v in x]", "[Ant(v, x[:2] * v) for v in x]",
]  # fmt: skip
HOLES = {
    "one": ["ants[{at}]", "ants[{at}]", "{walked}", "{walked}", "best"],
    "two": ["ants[k[{i} % len(k)] % len(ants)]", "ants[0]", "{walked}", "best"],
    "at": ["k[{i} % len(k)] % len(ants)", "{i} % len(ants)", "-1", "int(total) % len(ants)"],
    "value": ["{two}.x", "{two}.n", "{two}.load", "x[{i} % len(x)]", "1", "0.5", "{i}"],
    "test": [
        "{value} > 2", "{one} is {two}", "{one} != {two}", '{one}.state == "busy"', "{one}.seen", "{one} in kept",
        "isinstance({one}, Queen)", "{i} % 3 == 1",
    ],
}  # fmt: skip
SIMPLE = [
    "{one}.x = {value}", "{one}.x += 1", "{one}.n += 1", '{one}.state = "busy"', "{one}.move({value}).n += 1",
    "total = (total + {value}) % 64", "best = {one}", "best = max(ants, key=lambda a: a.x)", "best = Ant({value})",
    "{one}.x, {two}.x = {two}.x, {one}.x", "{one}.seen.append({value})", "{one}.seen = []", "{one}.seen = {two}.seen",
    "kept.append({one})", "if {one} in kept: kept.remove({one})", "kept = [a for a in kept if a.n < 3]",
    "if kept: kept.pop().n += 2", "kept.append(Ant({value}))", "kept.append(copy.copy({one}))",
    "ants[{at}] = {two}", "ants[{at}] = Queen({value})", "ants.sort(key=lambda a: a.x)", "ants.reverse()",
    "groups.setdefault({one}.n % 3, []).append({one})", "for a in groups.get({i} % 3, []): a.n += 1",
    "{one}.friend = {two}", "if {one}.friend: {one}.friend.n += 1", "{one}.friend = None",
    "if {one}.place is not None: {one}.place = {one}.place + 1", "total += 1 // (9 - {one}.n)",
]  # fmt: skip


def generate(rng: Random) -> Program:
    statements = rng.sample(SIMPLE, 5)
    body = ["for i in range(n):", *indented(_block(rng, statements, 3, ["i"])), *_block(rng, statements, 1, [])]
    text, is_passed = "\n".join(body), rng.random() < 0.35
    starts = {"best": "ants[0]", "kept": "[]", "groups": "{}"}
    used = [name for name in starts if re.search(rf"\b{name}\b", text)]
    lines = [f"ants = {rng.choice(STARTS)}"] * (not is_passed) + [f"{name} = {starts[name]}" for name in used]
    # Objects that lead to each other cannot go out.
    results = ["[(a.x, a.n, a.state, a.load) for a in ants]"] if ".friend = " in text else ["ants", *used]
    if ".friend = " in text and is_passed:
        lines.insert(0, "ants = [Ant(a.x) for a in ants]")
    parameters = tuple(Parameter(name, "object") for name in ("x", "k", "n", *["ants"] * is_passed))
    return Program(parameters, ("total = 0", *lines, *body), ("total", *results))


def _block(rng: Random, statements: list[str], length: int, indices: list[str], walked: str = "ants[1]") -> list[str]:
    line, lines = functools.partial(fill, HOLES | {"walked": [walked]}, rng), []
    for _ in range(length):
        kind = rng.random() + 0.15 * (length < 3)
        if kind < 0.2 and walked != "ant":
            lines += ["for ant in ants[:]:", *indented(_block(rng, statements, rng.randint(1, 2), indices, "ant"))]
        elif kind < 0.4:
            lines += [line("if {test}:", indices), *indented(_block(rng, statements, 1, indices, walked))]
        else:
            lines.append(line(rng.choice(statements), indices))
    return lines


def _arguments(rng: np.random.Generator, n: int) -> dict[str, object]:
    ants = [(Queen if v == 11 else Ant)(v / 2) for v in (11, *rng.integers(0, 12, n).tolist())]
    return {"x": rng.integers(0, 12, n + 3) / 2, "k": rng.integers(0, 7, n + 2), "n": n, "ants": [*ants, ants[2]]}


def cases(rng: np.random.Generator) -> list[dict[str, object]]:
    return [_arguments(rng, n) for n in (34, 37)]
