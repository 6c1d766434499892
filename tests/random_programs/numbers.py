"""Programs on single numbers: those whose class depends on the path taken, and Python ints that pass 64 bits."""

from dataclasses import replace
from random import Random

from tests.random_programs.blocks import Blocks
from tests.random_programs.builder import Builder, Filler, Holes
from tests.random_programs.nests import indented
from tests.random_programs.program import Parameter, Program

DTYPES = ["float64", "float32", "int64", "int32", "uint8", "int8", "uint64", "bool"]

SHARED: Holes = {
    "t": ["t0", "t0", "t1", "t2"],
    "compare": ["<", "<=", ">", ">=", "==", "!="],
    "best": ["min", "max"],
    "loop": ["i in range(m)", "i in range(m)", "i in range(1, m)", "_ in range(k)"],
}

CLASSES: Holes = SHARED | {
    "start": ["0", "0.0", "1", "False", "p", "s", "a[0]", "255", "-np.inf"],
    "element": ["a[i]", "a[i]", "b[i]", "b[0]"],
    "number": ["{t2}", "{t3}", "{element}", "{element}", "1", "0", "2.5", "200", "True", "i", "p", "s"],
    "operator": ["+", "+", "-", "*", "/", "//", "%"],
    "convert": ["float", "abs", "bool", "int", "np.abs", "np.float32", "-", "round"],
    "test": ["{element} {compare} 2", "{t4} {compare} {number}", "{element} > 99", "i % 2", "{t4}"],
}
CLASS_STATEMENTS = [
    *["{t} = {number}", "{t} += {number}", "{t} = {best}({number}, {number2})"] * 2,
    "{t} = {number} {operator} {number2}",
    "{t} = {number} if {test} else {number2}",
    "{t} = {t2} {compare} {number}",
    "{t} = {t2} or {number}",
    "{t} = {convert}({t2})",
    "t0, t1 = t1, t0",
    "t3[i] = {t} + 1",
]

INTEGERS: Holes = SHARED | {
    "start": ["0", "1", "p", "-1", "0xCBF29CE484222325", "2**62 + p", "int(a[0])", "p * 2**61"],
    "large": ["6364136223846793005", "0x100000001B3", "0x9E3779B97F4A7C15", "1103515245", "-(2**40)", "31"],
    "mask": ["0xFFFFFFFF", "0xFFFFFFFFFFFFFFFF", "2**63 - 1", "255"],
    "modulus": ["2**64", "2**32", "2**61 - 1", "10**9 + 7", "2**64 - 59", "(k + 2**40)", "-(2**61 - 1)"],
    "bits": ["1", "7", "13", "33", "63", "64", "(i % 64)"],
    "number": ["{t2}", "{t2}", "{t3}", "int(a[i])", "int(b[i])", "i", "p", "{large}"],
    "operator": ["+", "-", "*", "*", "^", "|", "&"],
    "wide": [
        *("{number} {operator} {number2}", "{t4} * {large} + {number}", "({t4} ^ {number}) * {large}"),
        *("{t4} << {bits}", "{t4} * {t4}", "~{t4}", "-{t4} * {large}", "abs({t4}) ** 2"),
    ],
    "test": ["{t4} & 1", "{t4} {compare} {number}", "({wide}) {compare} {number3}", "a[i] > 2", "{t4} >> 63"],
}
INTEGER_STATEMENTS = [
    *["{t} = ({wide}) & ({mask})", "{t} = ({wide}) % ({modulus})"] * 3,
    "{t} = ({wide}) >> {bits2}",
    "{t} = ({wide}) // ({modulus})",
    "{t} = {wide}",
    "{t} ^= {t} >> {bits}",
    "{t} ^= ({t} << {bits}) & ({mask})",
    "{t} = pow({number}, abs({number2}), {modulus})",
    "{t} = {best}({t}, {number})",
    "t0, t1 = t1, t0",
    "t3[i] = ({t} >> 11) / 2**53",
    "t3[i] = {number} / ({t} | 1)",
    "t3[i] = {t}",
]


def _generate(rng: Random, dtypes: list[str], holes: Holes, statements: list[str], endings: list[str]) -> Program:
    """The variables t0 to t2 are numbers, and t3 is a vector that shows them on the way."""

    def loop(rng: Random, depth: int) -> list[str]:
        return ["for {loop}:", *indented(blocks.draw(rng, depth + 1, True))]

    def propose() -> str:
        lines = [*loop(rng, 0), *blocks.draw(rng, 2, False)]
        return "\n".join(Filler(builder, holes).fill(line) for line in lines)

    blocks = Blocks(statements, loop, longest=3, weights=(8, 3, 1), share_with_else=0.4, jumps=("break", "continue"))
    arrays = [Parameter(name, rng.choice(dtypes), "m") for name in "ab"]
    builder = Builder(rng, [*arrays, Parameter("k", "int", "k"), Parameter("p", "int"), Parameter("s", "float")])
    builder.add_template("m, i = len(a), 0\nt0, t1, t2 = {start}, {start2}, {start3}\nt3 = np.zeros(m)", holes)
    builder.add(propose)
    builder.add_template("t4 = " + rng.choice(endings), holes)
    return replace(builder.program, results=tuple(name for name in builder.values if name[0] == "t"), is_pure=True)


def generate_classes(rng: Random) -> Program:
    endings = ["a * {t}", "b + {t}", "np.array([t0, t1])", "{t} is False", "isinstance({t}, float)", "t0 / t1"]
    return _generate(rng, DTYPES, CLASSES, CLASS_STATEMENTS, endings)


def generate_integers(rng: Random) -> Program:
    endings = ["float({t})", "np.uint64({t} % 2**64)", "a[{t} % m]", "t0 < t1", "{t} > 1e18", "t0 + t1"]
    return _generate(rng, ["int64", "uint64", "uint8", "int32"], INTEGERS, INTEGER_STATEMENTS, endings)
