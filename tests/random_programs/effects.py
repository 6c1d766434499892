"""Programs of the other families, with output, exceptions or calls that cannot compile at random places."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from tests.random_programs.program import Program

# `{k}` numbers the place, and `{v}` and `{w}` are variables.
EFFECTS = [
    'LOG.info("{k}", {v})',
    'LOG.info("{k}", {v}, {w})',
    'LOG.warning("{k}", {v} * 2, np.size({w}))',
    'LOG.debug("{k}", {v})',
    'print({k}, np.shape({v}), sep=":")',
    'print(f"{k} {{np.ravel({v})[:3]}}")',
    'warnings.warn(f"{k} {{np.size({v})}}")',
]
EXCEPTIONS = ["raise Stop({k}, {v})", "raise Stop({k}, {v}, {w} + 1)", 'raise Stop(f"{k} {{np.size({w})}}", {v})']
OPAQUE = ["opaque({k})", "opaque({k}, {v})", "{v} = opaque({k}, {v})"]
OFTEN = ["np.any(np.real({v}) > 1)", "np.size({v}) % 2", "np.all(np.real({w}) != 3)"]
SELDOM = ["np.any({v} == 7) and np.size({w}) % 3", "np.all({v} == 5)", "np.all(np.real({v}) > 4)"]


def generator(others: list[Callable[[Random], Program]], *, opaque: bool) -> Callable[[Random], Program]:
    def generate(rng: Random) -> Program:
        program = rng.choice(others)(rng)
        lines, places = list(program.lines), list(_places(program))
        chosen = rng.sample(places, min(rng.randint(1, 3), len(places)))
        for number, (k, indent, names) in enumerate(sorted(chosen, reverse=True)):
            templates = _statement(rng, opaque=opaque and (number == 0 or rng.random() < 0.3))
            words = {"k": k, "v": rng.choice(names[-rng.choice([2, 9]) :]), "w": rng.choice(names)}
            lines[k:k] = [" " * indent + template.format(**words) for template in templates]
        return replace(program, lines=tuple(lines))

    return generate


def _statement(rng: Random, *, opaque: bool) -> list[str]:
    if not opaque and rng.random() < 0.3:
        return [f"if {rng.choice(SELDOM)}:", f"    {rng.choice(EXCEPTIONS)}"]
    line = rng.choice(OPAQUE if opaque else EFFECTS)
    return [line] if rng.random() < 0.5 else [f"if {rng.choice(OFTEN + SELDOM)}:", f"    {line}"]


def _places(program: Program) -> Iterator[tuple[int, int, list[str]]]:
    """Where a statement can go: the line's number, its indent, and the variables that surely have values there."""
    known = [(0, parameter.name) for parameter in program.used]
    for k, line in enumerate((*program.lines, "return")):
        indent, text = len(line) - len(line.lstrip()), line.strip()
        known = [(depth, name) for depth, name in known if depth <= indent]
        if known and not text.startswith(("else", "elif")):
            yield k, indent, list(dict.fromkeys(name for _, name in known))
        if found := re.match(r"for (\w+) in range|def \w+\((.*)\)", text):
            known += [(indent + 1, name) for name in re.findall(r"\w+", found[1] or found[2]) if name != "_"]
        elif (found := re.match(r"(\w+) = (?!.*(empty|None|helper|\[\]|\{))", text)) and not text.endswith(",)"):
            known.append((indent, found[1]))
