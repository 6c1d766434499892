"""Programs over the wider surface of NumPy, with complex numbers, float16 and steps that are left to the library."""

from random import Random

from tests.random_programs import array_code, stores
from tests.random_programs.builder import Builder, Filler, Holes
from tests.random_programs.program import Program

DTYPES = [*array_code.DTYPES, *["complex64", "complex128", "float16"] * 2]


def _subscripts(filler: Filler, holes: str) -> str:
    """For `einsum`. Axes of one size usually get one letter."""
    rng, letters = filler.rng, {}

    def letter(size: int) -> str:
        return letters.setdefault((size, rng.random() < 0.15), "abcdefghijklmnop"[len(letters)])

    inputs = ["".join(map(letter, filler.shape(hole))) for hole in holes.split()]
    output = rng.sample(list(letters.values()), rng.randint(0, min(len(letters), 2)))
    return f"'{','.join(inputs)}->{''.join(output)}'"


HOLES: Holes = {
    **stores.HOLES,
    "vector": lambda f: f.variable(lambda value: value.ndim == 1) + f.rng.choice(["", ".ravel()", "[0]"]),
    "of_one": lambda f: _subscripts(f, "a"),
    "of_two": lambda f: _subscripts(f, "a any"),
    "of_three": lambda f: _subscripts(f, "a any any2"),
    "ufunc": ["add", "add", "maximum", "minimum", "logical_and", "logical_or", "logical_xor", "bitwise_xor"],
    "nan": ["nansum", "nanmean", "nanmax", "nanmin", "nanvar", "nanstd", "nanprod", "nanargmax", "nanargmin"],
    "rare": ["reciprocal", "positive", "fabs", "conj", "real", "imag", "angle", "deg2rad", "bitwise_count", "spacing"],
    "rare_binary": ["lcm", "nextafter", "logaddexp", "float_power", "floor_divide", "isclose", "power"],
    "overlap": ["'full'", "'same'", "'valid'"],
    "side": ["'left'", "'right'"],
}

UFUNCS = [
    "np.{rare}({a})",
    "np.{rare_binary}({a}, {operand})",
    "np.divmod({a}, {operand})[{offset}]",
    "np.modf({a})[{offset}]",
    "np.frexp({a})[{offset}]",
    "np.{ufunc}.reduce({a}, axis={axes}{keepdims})",
    "np.{ufunc}.reduce({a}, axis={axis}, initial=1, where={mask})",
    "np.{ufunc}.accumulate({a}, axis={axis})",
    "np.{binary}.outer({a}, {vector})",
    "np.{binary}({a}, {b}, out={a}.copy(), where={mask})",
    "np.{binary}({a}, {b}, dtype={dtype})",
    "{a}.copy().view({dtype})",
    "{a} + 1j * {b}",
    "{a}.real {arithmetic} {b}.imag",
    "np.round({a} / 3, {offset})",
    "np.nan_to_num({a})",
    "np.select([{mask}, {mask2}], [{a}, {b}], 1)",
    "np.polyval([2, -1, 3], {a})",
    "np.polyval({vector}[:3], {a})",
]
CONTRACTIONS = [
    "np.einsum({of_one}, {a})",
    *["np.einsum({of_two}, {a}, {any})"] * 3,
    *["np.einsum({of_three}, {a}, {any}, {any2})"] * 2,
    "np.tensordot({a}, {any}, axes=({axis}, 0))",
    "np.tensordot({a}, {same}, axes=2)",
    "np.inner({a}, {b})",
    "np.vdot({a}, {same})",
    "np.vecdot({a}, {b})",
    "np.kron({a}, {any}[:2])",
    "np.cross({a}[..., :3], {b}[..., -3:])",
    "np.trace({a}, {offset})",
    "np.linalg.norm({a}, 1, axis={axis}{keepdims})",
    "np.linalg.norm({a})",
    "np.cov({a})",
    "np.convolve({vector}, {vector2}, {overlap})",
    "np.correlate({vector}, {vector2}[:3], {overlap})",
]
STATISTICS = [
    *["np.{nan}({a}, axis={axis}{keepdims})"] * 3,
    "np.cumprod(np.sign({a}), axis={axis})",
    "np.diff({a}, {offset}, axis={axis})",
    "np.diff({a}, axis={axis}, prepend=0)",
    "np.gradient({a}, axis={axis})",
    "np.gradient({a}, s, axis={axis}, edge_order=2)",
    "np.average({a}, axis={axis}, weights=({same} > 0) + 1)",
    "np.ptp({a}, axis={axes})",
    "np.count_nonzero({a}, axis={axes})",
    "{a}.var(axis={axis}, ddof=1)",
    "{a}[{same} > 1].{reduce}()",
    "{a}.{reduce}(axis={axis}, where={mask})",
    "np.searchsorted(np.arange({size}) * 2 - 3, {a}, {side})",
    "np.searchsorted(np.sort({vector}), {a}, {side})",
    "np.interp({a}, np.arange(len({vector})) * 2 - 3, {vector})",
]
SHAPES = [
    "np.tri({size}, {size2}, {offset})",
    "np.eye({size}, {size2}, {offset})",
    "np.linspace({scalar}, s, {size})",
    "np.meshgrid({vector}, {vector2})[{offset}]",
    "np.mgrid[: {size}, 1 : {size2}][{offset}]",
    "np.indices({a}.shape)[{offset}]",
    "np.array([{a}[{element}], {scalar}, {a}.{reduce}()])",
    "np.tile({a}, {widths})",
    "np.repeat({a}, {shift}, axis={axis})",
    "np.diag({a}, {offset})",
    "np.rot90({a})",
    "np.moveaxis({a}, {axis}, {axis2})",
    "np.squeeze({a}[:1], 0)",
    "np.column_stack([{a}, {same}])",
    "np.lib.stride_tricks.sliding_window_view({a}, 3, axis={axis})",
    "np.lib.stride_tricks.sliding_window_view({a}, p, axis={axis}).{reduce}(axis=-1)",
]
LIBRARY = [
    "np.sort({a}, axis={axis})",
    "np.argsort({a}, axis={axis}, kind='stable')",
    "np.median({a}, axis={axis})",
    "np.unique({a})",
    "np.nonzero({a})[{offset}]",
    "{a}[{same} {compare} 2]",
    "{a}[{same}[..., :, 0] > 2]",
]


def generate(rng: Random) -> Program:
    def template() -> str:
        (group,) = rng.choices([UFUNCS, CONTRACTIONS, STATISTICS, SHAPES, LIBRARY], [3, 3, 3, 2.5, 1.5])
        choices = ["{new} = " + rng.choice(group), array_code.expression(rng), rng.choice(stores.VIEWS_AND_COPIES)]
        return rng.choices(choices, [7, 2.5, 0.5])[0]

    builder = Builder(rng, array_code.parameters(rng, DTYPES))
    builder.grow(rng.randint(3, 8), template, HOLES)
    return builder.finish()
