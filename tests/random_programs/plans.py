"""Random nests under random directives. Those that polyjit refuses are dropped one by one, and the rest must hold."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random

from polyjit import Schedule
from polyjit.ir.directives import Directive
from tests.random_programs.program import Program

VERBS = {"tile": 4, "reorder": 4, "skew": 2, "fuse": 2, "distribute": 2, "unroll": 3, "parallel": 2, "vectorise": 2}
ARRAY_LOOPS = "ijklpqrs"

Path = tuple[str, ...]  # the name of a loop, after those of the loops around it


def generator(families: Sequence[Callable[[Random], Program]]) -> Callable[[Random], Program]:
    def generate(rng: Random) -> Program:
        program = rng.choice(families)(rng)
        paths = list(_paths(ast.parse(program.source), ())) or [tuple(ARRAY_LOOPS[:2])]
        verbs = rng.choices(list(VERBS), list(VERBS.values()), k=rng.randint(3, 7))
        return replace(program, plan=tuple(filter(None, (_directive(rng, verb, paths, program) for verb in verbs))))

    return generate


def _paths(node: ast.AST, around: Path) -> Iterator[Path]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.For) and isinstance(child.target, ast.Name):
            yield (inside := (*around, f"{child.target.id}@{child.lineno}"))
            yield from _paths(child, inside)
        else:
            yield from _paths(child, around)


def _directive(rng: Random, verb: str, paths: list[Path], program: Program) -> Directive | None:
    (path,) = rng.choices(paths, [len(each) ** 2 for each in paths])
    if verb == "fuse":
        siblings = [other[-1] for other in paths if other[:-1] == path[:-1]]
        at = siblings.index(path[-1])
        return Directive(verb, tuple(siblings[at : at + 2])) if at + 1 < len(siblings) else None
    names = list(path)
    if rng.random() < 0.25:  # a loop of array code, or one that an earlier directive made
        free = [letter for letter in ARRAY_LOOPS if f" {letter} " not in program.body]
        names.append(rng.choice([*free[:2], f"{rng.choice(path).partition('@')[0]}_strip"]))
    count = {"tile": rng.randint(1, 3), "reorder": rng.randint(2, 3), "skew": 2}.get(verb, 1)
    names = list(dict.fromkeys(names))
    chosen = rng.sample(names, min(count, len(names)))
    if verb in ("reorder", "skew") and len(chosen) < 2:
        return None
    if verb == "skew":
        return Directive(verb, tuple(sorted(chosen, key=names.index, reverse=True)), (rng.choice([1, 1, 2, -1]),))
    numbers = [rng.choice([1, 2, 3, 4, 8] if verb == "tile" else [2, 3, 4]) for _ in chosen]
    return Directive(verb, tuple(chosen), tuple(numbers) if verb in ("tile", "unroll") else ())


def plan_of(directives: Sequence[Directive]) -> Callable[[Schedule], None]:
    def plan(s: Schedule) -> None:
        for verb, loops, numbers in directives:
            if verb == "tile":
                s.tile(**dict(zip(loops, numbers, strict=True)))
            else:
                getattr(s, verb)(*loops, *numbers)

    return plan


def without_refused(program: Program, error: Exception) -> Program:
    refused = next(k for k, directive in enumerate(program.plan) if f"cannot apply `{directive}`" in str(error))
    return replace(program, plan=program.plan[:refused] + program.plan[refused + 1 :])
