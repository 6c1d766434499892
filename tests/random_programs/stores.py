"""Programs that update arrays in place, and that join and split them."""

from random import Random

from tests.random_programs import array_code
from tests.random_programs.builder import Builder, Filler, Holes
from tests.random_programs.program import Program

# Slices of equal length, whatever the size.
PAIRS = [
    *[(":", ":")] * 3,
    *[("1:", ":-1"), (":-1", "1:"), ("1:-1", "2:"), ("1:-1", ":-2"), ("2:", ":-2"), ("p:", ":-p"), (":-p", "p:")],
    *[(":", "::-1"), ("::-1", ":"), ("::2", "::-2"), ("1::2", ":-1:2"), (":2", "-2:"), ("1:", ":0:-1")],
    *[("0", "-1"), ("-1", "1"), ("p", "0"), (":", ":1"), ("1:", "-1:")],
]


def _pair(filler: Filler) -> str:
    pairs = [filler.rng.choice(PAIRS) for _ in filler.shape("a")] or [("...", "...")]
    return "|".join(", ".join(side) for side in zip(*pairs, strict=True))


def _pad_widths(filler: Filler) -> str:
    widths = [f"({filler.rng.choice('012p')}, {filler.rng.choice('0013')})" for _ in filler.shape("a")]
    return f"({', '.join(widths)},)" if widths else "1"


HOLES: Holes = {
    **array_code.HOLES,
    "same": lambda f: f["a"] if f.rng.random() < 0.3 else f.variable(lambda value: value.shape == f.shape("a")),
    "pair": _pair,
    "here": lambda f: f["pair"].split("|")[0],
    "there": lambda f: f["pair"].split("|")[1],
    "element": lambda f: ", ".join(f.rng.choice(["0", "1", "-1", "p"]) for _ in f.shape("a")) or "()",
    "update": ["=", "=", "=", "+=", "+=", "-=", "*=", "{operator}="],
    "augment": ["+=", "+=", "-=", "*=", "{operator}="],
    "shift": ["1", "-1", "2", "p", "-p", "9"],
    "widths": ["1", "(1, 2)", "p", "{each_width}", "{each_width}"],
    "each_width": _pad_widths,
    "mode": ["edge", "wrap", "reflect", "symmetric"],
}

UPDATES = [
    *["{a}[{here}] {update} {same}[{there}]"] * 4,
    *["{a}[{here}] {update} {same}[{there}] {arithmetic} {same2}[{here}]"] * 3,
    *["{a}[{index}] {update} {scalar}"] * 2,
    *["{a} {augment} {operand}"] * 2,
    "{a}[{index}] {update} {b}",
    "{a}[...] = {b}",
    "{a} {augment} {b}.T",
    "{a}[...] = {same}.T",
    "{a} {augment} {same}.{reduce}(axis={axis}, keepdims=True)",
    "{a}[{element}] {update} {same}[{element2}]",
    "{a}[{element}] {update} {any}.{reduce}()",
    "{a}[{here}], {same}[{there}] = {same}[{there}], {a}[{here}]",
    "{a}[{here}], {same}[{there}] = {same}[{there}].copy(), {a}[{here}].copy()",
    "{a}[...] {update} np.roll({same}, {shift}, {axis})",
    "{a}[...] {update} np.cumsum({same}, axis={axis})",
    "{a} {augment} {any} @ {any2}",
    "{a}.reshape(-1)[{shift}:] {update} {scalar}",
    "{a}.T[0] {update} {same}.T[-1]",
    "{a}.fill({scalar})",
    "np.copyto({a}[{here}], {same}[{there}])",
]
OUT = [
    "np.{binary}({same}, {operand}, out={a})",
    "{new} = np.{binary}({same}[{there}], {same2}[{here}], out={a}[{here}])",
    "np.{unary}({same}[{there}], out={a}[{here}])",
    "np.{smooth}({same}, out={a})",
    "np.clip({same}, 0, 4, out={a})",
    "np.{reduce}({same}, axis=0, out={a}[-1])",
    "np.matmul({any}, {any2}, out={a})",
]
VIEWS_AND_COPIES = [
    "{new} = {a}[{index}]\n{new} {augment} {scalar}",
    "{new} = {a}[{here}]\n{new2} = {a}[{there}]\n{new} {augment} {new2}",
    "{new} = {a}[{there}] {arithmetic} {scalar}\n{a}[{here}] {update} {scalar2}",
    "{new} = {a}[{element}]\n{a}[{element}] {augment} {scalar}",
    "{new} = {a}.copy()\n{new}[{here}] {update} {a}[{there}]",
    "{new} = np.zeros_like({a})\n{new}[{here}] {update} {a}[{there}]",
    "{new} = np.empty_like({a})\n{new}[:1] = {scalar}\n{new}[1:] = {a}[:-1]",
    "{new} = np.empty_like({a})\n{new}[..., ::2] = {a}[..., ::-2]\n{new}[..., 1::2] = {same}[..., :-1:2]",
    "{new} = {a}.astype({dtype}, copy=False)\n{new} {augment} {scalar}",
]
JOINS = [
    "np.concatenate([{a}, {same}], axis={axis})",
    "np.concatenate([{a}[1:], {same}[:p], {a}[::-1]])",
    "np.concatenate([{a}[..., p:] {arithmetic} {scalar}, {same}[..., :p]], axis=-1)",
    "np.concatenate([{a}, {any}], axis=None)",
    "np.stack([{a}, {same}], axis={axis})",
    "np.stack([{a}, {same} {arithmetic} {b}, {same2}], axis=-1)",
    "np.vstack([{a}, {b}])",
    "np.hstack([{a}, {same}])",
    "np.split({a}, [1, 3], axis={axis})[{offset}]",
    "np.array_split({a}, 3, axis={axis})[1]",
    "np.roll({a}, {shift}, {axis})",
    "np.roll({a}, {shift})",
    "np.roll({a}, {shift}, {axis}) {arithmetic} np.roll({same}, {shift2}, {axis2})",
    "np.pad({a}, {widths})",
    "np.pad({a}, {widths}, constant_values=3)",
    "np.pad({a}, {widths}, mode='{mode}')",
    "np.pad({a}, 1)[{index}]",
]


def statement(rng: Random) -> str:
    (group,) = rng.choices([UPDATES, OUT, VIEWS_AND_COPIES, JOINS], [6, 1.5, 2, 2.5])
    return "{new} = " * (group is JOINS) + rng.choice(group)


def generate(rng: Random) -> Program:
    builder = Builder(rng, array_code.parameters(rng))
    builder.grow(rng.randint(3, 9), lambda: statement(rng) if rng.random() < 0.7 else array_code.expression(rng), HOLES)
    return builder.finish()
