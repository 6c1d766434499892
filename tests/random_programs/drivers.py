"""Programs that only a driver can run: opaque calls among handlers, closures, jumps and variables that come and go."""

from dataclasses import replace
from random import Random

from tests.random_programs import loops, variables
from tests.random_programs.builder import Filler
from tests.random_programs.nests import indented
from tests.random_programs.program import Program

CLOSURE = """\
def note(k):
    nonlocal t4, t1
    t4, t1 = (t4 + k) % 5, t1 + t0
    return t4"""

HELPER = """\
def helper(v, k):
    w = v[0] + k
    v[-1] += 1
    if w > 6:
        w = opaque(9, w) - v[-1]
    elif w < -6:
        return opaque(10, k)
    return k if w > 0 else k + 1"""

OPAQUE = [
    *("opaque(1)", "opaque(2, {int}, {source})", "opaque(3, {source} + {source2}, t5)", "{int} = opaque(4, {int2})"),
    *("{vector} = opaque(5, {source})[:] * 1", "{vector} = opaque(6, {vector2})", "opaque(7, {vector})[0] += 1"),
]
# `late` has no value at first, so reading it may raise.
OWN = [
    *("late = {element}", "late = {integer}", "late = {element}", "if {test}:\n    t5 = t5 + late"),
    *("if {test} and {test2}:\n    return ...", "if {test} and {test2}:\n    raise Stop(8, {int})"),
    *("t5 = t5 + 12 // ({int} % 3)", "{int} = int({source}[{int2}]) % 5"),
]


def _block(rng: Random, depth: int, in_loop: bool, statements: list[str]) -> list[str]:
    def inner(in_loop: bool = in_loop) -> list[str]:
        return indented(_block(rng, depth + 1, in_loop, statements))

    lines: list[str] = []
    for _ in range(rng.randint(1, 3)):
        nests = depth < 3
        weights = {"plain": 7, "opaque": 1, "rare": 1.5, "if": 1.5 * nests, "loop": 2 * (depth < 2), "try": 0.7 * nests}
        match rng.choices([*weights, "jump"], [*weights.values(), in_loop])[0]:
            case "plain":
                lines += rng.choice(statements).splitlines()
            case "opaque":
                lines.append(rng.choice(OPAQUE))
            case "rare":
                lines += ["if {test}:", *indented([rng.choice(OPAQUE), *rng.choice(statements).splitlines()])]
            case "if":
                lines += ["if {test}:", *inner(), *(["else:", *inner()] if rng.random() < 0.4 else [])]
            case "loop":
                lines += [*_header(rng, depth), *inner(True), *(["else:", *inner()] if rng.random() < 0.15 else [])]
            case "try":
                ending = rng.choice(["except (Stop, ZeroDivisionError, NameError):", "except Stop:", "finally:"])
                lines += ["try:", *inner(), ending, *inner(in_loop and ending != "finally:")]
            case "jump":
                lines += ["if {test}:", f"    {rng.choice(['break', 'continue'])}"]
    return lines


def _header(rng: Random, depth: int) -> list[str]:
    if rng.random() < 0.25:
        left = f"left{depth}"
        return [f"{left} = k", f"while {left} > 0 and ({left} > 2 or {{test}}):", f"    {left} -= 1"]
    over = ["i in range(m)", "i in range(m - 1, 0, -2)", "_ in range(k)", "i, late in enumerate({source})"]
    return [f"for {rng.choice([*over, 'late, i in zip({source}, range(m))', '_ in (1, 2)'])}:"]


def generate(rng: Random) -> Program:
    builder = loops.start(rng, rng.choice(["int64", "float64"]), x="nm", a="m", b="m", c="m")
    builder.add_template(variables.START, variables.HOLES)
    has_closure = rng.random() < 0.3
    statements = [*variables.STATEMENTS, *OWN, *["{int} = note({integer})"] * (4 * has_closure)]
    has_helper = rng.random() < 0.4
    statements += ["{int} = helper({vector}, {int2}) % 7", "t5 += helper({vector}, 1)"] * (5 * has_helper)
    lines = [*_block(rng, 1, False, statements), *_header(rng, 0), *indented(_block(rng, 1, True, statements))]
    lines += [rng.choice(OPAQUE), *_block(rng, 1, False, statements)]
    lines[:0] = HELPER.splitlines() * has_helper
    filled = [*CLOSURE.splitlines() * has_closure, *(Filler(builder, variables.HOLES).fill(line) for line in lines)]
    results = tuple(f"t{k}" for k in range(7) if rng.random() < 0.7)
    return replace(builder.program, lines=(*builder.program.lines, *filled), results=results)
