"""Programs without effects: elementwise operations, reductions, products, views and creation."""

from random import Random

from tests.random_programs.builder import Builder, Filler, Holes
from tests.random_programs.program import Parameter, Program

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES = ["bool", *INTEGERS, *["float32", "float64"] * 5]
AXES = ["nm", "nm", "nm", "mk", "mn", "nn", "n", "m", "m", "n1", "n3", "knm", "nmk", ""]
SLICES = [
    *(":", ":", ":", ":", "1:", ":-1", "1:-1", "2:", ":-2", "::2", "1::2", "::-1", "::-2", ":3", "-2:", "::p"),
    *(":{}", "{}:", "{}:{}", "{}::-1", "{}::3", ":{}:-2"),
]


def _broadcasts(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return all(i == j or 1 in (i, j) for i, j in zip(a[::-1], b[::-1], strict=False))


def _axis(filler: Filler) -> str:
    rank = max(len(filler.shape("a")), 1)
    return str(filler.rng.randrange(-rank, rank))


def _some_axes(filler: Filler) -> str:
    rank = len(filler.shape("a"))
    return str(tuple(filler.rng.sample(range(rank), min(rank, 2))))


def _permutation(filler: Filler) -> str:
    rank = len(filler.shape("a"))
    return str(tuple(filler.rng.sample(range(rank), rank)))


def _basic_index(filler: Filler) -> str:
    rng = filler.rng
    items = [rng.choice(SLICES if rng.random() < 0.85 else ["0", "-1", "1", "p"]) for _ in filler.shape("a")]
    items = [item.format(filler.draw("integer"), filler.draw("integer")) for item in items]
    if rng.random() < 0.2:
        items.insert(rng.randint(0, len(items)), "None")
    if rng.random() < 0.15 or not items:
        items[:1] = ["..."]
    return ", ".join(items)


HOLES: Holes = {
    "new": Filler.new_name,
    "a": lambda f: f.variable(lambda value: value.ndim > 0 or f.rng.random() < 0.2),  # the subject
    "b": lambda f: f.variable(lambda value: _broadcasts(value.shape, f.shape("a"))),
    "factor": lambda f: f.variable(lambda value: value.shape[-2:][:1] == f.shape("a")[-1:]),
    "any": Filler.variable,
    "scalar": [
        "0",
        "1",
        "2",
        "3",
        "(-1)",
        "0.5",
        "2.0",
        "(-1.5)",
        "p",
        "s",
        "True",
        "np.float32(2)",
        "np.int16(3)",
    ],
    "operand": ["{b2}", "{b2}", "{scalar}"],
    "mask": ["({b3} {compare} {scalar2})", "({a} {compare} {b3})"],
    "size": ["len({a})", "{a}.shape[-1]", "{a}.shape[-1] + 1", "p", "3"],
    "integer": ["p", "p", "-p", "{size} // 2", "{size} - p", "{size} % 3", "min({size}, 4)", "2 * p - {size}"],
    "axis": _axis,
    "axes": ["{axis}", "{axis}", "{axis}", "{some_axes}", "None"],
    "some_axes": _some_axes,
    "permutation": _permutation,
    "index": _basic_index,
    "keepdims": ["", ", keepdims=True"],
    "dtype": [f"np.{dtype}" for dtype in DTYPES],
    "offset": ["0", "1", "-1", "2", "p"],
    "arithmetic": ["+", "-", "*"],
    "operator": ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>"],
    "compare": ["<", "<=", ">", ">=", "==", "!="],
    "unary": [
        *("abs", "negative", "square", "sign", "sqrt", "floor", "ceil", "trunc", "rint", "invert"),
        *("logical_not", "isnan", "isinf", "isfinite", "signbit"),
    ],
    "binary": [
        *("add", "subtract", "multiply", "maximum", "minimum", "maximum", "minimum", "fmax", "fmin", "fmod"),
        *("copysign", "logical_and", "logical_or", "logical_xor", "gcd", "heaviside"),
    ],
    "smooth": [
        *("exp", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "tanh", "tanh"),
        *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh"),
    ],
    "reduce": ["sum", "sum", "sum", "max", "min", "max", "min", "prod", "mean", "var", "std", "any", "all"],
    "arg": ["argmax", "argmin"],
}

ELEMENTWISE = [
    *["{a} {arithmetic} {b}"] * 4,
    *["{a} {operator} {operand}"] * 3,
    "{scalar} {operator} {a}",
    "{a} {compare} {operand}",
    "{a}[..., None] {arithmetic} {any}",
    "{a}[1:] {arithmetic} {a}[:-1]",
    "{a}[..., 2:] + {a}[..., :-2] - {a}[..., 1:-1]",
    "{a} {arithmetic} {b}.T",
    "{a} * {size}",
    "{a} {arithmetic} ({integer}) {operator} ({integer2})",
    "{a} {arithmetic} (s {operator} {scalar})",
    "np.{unary}({a})",
    "np.{binary}({a}, {operand})",
    "np.{smooth}({a})",
    "np.hypot({a}, {b})",
    "np.arctan2({a}, {b})",
    "{a} ** {scalar}",
    "np.where({mask}, {a}, {operand})",
    "np.clip({a}, {scalar}, 4)",
    "{a}.astype({dtype})",
]
REDUCTIONS = [
    *["{a}.{reduce}(axis={axes}{keepdims})"] * 4,
    *["{a} {arithmetic} np.{reduce}({a}, axis={axes}, keepdims=True)"] * 3,
    "({a} * {b}).sum(axis={axis})",
    "{a}.sum(axis={axes}, dtype={dtype})",
    "{a}.{arg}(axis={axis}{keepdims})",
    "np.{arg}({a})",
    "np.cumsum({a}, axis={axis})",
    "{a}.cumsum()",
    "np.linalg.norm({a}, axis={axis})",
]
PRODUCTS = [
    *["{a} @ {factor}"] * 3,
    "{a} @ {b}.mT",
    "{a}.T @ {b}",
    "np.dot({a}, {factor})",
    "np.outer({a}, {any})",
]
VIEWS = [
    *["{a}[{index}]"] * 5,
    "{a}.T",
    "{a}.transpose({permutation})",
    "np.swapaxes({a}, {axis}, {axis2})",
    "np.flip({a}, {axis})",
    "np.expand_dims({a}, {axis})",
    "np.diagonal({a}, {offset})",
    "{a}.ravel()",
    "{a}.reshape(-1, {a}.shape[-1])",
    "{a}.reshape(len({a}), -1)",
    "{a}.reshape({a}.shape[::-1])",
    "{a}[: len({a}) // 2 * 2].reshape(len({a}) // 2, 2, *{a}.shape[1:])",
    "np.broadcast_to({a}, ({size}, *{a}.shape))",
]
CREATION = [
    "{a}.copy()",
    "np.ascontiguousarray({a})",
    "np.zeros_like({a})",
    "np.ones({a}.shape, {dtype})",
    "np.full_like({a}, {scalar})",
    "np.full(({size}, {size2}), {scalar})",
    "np.arange({size})",
    "np.arange({integer}, {integer2}, {offset})",
    "np.where(np.arange(len({a}))[:, None] {compare} np.arange({a}.shape[-1]) + ({integer}), {a}, {operand})",
    "{a} {arithmetic} np.arange({a}.shape[-1], dtype={dtype})",
    "np.eye({size}, dtype={dtype})",
    "np.tril({a}, {offset})",
    "np.triu({a}, {offset})",
]


def expression(rng: Random) -> str:
    (group,) = rng.choices([ELEMENTWISE, REDUCTIONS, PRODUCTS, VIEWS, CREATION], [8, 5, 2, 4, 1.5])
    return "{new} = " + rng.choice(group)


def parameters(rng: Random, dtypes: list[str] = DTYPES) -> list[Parameter]:
    usual = rng.choice(dtypes)
    arrays = [
        Parameter(name, usual if rng.random() < 0.6 else rng.choice(dtypes), axes)
        for name, axes in zip("zyx", [rng.choice(AXES), rng.choice(AXES), rng.choice(["nm", "nm", "knm"])], strict=True)
    ]
    return [Parameter("p", "int"), Parameter("s", "float"), *arrays]


def generate(rng: Random) -> Program:
    builder = Builder(rng, parameters(rng))
    builder.grow(rng.randint(3, 10), lambda: expression(rng), HOLES)
    return builder.finish()
