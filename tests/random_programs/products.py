"""Programs around contractions: chains of matrix products, and the same sums written as loops in any order."""

from random import Random

from tests.random_programs import array_code, loops
from tests.random_programs.builder import Builder, Holes
from tests.random_programs.nests import indented
from tests.random_programs.program import Parameter, Program

DTYPES = [*loops.DTYPES, "float32", "float64", "uint8", "bool"]
COMPLEX = ["complex64", "complex128"]

HOLES: Holes = {
    **array_code.HOLES,
    "a": lambda f: f.variable(lambda value: value.ndim > 1),
    "matrix": lambda f: f.variable(lambda value: value.ndim > 1),
    "left": ["{a}", "{a}", "{a}", "{a}.mT", "{a}[1:]", "{a}[::-1]", "({a} {arithmetic} {operand})", "np.tril({a})"],
    "right": ["{matrix}", "{matrix}.mT", "{matrix}[..., ::2]", "{matrix}[..., 1:]", "abs({matrix})", "{matrix}[:p].mT"],
    "product": ["({left} @ {right})"],
    "cube": lambda f: f.variable(lambda value: value.ndim == 3),
    "windows": ["np.lib.stride_tricks.sliding_window_view"],
    "few": ["1", "2", "3", "4", "p"],
    "fold": ["sum", "sum", "max", "min"],
}

CONTRACTIONS = [
    *["{new} = {product}"] * 4,
    *["{new} = {left}.mT @ {left}", "{new} = {left} @ {left}.mT"] * 2,
    "{new} = ({a}.mT @ {a} {arithmetic} {any}).astype({dtype})",
    "{new} = {a}.mT @ ({a} {arithmetic} {operand})",
    "{new} = {left}[..., :{few}, :] @ {right}",
    "{new} = {left} @ {right}[..., :{few}]",
    "{new} = {left}[..., :{few}] @ {right}[..., :{few}, :]",
    "{new} = {left}[..., 0, :] @ {right} {arithmetic} {scalar}",
    "{new} = {left} @ {right}[..., -1]",
    "{new} = {left}[..., :7, :] @ {right}",
    "{new} = {matrix}.mT @ {matrix2} {arithmetic} {scalar}",
    "{new} = {left}.real @ ({right} + 1j)",
    "{new} = np.einsum('...ij,...lj->...li', {a}, {matrix})",
    "{new} = np.einsum('ijab,abl->ijl', {windows}({matrix}, (3, 2)), {cube}[:3, :2])",
    "{new} = np.einsum('ijca,cal->ijl', {windows}({cube}, 3, axis=1), {windows}({cube}[0].T, 3, axis=1).mT)",
    "{new} = np.einsum('cijab,clab->lij', {windows}({cube}, (3, 3), (1, 2)), {windows}({cube2}, (3, 3), (1, 2))[:, 0])",
    "{new} = np.tensordot({windows}({a}, {few}, 0)[::2], {windows}({a}, {few}, 0), ([1, 2], [1, 2]))",
    "{new} = {product} {arithmetic} {any}",
    "{new} = np.maximum({product} + 1, 0).astype({dtype})",
    "{new} = {product}.{reduce}(axis={axis})",
    "{new} = {product}.argmax(axis=-1)",
    "{new} = {product} @ {matrix2}",
    "{new} = np.tril({product}, {few} - 2) @ {matrix2}",
    "{new} = np.tril({product}, 2 - {few})",
    "{new} = ({product} {arithmetic} {any})[..., -1, :] + 1",
    "{new} = ({product} @ {matrix2}).{fold}(axis=-1)[..., p]",
    "{new} = np.diagonal({product}, 0, -1, -2) * {product}[..., :1, 0]",
    "{new} = {a}.mT @ abs({a} @ {a}[..., 0, :, None] - 1)",
    "{new} = abs({a}[0] @ {a}.mT - 1) @ {a}",
    "{new} = {product}\n{new2} = ({new} - {new}.{fold}(axis=-1, keepdims=True)) @ {matrix2}",
    "{new} = {product} / 64\n{new2} = np.exp({new} - {new}.max(axis=-1, keepdims=True))\n"
    "{new3} = {new2} / {new2}.sum(axis=-1, keepdims=True) @ {matrix2}",
    "{new} = {product} / 64\n"
    "{new2} = np.where(np.arange(len({new}.mT.T))[:, None] + {few} {compare} np.arange(len({new}.T)), {new}, -np.inf)\n"
    "{new3} = np.exp({new2} - {new2}.max(axis=-1, keepdims=True)) @ {matrix2}",
    "{new} = np.tril({product}, {few})\n"
    "{new2} = np.where({new} > 0, {new} / {new}.max(axis=-1, keepdims=True), 0) @ {matrix2}",
    "{new} = ({left}[..., :, None, :] {arithmetic} {right}[..., None, :, :]).{fold}(axis=-1)",
    "{new} = (abs({left}[..., :, :, None] - {right}[..., None, :, :])).{fold}(axis=-2)",
    "{new} = ({left}[:, None] {compare} {right}).{reduce}(axis=-1)",
    "{new} = np.tensordot({a}, {matrix}, axes=2)",
    "{new} = np.einsum('abc,abd->cd', {a}, {matrix})",
    # Filters, and points that are read many times
    "{new} = np.zeros_like({a}[..., 6:])\nfor tap in range(min(k, 7)):\n"
    "    {new} += {a}[..., tap : tap + {new}.shape[-1]] {arithmetic} {operand}",
    "{new} = {a}[5:] * 2\nfor tap in range(min(m, 6)):\n"
    "    {new} = {new} {arithmetic} x[0, tap] * {a}[tap : tap + len({new})]",
    "for tap in range(min(n, 6)):\n    {a}[:-6] += {a}[tap : tap - 6] * x[tap, 0]",
    "{new} = np.stack([{a}, {a} + 1, {a} * {a}], -1)\n{new2} = ({new}[:, None] {arithmetic} {new}).{fold}(axis=-1)",
    "{matrix2}[...] += {product}",
    "{a}[...] = {a} @ {right}",
    "{matrix2}[1:] -= {product}[:-1]",
]

# The axes of the result and of the two operands. An index runs over the size that `SIZES` gives it.
SIZES = {"i": "n", "j": "m", "l": "k", "h": "k", "g": "n"}
FORMS = [
    *[("ij", "il", "lj"), ("ij", "il", "jl"), ("ij", "li", "lj"), ("ji", "il", "lj")] * 2,
    *[("hij", "hil", "lj"), ("hij", "hil", "hlj"), ("ij", "ilh", "lhj"), ("ig", "il", "gl"), ("ihj", "il", "lhj")],
]


def _written_out(rng: Random, dtype: str) -> Builder:
    form = rng.choice(FORMS)
    axes = ["".join(SIZES[index] for index in indices) for indices in form]
    builder = loops.start(rng, dtype, x="nm", c=axes[0], a=axes[1], b=axes[2])
    builder.add(lambda: "\n".join(_nest(rng, form, dtype)))
    return builder


def _nest(rng: Random, form: tuple[str, str, str], dtype: str) -> list[str]:
    indices = list(dict.fromkeys("".join(form)))
    short = {index for index in indices if rng.random() < 0.3}  # these stop early, and so may be shifted
    sliced = rng.choice([None, None, rng.choice(form[0])])  # this one is a slice, not a loop

    def access(array: str, own: str) -> str:
        def item(index: str) -> str:
            shift = rng.choice([0, 0, 2]) if index in short else 0
            whole = f"{shift}:{SIZES[index]} - {2 - shift}" if index in short else ":"
            return whole if index == sliced else f"{index} + {shift}" if shift else index

        return f"{array}[{', '.join(map(item, own))}]"

    def around(outer: list[str], lines: list[str]) -> list[str]:
        for index in reversed([index for index in outer if index != sliced]):
            lines = [f"for {index} in range({SIZES[index]}{' - 2' * (index in short)}):", *indented(lines)]
        return lines

    c, a, b = map(access, "cab", form)
    term = rng.choice([f"{a} * {b}"] * 4 + [f"2 * {a} * {b}", f"abs({a} - {b})", f"{a} + {b}", f"{a} * {b} * {c}"])
    update = rng.choice(["{0} += {1}"] * 4 + ["{0} -= {1}", "{0} = {0} + {1}", "{0} = np.minimum({0}, {1})"])
    rng.shuffle(indices)
    kept, summed = ([index for index in indices if (index in form[0]) == wanted] for wanted in (True, False))
    if rng.random() < 0.4:
        return around(indices, [update.format(c, term)])
    if sliced or rng.random() < 0.5:
        first, last = rng.choice([[], [f"{c} = 0"], [f"{c} *= 2"]]), rng.choice([[], [f"{c} = abs({c}) + p"]])
        return around(kept, [*first, *around(summed, [update.format(c, term)]), *last])
    first = f"total = {rng.choice([f'np.{dtype}(0)', c])}"
    last = rng.choice([f"{c} = total", f"{c} += total * 2", f"{c} = total + {kept[0]}", "x[0, 0] += total"])
    return around(kept, [first, *around(summed, [update.format("total", term)]), last])


def generate(rng: Random) -> Program:
    dtype = rng.choice(DTYPES)
    if dtype != "bool" and rng.random() < 0.4:
        return _written_out(rng, dtype).finish()
    dtype = rng.choice(COMPLEX) if rng.random() < 0.2 else dtype
    shapes = {"w": rng.choice(["nk", "nn", "m", "kmn"]), "z": rng.choice(["km", "knm", "nm"]), "y": "mk", "x": "nm"}
    arrays = [
        Parameter(name, dtype if rng.random() < 0.9 else rng.choice(DTYPES), axes) for name, axes in shapes.items()
    ]
    builder = Builder(rng, [Parameter("p", "int"), Parameter("s", "float"), *arrays])
    builder.grow(rng.randint(1, 3), lambda: rng.choice([*CONTRACTIONS, array_code.expression(rng)]), HOLES)
    return builder.finish()
